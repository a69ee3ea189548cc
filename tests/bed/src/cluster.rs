//! An Apache Kafka cluster in KRaft mode, one JVM to a node.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::node::{Blueprint, Listener, Node, PLAIN};
use crate::requests::{init, succeed};
use crate::{Api, Line, LossyNetwork, Raw, wait_for, wait_until};

/// These hash to the three partitions of the transaction log.
const ID_IN_EACH_PARTITION: [&str; 3] = ["a", "b", "c"];

/// Every node has a plaintext listener, which brokers and the methods here use.
pub struct Cluster {
    blueprint: Blueprint,
    /// Nodes from 0 up to this are controllers as well as brokers.
    founders: u16,
    nodes: BTreeMap<i64, Node>,
}

impl Cluster {
    /// Picks the ports of a cluster, and starts nothing yet.
    pub fn plan(brokers: u16, transaction_version: u8) -> Self {
        let nodes = (0..brokers.into()).map(|id| (id, Node::plan(id)));
        let nodes: BTreeMap<_, _> = nodes.collect();
        let voters = nodes.iter().map(|(id, node)| (*id, node.controller()));
        Self {
            blueprint: Blueprint::new(voters.collect(), transaction_version),
            founders: brokers,
            nodes,
        }
    }

    pub fn on(mut self, line: Line) -> Self {
        self.blueprint.line = line;
        self
    }

    /// One more listener on every node. `protocol` is as Kafka names it, such as `SASL_SSL`.
    pub fn with_listener(mut self, name: &str, protocol: &str, host: &str) -> Self {
        let listener = Listener::new(name, protocol, host);
        self.blueprint.listeners.push(listener);
        self
    }

    /// One more plaintext listener, whose clients are sent through a [`LossyNetwork`].
    pub fn with_lossy_listener(mut self, name: &str) -> Self {
        let mut listener = Listener::new(name, PLAIN, "127.0.0.1");
        listener.advertised = Some(LossyNetwork::HOST);
        self.blueprint.listeners.push(listener);
        self
    }

    /// One more plaintext listener, whose clients are sent to this port. The cluster must have one broker.
    pub fn with_forwarded_listener(mut self, name: &str, port: u16) -> Self {
        let mut listener = Listener::new(name, PLAIN, "127.0.0.1");
        listener.advertised_port = Some(port);
        self.blueprint.listeners.push(listener);
        self
    }

    /// More lines for every node's `server.properties`. They win over the usual ones.
    pub fn with_properties(mut self, lines: &str) -> Self {
        self.blueprint.properties += &format!("{lines}\n");
        self
    }

    /// More arguments for `kafka-storage.sh format`.
    pub fn with_format_options(mut self, options: &[&str]) -> Self {
        let options = options.iter().map(ToString::to_string);
        self.blueprint.format_options.extend(options);
        self
    }

    pub fn with_java_options(mut self, options: &str) -> Self {
        self.blueprint.java_options = options.to_owned();
        self
    }

    /// For a measurement. The JVMs start slower and run faster, with Kafka's default numbers of threads.
    pub fn at_full_speed(mut self) -> Self {
        self.blueprint.full_speed = true;
        self
    }

    /// Starts the brokers, and waits until they can coordinate transactions and groups.
    pub fn start(self) -> Self {
        let cluster = self.start_unused();
        cluster.coordinator_of("testbed");
        cluster.group_coordinator_of("testbed");
        cluster.await_first_starts();
        cluster
    }

    /// A new broker makes a producer ask again until it has loaded the transaction log and has a block of
    /// producer ids. A test that counts requests must not meet that.
    fn await_first_starts(&self) {
        for id in ID_IN_EACH_PARTITION {
            self.describe(id);
        }
        for node in self.running() {
            let mut raw = Raw::connect(&self.address(node));
            succeed(&mut raw, Api::InitProducerId, 4, &init(None, (-1, -1)));
        }
    }

    /// With no internal topic yet.
    pub fn start_unused(mut self) -> Self {
        for node in self.nodes.values_mut() {
            node.start(&self.blueprint);
        }
        self.await_brokers();
        self
    }

    /// Starts a broker that is no controller.
    pub fn add_broker(&mut self, id: i64) {
        self.nodes.entry(id).or_insert_with(|| Node::plan(id));
        self.resume(id);
    }

    /// Ends a node with SIGTERM, so that it hands over what it leads.
    pub fn stop(&mut self, node: i64) {
        self.nodes.get_mut(&node).unwrap().stop();
        self.await_brokers();
    }

    /// Starts a node that was stopped or killed, with the data that it had.
    pub fn resume(&mut self, node: i64) {
        self.nodes.get_mut(&node).unwrap().start(&self.blueprint);
        self.await_brokers();
    }

    /// As `resume`, but each of its listeners has a new port.
    pub fn resume_elsewhere(&mut self, node: i64) {
        self.nodes.get_mut(&node).unwrap().change_ports();
        self.resume(node);
    }

    /// Every node that it has had, running or not.
    pub fn nodes(&self) -> Vec<i64> {
        self.nodes.keys().copied().collect()
    }

    pub fn running(&self) -> Vec<i64> {
        let running = self.nodes.iter().filter(|(_, node)| node.is_started());
        running.map(|(id, _)| *id).collect()
    }

    /// Ends a node with SIGKILL.
    pub fn kill(&mut self, node: i64) {
        self.nodes.get_mut(&node).unwrap().kill();
    }

    /// Stops a node with SIGSTOP for this long.
    pub fn stall(&self, node: i64, duration: Duration) {
        self.nodes[&node].signal("STOP");
        sleep(duration);
        self.nodes[&node].signal("CONT");
    }

    /// What a node has logged so far.
    pub fn log(&self, node: i64) -> String {
        self.nodes[&node].log()
    }

    /// The value of a JMX gauge in a node's own JVM.
    pub fn gauge(&self, node: i64, bean: &str) -> i64 {
        self.nodes[&node].gauge(bean)
    }

    pub fn address(&self, node: i64) -> String {
        self.address_on(PLAIN, node)
    }

    pub fn address_on(&self, listener: &str, node: i64) -> String {
        self.nodes[&node].address(&self.blueprint, listener)
    }

    pub fn controller_address(&self, node: i64) -> String {
        self.nodes[&node].controller()
    }

    pub fn bootstrap(&self) -> String {
        self.bootstrap_on(PLAIN)
    }

    pub fn bootstrap_on(&self, listener: &str) -> String {
        let addresses = (0..self.founders).map(|node| self.address_on(listener, node.into()));
        addresses.collect::<Vec<_>>().join(",")
    }

    /// One request on a direct connection.
    pub fn call(&self, node: i64, api: Api, version: i16, body: &Value) -> Value {
        Raw::connect(&self.address(node)).call(api, version, body)
    }

    pub(crate) fn call_any(&self, api: Api, version: i16, body: &Value) -> Value {
        self.call(self.running()[0], api, version, body)
    }

    /// Creates a topic whose partition `n` is led by node `n`, with a replica on every founder.
    pub fn create_topic(&self, name: &str, partitions: u16) {
        let replicas = |first: u16| (0..self.founders).map(move |n| (first + n) % self.founders);
        let layout: Vec<_> = (0..partitions)
            .map(|n| replicas(n).map(i64::from).collect())
            .collect();
        self.create_topic_on(name, &layout, &[]);
        for partition in 0..partitions {
            wait_until("the topic's leaders", || {
                self.offset(name, partition, 0).is_some()
            });
        }
    }

    /// Each partition is on the brokers that `layout` gives it.
    pub fn create_topic_on(&self, name: &str, layout: &[Vec<i64>], configs: &[(&str, &str)]) {
        let assignments = layout.iter().enumerate();
        let assignments = assignments.map(|(n, on)| json!({"partitionIndex": n, "brokerIds": on}));
        let configs = (configs.iter()).map(|(name, value)| json!({"name": name, "value": value}));
        let topic = json!({"name": name, "numPartitions": -1, "replicationFactor": -1,
            "assignments": Vec::from_iter(assignments), "configs": Vec::from_iter(configs)});
        let request = json!({"topics": [topic], "timeoutMs": 60_000, "validateOnly": false});
        let created = self.call(0, Api::CreateTopics, 7, &request);
        assert_eq!(created["topics"][0]["errorCode"], 0, "{created}");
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
            let found = self.call_any(Api::FindCoordinator, 2, &request);
            found["nodeId"].as_i64().filter(|_| found["errorCode"] == 0)
        })
    }

    pub(crate) fn topic_metadata(&self, node: i64, name: &str) -> Value {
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

    /// Waits until every running broker names all the others.
    fn await_brokers(&mut self) {
        let running = self.running();
        for id in &running {
            let address = self.address(*id);
            let node = self.nodes.get_mut(id).unwrap();
            wait_until("every broker to see the others", || {
                node.assert_alive();
                // A broker that is still starting may close a connection that it has accepted.
                let metadata = TcpStream::connect(&address).and_then(|stream| {
                    Raw::over(stream).try_call(Api::Metadata, 1, &json!({"topics": []}))
                });
                metadata.is_ok_and(|metadata| {
                    metadata["brokers"].as_array().unwrap().len() == running.len()
                })
            });
        }
    }
}
