//! Brokers, replicas, the balancer, and the networks between them.
//!
//! Proxied: client, network, balancer, replica, that replica's network, broker.
//! Direct: client, network, broker.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use testbed::{Balancer, Cluster, Launch, LossyNetwork, Proxy};

use crate::balancer::ShippedBalancer;
use crate::cast::{PARTITIONS, TOPIC};
use crate::history::{Setup, replica_log};
use crate::schedule::{BROKERS, REPLICAS};

const STATE_TOPIC: &str = "fencepost-state";
pub const POLICY: &str = include_str!("../../policies/recommended.toml");

/// A dead broker is given up in seconds. Leaders move only when the schedule says so, and each
/// batch has the time at which its leader took it. Followers fetch in batches, which saves much of
/// a small machine.
const PROPERTIES: &str = "min.insync.replicas=2
    transaction.state.log.min.isr=2
    broker.session.timeout.ms=4000
    broker.heartbeat.interval.ms=500
    controller.quorum.fetch.timeout.ms=3000
    auto.leader.rebalance.enable=false
    log.message.timestamp.type=LogAppendTime
    replica.fetch.min.bytes=65536
    replica.fetch.wait.max.ms=20
    replica.lag.time.max.ms=10000";

pub struct Topology {
    pub brokers: Mutex<Brokers>,
    /// Empty in a direct run.
    pub replicas: Vec<Replica>,
    pub clients: Arc<LossyNetwork>,
    pub bootstrap: String,
    /// `None` in a direct run.
    pub balancer: Option<Mutex<ShippedBalancer>>,
    reloads: AtomicU64,
}

pub struct Brokers {
    pub cluster: Cluster,
    /// The node that leads partition 0 of each topic.
    first: i64,
}

pub struct Replica {
    /// `None` while it is down.
    pub proxy: Mutex<Option<Proxy>>,
    pub upstream: LossyNetwork,
    folder: PathBuf,
}

impl Topology {
    pub fn start(setup: Setup) -> Self {
        let plan = Cluster::plan(BROKERS, setup.transaction_version).with_properties(PROPERTIES);
        let listeners = (0..REPLICAS).map(listener);
        let cluster = listeners
            .fold(plan, |plan, it| plan.with_lossy_listener(&it))
            .start();
        cluster.create_topic(TOPIC, PARTITIONS as u16);
        cluster.create_topic(STATE_TOPIC, 1);
        let mut brokers = Brokers { cluster, first: 0 };
        brokers.move_leaders(0);

        let (mut replicas, mut balancer) = (Vec::new(), None);
        let (clients, bootstrap) = if setup.proxied {
            let started;
            (started, replicas) = start_replicas(&brokers.cluster);
            LossyNetwork::use_names_at(started.addresses());
            let network = LossyNetwork::before(started.addresses());
            let bootstrap = advertised(&started);
            balancer = Some(Mutex::new(started));
            (network, bootstrap)
        } else {
            let listeners = brokers.cluster.bootstrap_on(&listener(0));
            LossyNetwork::use_names_at(listeners.split(',').map(String::from));
            way_in(&brokers.cluster, 0)
        };
        Self {
            brokers: Mutex::new(brokers),
            replicas,
            clients: Arc::new(clients),
            bootstrap,
            balancer,
            reloads: AtomicU64::new(0),
        }
    }

    /// Changes a comment at the end of the policy. Each replica finds the new file by itself.
    pub fn touch_policy(&self) {
        let count = self.reloads.fetch_add(1, Ordering::Relaxed);
        for Replica { folder, .. } in &self.replicas {
            let next = folder.join("policy.next");
            fs::write(&next, format!("{POLICY}# {count}\n")).unwrap();
            fs::rename(next, folder.join("policy.toml")).unwrap();
        }
    }

    pub fn save_logs(&self, folder: &Path) {
        for (number, replica) in self.replicas.iter().enumerate() {
            let mut place = replica.proxy.lock().unwrap();
            let proxy = place.as_mut().unwrap();
            let log = proxy.log_file().to_owned();
            let failed = proxy.has_ended() || proxy.log().contains("panicked");
            assert!(!failed, "a replica failed: see {}", log.display());
            fs::copy(log, folder.join(replica_log(number))).unwrap();
        }
    }
}

impl Brokers {
    /// Returns when every partition has all of its replicas in sync, so with 0 it waits for a
    /// broker to recover.
    pub fn move_leaders(&mut self, by: i64) {
        self.first += by;
        let nodes = i64::from(BROKERS);
        let replicas = |n: i64| (0..nodes).map(|it| (self.first + n + it) % nodes).collect();
        for topic in [
            TOPIC,
            STATE_TOPIC,
            "__transaction_state",
            "__consumer_offsets",
        ] {
            let partitions = self.cluster.leaders(topic).len() as i64;
            let layout: Vec<_> = (0..partitions).map(replicas).collect();
            self.cluster.reassign(topic, &layout);
        }
    }
}

fn listener(number: usize) -> String {
    format!("LINK{number}")
}

/// A network before one listener of every broker, and the bootstrap addresses through it.
fn way_in(cluster: &Cluster, number: usize) -> (LossyNetwork, String) {
    let bootstrap = cluster.bootstrap_on(&listener(number));
    let network = LossyNetwork::before(bootstrap.split(',').map(String::from));
    (network, LossyNetwork::way_to(&bootstrap))
}

fn start_replicas(cluster: &Cluster) -> (ShippedBalancer, Vec<Replica>) {
    let binary = std::env::var("CHAOS_BINARY");
    let binary = Path::new(binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_fencepost")));
    let plan = |number| {
        let (network, upstream) = way_in(cluster, number);
        let launch = Launch::new(binary, &upstream)
            .file("policy.toml", POLICY)
            .config(Balancer::CONFIG)
            .flags(&["--policy", "policy.toml", "--state-topic", STATE_TOPIC]);
        (network, launch)
    };
    let (networks, launches): (Vec<_>, Vec<_>) = (0..REPLICAS).map(plan).unzip();
    let mut balancer = ShippedBalancer::before(&launches);
    let address = advertised(&balancer);
    let start = |(launch, upstream): (Launch, _)| Replica {
        folder: launch.folder.clone(),
        proxy: Mutex::new(Some(launch.flags(&["--advertise", &address]).ready())),
        upstream,
    };
    let replicas = launches.into_iter().zip(networks).map(start).collect();
    balancer.start();
    (balancer, replicas)
}

fn advertised(balancer: &ShippedBalancer) -> String {
    format!("{}:{}", LossyNetwork::HOST, balancer.port)
}
