//! One Kafka node: its ports, its files and its JVM.

use std::fs::{self, File};
use std::path::PathBuf;

use crate::process::{FULL_SPEED, Process, java_on, scratch};
use crate::{Line, free_ports, wait_for, wait_until};

const CLUSTER_ID: &str = "ZmVuY2Vwb3N0LXRlc3RiZQ";
const MAX_LISTENERS: u16 = 8;
/// The listener that every node has.
pub(crate) const PLAIN: &str = "PLAINTEXT";
/// A run has a dozen brokers that are idle for most of it. These settings nearly halve the CPU that they take.
const FEWER_WAKE_UPS: &str = "metadata.max.idle.interval.ms=0
    replica.high.watermark.checkpoint.interval.ms=60000
    group.coordinator.threads=1
    background.threads=2
    num.network.threads=1
    num.io.threads=2";

pub(crate) struct Listener {
    name: String,
    protocol: String,
    host: String,
    /// The host that it advertises, where that is not its own.
    pub advertised: Option<&'static str>,
    /// The same for its port, which suits only a cluster of one node.
    pub advertised_port: Option<u16>,
}

impl Listener {
    pub fn new(name: &str, protocol: &str, host: &str) -> Self {
        let [name, protocol, host] = [name, protocol, host].map(str::to_owned);
        Self {
            name,
            protocol,
            host,
            advertised: None,
            advertised_port: None,
        }
    }
}

/// What the nodes of a cluster have in common.
pub(crate) struct Blueprint {
    pub line: Line,
    pub listeners: Vec<Listener>,
    pub properties: String,
    pub format_options: Vec<String>,
    pub java_options: String,
    pub full_speed: bool,
    /// Each controller's id and address.
    voters: Vec<(i64, String)>,
    transaction_version: u8,
}

impl Blueprint {
    pub fn new(voters: Vec<(i64, String)>, transaction_version: u8) -> Self {
        Self {
            line: Line::Newest,
            listeners: vec![Listener::new(PLAIN, PLAIN, "127.0.0.1")],
            properties: String::new(),
            format_options: Vec::new(),
            java_options: String::new(),
            full_speed: false,
            voters,
            transaction_version,
        }
    }
}

pub(crate) struct Node {
    id: i64,
    controller_port: u16,
    /// The listeners have this one and those after it.
    first_port: u16,
    folder: PathBuf,
    process: Option<Process>,
}

impl Node {
    pub fn plan(id: i64) -> Self {
        Self {
            id,
            controller_port: free_ports(1),
            first_port: free_ports(MAX_LISTENERS),
            folder: scratch(&format!("broker-{id}-")),
            process: None,
        }
    }

    pub fn controller(&self) -> String {
        format!("127.0.0.1:{}", self.controller_port)
    }

    pub fn address(&self, blueprint: &Blueprint, listener: &str) -> String {
        let mut listeners = blueprint.listeners.iter().zip(self.first_port..);
        let (listener, port) = listeners.find(|(it, _)| it.name == listener).unwrap();
        format!("{}:{port}", listener.host)
    }

    /// Without waiting for it. A node that ran before keeps its data.
    pub fn start(&mut self, blueprint: &Blueprint) {
        let properties = self.folder.join("server.properties");
        fs::write(&properties, self.properties(blueprint)).unwrap();
        let log = self.folder.join("log");
        let output = File::options().create(true).append(true).open(log).unwrap();
        let line = blueprint.line;
        let mut command = java_on(line, "Broker");
        command
            // So that a password among the arguments need not be ASCII.
            .env("LC_ALL", "C.UTF-8")
            .env("JDK_JAVA_OPTIONS", &blueprint.java_options)
            .envs(blueprint.full_speed.then_some(FULL_SPEED))
            .arg(properties)
            .args(["--cluster-id", CLUSTER_ID, "--ignore-formatted"])
            .args(line.format_options(blueprint.transaction_version))
            .args(&blueprint.format_options)
            .stdout(output.try_clone().unwrap())
            .stderr(output);
        self.process = Some(Process::start(&mut command));
    }

    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    pub fn assert_alive(&mut self) {
        let ended = self.process.as_mut().is_none_or(Process::has_ended);
        assert!(!ended, "Kafka ended: see {}/log", self.folder.display());
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn signal(&self, name: &str) {
        self.process.as_ref().unwrap().signal(name);
    }

    pub fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal("TERM");
        wait_until("Kafka to shut down", || process.has_ended());
    }

    /// From its next start. Its controller stays where the other voters expect it.
    pub fn change_ports(&mut self) {
        self.first_port = free_ports(MAX_LISTENERS);
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("log")).unwrap()).into_owned()
    }

    pub fn gauge(&self, bean: &str) -> i64 {
        let answer = tempfile::NamedTempFile::new_in(&self.folder).unwrap();
        let process = self.process.as_ref().unwrap();
        process.tell(&[bean, answer.path().to_str().unwrap()]);
        wait_for(bean, || {
            let text = fs::read_to_string(answer.path()).unwrap();
            let value = text.strip_suffix('\n')?;
            Some(value.parse().expect(value))
        })
    }

    fn properties(&self, blueprint: &Blueprint) -> String {
        let each = |entry: &dyn Fn(&Listener) -> String| {
            let entries: Vec<_> = blueprint.listeners.iter().map(entry).collect();
            entries.join(",")
        };
        let own = each(&|it| format!("{}://{}", it.name, self.address(blueprint, &it.name)));
        let advertised = each(&|it| {
            let address = self.address(blueprint, &it.name);
            let host = it.advertised.unwrap_or(&it.host);
            let (_, own_port) = address.rsplit_once(':').unwrap();
            let port = it
                .advertised_port
                .map_or(own_port.into(), |port| port.to_string());
            format!("{}://{host}:{port}", it.name)
        });
        let protocols = each(&|it| format!("{}:{}", it.name, it.protocol));
        let (roles, listeners) = if blueprint.voters.iter().any(|(id, _)| *id == self.id) {
            let listeners = format!("{own},CONTROLLER://{}", self.controller());
            ("broker,controller", listeners)
        } else {
            ("broker", own)
        };
        let voters = blueprint.voters.iter();
        let voters: Vec<_> = voters.map(|(id, at)| format!("{id}@{at}")).collect();
        let (id, replicas, voters) = (self.id, voters.len(), voters.join(","));
        let (data, more) = (self.folder.join("data"), &blueprint.properties);
        let tuning = if blueprint.full_speed {
            ""
        } else {
            FEWER_WAKE_UPS
        };
        format!(
            "node.id={id}
            process.roles={roles}
            log.dirs={}
            listeners={listeners}
            advertised.listeners={advertised}
            broker.rack=rack-{id}
            controller.listener.names=CONTROLLER
            listener.security.protocol.map={protocols},CONTROLLER:PLAINTEXT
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
            {tuning}
            {more}",
            data.display()
        )
    }
}
