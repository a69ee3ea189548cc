//! What it costs to read a frame. A large Produce should cost no more than a small one.

use std::hint::black_box;

use bytes::BytesMut;
use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use fencepost_core::wire::request::{self, Body};
use fencepost_core::wire::{Api, VersionedApi, response};
use kafka_protocol::messages::metadata_response::MetadataResponseBroker;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{
    MetadataResponse, ProduceRequest, ProduceResponse, RequestHeader, ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable};

const VERSION: i16 = 12;

fn frame(header: &impl Encodable, header_version: i16, body: &impl Encodable) -> Vec<u8> {
    let mut payload = Vec::new();
    header.encode(&mut payload, header_version).unwrap();
    body.encode(&mut payload, VERSION).unwrap();
    testbed::framed(&payload)
}

fn produce_request(record_bytes: usize) -> Vec<u8> {
    let mut batch = BytesMut::zeroed(record_bytes);
    // The batch's format, and its transactional flag.
    (batch[16], batch[22]) = (2, 0x10);
    let partition = PartitionProduceData::default().with_records(Some(batch.freeze()));
    let body = ProduceRequest::default()
        .with_transactional_id(Some(kafka_protocol::messages::TransactionalId(
            "orders-0".into(),
        )))
        .with_acks(-1)
        .with_topic_data(vec![
            TopicProduceData::default().with_partition_data(vec![partition]),
        ]);
    let header = RequestHeader::default().with_request_api_version(VERSION);
    frame(&header, 2, &body)
}

fn requests(c: &mut Criterion) {
    let mut group = c.benchmark_group("produce request");
    for size in [200, 1 << 20] {
        let frame = produce_request(size);
        let head = || request::head(black_box(&frame), usize::MAX).unwrap();
        assert!(matches!(head().body, Body::Transactional(_)));
        group.bench_function(BenchmarkId::new("head", size), |b| b.iter(head));
    }
    let frame = bytes::Bytes::from(produce_request(200)).slice(4..);
    group.bench_function("whole, by kafka-protocol/200", |b| {
        b.iter(|| {
            let bytes = &mut black_box(frame.clone());
            let header = RequestHeader::decode(bytes, 2).unwrap();
            (header, ProduceRequest::decode(bytes, VERSION).unwrap())
        });
    });
}

fn responses(c: &mut Criterion) {
    let read = |frame: &[u8], api: Api| {
        response::content(
            black_box(frame),
            VersionedApi {
                api,
                version: VERSION,
            },
        )
        .unwrap()
    };
    let topic = TopicProduceResponse::default()
        .with_partition_responses(vec![PartitionProduceResponse::default()]);
    let body = ProduceResponse::default().with_responses(vec![topic]);
    let produced = frame(&ResponseHeader::default(), 1, &body);
    c.bench_function("produce response", |b| {
        b.iter(|| read(&produced, Api::Produce))
    });

    let broker = MetadataResponseBroker::default()
        .with_host("kafka.internal".into())
        .with_port(9092);
    let body = MetadataResponse::default().with_brokers(vec![broker; 30]);
    let metadata = frame(&ResponseHeader::default(), 1, &body);
    c.bench_function("metadata response, 30 brokers rewritten", |b| {
        b.iter(|| {
            read(&metadata, Api::Metadata)
                .endpoints
                .rewrite(metadata.len(), |_, own| own)
        });
    });
}

criterion_group!(benches, requests, responses);
criterion_main!(benches);
