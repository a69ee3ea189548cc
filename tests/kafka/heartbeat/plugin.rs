//! A broker with a telemetry plugin of its own.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use testbed::requests::error;
use testbed::{Api, Client, Cluster, Library, Raw, wait_for, wait_until};

use super::quieting::{assert_quiet_after, keep_running};
use super::requests::{NEWEST_JAVA, is_offered, push, push_of, subscribe, subscribe_again};
use super::tap::Exchange::{Push, Subscribe};
use super::tap::UNKNOWN_SUBSCRIPTION_ID;
use super::tapped::{SILENT, Tapped, await_pushes, freeze_until_aborted, history};
use crate::fixture::clusters::{Shared, plan};
use crate::fixture::rule;

/// This is a metric of every library, and not the one that the proxy asks for.
const METRIC: &str = "org.apache.kafka.producer.connection.creation.rate";
const CLIENT_METRICS_RESOURCE: i8 = 16;

static WITH_PLUGIN: Shared<Arc<Cluster>> = Shared::new(|| {
    let planned = plan(1, 2).with_properties("metric.reporters=TelemetrySink");
    Arc::new(planned.start())
});

fn start(config: &str) -> Tapped {
    Tapped::on(&WITH_PLUGIN, config, &rule(SILENT))
}

fn connect(tapped: &Tapped, address: &str) -> Raw {
    let mut raw = Raw::connect(address);
    raw.client_id.clone_from(&tapped.fixture.name);
    assert!(is_offered(&mut raw, NEWEST_JAVA));
    raw
}

/// Has the broker subscribe the clients whose client id is the fixture's name.
fn subscribe_at_broker(tapped: &Tapped, interval_ms: u32) {
    let (cluster, name) = (&tapped.fixture.cluster, &tapped.fixture.name);
    let set = |key: &str, value: &str| json!({"name": key, "configOperation": 0, "value": value});
    let configs = [
        set("metrics", METRIC),
        set("interval.ms", &interval_ms.to_string()),
        set("match", &format!("client_id={name}")),
    ];
    let resource =
        json!({"resourceType": CLIENT_METRICS_RESOURCE, "resourceName": name, "configs": configs});
    let request = json!({"resources": [resource], "validateOnly": false});
    let response = cluster.call(0, Api::IncrementalAlterConfigs, 1, &request);
    assert_eq!(error(&response), 0, "{response}");
    wait_until("the broker to subscribe the client id", || {
        subscribe(&mut connect(tapped, &cluster.address(0)))["pushIntervalMs"] == interval_ms
    });
}

fn in_transaction(tapped: &Tapped, library: Library) -> Client {
    tapped.in_transaction(library, &[&format!("client.id={}", tapped.fixture.name)])
}

/// What the plugin has had from those clients.
fn exported(tapped: &Tapped) -> Vec<String> {
    let start = format!("pushed by {}: ", tapped.fixture.name);
    let log = tapped.fixture.cluster.log(0);
    let pushes = log.lines().filter_map(|line| line.strip_prefix(&start));
    pushes.map(str::to_owned).collect()
}

/// The client, which pushes no more, has had one subscription. The broker has throttled none of its
/// pushes, and the plugin has had each of them.
#[track_caller]
fn assert_plugin_had_every_push(tapped: &Tapped) {
    let (exchanges, exported) = (history(&tapped.tap, 0).exchanges, exported(tapped));
    assert_eq!(
        exchanges,
        [vec![Subscribe(0)], vec![Push(0); exported.len()]].concat()
    );
    assert!(
        exported.iter().any(|it| it.contains(METRIC)),
        "{exported:?}"
    );
}

fn a_frequent_subscription_reaches_the_plugin_and_is_the_heartbeat(library: Library) {
    let tapped = start("");
    subscribe_at_broker(&tapped, 1_000);
    let mut producer = in_transaction(&tapped, library);
    tapped.assert_commits_after_a_pause(&mut producer, 0);
    tapped.begin_again(&mut producer);
    await_pushes(&tapped.tap, 0, 1);

    freeze_until_aborted(&tapped.fixture.proxy, &producer);

    assert_plugin_had_every_push(&tapped);
}
with_each_pusher!(a_frequent_subscription_reaches_the_plugin_and_is_the_heartbeat);

/// Pushes hold deltas, so the plugin would lose data if the proxy asked for more and dropped them.
fn a_slow_subscription_reaches_the_plugin_and_is_no_heartbeat(library: Library) {
    let tapped = start("");
    subscribe_at_broker(&tapped, 5_000);
    let mut producer = in_transaction(&tapped, library);

    await_pushes(&tapped.tap, 0, 3);

    assert_plugin_had_every_push(&tapped);
    let proxy = &tapped.fixture.proxy;
    proxy.event_with("spared", "reason", "no_heartbeat");
    producer.commit().unwrap();
    assert!(proxy.events("abort").is_empty());
}
with_each_pusher!(a_slow_subscription_reaches_the_plugin_and_is_no_heartbeat);

fn a_producer_that_the_broker_does_not_subscribe_has_the_proxys_heartbeat(library: Library) {
    let tapped = start("");
    let producer = in_transaction(&tapped, library);
    await_pushes(&tapped.tap, 0, 2);

    freeze_until_aborted(&tapped.fixture.proxy, &producer);

    assert_eq!(exported(&tapped), [""; 0]);
}
with_each_pusher!(a_producer_that_the_broker_does_not_subscribe_has_the_proxys_heartbeat);

/// Java is not stopped for good here, because the broker may subscribe it later.
fn a_consumer_is_handed_back_to_the_broker_at_its_first_push(library: Library) {
    let tapped = start("");
    let mut consumer = tapped.client(library);
    tapped.subscribe(&mut consumer, library, Some("billing"));

    let run_for = |time: Duration| keep_running(&mut consumer, library, time);
    assert_quiet_after(
        &tapped,
        run_for,
        &[&[Subscribe(0), Push(UNKNOWN_SUBSCRIPTION_ID), Subscribe(0)]],
    );
}
with_each_pusher!(a_consumer_is_handed_back_to_the_broker_at_its_first_push);

/// This is why the proxy's subscription names a metric for each role. The proxy has no part in it.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn librdkafka_2_5_ends_its_process_if_a_subscription_matches_none_of_its_metrics() {
    use std::os::unix::process::ExitStatusExt;

    const SIGABRT: i32 = 6;
    let tapped = start("");
    subscribe_at_broker(&tapped, 1_000);
    let name = &tapped.fixture.name;
    let mut driver = Library::Librdkafka2_5.start_driver(&Default::default());
    let servers = format!("bootstrap.servers={}", WITH_PLUGIN.bootstrap());
    let [client_id, group] = ["client.id", "group.id"].map(|key| format!("{key}={name}"));

    driver
        .ask(&["consumer", &servers, &client_id, &group])
        .unwrap();
    driver.process.tell(&["subscribe", name]);

    let status = wait_for("its end", || driver.process.0.try_wait().unwrap());
    assert_eq!(status.signal(), Some(SIGABRT));
}

#[test]
fn with_client_telemetry_off_the_brokers_subscription_passes_untouched() {
    let tapped = start("client_telemetry = false");
    subscribe_at_broker(&tapped, 1_000);
    let addresses = [tapped.fixture.bootstrap(), WITH_PLUGIN.address(0)];

    let [proxied, direct] = addresses.map(|address| {
        let mut subscription = subscribe(&mut connect(&tapped, &address));
        subscription["clientInstanceId"].take();
        subscription["subscriptionId"].take();
        subscription
    });

    assert_eq!(proxied, direct);
}

#[test]
fn a_client_whose_push_is_too_large_gets_its_compression_back() {
    let tapped = start("");
    subscribe_at_broker(&tapped, 1_000);
    let mut raw = connect(&tapped, &tapped.fixture.bootstrap());
    let first = subscribe(&mut raw);
    assert_eq!(first["acceptedCompressionTypes"], json!([]));

    let long = push_of(&first, &tapped.fixture.name, 1 << 20);
    assert_eq!(error(&raw.call(Api::PushTelemetry, 0, &long)), 118);

    let second = wait_for("the broker's interval to pass", || {
        Some(subscribe_again(&mut raw, &first)).filter(|answer| error(answer) == 0)
    });
    assert_ne!(second["acceptedCompressionTypes"], json!([]));
}

/// The broker throttles a client that asks it twice within five minutes.
#[test]
fn a_producer_can_be_given_a_new_interval_again_and_again() {
    let policy = format!(
        "[default]\n{SILENT}\n{}",
        rule("abort_silent_after = '90s'")
    );
    let tapped = Tapped::on(&WITH_PLUGIN, "", &policy);
    let mut raw = connect(&tapped, &tapped.fixture.bootstrap());
    let mut subscription = subscribe(&mut raw);

    for (id, interval_ms) in [(&*tapped.fixture.name, 36_000), ("other", 1_000)].repeat(2) {
        assert_eq!(push(&mut raw, &subscription, id), 117);
        subscription = subscribe_again(&mut raw, &subscription);
        assert_eq!(
            subscription["pushIntervalMs"], interval_ms,
            "{subscription}"
        );
    }
}

fn a_running_producer_gets_a_subscription_that_is_added_later(library: Library) {
    let tapped = start("");
    let _producer = in_transaction(&tapped, library);
    await_pushes(&tapped.tap, 0, 1);

    subscribe_at_broker(&tapped, 1_000);

    // A client that a broker has not subscribed asks again after five minutes, as it does directly.
    for _minute in 0..5 {
        await_pushes(&tapped.tap, 0, 60);
    }
    await_pushes(&tapped.tap, 0, 5);
    assert!(!exported(&tapped).is_empty());
    assert!(tapped.fixture.proxy.events("abort").is_empty());
}
with_each_pusher!(
    #[ignore = "takes over five minutes"]
    a_running_producer_gets_a_subscription_that_is_added_later
);
