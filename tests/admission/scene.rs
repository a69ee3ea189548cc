//! What each test starts from: a broker that knows who its clients are, a topic, and a proxy that
//! enforces the recommended policy.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, PoisonError, RwLock};
use std::thread;
use std::time::Duration;

use testbed::{Access, Client, Cluster, Launch, Library, PodNetwork, Proxy, wait_until};

const RECOMMENDED: &str = include_str!("../../policies/recommended.toml");
pub const PASSWORD: &str = "secret";
/// The principal under test.
pub const TENANT: &str = "orders";
pub const NEIGHBOUR: &str = "billing";

pub const MAIN_LIBRARIES: [Library; 2] = [Library::Java, Library::Librdkafka];
pub const OTHER_LIBRARIES: [Library; 5] = [
    Library::FranzGo,
    Library::Sarama,
    Library::KafkaJs,
    Library::Aiokafka,
    Library::KafkaPython,
];

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| start_broker(2));
static MACHINE: RwLock<()> = RwLock::new(());

pub fn start_broker(transaction_version: u8) -> Cluster {
    // The brokers and the proxy inherit it.
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let users = [TENANT, NEIGHBOUR, "fencepost"].map(|it| format!("user_{it}=\"{PASSWORD}\""));
    let properties = format!(
        "sasl.enabled.mechanisms=PLAIN
        listener.name.sasl.plain.sasl.jaas.config=\
        org.apache.kafka.common.security.plain.PlainLoginModule required {};
        socket.listen.backlog.size=1024",
        users.join(" ")
    );
    Cluster::plan(1, transaction_version)
        .with_listener("SASL", "SASL_PLAINTEXT", "127.0.0.1")
        .with_properties(&properties)
        .start()
}

/// Runs each case on a thread of its own, since they mostly wait.
pub fn side_by_side<C: Send, R: Send>(
    cases: impl IntoIterator<Item = C>,
    run: impl Fn(C) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads = cases.into_iter().map(|case| scope.spawn(|| run(case)));
        let threads: Vec<_> = threads.collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results
            .map(|result| result.unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

/// One row of the table that `scripts/over-budget` prints.
pub fn figure(scenario: &str, client: impl Display, result: &str) {
    println!("| {scenario} | {client} | {result} |");
}

/// Every test holds this or [`whole_machine`] while it runs.
pub fn share_of_machine() -> impl Sized {
    MACHINE.read().unwrap_or_else(PoisonError::into_inner)
}

/// For a test that reads a count of the whole broker's, or that needs both cores.
pub fn whole_machine() -> impl Sized {
    MACHINE.write().unwrap_or_else(PoisonError::into_inner)
}

/// A new topic of one partition. No other test uses its name as an id.
pub fn topic(cluster: &Cluster) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(100);
    let name = format!("scene-{}", COUNT.fetch_add(1, Ordering::Relaxed));
    cluster.create_topic(&name, 1);
    name
}

pub fn login(principal: &str) -> Access {
    Access::default().sasl("PLAIN", principal, PASSWORD)
}

/// The broker's own address, for a run without the proxy.
pub fn direct() -> String {
    CLUSTER.bootstrap_on("SASL")
}

/// A client of the tenant's whose process is up. Behind a [`PodNetwork`] its address is 10.0.0.`host`.
pub fn pod(library: Library, bootstrap: &str, host: u8) -> Client {
    let access = login(TENANT).setting(&format!("client.id={}", address(host)));
    let mut client = Client::start_with(library, bootstrap, &access);
    client.version();
    client
}

pub fn address(host: u8) -> String {
    format!("10.0.0.{host}")
}

/// The rates of the policy's `producer_id_rate`, each as a count and its period.
pub fn rates() -> Vec<(u32, Duration)> {
    let policy: toml::Table = RECOMMENDED.parse().unwrap();
    let rates = policy["default"]["producer_id_rate"].as_array().unwrap();
    let parse = |rate: &toml::Value| {
        let (count, unit) = rate.as_str().unwrap().split_once('/').unwrap();
        let period = humantime::parse_duration(&format!("1{unit}")).unwrap();
        (count.parse().unwrap(), period)
    };
    rates.iter().map(parse).collect()
}

/// The most new producer ids that the policy allows one principal in so long.
pub fn allowance(time: Duration) -> usize {
    let allowed = |(count, period)| f64::from(count) * (1.0 + time.div_duration_f64(period));
    rates().into_iter().map(allowed).fold(f64::MAX, f64::min) as usize
}

pub struct Scene {
    pub proxy: Proxy,
    network: Option<PodNetwork>,
}

impl Scene {
    /// Every client comes from 127.0.0.1.
    pub fn new() -> Self {
        Self::start(launch(&CLUSTER), None)
    }

    /// Each [`pod`] has an address of its own.
    pub fn with_pod_network(cluster: &Cluster) -> Self {
        let launch = launch(cluster);
        let network = PodNetwork::before(&launch);
        Self::start(launch, Some(network))
    }

    fn start(launch: Launch, network: Option<PodNetwork>) -> Self {
        let config = format!(
            "{}[login]\nmechanism = 'PLAIN'\nusername = 'fencepost'\npassword_file = 'password'",
            network.as_ref().map(PodNetwork::config).unwrap_or_default()
        );
        let proxy = launch
            .file("password", PASSWORD)
            .config(&config)
            .file("recommended.toml", RECOMMENDED)
            .flags(&["--policy", "recommended.toml"])
            .ready();
        Self { proxy, network }
    }

    pub fn bootstrap(&self) -> String {
        let network = self.network.as_ref();
        network.map_or_else(|| self.proxy.bootstrap(), PodNetwork::bootstrap)
    }

    /// How many starts were refused or delayed, of those whose labels contain `label`.
    pub fn verdicts(&self, label: &str) -> usize {
        self.proxy.metric("fencepost_verdicts_total", label) as usize
    }

    pub fn await_duplicate(&self) {
        wait_until("a challenger to be kept from the id", || {
            self.verdicts("duplicate_id") > 0
        });
    }

    pub fn ids_granted(&self) -> usize {
        let name = "fencepost_producer_ids_granted_total";
        self.proxy.metric(name, "") as usize
    }

    /// Whom the proxy has refused or delayed, by a field of its log such as `principal`. No metric
    /// names a client.
    pub fn hindered(&self, field: &str) -> BTreeSet<String> {
        let dropped = self.proxy.metric("fencepost_log_lines_dropped_total", "");
        assert_eq!(dropped, 0.0, "the log is not whole");
        let lines = ["delay", "refusal"].map(|event| self.proxy.events(event));
        let values = lines.iter().flatten().map(|line| line[field].as_str());
        values.map(|value| value.unwrap().to_owned()).collect()
    }
}

fn launch(cluster: &Cluster) -> Launch {
    let binary = Path::new(env!("CARGO_BIN_EXE_fencepost"));
    Launch::new(binary, &cluster.bootstrap_on("SASL"))
}
