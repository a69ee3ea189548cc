//! SIGTERM, while the broker is slow to answer or to read.

use std::io::{Write, copy, sink};
use std::thread::{self, sleep};
use std::time::Duration;

use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{EndTxnRequest, MetadataRequest, ProduceRequest, TopicName};
use kafka_protocol::protocol::Request;
use testbed::Raw;

use crate::broker::Broker;
use crate::broker::messages::transactional_id;
use crate::broker::wire::{request_frame, send};
use crate::relay::write_until_blocked;

fn stopping_within(timeout: &str) -> Broker {
    Broker::configured(&format!(
        "shutdown = {{ notice = '0s', spread = '0s', timeout = '{timeout}' }}"
    ))
}

/// Both ends of a connection whose request the broker has read.
fn unanswered(broker: &Broker, body: &impl Request) -> [Raw; 2] {
    let mut client = broker.client();
    send(&mut client, 1, body);
    let mut server = broker.accept();
    server.read_frame().unwrap();
    [client, server]
}

#[test]
fn a_write_is_waited_for_until_the_timeout_and_another_request_only_briefly() {
    let mut broker = stopping_within("6s");
    let commit = EndTxnRequest::default()
        .with_transactional_id(transactional_id("id"))
        .with_producer_id(1.into())
        .with_committed(true);
    let _writing = unanswered(&broker, &commit);
    let _asking = [(); 2].map(|()| unanswered(&broker, &MetadataRequest::default()));

    broker.proxy.signal("TERM");

    assert_eq!(broker.proxy.exit_code(), Some(0));
    assert_eq!(broker.proxy.event("stopped")["cut"], 1);
}

#[test]
fn writes_with_acks_0_behind_a_slow_broker_all_arrive() {
    let broker = stopping_within("2m");
    let partition = PartitionProduceData::default().with_records(Some(vec![0; 50_000].into()));
    let topic = TopicProduceData::default()
        .with_name(TopicName("t".into()))
        .with_partition_data(vec![partition]);
    let write = ProduceRequest::default()
        .with_acks(0)
        .with_topic_data(vec![topic]);
    let bytes = request_frame(9, &write).repeat(2_000);
    let mut client = broker.client().stream;
    let sent = write_until_blocked(&mut client, &bytes);
    assert!(sent < bytes.len());
    let mut server = broker.accept().stream;

    broker.proxy.signal("TERM");
    sleep(Duration::from_secs(4));

    let arrived = thread::spawn(move || copy(&mut server, &mut sink()).unwrap());
    client.write_all(&bytes[sent..]).unwrap();
    drop(client);
    assert_eq!(arrived.join().unwrap(), bytes.len() as u64);
}
