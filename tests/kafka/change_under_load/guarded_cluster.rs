//! Three brokers that only the proxy can talk to, and what must hold of them after any change.
//!
//! The proxy's upstream listener demands a certificate, and clients speak plaintext. So a client
//! that learns a broker's own address and dials it fails a handshake, which that broker logs.

use std::time::Duration;

use testbed::{Authority, Client, Cluster, Launch, Library, PATIENCE, Proxy, wait_until};

use super::checker::check;
use super::journal::{Fate, Journal, PARTITIONS};
use super::load::Load;
use super::workers::TOPIC;
use crate::fixture::{binary, clusters};

pub const UPSTREAM: &str = "UPSTREAM";
/// A restarted broker may have to outwait its last session.
const PROPERTIES: &str = "
    broker.session.timeout.ms=8000
    broker.heartbeat.interval.ms=500
    ssl.client.auth=required
    min.insync.replicas=2
    transaction.state.log.min.isr=2
    auto.leader.rebalance.enable=false";
const LOG_HANDSHAKES: &str =
    "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.common.network.Selector=info";
const EVERY_CHECK: &str = "
    [[rule]]
    name = 'pausing'
    # The latter can hang by itself for five seconds: see CLOSE_IDLE.
    match.transactional_id = ['idler-*', 'librdkafka-consumer']
    abort_disconnected_after = '3s'
    abort_silent_after = '4s'

    [[rule]]
    name = 'load'
    match.source = '127.0.0.0/8'
    random_ids = 'reject'
    duplicate_ids = 'reject'
    producer_id_rate = '20/s'
    abort_disconnected_after = '3s'
    abort_silent_after = '4s'
    abort_no_writes_after = '5s'
    abort_open_after = '6s'";

pub struct GuardedCluster {
    pub cluster: Cluster,
    authority: Authority,
}

impl GuardedCluster {
    pub fn new(transaction_version: u8) -> Self {
        let authority = Authority::new("brokers");
        let cluster = clusters::plan(3, transaction_version)
            .with_listener(UPSTREAM, "SSL", "127.0.0.1")
            .with_properties(&authority.broker_properties())
            .with_properties(PROPERTIES)
            .with_java_options(LOG_HANDSHAKES)
            .start();
        cluster.create_topic(TOPIC, PARTITIONS);
        Self { cluster, authority }
    }

    pub fn launch(&self) -> Launch {
        let login = self.authority.client("/CN=fencepost").toml();
        let config = format!("{}\n[login]\n{login}", self.config_without_login());
        let launch = Launch::new(binary(), &self.cluster.bootstrap_on(UPSTREAM));
        launch.config(&config).policy(EVERY_CHECK)
    }

    pub fn config_without_login(&self) -> String {
        let (root, shared) = (self.authority.root(), self.authority.client("/CN=clients"));
        let shared = shared.toml();
        format!("[upstream_tls]\nca = '{root}'\n[upstream_identity.shared]\n{shared}")
    }

    /// Ends the load, and checks all that it did. The proxy may have aborted `crashed` alone.
    pub fn verify(&self, load: Load, proxy: &Proxy, crashed: &[&str]) -> Journal {
        let journal = load.finish();
        let kept = journal.count(Fate::Kept);
        println!("{kept} rounds kept; failures: {:?}", journal.failures);
        for (consumer, read) in &journal.read {
            assert_eq!(check(&journal.written, read), Ok(()), "by {consumer}");
        }
        let mut direct = Client::start(Library::Librdkafka, &self.cluster.bootstrap());
        direct.subscribe("direct", TOPIC);
        let mut read = direct.poll(kept * usize::from(PARTITIONS), PATIENCE);
        read.extend(direct.poll(1, Duration::from_millis(500)));
        assert_eq!(check(&journal.written, &read), Ok(()), "by a direct read");

        for event in ["refusal", "delay", "bad_request", "bad_response"] {
            assert_eq!(proxy.events(event).first(), None);
        }
        let aborts = proxy.events("abort");
        let aborted: Vec<_> = aborts.iter().map(|it| &it["transactional_id"]).collect();
        assert_eq!(aborted, crashed, "{aborts:?}");
        self.assert_no_client_went_direct(proxy);
        journal
    }

    fn assert_no_client_went_direct(&self, proxy: &Proxy) {
        // A proxy that starts with no login fails one handshake with each running broker itself.
        let own = proxy.events("locked_out").len();
        for node in self.cluster.nodes() {
            let own = if self.cluster.running().contains(&node) {
                own
            } else {
                0
            };
            assert_eq!(self.failed_handshakes(node), own, "at node {node}");
        }
        // That silence is proof only if a client that does go direct breaks it.
        let libraries = [Library::Java, Library::Librdkafka].into_iter().cycle();
        for (node, library) in self.cluster.running().into_iter().zip(libraries) {
            let mut client = Client::start(library, &self.cluster.address_on(UPSTREAM, node));
            client.new_producer(&["enable.idempotence=true"]);
            wait_until("a broker to log a direct client", || {
                self.failed_handshakes(node) > own
            });
        }
    }

    fn failed_handshakes(&self, node: i64) -> usize {
        self.cluster
            .log(node)
            .matches("Failed authentication")
            .count()
    }
}
