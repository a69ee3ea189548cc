//! A reply that the proxy makes up is, byte for byte, what Kafka writes for that error.

use fencepost_core::wire::request::Body;
use fencepost_core::wire::{Api, code, reply};
use serde_json::{Value, json};
use testbed::{Dice, Direction, Schema};

use crate::requests::head;
use crate::sample::{REQUESTS, Sample, entries};
use crate::values::{Room, text};

/// Runs `reply` on each request to `api`. It gives the proxy's frame, and the body that is meant.
fn check(api: Api, mut reply: impl FnMut(&Sample) -> Option<(Vec<u8>, Value)>) {
    let by_version = REQUESTS.chunk_by(|(a, _), (b, _)| a == b);
    let mut compared = 0;
    for samples in by_version.filter(|samples| samples[0].0.api == api) {
        let asked = &samples[0].1.schema;
        let schema = Schema::of(asked.key, asked.version, Direction::Response);
        for (_, sample) in samples {
            if let Some((frame, body)) = reply(sample) {
                let header = json!({"correlationId": sample.correlation_id()});
                assert!(frame == schema.encode(&header, &body), "to {sample}");
                compared += 1;
            }
        }
    }
    assert!(compared > 0);
}

#[test]
fn a_refused_start_gets_its_error_and_no_producer() {
    let mut dice = Dice::new("refusals");
    check(Api::InitProducerId, |sample| {
        let code = dice.pick(&[14, 50, 53]);
        let frame = reply::init_error(sample.schema.version, sample.correlation_id(), code);
        let body = json!({
            "throttleTimeMs": 0, "errorCode": code, "producerId": -1, "producerEpoch": -1,
            "ongoingTxnProducerId": -1, "ongoingTxnProducerEpoch": -1,
        });
        Some((frame, body))
    });
}

#[test]
fn a_refused_lookup_gets_its_reason_and_no_coordinator() {
    let mut dice = Dice::new("reasons");
    check(Api::FindCoordinator, |sample| {
        let Body::FindTxnCoordinator(lookup) = head(sample).body else {
            return None;
        };
        let (code, mut room) = (code::CLUSTER_AUTHORIZATION_FAILED, Room::new(&mut dice));
        let reason = text(&mut dice, &mut room);
        let frame = reply::find_coordinator_error(&lookup, sample.correlation_id(), code, &reason);
        // Each version takes the fields that it has.
        let mut body = json!({
            "throttleTimeMs": 0, "errorCode": code, "errorMessage": reason,
            "key": sample.body["coordinatorKeys"][0], "nodeId": -1, "host": "", "port": -1,
        });
        body["coordinators"] = json!([body]);
        Some((frame, body))
    });
}

#[test]
fn a_stopped_request_gets_its_error_for_each_of_its_partitions() {
    let code = code::CONCURRENT_TRANSACTIONS;
    for api in [
        Api::AddPartitionsToTxn,
        Api::AddOffsetsToTxn,
        Api::EndTxn,
        Api::TxnOffsetCommit,
    ] {
        check(api, |sample| {
            let call = head(sample).call?;
            if call.version >= 5 && api != Api::AddPartitionsToTxn {
                return None;
            }
            let frame =
                reply::txn_error(call, sample.correlation_id(), &sample.frame, code).unwrap();
            let answer = |topic: &Value| {
                let partitions = Vec::from_iter(entries(&topic["partitions"]).iter().map(|asked| {
                    let index = asked.get("partitionIndex").unwrap_or(asked);
                    json!({"partitionIndex": index, "errorCode": code, "partitionErrorCode": code})
                }));
                json!({"name": topic["name"], "partitions": partitions, "resultsByPartition": partitions})
            };
            let asked = sample
                .body
                .get("topics")
                .or(sample.body.get("v3AndBelowTopics"));
            let topics = Vec::from_iter(asked.map(entries).into_iter().flatten().map(answer));
            let body = json!({
                "throttleTimeMs": 0, "errorCode": code, "topics": topics,
                "resultsByTopicV3AndBelow": topics, "resultsByTransaction": [],
            });
            Some((frame, body))
        });
    }
}

#[test]
fn a_greeting_that_is_too_new_is_told_in_v0_which_versions_to_try() {
    let key = testbed::Api::ApiVersions as i16;
    let offer =
        json!({"apiKey": key, "minVersion": 0, "maxVersion": Api::ApiVersions.max_version()});
    let body = json!({"errorCode": 35, "apiKeys": [offer]});
    let schema = Schema::of(key, 0, Direction::Response);
    let expected = schema.encode(&json!({"correlationId": -7}), &body);
    assert_eq!(reply::unsupported_api_versions(-7), expected);
}
