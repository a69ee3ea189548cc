//! Healthy producers that look like stragglers. `change_under_load` has those under a changing cluster and
//! a stopped or killed proxy, and `each_library` has those of each library.

use std::io::Write;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::requests::{end, error, fresh_init, metadata, open, produce_in, producer_in, succeed};
use testbed::{Api, Library, Request, batch, wait_until};

use crate::fixture::{Fixture, clusters, rule};

const AFTER: Duration = Duration::from_secs(3);
const BEAT: Duration = Duration::from_millis(300);
const EVERY_TRIGGER: &str = "abort_disconnected_after = '3s'
    abort_silent_after = '3s'
    abort_no_writes_after = '3s'
    abort_open_after = '3s'";

#[track_caller]
fn assert_unsuspected(fixture: &Fixture) {
    assert_eq!(fixture.proxy.events("abort").first(), None);
}

#[test]
fn a_pause_of_ten_session_timeouts_commits() {
    let keys = "abort_disconnected_after = '3s'\nabort_silent_after = '3s'";
    let fixture = Fixture::new(&rule(keys));
    let producers = [Library::Java, Library::Librdkafka].map(|library| {
        let id = format!("{}-{library}", fixture.name);
        fixture.in_transaction(library, &id, &[])
    });

    sleep(AFTER * 10);

    for mut producer in producers {
        producer.commit().unwrap();
    }
    assert_eq!(fixture.committed(), ["open", "open"]);
    assert_eq!(fixture.proxy.metric("fencepost_stragglers_total", ""), 0.0);
}

/// Java holds back for as long as it is told. librdkafka sends on, and the broker does not read.
fn a_throttled_producer_commits(library: Library) {
    let fixture = Fixture::new(&rule(EVERY_TRIGGER));
    fixture.cluster.set_write_quota(&fixture.name, 10_000.0);
    let (client_id, mut producer) = (
        format!("client.id={}", fixture.name),
        fixture.client(library),
    );
    producer.init(&fixture.name, &[&client_id]).unwrap();
    producer.transact(&fixture.name, "small").unwrap();
    // This shows its heartbeat.
    sleep(AFTER);

    producer.begin().unwrap();
    producer
        .send(&fixture.name, 0, &"x".repeat(180_000))
        .unwrap();
    let began = Instant::now();
    producer.send(&fixture.name, 0, "held back").unwrap();

    assert!(began.elapsed() > AFTER * 2, "{:?}", began.elapsed());
    producer.commit().unwrap();
    assert_eq!(fixture.committed().len(), 3);
    assert_unsuspected(&fixture);
}
with_each_client!(a_throttled_producer_commits);

#[test]
fn a_producer_that_the_proxy_does_not_read_for_backpressure_commits() {
    const COPIES: usize = 100;
    // On a swamped machine the writes themselves would outlast `abort_open_after`.
    crate::fixture::schedule::run_timed();
    let fixture = Fixture::on(&clusters::lax(1), &rule(EVERY_TRIGGER));
    let (cluster, id) = (&fixture.cluster, &fixture.name);
    let mut raw = fixture.raw(0);
    let producer = testbed::requests::start(&mut raw, id);
    let mut write = produce_in(cluster, id, producer, id, 0);
    let records = batch(Some(producer), 0, &"x".repeat(500_000));
    write["topicData"][0]["partitionData"][0]["records"] = records.into();
    let write = Request::new(Api::Produce, 9, "raw", &write);
    let began = Instant::now();
    while began.elapsed() < AFTER * 2 + BEAT * 2 {
        raw.call(Api::Metadata, 12, &metadata());
        sleep(BEAT);
    }
    open(&mut raw, id, producer, id);

    let blocked = thread::scope(|scope| {
        scope.spawn(|| cluster.stall(0, AFTER * 2));
        sleep(BEAT);
        let began = Instant::now();
        // The broker takes all but the first for retries.
        raw.stream.write_all(&write.frame.repeat(COPIES)).unwrap();
        began.elapsed()
    });

    assert!(blocked > AFTER, "{blocked:?}");
    for _ in 0..COPIES {
        assert_eq!(error(&raw.receive(&write)), 0);
    }
    succeed(&mut raw, Api::EndTxn, 3, &end(id, producer, true));
    assert_unsuspected(&fixture);
}

fn an_old_clients_short_transactions_on_one_epoch_are_not_one_long_one(version: u8) {
    let fixture = Fixture::at_version(version, &rule(EVERY_TRIGGER));
    let mut producer = fixture.in_transaction(Library::Librdkafka, &fixture.name, &[]);
    let epoch = fixture.cluster.describe(&fixture.name)["producerEpoch"].take();

    for _ in 0..12 {
        sleep(AFTER / 4);
        producer.commit().unwrap();
        producer.begin().unwrap();
        producer.send(&fixture.name, 0, "open").unwrap();
    }

    assert_eq!(
        fixture.cluster.describe(&fixture.name)["producerEpoch"],
        epoch
    );
    assert_unsuspected(&fixture);
}
at_each_version!(an_old_clients_short_transactions_on_one_epoch_are_not_one_long_one);

#[test]
fn a_two_phase_transaction_is_neither_clamped_nor_aborted() {
    let keys = format!("{EVERY_TRIGGER}\nmax_transaction_timeout = '3s'\nover_timeout = 'clamp'");
    let fixture = Fixture::on(&clusters::LAX_BROKER, &rule(&keys));
    let (id, mut raw) = (&fixture.name, fixture.raw(0));
    let mut init = fresh_init(id);
    init["enable2Pc"] = true.into();
    let producer = producer_in(&succeed(&mut raw, Api::InitProducerId, 6, &init));
    let write = produce_in(&fixture.cluster, id, producer, id, 0);
    succeed(&mut raw, Api::Produce, 12, &write);

    testbed::crash(raw);

    wait_until("the report", || {
        fixture
            .proxy
            .metric("fencepost_stragglers_total", "two_phase")
            == 1.0
    });
    fixture.abort(&["--id", id, "--yes"]).assert(1, "two-phase");
    sleep(AFTER);
    succeed(
        &mut fixture.raw(0),
        Api::EndTxn,
        5,
        &end(id, producer, true),
    );
    assert_eq!(fixture.committed(), ["record-0"]);
    assert_unsuspected(&fixture);
}

/// While its only broker throttles it, kafka-python backs its timer off, and so stays quiet for longer than the throttle.
#[test]
fn kafka_python_outlasts_a_pause_that_begins_with_a_throttle() {
    const BYTES_PER_SECOND: usize = 1_000;
    let fixture = Fixture::on(&clusters::LAX_BROKER, &rule("abort_silent_after = '3s'"));
    let name = fixture.name.clone();
    fixture
        .cluster
        .set_write_quota(&name, BYTES_PER_SECOND as f64);
    let heartbeat = Library::KafkaPython.heartbeat(Duration::from_secs(1));
    let settings = [&*heartbeat, &format!("client.id={name}")];
    let mut producer = fixture.in_transaction(Library::KafkaPython, &name, &settings);
    // This shows its heartbeat, and ends between two beats. A beat that is under way just waits the throttle out.
    sleep(Duration::from_millis(7_500));

    // The broker averages over ten seconds, so this is eight too many.
    let ballast = "x".repeat(18 * BYTES_PER_SECOND);
    producer.send(&name, 1, &ballast).unwrap();
    sleep(Duration::from_secs(15));

    assert!(fixture.proxy.events("abort").is_empty());
    producer.commit().unwrap();
}
