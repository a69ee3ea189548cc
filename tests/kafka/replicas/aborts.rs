//! A producer whose connections are spread over the replicas.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Library, PATIENCE, wait_until};

use crate::fixture::group::{ABORTS, AFTER, ReplicaGroup};

const RULE: &str = "[[rule]]\nname = 'aborts'\nmatch.transactional_id = 'NAME*'\n";

fn a_producer_that_lives_on_any_replica_is_spared_and_a_dead_one_is_aborted_once_in_time(
    library: Library,
    signal: &str,
    reason: &str,
) {
    let group = ReplicaGroup::new(&format!("{RULE}abort_{reason}_after = '{AFTER:?}'"));
    let mut producer = group.in_transaction(library, &group.name);
    let used = group.each_metric("fencepost_connections", "");
    assert!(used.iter().filter(|it| **it > 0.0).count() > 1, "{used:?}");

    sleep(AFTER * 3);
    producer.commit().unwrap();
    producer.begin().unwrap();
    producer.send(&group.name, 0, "last").unwrap();
    assert!(group.events("abort").is_empty() && group.is_blocked());
    // So that the close cannot be put down to a slow response.
    sleep(Duration::from_millis(1_100));
    let died = Instant::now();
    producer.signal(signal);
    wait_until("consumers to move", || !group.is_blocked());

    let waited = died.elapsed();
    println!("{library}, {signal}: consumers moved after {waited:?}");
    let in_time = AFTER - AFTER / 3..AFTER + Duration::from_secs(3);
    assert!(in_time.contains(&waited), "{waited:?}");
    let mut successor = group.client(Library::Librdkafka);
    successor.init(&group.name, &[]).unwrap();
    successor.transact(&group.name, "next").unwrap();
    successor.subscribe(&group.name, &group.name);
    let mut values = successor.poll_values(7, PATIENCE);
    values.sort();
    values.dedup();
    assert_eq!(values, ["committed", "next", "open"]);
    assert_eq!(group.only_abort()["reason"], reason);
}
cases!(a_producer_that_lives_on_any_replica_is_spared_and_a_dead_one_is_aborted_once_in_time:
    java_killed(testbed::Library::Java, "KILL", "disconnected"),
    java_frozen(testbed::Library::Java, "STOP", "silent"),
    librdkafka_killed(testbed::Library::Librdkafka, "KILL", "disconnected"),
    librdkafka_frozen(testbed::Library::Librdkafka, "STOP", "silent"));

fn transactions_that_end_on_another_replica_are_not_taken_for_one_that_stays_open(
    library: Library,
) {
    let group = ReplicaGroup::new(&format!("{ABORTS}abort_open_after = '5s'"));
    let mut producer = group.in_transaction(library, &group.name);

    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(12) {
        producer.commit().unwrap();
        producer.begin().unwrap();
        (0..3).for_each(|partition| producer.send(&group.name, partition, "more").unwrap());
        sleep(Duration::from_millis(200));
    }

    assert!(group.events("abort").is_empty());
    assert_eq!(group.only_abort()["reason"], "open");
}
cases!(transactions_that_end_on_another_replica_are_not_taken_for_one_that_stays_open:
    v2(testbed::Library::Java), v1(testbed::Library::Librdkafka));
