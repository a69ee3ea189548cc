//! Tests of the readers at their limits. `tests/readers` checks them against Kafka's own encoders.

use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::messages::metadata_response::{
    MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::protocol::Encodable;
use testbed::framed;

use super::request::{self, Body, MAX_HEAD_BYTES};
use super::{Api, FrameError, VersionedApi, response};
use crate::base::RequestOutcome;

const LIMIT: usize = 1 << 20;

/// The start of a Produce v7 with the transactional id `tx`. It ends just after its batch header
/// has given producer id 5 and epoch 2.
fn produce_head(declared_size: u32) -> Vec<u8> {
    let header = b"\0\0\0\x07\0\0\0\x01\0\x02\xff\xfe";
    let body = b"\0\x02tx\xff\xff\0\0\0\0\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\0\0\0\x01\0";
    let mut batch = [0; 53];
    (batch[16], batch[22], batch[50], batch[52]) = (2, 0x10, 5, 2);
    [&declared_size.to_be_bytes()[..], header, body, &batch].concat()
}

#[test]
fn a_produce_is_decided_on_its_first_batch_header_and_no_sooner() {
    let bytes = produce_head(900_000);
    for len in 0..bytes.len() {
        assert_eq!(
            request::head(&bytes[..len], LIMIT),
            Err(FrameError::Incomplete)
        );
    }
    let head = request::head(&bytes, LIMIT).unwrap();
    assert_eq!((head.len, head.client_id), (900_004, &b"\xff\xfe"[..]));
    let Body::Transactional(work) = head.body else {
        panic!("{head:?}");
    };
    assert_eq!(work.transactional_id, b"tx");
    assert_eq!((work.producer.id.0, work.producer.epoch.0), (5, 2));
}

#[test]
fn a_head_that_never_ends_is_refused() {
    // Metadata v12, whose header has one tagged field of 512 KiB.
    let mut bytes = b"\0\x0f\0\0\0\x03\0\x0c\0\0\0\x01\0\0\x01\0\x80\x80\x20".to_vec();
    bytes.resize(MAX_HEAD_BYTES, 0);
    assert!(matches!(
        request::head(&bytes, LIMIT),
        Err(FrameError::Malformed(_))
    ));
}

#[test]
fn the_topics_of_a_large_cluster_are_not_read_and_so_give_no_outcome() {
    for (partitions, outcome) in [
        (50_000, Some(RequestOutcome::Accepted(None))),
        (60_000, None),
    ] {
        let partitions = vec![MetadataResponsePartition::default(); partitions];
        let topic = MetadataResponseTopic::default().with_partitions(partitions);
        let (api, version, mut payload) = (Api::Metadata, 1, vec![0; 4]);
        let body = MetadataResponse::default().with_topics(vec![topic]);
        body.encode(&mut payload, version).unwrap();
        let content = response::content(&framed(&payload), VersionedApi { api, version });
        assert_eq!(content.unwrap().outcome, outcome);
    }
}
