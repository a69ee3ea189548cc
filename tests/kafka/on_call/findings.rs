//! Real clients make each fault that takes no hour to show, beside a twin that lacks it.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::requests::{error, produce_in};
use testbed::{Api, Library, PATIENCE, Raw, wait_until};

use crate::fixture::Fixture;
use crate::fixture::clusters::LAX_PAIR;
use crate::on_call::each;

/// The one finding, which has been logged and counted, and is in the status with its fix.
#[track_caller]
fn only_finding(fixture: &Fixture, reason: &str) -> Value {
    let line = fixture.proxy.event_with("finding", "reason", reason);
    let listed = fixture.proxy.api("findings")["items"].take();
    assert_eq!(each(&listed, "reason"), [reason]);
    assert_eq!(
        fixture.proxy.metric("fencepost_findings_total", reason),
        1.0
    );
    let attention = fixture.proxy.api("status")["attention"].take();
    assert!(
        each(&attention, "fix").contains(&&line["fix"]),
        "{attention}"
    );
    assert_eq!(fixture.proxy.metric("fencepost_verdicts_total", ""), 0.0);
    line
}

#[track_caller]
fn assert_no_finding(fixture: &Fixture) {
    assert_eq!(fixture.proxy.api("findings")["items"], json!([]));
}

const UNCOMMITTED: &str = "isolation.level=read_uncommitted";

/// Java names topics by id in both, and librdkafka only as it reads.
fn a_read_uncommitted_consumer_is_found_only_on_a_transactional_topic(
    writes: Library,
    reads: Library,
) {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let (mut producer, mut consumer) = (fixture.client(writes), fixture.client(reads));
    let mut read = |group: &str, settings: &[&str]| {
        consumer.subscribe_with(
            &format!("{}-{group}", fixture.name),
            &fixture.name,
            settings,
        );
        assert_eq!(consumer.poll(1, PATIENCE).len(), 1);
    };
    producer.new_producer(&[]);
    producer.send(&fixture.name, 0, "plain").unwrap();
    read("early", &[UNCOMMITTED]);
    read("careful", &[]);
    producer.init(&fixture.name, &[]).unwrap();
    producer.transact(&fixture.name, "committed").unwrap();
    read("careful-too", &[]);
    assert_no_finding(&fixture);

    read("careless", &[UNCOMMITTED]);

    let finding = only_finding(&fixture, "read_uncommitted");
    assert_eq!(finding["topic"], fixture.name);
    assert_eq!(finding["client_id"], format!("{}-careless", fixture.name));
}
cases!(a_read_uncommitted_consumer_is_found_only_on_a_transactional_topic:
    by_id(testbed::Library::Java, testbed::Library::Java),
    by_name(testbed::Library::Librdkafka, testbed::Library::Java),
    librdkafka(testbed::Library::Librdkafka, testbed::Library::Librdkafka));

#[test]
fn a_consumer_that_was_there_before_the_first_transaction_is_found_by_a_later_sample() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let (mut producer, mut consumer) = (
        fixture.client(Library::Librdkafka),
        fixture.client(Library::Java),
    );
    consumer.subscribe_with(&fixture.name, &fixture.name, &[UNCOMMITTED]);
    producer.new_producer(&[]);
    producer.send(&fixture.name, 0, "plain").unwrap();
    assert_eq!(consumer.poll(1, PATIENCE).len(), 1);
    producer.init(&fixture.name, &[]).unwrap();

    wait_until("a finding", || {
        producer.transact(&fixture.name, "committed").unwrap();
        consumer.poll(1, Duration::from_secs(1));
        !fixture.proxy.events("finding").is_empty()
    });

    only_finding(&fixture, "read_uncommitted");
}

#[test]
fn offsets_are_found_only_without_their_groups_metadata() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    for library in [Library::Java, Library::Librdkafka, Library::Aiokafka] {
        assert_no_finding(&fixture);
        let (mut client, id) = (
            fixture.client(library),
            format!("{}-{library}", fixture.name),
        );
        client.init(&id, &[]).unwrap();
        client.transact(&fixture.name, "input").unwrap();
        client.subscribe(&id, &fixture.name);
        assert_eq!(client.poll(1, PATIENCE).len(), 1);
        client.begin().unwrap();
        client.send_offset(&fixture.name, 0, 1).unwrap();
        client.commit().unwrap();
    }
    let id = only_finding(&fixture, "no_group_metadata")["transactional_id"].take();
    assert_eq!(id, format!("{}-{}", fixture.name, Library::Aiokafka));
}

#[test]
fn a_producer_for_each_message_is_found_and_one_for_each_few_is_not() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let mut client = fixture.client(Library::Java);
    for messages in [2, 1] {
        assert_no_finding(&fixture);
        for _ in 0..30 {
            client.new_producer(&["retry.backoff.ms=5"]);
            (0..messages).for_each(|_| client.send(&fixture.name, 0, "one").unwrap());
        }
    }
    only_finding(&fixture, "producer_per_message");
    let tenant = &fixture.proxy.api("producer-ids")["items"][0];
    assert_eq!(
        (&tenant["tenant"], &tenant["total"]),
        (&json!("127.0.0.1"), &json!(60))
    );
}

#[test]
fn two_instances_that_keep_fencing_each_other_are_found() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    let mut clients = [(); 2].map(|()| fixture.client(Library::Librdkafka));
    clients[0].init(&fixture.name, &[]).unwrap();
    for _ in 0..3 {
        assert_no_finding(&fixture);
        clients[1].init(&fixture.name, &[]).unwrap();
        clients[0].transact(&fixture.name, "fenced").unwrap_err();
        clients.reverse();
    }
    assert_eq!(
        only_finding(&fixture, "repeated_fencing")["transactional_id"],
        fixture.name
    );
}

#[test]
fn a_gap_in_sequence_numbers_is_found_unless_an_error_came_just_before() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    for after_an_error in [true, false] {
        assert_no_finding(&fixture);
        let id = format!("{}-{after_an_error}", fixture.name);
        let (_coordinator, producer) = fixture.open_transaction_as(&id, "raw");
        let write = |partition: i32, sequence| {
            let mut raw = Raw::connect(&fixture.proxy.address(0));
            raw.client_id.clone_from(&id);
            let mut request = produce_in(&fixture.cluster, &id, producer, &fixture.name, sequence);
            request["topicData"][0]["partitionData"][0]["index"] = partition.into();
            error(&raw.call(Api::Produce, 9, &request))
        };
        assert_eq!(write(0, 0), 0);
        if after_an_error {
            assert_eq!(write(7, 1), 3);
        }
        assert_eq!(write(0, 2), 45);
    }
    only_finding(&fixture, "out_of_order_sequence");
}
