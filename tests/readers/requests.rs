//! What is read of a request is what Kafka wrote into it.

use std::time::Duration;

use base64::prelude::*;
use bytes::Bytes;
use fencepost_core::base::{InstanceId, Producer, TxnOperation};
use fencepost_core::wire::request::{
    self, Body, FindTxnCoordinator, Head, InitProducerId, TxnRequest,
};
use fencepost_core::wire::sasl::{Mechanism, Token};
use fencepost_core::wire::telemetry::Push;
use fencepost_core::wire::{Api, FrameError, VersionedApi};
use kafka_protocol::records::RecordBatchDecoder;
use serde_json::Value;

use crate::invariants::frames::{edited, read_in_parts};
use crate::invariants::requests::MAX_SIZE;
use crate::sample::{REQUESTS, Sample, bytes, entries, int, producer, text};

pub fn head(sample: &Sample) -> Head<'_> {
    request::head(&sample.frame, MAX_SIZE).unwrap_or_else(|fault| panic!("{fault}: {sample}"))
}

#[test]
fn a_header_is_read_as_it_was_written() {
    for (call, sample) in &*REQUESTS {
        let expected = Head {
            len: sample.frame.len(),
            correlation_id: sample.correlation_id(),
            call: Some(*call),
            client_id: text(&sample.header["clientId"]).unwrap_or_default(),
            expects_response: sample.body["acks"] != 0,
            body: head(sample).body,
        };
        assert_eq!(head(sample), expected, "{sample}");
    }
}

#[test]
fn a_body_is_read_as_it_was_written() {
    for (call, sample) in &*REQUESTS {
        let token = bytes(&sample.body["authBytes"]);
        match (head(sample).body, expected(*call, &sample.body, &token)) {
            (Body::InitProducerId(init), None) => check_init(&init, sample),
            (body, expected) => assert_eq!(Some(body), expected, "{sample}"),
        }
    }
}

#[test]
fn every_version_that_can_name_a_transaction_is_drawn_both_with_one_and_without() {
    for samples in REQUESTS.chunk_by(|(a, _), (b, _)| a == b) {
        let VersionedApi { api, version } = samples[0].0;
        let names_one = |(_, sample): &(VersionedApi, Sample)| match head(sample).body {
            Body::InitProducerId(init) => init.transactional_id.is_some(),
            body => matches!(body, Body::Transactional(_) | Body::FindTxnCoordinator(_)),
        };
        let can = match api {
            Api::Produce => version >= 3,
            Api::FindCoordinator => version >= 1,
            _ => api.is_write(),
        };
        assert_eq!(samples.iter().any(names_one), can, "{api:?} v{version}");
        assert!(!samples.iter().all(names_one), "{api:?} v{version}");
    }
}

#[test]
fn a_request_is_read_alike_wherever_it_is_split_and_whatever_follows() {
    for ((_, sample), (_, next)) in REQUESTS.iter().zip(REQUESTS.iter().rev()) {
        let stream = [&sample.frame[..], &next.frame].concat();
        let read = |part| request::head(part, MAX_SIZE);
        let in_parts = read_in_parts(&stream, 0..=sample.frame.len(), read);
        assert_eq!(in_parts, Ok(head(sample)), "{sample}");
    }
}

#[test]
fn a_version_past_those_that_are_read_is_never_guessed_at() {
    for (VersionedApi { api, .. }, sample) in &*REQUESTS {
        let (api, version) = (*api, api.max_version() + 1);
        let mut frame = sample.frame.clone();
        frame[6..8].copy_from_slice(&version.to_be_bytes());
        let expected = match api {
            Api::ApiVersions => Ok(Body::UnsupportedApiVersions),
            _ => Err(FrameError::Version { api, version }),
        };
        assert_eq!(request::head(&frame, MAX_SIZE).map(|it| it.body), expected);
    }
}

#[test]
fn a_clamp_changes_the_timeout_and_nothing_else() {
    let limits = [(1_500, 1_500), (0, 1), (1 << 40, i32::MAX)];
    let starts = REQUESTS.iter().filter(|it| it.0.api == Api::InitProducerId);
    for ((_, sample), (limit, asked)) in starts.zip(limits.into_iter().cycle()) {
        let Body::InitProducerId(init) = head(sample).body else {
            panic!("{sample}");
        };
        let edit = init.with_timeout(Duration::from_millis(limit));
        let mut body = sample.body.clone();
        body["transactionTimeoutMs"] = asked.into();
        sample.assert_encodes(&body, &edited(&sample.frame, &[edit]));
    }
}

fn check_init(init: &InitProducerId<'_>, sample: &Sample) {
    let (body, id) = (&sample.body, text(&sample.body["transactionalId"]));
    let timeout = Duration::from_millis(int(&body["transactionTimeoutMs"]).max(0) as u64);
    let timeout = (id.is_some() && body["enable2Pc"] != true).then_some(timeout);
    assert_eq!(
        (
            init.version,
            init.transactional_id,
            init.timeout,
            init.current
        ),
        (sample.schema.version, id, timeout, producer(body)),
        "{sample}"
    );
}

/// `None` for InitProducerId, whose reading has a private field.
fn expected<'a>(
    VersionedApi { api, version }: VersionedApi,
    body: &'a Value,
    token: &'a [u8],
) -> Option<Body<'a>> {
    let id = &body["transactionalId"];
    Some(match api {
        Api::InitProducerId => return None,
        Api::Produce if body["acks"] == 0 => Body::Other,
        Api::Produce => work(id, first_batch_producer(body), TxnOperation::Write),
        Api::AddOffsetsToTxn | Api::TxnOffsetCommit => {
            work(id, producer(body), TxnOperation::Offsets)
        }
        Api::AddPartitionsToTxn => add_partitions(body),
        Api::EndTxn => {
            let commit = body["committed"] == true;
            work(id, producer(body), TxnOperation::End { commit })
        }
        Api::ApiVersions => Body::ApiVersions {
            software: text(&body["clientSoftwareName"]).unwrap_or_default(),
            version: text(&body["clientSoftwareVersion"]).unwrap_or_default(),
        },
        Api::SaslHandshake => Body::SaslHandshake {
            mechanism: match body["mechanism"].as_str().unwrap() {
                "PLAIN" => Mechanism::Plain,
                "OAUTHBEARER" => Mechanism::OAuthBearer,
                name if name.starts_with("SCRAM") => Mechanism::Scram,
                _ => Mechanism::Opaque,
            },
            bare_tokens: version == 0,
        },
        Api::SaslAuthenticate => Body::SaslAuthenticate(Token(token)),
        Api::FindCoordinator if body["keyType"] == 1 => {
            let key = match entries(&body["coordinatorKeys"]) {
                [only] => only,
                _ => &body["key"],
            };
            text(key).map_or(Body::FindOtherCoordinator, |id| {
                Body::FindTxnCoordinator(FindTxnCoordinator { version, id })
            })
        }
        Api::FindCoordinator => Body::FindOtherCoordinator,
        Api::Metadata => Body::Metadata {
            all_topics: body["topics"].is_null()
                || version == 0 && entries(&body["topics"]).is_empty(),
        },
        Api::GetTelemetrySubscriptions => Body::GetTelemetrySubscriptions(instance(body)),
        // The ids and the metrics that are drawn are noise. `telemetry.rs` has pushes that name an id.
        Api::PushTelemetry => Body::PushTelemetry(Push {
            instance: instance(body),
            is_for_proxy: false,
            is_last: body["terminating"] == true,
            transactional_id: None,
        }),
        Api::Fetch | Api::DescribeCluster | Api::ShareFetch | Api::ShareAcknowledge => Body::Other,
    })
}

fn instance(body: &Value) -> InstanceId {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(body["clientInstanceId"].as_str().unwrap());
    InstanceId(bytes.unwrap().try_into().unwrap())
}

fn work(id: &Value, producer: Option<Producer>, operation: TxnOperation) -> Body<'_> {
    match (text(id), producer) {
        (Some(transactional_id), Some(producer)) => Body::Transactional(TxnRequest {
            transactional_id,
            producer,
            operation,
        }),
        _ => Body::Other,
    }
}

fn add_partitions(body: &Value) -> Body<'_> {
    if let Some(id) = body.get("v3AndBelowTransactionalId") {
        let epoch = int(&body["v3AndBelowProducerEpoch"]) as i16;
        let producer = Producer::new(int(&body["v3AndBelowProducerId"]), epoch);
        return work(id, producer, TxnOperation::Write);
    }
    match entries(&body["transactions"]) {
        [only] if only["verifyOnly"] == false => work(
            &only["transactionalId"],
            producer(only),
            TxnOperation::Write,
        ),
        _ => Body::Other,
    }
}

fn first_batch_producer(body: &Value) -> Option<Producer> {
    let records = bytes(&body["topicData"][0]["partitionData"][0]["records"]);
    let batch = RecordBatchDecoder::decode(&mut Bytes::from(records)).ok()?;
    let record = batch.records.first().filter(|it| it.transactional)?;
    Producer::new(record.producer_id, record.producer_epoch)
}
