//! An Apache Kafka cluster in KRaft mode, one JVM to a node.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::process::{Process, java, scratch};
use crate::{Api, Raw, free_ports, wait_for, wait_until};

const CLUSTER_ID: &str = "ZmVuY2Vwb3N0LXRlc3RiZQ";
/// Room for brokers that join later.
const MAX_NODES: u16 = 4;

pub struct Cluster {
    first_port: u16,
    /// Nodes from 0 up to this are controllers as well as brokers.
    founders: u16,
    transaction_version: u8,
    nodes: Vec<(Process, PathBuf)>,
}

impl Cluster {
    /// Picks the ports of a cluster, and starts nothing yet.
    pub fn plan(brokers: u16, transaction_version: u8) -> Self {
        Self {
            first_port: free_ports(2 * MAX_NODES),
            founders: brokers,
            transaction_version,
            nodes: Vec::new(),
        }
    }

    /// Starts the brokers, and waits until they can coordinate transactions and groups.
    pub fn start(mut self) -> Self {
        self.grow(self.founders);
        self.coordinator_of("testbed");
        self.group_coordinator_of("testbed");
        self
    }

    pub fn add_broker(&mut self) {
        self.grow(1);
    }

    /// Ends the newest broker with SIGKILL.
    pub fn kill_last_broker(&mut self) {
        self.nodes.pop();
    }

    pub fn port(&self, node: i64) -> u16 {
        self.first_port + node as u16
    }

    pub fn address(&self, node: i64) -> String {
        format!("127.0.0.1:{}", self.port(node))
    }

    pub fn controller_address(&self, node: u16) -> String {
        format!("127.0.0.1:{}", self.first_port + MAX_NODES + node)
    }

    pub fn bootstrap(&self) -> String {
        let addresses = (0..self.founders).map(|node| self.address(node.into()));
        addresses.collect::<Vec<_>>().join(",")
    }

    /// One request on a direct connection.
    pub fn call(&self, node: i64, api: Api, version: i16, body: &Value) -> Value {
        Raw::connect(&self.address(node)).call(api, version, body)
    }

    /// Creates a topic whose partition `n` is led by node `n`, with a replica on every founder.
    pub fn create_topic(&self, name: &str, partitions: u16) {
        let replicas = |first: u16| (0..self.founders).map(move |n| (first + n) % self.founders);
        let assignments: Vec<_> = (0..partitions)
            .map(|n| json!({"partitionIndex": n, "brokerIds": replicas(n).collect::<Vec<_>>()}))
            .collect();
        let topic = json!({"name": name, "numPartitions": -1, "replicationFactor": -1,
            "assignments": assignments, "configs": []});
        let request = json!({"topics": [topic], "timeoutMs": 60_000, "validateOnly": false});
        let created = self.call(0, Api::CreateTopics, 7, &request);
        assert_eq!(created["topics"][0]["errorCode"], 0, "{created}");
        for partition in 0..partitions {
            wait_until("the topic's leaders", || {
                self.offset(name, partition, 0).is_some()
            });
        }
        self.await_topic(name);
    }

    pub fn await_topic(&self, name: &str) {
        for node in 0..self.founders {
            wait_until("every broker to know the topic", || {
                self.topic_metadata(node.into(), name)["errorCode"] == 0
            });
        }
    }

    pub fn topic_id(&self, name: &str) -> Value {
        self.topic_metadata(0, name)["topicId"].take()
    }

    /// Where a partition's log ends.
    pub fn end_offset(&self, topic: &str, partition: u16) -> i64 {
        wait_for("an offset", || self.offset(topic, partition, 0))
    }

    /// How far a `read_committed` consumer can read.
    pub fn last_stable_offset(&self, topic: &str, partition: u16) -> i64 {
        wait_for("an offset", || self.offset(topic, partition, 1))
    }

    pub fn coordinator_of(&self, transactional_id: &str) -> i64 {
        self.find_coordinator(transactional_id, 1)
    }

    pub fn group_coordinator_of(&self, group: &str) -> i64 {
        self.find_coordinator(group, 0)
    }

    /// The coordinator's own account of an id: one entry of a DescribeTransactions response.
    pub fn describe(&self, transactional_id: &str) -> Value {
        wait_for("the coordinator to load", || {
            let node = self.coordinator_of(transactional_id);
            let request = json!({"transactionalIds": [transactional_id]});
            let mut response = self.call(node, Api::DescribeTransactions, 0, &request);
            let state = response["transactionStates"][0].take();
            (!matches!(state["errorCode"].as_i64(), Some(14..=16))).then_some(state)
        })
    }

    fn find_coordinator(&self, key: &str, key_type: u8) -> i64 {
        wait_for("a coordinator", || {
            let request = json!({"key": key, "keyType": key_type});
            let found = self.call(0, Api::FindCoordinator, 2, &request);
            found["nodeId"].as_i64().filter(|_| found["errorCode"] == 0)
        })
    }

    fn topic_metadata(&self, node: i64, name: &str) -> Value {
        let request = json!({"topics": [{"name": name, "topicId": "AAAAAAAAAAAAAAAAAAAAAA"}],
            "allowAutoTopicCreation": false, "includeTopicAuthorizedOperations": false});
        self.call(node, Api::Metadata, 12, &request)["topics"][0].take()
    }

    fn offset(&self, topic: &str, partition: u16, isolation: u8) -> Option<i64> {
        let request = json!({"replicaId": -1, "isolationLevel": isolation, "topics": [
            {"name": topic, "partitions": [{"partitionIndex": partition, "timestamp": -1}]}]});
        let leader = partition % self.founders;
        let response = self.call(leader.into(), Api::ListOffsets, 2, &request);
        let found = &response["topics"][0]["partitions"][0];
        found["offset"].as_i64().filter(|_| found["errorCode"] == 0)
    }

    fn grow(&mut self, count: u16) {
        let first = self.nodes.len() as u16;
        let total = first + count;
        assert!(
            total <= MAX_NODES,
            "a test cluster has room for {MAX_NODES}"
        );
        for node in first..total {
            self.nodes.push(self.launch(node));
        }
        for node in 0..total {
            let address = self.address(node.into());
            let (process, log) = &mut self.nodes[usize::from(node)];
            wait_until("every broker to see the others", || {
                assert!(!process.has_ended(), "Kafka ended: see {}", log.display());
                TcpStream::connect(&address).is_ok_and(|stream| {
                    let metadata = Raw::over(stream).call(Api::Metadata, 1, &json!({"topics": []}));
                    metadata["brokers"].as_array().unwrap().len() == usize::from(total)
                })
            });
        }
    }

    fn launch(&self, node: u16) -> (Process, PathBuf) {
        let folder = scratch(&format!("broker-{node}-"));
        let (properties, log) = (folder.join("server.properties"), folder.join("log"));
        let data = format!("log.dirs={}\n", folder.join("data").display());
        fs::write(&properties, self.properties(node) + &data).unwrap();
        let output = File::create(&log).unwrap();
        let mut command = java("Broker");
        command
            .arg(properties)
            .args(["--cluster-id", CLUSTER_ID, "--feature"])
            .arg(format!("transaction.version={}", self.transaction_version))
            .stdout(output.try_clone().unwrap())
            .stderr(output);
        (Process::start(&mut command), log)
    }

    fn properties(&self, node: u16) -> String {
        let controller = |node: u16| self.controller_address(node);
        let voters = (0..self.founders).map(|node| format!("{node}@{}", controller(node)));
        let voters = voters.collect::<Vec<_>>().join(",");
        let own = format!("PLAINTEXT://{}", self.address(node.into()));
        let (roles, listeners) = if node < self.founders {
            let listeners = format!("{own},CONTROLLER://{}", controller(node));
            ("broker,controller", listeners)
        } else {
            ("broker", own.clone())
        };
        let replicas = self.founders;
        format!(
            "node.id={node}
            process.roles={roles}
            listeners={listeners}
            advertised.listeners={own}
            broker.rack=rack-{node}
            controller.listener.names=CONTROLLER
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
            controller.quorum.voters={voters}
            controller.quorum.fetch.timeout.ms=10000
            broker.session.timeout.ms=20000
            offsets.topic.num.partitions=3
            offsets.topic.replication.factor={replicas}
            transaction.state.log.num.partitions=3
            transaction.state.log.replication.factor={replicas}
            transaction.state.log.min.isr=1
            share.coordinator.state.topic.num.partitions=1
            share.coordinator.state.topic.replication.factor={replicas}
            share.coordinator.state.topic.min.isr=1
            group.initial.rebalance.delay.ms=0
            log.cleaner.dedupe.buffer.size=2097152
            log.index.size.max.bytes=65536
            "
        )
    }
}
