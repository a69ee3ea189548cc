//! Each client library through the proxy, in scenarios that are written once.
//!
//! `scripts/test --all` runs the fast ones on the newest brokers. `scripts/matrix` runs all of them
//! on each line of brokers.

macro_rules! slow_scenario {
    ($($scenario:tt)+) => {
        scenario!(#[ignore = "scripts/matrix runs it"] $($scenario)+);
    };
}

mod brokers;
mod groups;
mod old_librdkafka;
mod platformatic;
mod producing;
mod results;
mod secured;
mod streams;
mod tools;
mod transactions;
mod verdicts;

use std::time::Duration;

use testbed::{Client, Launch, PATIENCE};

use self::brokers::CLUSTER;
use crate::fixture::{Fixture, launch};

/// An id with a UUID in it, which every fixture refuses.
const RANDOM_ID: &str = "cart-3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f";
/// Twice the time for which a broker holds most libraries' fetches.
const QUIET: Duration = Duration::from_secs(1);
const EVERY_CHECK: &str = r#"
    [default]
    random_ids = "reject"
    duplicate_ids = "reject-flapping"
    max_transaction_timeout = "15m"
    producer_id_rate = "20/s"
    [[rule]]
    name = "everyone"
    match.client_id = "*"
"#;

/// The proxy enforces every check. `keys` go into the rule that every client falls under.
fn enforcing(keys: &str) -> Fixture {
    enforcing_with(launch(&CLUSTER), keys)
}

fn enforcing_with(launch: Launch, keys: &str) -> Fixture {
    Fixture::start(&CLUSTER, launch, &format!("{EVERY_CHECK}{keys}"))
}

/// Writes `LABEL-n` to each partition `n`.
fn send_to_each(fixture: &Fixture, client: &mut Client, label: &str) {
    for (partition, value) in (0..).zip(on_each(label)) {
        client.send(&fixture.name, partition, &value).unwrap();
    }
}

/// Given a client's connections: a broker's address that leaked would be among them.
#[track_caller]
fn assert_only_the_proxy_in(fixture: &Fixture, peers: &[u16]) {
    let nodes = fixture.proxy.port(0)..=fixture.proxy.port(2);
    let bootstrap = nodes.start() - 1;
    let proxied = |port| nodes.contains(port) || *port == bootstrap;
    assert!(peers.iter().all(proxied), "{peers:?} go past {nodes:?}");
    assert!(peers.iter().any(|port| nodes.contains(port)), "{peers:?}");
}

/// The proxy carried all of a client's connections, and found no fault with anyone.
#[track_caller]
fn assert_untroubled(fixture: &Fixture, peers: &[u16]) {
    assert_only_the_proxy_in(fixture, peers);
    for trouble in ["verdicts", "stragglers", "connection_failures"] {
        let count = fixture
            .proxy
            .metric(&format!("fencepost_{trouble}_total"), "");
        assert_eq!(count, 0.0, "{trouble}: {}", fixture.proxy.log());
    }
}

/// What [`send_to_each`] writes.
fn on_each(label: &str) -> [String; 3] {
    [0, 1, 2].map(|partition| format!("{label}-{partition}"))
}

/// The consumer gets these values, in any order, and then no more.
#[track_caller]
fn assert_reads(consumer: &mut Client, expected: &[String]) {
    let mut values = consumer.poll_values(expected.len(), PATIENCE);
    values.extend(consumer.poll_values(1, QUIET));
    let mut expected = expected.to_vec();
    values.sort();
    expected.sort();
    assert_eq!(values, expected);
}
