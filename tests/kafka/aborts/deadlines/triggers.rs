//! The triggers for a producer that keeps its connections.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Library, wait_for, wait_until};

use crate::fixture::{Fixture, rule};

const AFTER: Duration = Duration::from_secs(2);

/// The partition was freed by this trigger, within a second of its threshold. The clock started at
/// some time from `earliest` to `latest`.
#[track_caller]
fn assert_freed(fixture: &Fixture, trigger: &str, earliest: Instant, latest: Instant) {
    let (cluster, topic) = (&fixture.cluster, &fixture.name);
    wait_until("the partition to be free", || {
        cluster.last_stable_offset(topic, 0) > 0
    });
    let (most, least) = (earliest.elapsed(), latest.elapsed());
    println!("{trigger}: freed after {least:?} to {most:?}");
    assert!(
        AFTER <= most && least < AFTER + Duration::from_secs(1),
        "{least:?} to {most:?}"
    );
    let line = fixture.proxy.event("abort");
    assert_eq!([&line["outcome"], &line["reason"]], ["aborted", trigger]);
    assert_eq!(line["partitions"], format!("{topic}-0"));
}

fn a_frozen_producer_is_aborted_for_silence(version: u8) {
    let fixture = Fixture::timed(version, &rule("abort_silent_after = '2s'"));
    let mut producer = fixture.in_transaction(Library::Librdkafka, &fixture.name, &[]);
    // It pushes telemetry once a second.
    sleep(AFTER);

    let frozen = Instant::now();
    producer.signal("STOP");

    assert_freed(&fixture, "silent", frozen - Duration::from_secs(1), frozen);
    producer.signal("CONT");
    assert!(producer.commit().unwrap_err().contains("fenced"));
    assert_eq!(fixture.committed(), [""; 0]);
}
at_each_version!(a_frozen_producer_is_aborted_for_silence);

fn a_stuck_application_is_aborted_for_writing_nothing(library: Library, version: u8) {
    let fixture = Fixture::timed(version, &rule("abort_no_writes_after = '2s'"));
    let mut producer = fixture.in_transaction(library, &fixture.name, &[]);
    sleep(AFTER / 2);

    let began = Instant::now();
    producer.send(&fixture.name, 0, "last").unwrap();

    assert_freed(&fixture, "no_writes", began, Instant::now());
    producer.commit().unwrap_err();
    assert_eq!(fixture.committed(), [""; 0]);
}
cases!(a_stuck_application_is_aborted_for_writing_nothing:
    java_at_2(testbed::Library::Java, 2), librdkafka_at_0(testbed::Library::Librdkafka, 0));

fn a_busy_producer_is_aborted_for_never_committing(library: Library, version: u8) {
    let fixture = Fixture::timed(version, &rule("abort_open_after = '2s'"));
    let mut producer = fixture.client(library);
    producer.init(&fixture.name, &[]).unwrap();
    producer.begin().unwrap();

    let began = Instant::now();
    producer.send(&fixture.name, 0, "first").unwrap();
    let opened = Instant::now();
    wait_for("a write to fail", || {
        producer.send(&fixture.name, 0, "more").err()
    });

    assert_freed(&fixture, "open", began, opened);
    producer.commit().unwrap_err();
    assert_eq!(fixture.committed(), [""; 0]);
}
cases!(a_busy_producer_is_aborted_for_never_committing:
    java_at_0(testbed::Library::Java, 0), librdkafka_at_2(testbed::Library::Librdkafka, 2));
