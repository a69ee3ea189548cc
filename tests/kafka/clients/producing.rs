//! Producing outside transactions.

use serde_json::{Value, json};
use testbed::{Api, Library};

use super::brokers::CLUSTER;
use super::{assert_reads, assert_untroubled, enforcing, on_each, send_to_each};
use crate::fixture::Fixture;

const GRANTED: &str = "fencepost_producer_ids_granted_total";

/// Writes twice to each partition, and reads that back.
fn round_trip(library: Library, setting: &str) -> Fixture {
    let fixture = enforcing("");
    let mut client = fixture.client(library);
    client.new_producer(&[setting]);
    send_to_each(&fixture, &mut client, "first");
    send_to_each(&fixture, &mut client, "second");

    client.subscribe(&fixture.name, &fixture.name);
    assert_reads(&mut client, &["first", "second"].map(on_each).concat());
    assert_untroubled(&fixture, &client.peers());
    fixture
}

/// The producer ids that have written to a partition, by its leader's own account.
fn producers(topic: &str, partition: i64) -> Vec<Value> {
    let request = json!({"topics": [{"name": topic, "partitionIndexes": [partition]}]});
    let response = CLUSTER.call(partition, Api::DescribeProducers, 0, &request);
    let described = &response["topics"][0]["partitions"][0];
    assert_eq!(described["errorCode"], 0, "{response}");
    described["activeProducers"].as_array().unwrap().clone()
}

fn a_plain_producer_writes_with_no_producer_id(library: Library) {
    let fixture = round_trip(library, "enable.idempotence=false");

    for partition in 0..3 {
        assert_eq!(producers(&fixture.name, partition), [] as [Value; 0]);
    }
    assert_eq!(fixture.proxy.metric(GRANTED, ""), 0.0);
}
scenario!(a_plain_producer_writes_with_no_producer_id);

fn an_idempotent_producer_writes_in_sequence_with_one_producer_id(library: Library) {
    let fixture = round_trip(library, "enable.idempotence=true");

    let id = producers(&fixture.name, 0)[0]["producerId"].clone();
    for partition in 0..3 {
        let found = producers(&fixture.name, partition);
        assert_eq!(found.len(), 1, "{found:?}");
        assert_eq!(found[0]["producerId"], id);
        assert_eq!(found[0]["lastSequence"], 1);
    }
    assert_eq!(fixture.proxy.metric(GRANTED, ""), 1.0);
}
scenario!(an_idempotent_producer_writes_in_sequence_with_one_producer_id);
