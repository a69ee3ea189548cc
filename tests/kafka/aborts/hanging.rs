//! Transactions that are open on a partition and unknown to their coordinator. A write makes one if
//! its partition was never added, on a broker that does not verify that.

use std::thread::sleep;
use std::time::Duration;

use testbed::requests::{end, offset_commit, open, start, succeed};
use testbed::{Api, Library, Proxy, wait_until};

use super::by_hand::answer_after;
use crate::fixture::{Fixture, clusters};

fn scanner(fixture: &Fixture) -> Proxy {
    fixture.launch().config("[scan]\ninterval = '1s'").ready()
}

fn await_scans(proxy: &Proxy, count: f64) {
    let done = || proxy.metric("fencepost_scans_total", "done");
    let goal = done() + count;
    wait_until("the scans", || done() >= goal);
}

/// Runs the command that a `hanging` event gives.
fn follow_the_advice(fixture: &Fixture, line: &serde_json::Value, more: &str) -> testbed::Ended {
    let advice = line["fix"].as_str().unwrap();
    let flags = advice.strip_prefix("fencepost abort ").unwrap().split(' ');
    fixture.abort(&Vec::from_iter(flags.chain([more])))
}

#[test]
fn one_is_found_and_left_alone_until_a_person_aborts_it() {
    let fixture = Fixture::on(&clusters::LAX_BROKER, "");
    let (topic, proxy) = (&fixture.name, scanner(&fixture));
    let mut healthy = fixture.in_transaction(Library::Librdkafka, &format!("{topic}-healthy"), &[]);
    let (producer_id, epoch) = fixture.hang(topic);

    let line = proxy.event_with("hanging", "topic", topic);

    let numbers = ["partition", "start_offset", "producer_id", "epoch"].map(|key| &line[key]);
    assert_eq!(numbers, [0, 1, producer_id, epoch]);
    assert_eq!(line["transactional_id"], *topic);
    assert!(proxy.metric("fencepost_hanging_transactions", "") >= 1.0);
    follow_the_advice(&fixture, &line, "--dry-run").assert(0, "from offset 1");
    await_scans(&proxy, 2.0);
    let mut here = proxy.events("hanging");
    here.retain(|line| line["topic"] == *topic);
    assert_eq!(here.len(), 1);

    follow_the_advice(&fixture, &line, "--yes").assert(0, "Another transaction is open there");
    healthy.commit().unwrap();
    assert_eq!(fixture.committed(), ["open"]);
    proxy.event_with("hanging_ended", "topic", topic);
}

#[test]
fn one_on_the_offsets_topic_is_found_and_aborted() {
    let fixture = Fixture::on(&clusters::LAX_BROKER, "");
    let (id, proxy, mut raw) = (&fixture.name, scanner(&fixture), fixture.raw(0));
    let commit = offset_commit(&fixture.cluster, id, start(&mut raw, id), id);
    succeed(&mut raw, Api::TxnOffsetCommit, 3, &commit);
    let mut fetch_offsets = || {
        let topics = serde_json::json!([{"name": id, "partitionIndexes": [0]}]);
        let request = serde_json::json!({"groupId": id, "topics": topics, "requireStable": true});
        testbed::requests::error(&raw.call(Api::OffsetFetch, 7, &request))
    };
    const UNSTABLE_OFFSET_COMMIT: i64 = 88;
    assert_eq!(fetch_offsets(), UNSTABLE_OFFSET_COMMIT);

    let line = proxy.event_with("hanging", "transactional_id", id);

    assert_eq!(line["topic"], "__consumer_offsets");
    follow_the_advice(&fixture, &line, "--yes").assert(0, "Aborted");
    assert_eq!(fetch_offsets(), 0);
}

#[test]
fn of_several_the_command_asks_which_and_it_never_marks_one_that_a_coordinator_knows() {
    let fixture = Fixture::on(&clusters::LAX_BROKER, "");
    let [known, first, second] = ["known", "a", "b"].map(|id| format!("{}-{id}", fixture.name));
    let abort = |more: &[&str]| {
        fixture.abort(&[&["--topic", &fixture.name, "--partition", "0", "-y"], more].concat())
    };
    abort(&[]).assert(1, "no transaction is open");
    let mut healthy = fixture.in_transaction(Library::Librdkafka, &known, &[]);
    abort(&[]).assert(1, &format!("give --id with `{known}`"));
    let producers = [first, second].map(|id| fixture.hang(&id).0.to_string());

    abort(&[]).assert(1, &format!("{} (from offset 2)", producers[1]));
    abort(&["--producer-id", &producers[1]]).assert(0, "Aborted");
    abort(&[]).assert(0, &format!("producer id:      {},", producers[0]));

    healthy.commit().unwrap();
    assert_eq!(fixture.committed(), ["open"]);
    fixture
        .abort(&["--topic", &fixture.name, "--partition", "9"])
        .assert(1, "there is no partition");
}

#[test]
fn one_that_its_coordinator_takes_up_while_the_command_asks_is_left_alone() {
    let fixture = Fixture::on(&clusters::LAX_BROKER, "");
    let (id, mut raw) = (&fixture.name, fixture.raw(0));
    let producer = fixture.hang(id);

    let command = fixture.abort_command(&["--topic", id, "--partition", "0"]);
    let ended = answer_after(command, "y", || open(&mut raw, id, producer, id));

    ended.assert(1, "nothing was changed");
    succeed(&mut raw, Api::EndTxn, 3, &end(id, producer, true));
    assert_eq!(fixture.committed(), ["record-0"]);
}

fn busy_producers_never_seem_to_hang(library: Library, version: u8) {
    let fixture = Fixture::at_version(version, "");
    let proxy = scanner(&fixture);
    let mut producer = fixture.in_transaction(library, &fixture.name, &[]);

    while proxy.metric("fencepost_scans_total", "") < 4.0 {
        for partition in 0..3 {
            producer.send(&fixture.name, partition, "busy").unwrap();
            sleep(Duration::from_millis(10));
        }
        producer.commit().unwrap();
        producer.begin().unwrap();
    }

    assert_eq!(proxy.events("hanging").first(), None);
    assert_eq!(proxy.events("scan_failed").first(), None);
    assert!(proxy.metric("fencepost_scanned_partitions", "") >= 9.0);
}
cases!(busy_producers_never_seem_to_hang:
    java_at_2(testbed::Library::Java, 2), librdkafka_at_0(testbed::Library::Librdkafka, 0));
