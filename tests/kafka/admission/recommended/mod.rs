//! The recommended policy, as shipped, between real clients and a real broker: what it must stop,
//! and what it must let through. docs/internals/admission.md holds the figures that these tests print.

mod churn;
mod duplicates;
mod history;
mod instance;
mod leaks;
mod members;
mod recovery;
mod restarts;
mod short_lived;
mod storms;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use testbed::{Access, Client, Cluster, Launch, Library, wait_until};

use crate::fixture::clusters::{self, Shared};
use crate::fixture::{Fixture, RECOMMENDED, binary, schedule};

const PASSWORD: &str = "secret";
const LOGIN: &str =
    "[login]\nmechanism = 'PLAIN'\nusername = 'fencepost'\npassword_file = 'password'";
/// The principal under test.
const TENANT: &str = "orders";
const NEIGHBOUR: &str = "billing";

const MAIN_LIBRARIES: [Library; 2] = [Library::Java, Library::Librdkafka];
const OTHER_LIBRARIES: [Library; 5] = [
    Library::FranzGo,
    Library::Sarama,
    Library::KafkaJs,
    Library::Aiokafka,
    Library::KafkaPython,
];

static CLUSTER: Shared<Arc<Cluster>> = Shared::new(|| start_broker(2));

/// Starts one broker that knows who its clients are.
fn start_broker(transaction_version: u8) -> Arc<Cluster> {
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
    let planned = clusters::plan(1, transaction_version)
        .with_listener("SASL", "SASL_PLAINTEXT", "127.0.0.1")
        .with_properties(&properties)
        // A churn's delayed requests never reach the broker, and its connections do not reconnect.
        .with_properties("connections.max.idle.ms=3600000");
    Arc::new(planned.start())
}

/// Runs each case on a thread of its own, since they mostly wait.
fn side_by_side<C: Send, R: Send>(
    cases: impl IntoIterator<Item = C>,
    run: impl Fn(C) -> R + Sync,
) -> Vec<R> {
    schedule::join();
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
fn figure(scenario: &str, client: impl Display, result: &str) {
    println!("| {scenario} | {client} | {result} |");
}

fn login(principal: &str) -> Access {
    Access::default().sasl("PLAIN", principal, PASSWORD)
}

/// The broker's own address, for a run without the proxy.
fn direct() -> String {
    CLUSTER.bootstrap_on("SASL")
}

/// A client of the tenant's whose process is up. Behind a [`PodNetwork`] its address is 10.0.0.`host`.
fn pod(library: Library, bootstrap: &str, host: u8) -> Client {
    let access = login(TENANT).setting(&format!("client.id={}", address(host)));
    let mut client = Client::start_with(library, bootstrap, &access);
    client.version();
    client
}

fn address(host: u8) -> String {
    format!("10.0.0.{host}")
}

/// The rates of the policy's `producer_id_rate`, each as a count and its period.
fn rates() -> Vec<(u32, Duration)> {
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
fn allowance(time: Duration) -> usize {
    let allowed = |(count, period)| f64::from(count) * (1.0 + time.div_duration_f64(period));
    rates().into_iter().map(allowed).fold(f64::MAX, f64::min) as usize
}

/// The proxy enforces the recommended policy, and every client comes from 127.0.0.1.
fn enforcing() -> Fixture {
    Fixture::start(&CLUSTER, launch(&CLUSTER).config(LOGIN), RECOMMENDED)
}

/// The proxy enforces the recommended policy, and each [`pod`] has an address of its own.
fn enforcing_for_pods(cluster: &Arc<Cluster>) -> Fixture {
    Fixture::behind_pod_network(cluster, launch(cluster), LOGIN, RECOMMENDED)
}

/// How many starts were refused or delayed, of those whose labels contain `label`.
fn verdicts(fixture: &Fixture, label: &str) -> usize {
    fixture.proxy.metric("fencepost_verdicts_total", label) as usize
}

fn await_duplicate(fixture: &Fixture) {
    wait_until("a challenger to be kept from the id", || {
        verdicts(fixture, "duplicate_id") > 0
    });
}

/// Waits until a churn has spent the hour's burst, which takes 100 s.
fn await_hourly_limit(fixture: &Fixture) {
    let (hourly, _) = rates().pop().unwrap();
    for part in [hourly / 2, hourly] {
        wait_until("the hourly budget to be spent", || {
            ids_granted(fixture) >= part as usize
        });
    }
    // The refill of the time that took must go too. After it, a whole hold passes with few grants.
    wait_until("the hourly rate to be the limit", || {
        let before = ids_granted(fixture);
        thread::sleep(churn::ROUND);
        ids_granted(fixture) - before < allowance(Duration::ZERO)
    });
}

fn ids_granted(fixture: &Fixture) -> usize {
    let name = "fencepost_producer_ids_granted_total";
    fixture.proxy.metric(name, "") as usize
}

/// Whom the proxy has refused or delayed, by a field of its log such as `principal`. No metric
/// names a client.
fn hindered(fixture: &Fixture, field: &str) -> BTreeSet<String> {
    let dropped = fixture
        .proxy
        .metric("fencepost_log_lines_dropped_total", "");
    assert_eq!(dropped, 0.0, "the log is not whole");
    let lines = ["delay", "refusal"].map(|event| fixture.proxy.events(event));
    let values = lines.iter().flatten().map(|line| line[field].as_str());
    values.map(|value| value.unwrap().to_owned()).collect()
}

fn launch(cluster: &Cluster) -> Launch {
    Launch::new(binary(), &cluster.bootstrap_on("SASL")).file("password", PASSWORD)
}
