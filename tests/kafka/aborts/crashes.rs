//! Aborting the transactions of crashed producers, and no others.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::requests::{end, error, metadata, produce_in, succeed};
use testbed::{Api, Client, Library, PATIENCE, wait_until};

use crate::fixture::Fixture;

pub const AFTER: Duration = Duration::from_secs(2);
/// Long enough for an abort that was going to happen to have happened.
pub const WELL_PAST: Duration = Duration::from_secs(5);
pub const ABORTS: &str = r#"
    [[rule]]
    name = "aborts"
    match.transactional_id = "NAME*"
    abort_disconnected_after = "2s"
"#;

pub fn in_mid_transaction(fixture: &Fixture, library: Library) -> Client {
    let mut client = fixture.client(library);
    let timeout = ["transaction.timeout.ms=900000"];
    client.init(&fixture.name, &timeout).unwrap();
    client.transact(&fixture.name, "committed").unwrap();
    client.begin().unwrap();
    for partition in 0..3 {
        client.send(&fixture.name, partition, "open").unwrap();
    }
    client
}

fn a_quiet_living_producer_is_left_alone(library: Library, version: u8) {
    let fixture = Fixture::at_version(version, ABORTS);
    let mut producer = in_mid_transaction(&fixture, library);

    sleep(WELL_PAST);
    producer.commit().unwrap();

    producer.subscribe(&fixture.name, &fixture.name);
    assert_eq!(producer.poll(4, PATIENCE).len(), 4);
    assert_eq!(fixture.proxy.metric("fencepost_stragglers_total", ""), 0.0);
}
with_each_client_at_each_version!(a_quiet_living_producer_is_left_alone);

#[test]
fn a_java_producer_that_closes_its_idle_connections_early_is_left_alone() {
    let fixture = Fixture::new(ABORTS);
    let mut producer = fixture.client(Library::Java);
    let settings = ["connections.max.idle.ms=1000"];
    producer.init(&fixture.name, &settings).unwrap();
    producer.begin().unwrap();
    producer.send(&fixture.name, 0, "open").unwrap();

    sleep(WELL_PAST * 2);

    producer.commit().unwrap();
}

#[test]
fn in_observe_mode_an_abort_is_reported_and_not_made() {
    let fixture = Fixture::new(&format!("{ABORTS}mode = 'observe'"));
    in_mid_transaction(&fixture, Library::Librdkafka).kill();

    let line = fixture.proxy.event("abort");

    assert_eq!([&line["outcome"], &line["mode"]], ["observed", "observe"]);
    sleep(AFTER * 2);
    assert_eq!(fixture.state(&fixture.name), "Ongoing");
    assert_eq!(fixture.proxy.events("abort").len(), 1);
}

/// As Flink recovers: a new process commits the old one's transaction with a bare EndTxn.
fn a_flink_rule_keeps_a_transaction_for_a_commit_after_the_crash(version: u8) {
    let flink =
        "[[rule]]\nname = 'flink'\nmatch.transactional_id = 'NAME-sink-*'\npreset = 'flink'";
    let fixture = Fixture::at_version(version, &format!("{ABORTS}{flink}"));
    let [sink, other] = ["sink-0-1", "other"].map(|id| format!("{}-{id}", fixture.name));
    let [producer, _] = [&sink, &other].map(|id| fixture.open_transaction(id).1);

    assert_eq!(fixture.proxy.event("abort")["transactional_id"], *other);
    sleep(AFTER);

    let commit = end(&sink, producer, true);
    succeed(
        &mut fixture.raw_to_coordinator(&sink),
        Api::EndTxn,
        3,
        &commit,
    );
    assert_eq!(fixture.proxy.events("abort").len(), 1);
}
at_each_version!(a_flink_rule_keeps_a_transaction_for_a_commit_after_the_crash);

fn a_producer_that_wakes_after_the_abort_can_commit_no_part_of_its_transaction(version: u8) {
    let fixture = Fixture::at_version(version, ABORTS);
    let (id, topic) = (&fixture.name, &fixture.name);
    let (raw, producer) = fixture.open_transaction(id);
    let write = |sequence| produce_in(&fixture.cluster, id, producer, topic, sequence);
    let mut to_leader = fixture.raw(0);
    succeed(&mut to_leader, Api::Produce, 9, &write(0));
    // A close just after a slow response would not count as a crash.
    sleep(AFTER);
    drop((raw, to_leader));
    assert_eq!(fixture.proxy.event("abort")["outcome"], "aborted");

    let mut raw = fixture.raw_to_coordinator(id);
    let add = testbed::requests::add_partition(id, producer, topic);
    assert_ne!(error(&raw.call(Api::AddPartitionsToTxn, 3, &add)), 0);
    assert_ne!(error(&fixture.raw(0).call(Api::Produce, 9, &write(1))), 0);
    assert_ne!(
        error(&raw.call(Api::EndTxn, 3, &end(id, producer, true))),
        0
    );
    assert_eq!(fixture.state(id), "CompleteAbort");
}
at_each_version!(a_producer_that_wakes_after_the_abort_can_commit_no_part_of_its_transaction);

#[test]
fn a_look_alike_puts_the_abort_off_until_it_leaves() {
    let fixture = Fixture::new(ABORTS);
    let (raw, _) = fixture.open_transaction(&fixture.name);
    let mut look_alike = fixture.raw(0);
    drop(raw);
    wait_until("the close to be seen", || {
        fixture.proxy.metric("fencepost_connections", "") == 1.0
    });
    look_alike.call(Api::Metadata, 12, &metadata());

    assert_eq!(fixture.proxy.event("spared")["reason"], "look_alike");
    sleep(WELL_PAST);
    assert_eq!(fixture.state(&fixture.name), "Ongoing");

    drop(look_alike);
    assert_eq!(fixture.proxy.event("abort")["outcome"], "aborted");
}

#[test]
fn time_that_the_proxy_spent_stopped_does_not_count() {
    let fixture = Fixture::new(ABORTS);
    in_mid_transaction(&fixture, Library::Librdkafka).kill();
    wait_until("the close to be seen", || {
        fixture.proxy.metric("fencepost_connections", "") == 0.0
    });

    fixture.proxy.signal("STOP");
    sleep(AFTER * 2);
    let resumed = Instant::now();
    fixture.proxy.signal("CONT");

    assert_eq!(fixture.proxy.event("abort")["outcome"], "aborted");
    assert!(resumed.elapsed() >= AFTER, "{:?}", resumed.elapsed());
}

fn after_a_restart_a_producer_that_commits_and_then_crashes_is_aborted(library: Library) {
    let mut fixture = Fixture::new(ABORTS);
    let mut producer = fixture.in_transaction(library, &fixture.name, &[]);
    fixture.proxy = fixture.proxy.stop("KILL").ready();

    producer.commit().unwrap();
    producer.begin().unwrap();
    producer.send(&fixture.name, 0, "abandoned").unwrap();
    testbed::crash(producer);

    assert_eq!(fixture.proxy.event("abort")["outcome"], "aborted");
    assert_eq!(fixture.committed(), ["open"]);
}
with_each_client!(after_a_restart_a_producer_that_commits_and_then_crashes_is_aborted);

fn a_rule_that_names_no_ids_aborts_only_with_proof(
    library: Library,
    commits_first: bool,
    event: &str,
) {
    let by_source = ABORTS.replace(r#"transactional_id = "NAME*""#, "source = '127.0.0.1'");
    let fixture = Fixture::new(&by_source);
    let mut producer =
        fixture.in_transaction(library, &format!("{}-eu-west-1-0", fixture.name), &[]);
    if commits_first {
        producer.commit().unwrap();
        producer.begin().unwrap();
        producer.send(&fixture.name, 0, "abandoned").unwrap();
    }

    testbed::crash(producer);

    let reason = if event == "abort" {
        "disconnected"
    } else {
        "may_commit_late"
    };
    assert_eq!(fixture.proxy.event(event)["reason"], reason);
}
cases!(a_rule_that_names_no_ids_aborts_only_with_proof:
    java_in_its_first(testbed::Library::Java, false, "spared"),
    java_in_its_second(testbed::Library::Java, true, "abort"),
    franz_go(testbed::Library::FranzGo, false, "abort"),
    kafkajs(testbed::Library::KafkaJs, false, "abort"));
