//! What each test starts from: a cluster, a proxy, and a topic of its own.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use serde_json::Value;
use testbed::requests::{Producer, open, produce_in, start, succeed};
use testbed::{Api, Client, Cluster, Launch, Library, Proxy, Raw};

pub const BINARY: &str = env!("CARGO_BIN_EXE_fencepost");
pub const UUID: &str = "3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f";
/// Markup, a terminal's escape, a mark that turns text around, and what would end a label or a query.
pub const HOSTILE: &str = "<img src=x onerror=document.title=1>\u{1b}[2J\u{202e}\"} 1&id=%";
pub const RANDOM_IDS: &str = "[default]\nrandom_ids = 'reject'\n";

/// It times transactions out promptly, and lets one hang.
pub fn cluster(brokers: u16) -> Arc<Cluster> {
    let properties = "transaction.partition.verification.enable=false
        transaction.abort.timed.out.transaction.cleanup.interval.ms=300";
    Arc::new(
        Cluster::plan(brokers, 2)
            .with_properties(properties)
            .start(),
    )
}

pub fn launch(cluster: &Cluster) -> Launch {
    Launch::new(Path::new(BINARY), &cluster.bootstrap())
}

pub struct Scene {
    pub cluster: Arc<Cluster>,
    pub proxy: Proxy,
    /// A topic of two partitions, and a name that no other test uses as an id or a group.
    pub name: String,
}

impl Scene {
    /// On two brokers that other tests use too. `NAME` in the policy stands for the scene's name.
    pub fn new(policy: &str) -> Self {
        Self::with(policy, |launch| launch)
    }

    pub fn with(policy: &str, more: impl FnOnce(Launch) -> Launch) -> Self {
        static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(|| cluster(2));
        Self::on(Arc::clone(&SHARED), policy, more)
    }

    pub fn on(cluster: Arc<Cluster>, policy: &str, more: impl FnOnce(Launch) -> Launch) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(100);
        let name = format!("scene{}", COUNT.fetch_add(1, Ordering::Relaxed));
        cluster.create_topic(&name, 2);
        let launch = launch(&cluster).policy(&policy.replace("NAME", &name));
        Self {
            proxy: more(launch.flags(&["--audit", "audit.log"])).ready(),
            cluster,
            name,
        }
    }

    pub fn client(&self, library: Library) -> Client {
        Client::start(library, &self.proxy.bootstrap())
    }

    pub fn direct(&self, library: Library) -> Client {
        Client::start(library, &self.cluster.bootstrap())
    }

    /// Has it open a transaction, with one record in partition 0.
    pub fn begin(&self, mut client: Client, id: &str, settings: &[&str]) -> Client {
        let settings = [&["transaction.timeout.ms=900000"], settings].concat();
        client.init(id, &settings).unwrap();
        client.begin().unwrap();
        client.send(&self.name, 0, "open").unwrap();
        client
    }

    /// Through the proxy, to the id's coordinator.
    pub fn raw(&self, id: &str) -> Raw {
        Raw::connect(&self.proxy.address(self.cluster.coordinator_of(id)))
    }

    /// A transaction with partition 0 and no record, by a client with this client id.
    pub fn open(&self, id: &str, client_id: &str) -> (Raw, Producer) {
        let mut raw = self.raw(id);
        raw.client_id = client_id.to_owned();
        let producer = start(&mut raw, id);
        open(&mut raw, id, producer, &self.name);
        (raw, producer)
    }

    /// Leaves a transaction hanging in partition 0.
    pub fn hang(&self, id: &str) -> Producer {
        let direct = |node| Raw::connect(&self.cluster.address(node));
        let producer = start(&mut direct(self.cluster.coordinator_of(id)), id);
        let write = produce_in(&self.cluster, id, producer, &self.name, 0);
        succeed(&mut direct(0), Api::Produce, 9, &write);
        producer
    }

    /// The `--json` of a command that must answer.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let ended = self.proxy.command(&[arguments, &["--json"]].concat());
        assert!(ended.code < 2, "{ended:?}");
        ended.json()
    }

    /// Waits for the audit log to have so many of this event, and gives all of them.
    #[track_caller]
    pub fn audited(&self, event: &str, count: usize) -> Vec<Value> {
        testbed::wait_for(&format!("{event} in the audit log"), || {
            let text = std::fs::read_to_string(self.proxy.folder().join("audit.log")).unwrap();
            let lines = text.lines().filter_map(|line| line.parse::<Value>().ok());
            let lines: Vec<_> = lines.filter(|line| line["event"] == event).collect();
            (lines.len() >= count).then_some(lines)
        })
    }
}

/// One field of each item.
pub fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a Value> {
    let items = items
        .as_array()
        .unwrap_or_else(|| panic!("no list: {items}"));
    items.iter().map(|item| &item[field]).collect()
}

/// With lines joined where a paragraph was wrapped.
pub fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_printable(text: &str) {
    let is_control = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
    assert!(!text.contains(is_control), "{text:?}");
}
