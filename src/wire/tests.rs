//! The readers against `kafka-protocol`, and against garbage. Versions that the crate lacks are
//! tested through a real broker.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use proptest::prelude::*;
use testbed::framed;

use super::request::{self, Body, MAX_HEAD_BYTES};
use super::{Api, Call, Edit, Fault, code, reply, response};
use crate::domain::{HostPort, Outcome};

const LIMIT: usize = 1 << 20;

fn response_frame<R: Encodable + HeaderVersion>(body: &R, version: i16) -> Vec<u8> {
    let mut payload = Vec::new();
    let header = ResponseHeader::default();
    header
        .encode(&mut payload, R::header_version(version))
        .unwrap();
    body.encode(&mut payload, version).unwrap();
    framed(&payload)
}

fn decode<R: Decodable + HeaderVersion>(frame: &[u8], version: i16) -> R {
    assert_eq!(response::head(frame).unwrap().len, frame.len());
    let mut bytes = Bytes::copy_from_slice(&frame[4..]);
    ResponseHeader::decode(&mut bytes, R::header_version(version)).unwrap();
    let body = R::decode(&mut bytes, version).unwrap();
    assert!(bytes.is_empty());
    body
}

fn edited(mut frame: Vec<u8>, edits: Vec<Edit>) -> Vec<u8> {
    for edit in edits.into_iter().rev() {
        frame.splice(edit.range, edit.bytes);
    }
    frame
}

fn produce_response(hosts: &[&str], port: i32) -> ProduceResponse {
    let endpoint = |host: &&str| {
        produce_response::NodeEndpoint::default()
            .with_host(host.to_string().into())
            .with_port(port)
            .with_rack(Some("rack".into()))
            .with_unknown_tagged_field(9, Bytes::from_static(b"inner"))
    };
    ProduceResponse::default()
        .with_node_endpoints(hosts.iter().map(endpoint).collect())
        .with_unknown_tagged_field(5, Bytes::from_static(b"outer"))
}

#[test]
fn a_rewrite_changes_only_addresses_even_when_the_tags_size_needs_another_byte() {
    let long = "h".repeat(200);
    for (from, to) in [("b", long.as_str()), (&long, "p"), ("b", "p")] {
        let frame = response_frame(&produce_response(&[from, from], 9092), 12);
        let call = Call {
            api: Api::Produce,
            version: 12,
        };
        let endpoints = response::content(&frame, call).unwrap().endpoints;
        let edits = endpoints.rewrite(frame.len(), |_, own| {
            assert_eq!(own.to_string(), format!("{from}:9092"));
            HostPort {
                host: to.into(),
                port: 7,
            }
        });
        let rewritten: ProduceResponse = decode(&edited(frame, edits), 12);
        assert_eq!(rewritten, produce_response(&[to, to], 7));
    }
}

#[test]
fn a_produce_is_accepted_if_any_partition_took_it_and_refused_only_if_all_refused() {
    for (codes, outcome) in [
        (&[47, 0, 7][..], Outcome::Accepted(None)),
        (&[53, 7, 29], Outcome::Failed),
        (&[53, 90], Outcome::Refused),
    ] {
        let partition = |code: &i16| {
            produce_response::PartitionProduceResponse::default().with_error_code(*code)
        };
        let topic = produce_response::TopicProduceResponse::default()
            .with_partition_responses(codes.iter().map(partition).collect());
        let body = ProduceResponse::default().with_responses(vec![topic]);
        for version in 3..=13 {
            let call = Call {
                api: Api::Produce,
                version,
            };
            let content = response::content(&response_frame(&body, version), call);
            assert_eq!(content.unwrap().outcome, Some(outcome), "v{version}");
        }
    }
}

#[test]
fn only_the_maximum_of_an_api_that_is_read_is_ever_lowered() {
    let offer = |versions: [(i16, i16, i16); 5]| {
        let api = |(key, min, max)| {
            api_versions_response::ApiVersion::default()
                .with_api_key(key)
                .with_min_version(min)
                .with_max_version(max)
        };
        ApiVersionsResponse::default()
            .with_api_keys(versions.map(api).into())
            .with_finalized_features_epoch(12)
    };
    let future = offer([
        (0, 0, 99),
        (1, 4, 18),
        (22, 0, 5),
        (2, 1, 99),
        (10_000, 3, 9),
    ]);
    let lowered = offer([
        (0, 0, 13),
        (1, 4, 15),
        (22, 0, 5),
        (2, 1, 99),
        (10_000, 3, 9),
    ]);
    let frame = response_frame(&future, 3);
    let call = Call {
        api: Api::ApiVersions,
        version: 3,
    };
    let edits = response::content(&frame, call).unwrap().edits;
    assert_eq!(edited(frame, edits), response_frame(&lowered, 3));

    // "Unsupported version" comes in v0, whatever was asked for.
    let [future, lowered] = [future, lowered].map(|body| {
        let body = body.with_finalized_features_epoch(-1).with_error_code(35);
        response_frame(&body, 0)
    });
    let edits = response::content(&future, call).unwrap().edits;
    assert_eq!(edited(future, edits), lowered);
}

#[test]
fn made_up_replies_decode_as_errors() {
    for version in 0..=5 {
        let body: InitProducerIdResponse = decode(&reply::init_error(version, 1, 53), version);
        assert_eq!((body.error_code, body.producer_id.0), (53, -1));
    }
    let body: ApiVersionsResponse = decode(&reply::unsupported_api_versions(1), 0);
    assert_eq!(body.error_code, code::UNSUPPORTED_VERSION);
    assert_eq!(
        (body.api_keys[0].api_key, body.api_keys[0].max_version),
        (18, 5)
    );
}

/// Produce v7 with id `tx`, up to the end of a batch header that names producer 5, epoch 2.
fn produce_head(flags: u8, declared_size: u32) -> Vec<u8> {
    let header = b"\0\0\0\x07\0\0\0\x01\0\x02\xff\xfe";
    let body = b"\0\x02tx\xff\xff\0\0\0\0\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\0\0\0\x01\0";
    let mut batch = [0; 53];
    (batch[16], batch[22], batch[50], batch[52]) = (2, flags, 5, 2);
    [&declared_size.to_be_bytes()[..], header, body, &batch].concat()
}

#[test]
fn a_produce_is_decided_on_its_first_batch_header_and_no_sooner() {
    let bytes = produce_head(0x10, 900_000);
    for len in 0..bytes.len() {
        assert_eq!(request::head(&bytes[..len], LIMIT), Err(Fault::Incomplete));
    }
    let head = request::head(&bytes, LIMIT).unwrap();
    assert_eq!((head.len, head.client_id), (900_004, &b"\xff\xfe"[..]));
    let Body::Work(work) = head.body else {
        panic!("{head:?}");
    };
    assert_eq!(work.transactional_id, b"tx");
    assert_eq!((work.producer.id.0, work.producer.epoch.0), (5, 2));
}

#[test]
fn naming_an_id_beside_a_batch_that_is_not_transactional_claims_nothing() {
    let bytes = produce_head(0, 900_000);
    assert_eq!(request::head(&bytes, LIMIT).unwrap().body, Body::Other);
}

#[test]
fn a_head_that_never_ends_is_refused() {
    // Metadata v12, whose header has one tagged field of 512 KiB.
    let mut bytes = b"\0\x0f\0\0\0\x03\0\x0c\0\0\0\x01\0\0\x01\0\x80\x80\x20".to_vec();
    bytes.resize(MAX_HEAD_BYTES, 0);
    assert!(matches!(
        request::head(&bytes, LIMIT),
        Err(Fault::Malformed(_))
    ));
}

/// Mostly the bytes that lengths are made of, so that readers get deep.
fn garbage() -> impl Strategy<Value = Vec<u8>> {
    let byte = |random: u8| match random % 11 {
        0..=5 => 0,
        small @ 6..=8 => small - 5,
        9 => 0xff,
        _ => random,
    };
    prop::collection::vec(any::<u8>().prop_map(byte), 0..200)
}

fn calls() -> impl Strategy<Value = (i16, Call)> {
    let known = (0..100).filter_map(|key| Some((key, Api::from_key(key)?)));
    let calls = known.flat_map(|(key, api)| {
        (0..=api.newest_read()).map(move |version| (key, Call { api, version }))
    });
    prop::sample::select(calls.collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 30_000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_request_gets_a_decision_that_does_not_depend_on_how_it_is_split(
        (key, call) in calls(), rest in garbage(), cut in any::<prop::sample::Index>(),
    ) {
        let frame = framed(&[&key.to_be_bytes()[..], &call.version.to_be_bytes(), &rest].concat());
        let whole = request::head(&frame, LIMIT);
        prop_assert_ne!(&whole, &Err(Fault::Incomplete));
        let part = request::head(&frame[..cut.index(frame.len())], LIMIT);
        prop_assert!(part == Err(Fault::Incomplete) || part == whole);
    }

    #[test]
    fn any_response_is_refused_or_rewritten_to_its_declared_size((_, call) in calls(), rest in garbage()) {
        let frame = framed(&rest);
        match response::content(&frame, call) {
            Err(fault) => prop_assert_ne!(fault, Fault::Incomplete),
            Ok(content) => {
                let proxy = |_, _| "proxy.example:1".parse().unwrap();
                let edits = content.endpoints.rewrite(frame.len(), proxy);
                let rewritten = edited(frame, edits);
                prop_assert_eq!(framed(&rewritten[4..]), rewritten);
            }
        }
    }
}

#[test]
fn metadata_is_refused_without_a_topic_and_has_failed_without_a_leader_or_unread() {
    for (error, leader, partitions, outcome) in [
        (0, 1, 2, Outcome::Accepted(None)),
        (0, 1, 5_000, Outcome::Accepted(None)),
        (3, 1, 0, Outcome::Refused),
        (5, 1, 0, Outcome::Failed),
        (0, -1, 5_000, Outcome::Failed),
        (0, 1, 50_000, Outcome::Failed),
    ] {
        let partition = metadata_response::MetadataResponsePartition::default()
            .with_leader_id(leader.into())
            .with_replica_nodes(vec![1.into(), 2.into()]);
        let healthy = metadata_response::MetadataResponseTopic::default()
            .with_partitions(vec![partition.clone().with_leader_id(0.into())]);
        let other =
            (healthy.clone().with_error_code(error)).with_partitions(vec![partition; partitions]);
        let body = MetadataResponse::default().with_topics(vec![healthy, other]);
        for version in 0..=13 {
            let api = Api::Metadata;
            let content = response::content(&response_frame(&body, version), Call { api, version });
            assert_eq!(content.unwrap().outcome, Some(outcome), "v{version}");
        }
    }
}

#[test]
fn a_throttle_is_read_wherever_a_response_has_it() {
    fn check<R: Encodable + HeaderVersion>(api: Api, versions: RangeInclusive<i16>, body: R) {
        for version in versions {
            let content = response::content(&response_frame(&body, version), Call { api, version });
            assert_eq!(
                content.unwrap().throttle.as_millis(),
                1_234,
                "{api:?} v{version}"
            );
        }
    }
    macro_rules! check {
        ($($api:ident: $versions:expr, $body:ident;)+) => {
            $(check(Api::$api, $versions, $body::default().with_throttle_time_ms(1_234));)+
        };
    }
    check! {
        Produce: 3..=13, ProduceResponse;
        Metadata: 3..=13, MetadataResponse;
        FindCoordinator: 1..=6, FindCoordinatorResponse;
        AddPartitionsToTxn: 0..=5, AddPartitionsToTxnResponse;
        AddOffsetsToTxn: 0..=4, AddOffsetsToTxnResponse;
        TxnOffsetCommit: 0..=5, TxnOffsetCommitResponse;
        EndTxn: 0..=5, EndTxnResponse;
    }
}
