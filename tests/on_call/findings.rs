//! Real clients make each fault that takes no hour to show, beside a twin that lacks it.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::requests::{error, produce_in};
use testbed::{Api, Library, PATIENCE, Raw, wait_until};

use crate::scene::*;

impl Scene {
    /// The one finding, which has been logged and counted, and is in the status with its fix.
    #[track_caller]
    fn only_finding(&self, reason: &str) -> Value {
        let line = self.proxy.event_with("finding", "reason", reason);
        let listed = self.proxy.api("findings")["items"].take();
        assert_eq!(each(&listed, "reason"), [reason]);
        assert_eq!(self.proxy.metric("fencepost_findings_total", reason), 1.0);
        let attention = self.proxy.api("status")["attention"].take();
        assert!(
            each(&attention, "fix").contains(&&line["fix"]),
            "{attention}"
        );
        assert_eq!(self.proxy.metric("fencepost_verdicts_total", ""), 0.0);
        line
    }

    #[track_caller]
    fn assert_no_finding(&self) {
        assert_eq!(self.proxy.api("findings")["items"], json!([]));
    }
}

const UNCOMMITTED: &str = "isolation.level=read_uncommitted";

/// Java names topics by id in both, and librdkafka only as it reads.
fn a_read_uncommitted_consumer_is_found_only_on_a_transactional_topic(
    writes: Library,
    reads: Library,
) {
    let scene = Scene::new("");
    let (mut producer, mut consumer) = (scene.client(writes), scene.client(reads));
    let mut read = |group: &str, settings: &[&str]| {
        consumer.subscribe_with(&format!("{}-{group}", scene.name), &scene.name, settings);
        assert_eq!(consumer.poll(1, PATIENCE).len(), 1);
    };
    producer.new_producer(&[]);
    producer.send(&scene.name, 0, "plain").unwrap();
    read("early", &[UNCOMMITTED]);
    read("careful", &[]);
    producer.init(&scene.name, &[]).unwrap();
    producer.transact(&scene.name, "committed").unwrap();
    read("careful-too", &[]);
    scene.assert_no_finding();

    read("careless", &[UNCOMMITTED]);

    let finding = scene.only_finding("read_uncommitted");
    assert_eq!(finding["topic"], scene.name);
    assert_eq!(finding["client_id"], format!("{}-careless", scene.name));
}
cases!(a_read_uncommitted_consumer_is_found_only_on_a_transactional_topic:
    by_id(testbed::Library::Java, testbed::Library::Java),
    by_name(testbed::Library::Librdkafka, testbed::Library::Java),
    librdkafka(testbed::Library::Librdkafka, testbed::Library::Librdkafka));

#[test]
fn a_consumer_that_was_there_before_the_first_transaction_is_found_by_a_later_sample() {
    let scene = Scene::new("");
    let (mut producer, mut consumer) = (
        scene.client(Library::Librdkafka),
        scene.client(Library::Java),
    );
    consumer.subscribe_with(&scene.name, &scene.name, &[UNCOMMITTED]);
    producer.new_producer(&[]);
    producer.send(&scene.name, 0, "plain").unwrap();
    assert_eq!(consumer.poll(1, PATIENCE).len(), 1);
    producer.init(&scene.name, &[]).unwrap();

    wait_until("a finding", || {
        producer.transact(&scene.name, "committed").unwrap();
        consumer.poll(1, Duration::from_secs(1));
        !scene.proxy.events("finding").is_empty()
    });

    scene.only_finding("read_uncommitted");
}

#[test]
fn offsets_are_found_only_without_their_groups_metadata() {
    let scene = Scene::new("");
    for library in [Library::Java, Library::Librdkafka, Library::Aiokafka] {
        scene.assert_no_finding();
        let (mut client, id) = (scene.client(library), format!("{}-{library}", scene.name));
        client.init(&id, &[]).unwrap();
        client.transact(&scene.name, "input").unwrap();
        client.subscribe(&id, &scene.name);
        assert_eq!(client.poll(1, PATIENCE).len(), 1);
        client.begin().unwrap();
        client.send_offset(&scene.name, 0, 1).unwrap();
        client.commit().unwrap();
    }
    let id = scene.only_finding("no_group_metadata")["transactional_id"].take();
    assert_eq!(id, format!("{}-{}", scene.name, Library::Aiokafka));
}

#[test]
fn a_producer_for_each_message_is_found_and_one_for_each_few_is_not() {
    let scene = Scene::new("");
    let mut client = scene.client(Library::Java);
    for messages in [2, 1] {
        scene.assert_no_finding();
        for _ in 0..30 {
            client.new_producer(&["retry.backoff.ms=5"]);
            (0..messages).for_each(|_| client.send(&scene.name, 0, "one").unwrap());
        }
    }
    scene.only_finding("producer_per_message");
    let tenant = &scene.proxy.api("producer-ids")["items"][0];
    assert_eq!(
        (&tenant["tenant"], &tenant["total"]),
        (&json!("127.0.0.1"), &json!(60))
    );
}

#[test]
fn two_instances_that_keep_fencing_each_other_are_found() {
    let scene = Scene::new("");
    let mut clients = [(); 2].map(|()| scene.client(Library::Librdkafka));
    clients[0].init(&scene.name, &[]).unwrap();
    for _ in 0..3 {
        scene.assert_no_finding();
        clients[1].init(&scene.name, &[]).unwrap();
        clients[0].transact(&scene.name, "fenced").unwrap_err();
        clients.reverse();
    }
    assert_eq!(
        scene.only_finding("repeated_fencing")["transactional_id"],
        scene.name
    );
}

#[test]
fn a_gap_in_sequence_numbers_is_found_unless_an_error_came_just_before() {
    let scene = Scene::new("");
    for after_an_error in [true, false] {
        scene.assert_no_finding();
        let id = format!("{}-{after_an_error}", scene.name);
        let (_coordinator, producer) = scene.open(&id, "raw");
        let write = |partition: i32, sequence| {
            let mut raw = Raw::connect(&scene.proxy.address(0));
            raw.client_id.clone_from(&id);
            let mut request = produce_in(&scene.cluster, &id, producer, &scene.name, sequence);
            request["topicData"][0]["partitionData"][0]["index"] = partition.into();
            error(&raw.call(Api::Produce, 9, &request))
        };
        assert_eq!(write(0, 0), 0);
        if after_an_error {
            assert_eq!(write(7, 1), 3);
        }
        assert_eq!(write(0, 2), 45);
    }
    scene.only_finding("out_of_order_sequence");
}
