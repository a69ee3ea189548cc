//! What is read of a response is what Kafka wrote into it.

use std::time::Duration;

use fencepost_core::base::RequestOutcome;
use fencepost_core::wire::response::{self, Head};
use fencepost_core::wire::sasl::Answer;
use fencepost_core::wire::{Api, VersionedApi};
use kafka_protocol::ResponseError::{self, *};
use serde_json::Value;

use crate::invariants::frames::read_in_parts;
use crate::invariants::responses::{Reading, read};
use crate::sample::{RESPONSES, Sample, bytes, entries, int, producer};

pub fn reading(call: VersionedApi, sample: &Sample) -> Reading {
    read(&sample.frame, call).unwrap_or_else(|fault| panic!("{fault}: {sample}"))
}

#[test]
fn a_header_is_read_as_it_was_written() {
    for (_, sample) in &*RESPONSES {
        let (len, correlation_id) = (sample.frame.len(), sample.correlation_id());
        assert_eq!(
            response::head(&sample.frame),
            Ok(Head {
                len,
                correlation_id
            })
        );
    }
}

#[test]
fn an_outcome_follows_from_the_error_codes() {
    for (call, sample) in &*RESPONSES {
        let expected = outcome(call.api, &sample.body);
        assert_eq!(reading(*call, sample).outcome, expected, "{sample}");
    }
}

#[test]
fn a_throttle_is_read_wherever_it_is_not_behind_what_passes_unread() {
    for (call, sample) in &*RESPONSES {
        let millis = match (call.api, call.version) {
            (Api::ApiVersions, _) | (Api::Fetch, ..16) => 0,
            _ => sample.body["throttleTimeMs"].as_u64().unwrap_or(0),
        };
        let throttle = reading(*call, sample).throttle;
        assert_eq!(throttle, Duration::from_millis(millis), "{sample}");
    }
}

#[test]
fn the_answer_to_a_step_of_a_login_is_read_as_it_was_written() {
    for (call, sample) in &*RESPONSES {
        let has_token = !bytes(&sample.body["authBytes"]).is_empty();
        let answer = match (sample.body["errorCode"] == 0, has_token) {
            (false, _) => Answer::Error,
            (true, false) => Answer::Empty,
            (true, true) => Answer::More,
        };
        let is_step = matches!(call.api, Api::SaslHandshake | Api::SaslAuthenticate);
        let expected = is_step.then_some(answer);
        assert_eq!(reading(*call, sample).answer, expected, "{sample}");
        let lifetime = sample.body["sessionLifetimeMs"].as_u64();
        let lifetime = lifetime.filter(|millis| *millis > 0 && answer != Answer::Error);
        assert_eq!(
            reading(*call, sample).session_lifetime,
            lifetime.map(Duration::from_millis)
        );
    }
}

#[test]
fn a_response_is_read_alike_wherever_it_is_split_and_whatever_follows() {
    for ((call, sample), (_, next)) in RESPONSES.iter().zip(RESPONSES.iter().rev()) {
        let stream = [&sample.frame[..], &next.frame].concat();
        let in_parts = read_in_parts(&stream, 0..=sample.frame.len(), |part| read(part, *call));
        assert_eq!(in_parts, Ok(reading(*call, sample)), "{sample}");
    }
}

fn outcome(api: Api, body: &Value) -> Option<RequestOutcome> {
    let added = |topics| by_partition(topics, "resultsByPartition", "partitionErrorCode");
    Some(match api {
        Api::Produce => by_partition(&body["responses"], "partitionResponses", "errorCode"),
        Api::TxnOffsetCommit => by_partition(&body["topics"], "partitions", "errorCode"),
        Api::InitProducerId | Api::EndTxn | Api::AddOffsetsToTxn => {
            match of_code(&body["errorCode"]) {
                RequestOutcome::Accepted(_) => RequestOutcome::Accepted(producer(body)),
                other => other,
            }
        }
        Api::AddPartitionsToTxn => match (body.get("errorCode"), &body["resultsByTransaction"]) {
            (None, _) => added(&body["resultsByTopicV3AndBelow"]),
            (Some(code), results) if code != 0 || entries(results).is_empty() => of_code(code),
            (_, results) => added(&results[0]["topicResults"]),
        },
        Api::Metadata => of_topics(entries(&body["topics"])),
        Api::PushTelemetry if body["errorCode"] == 0 => RequestOutcome::Accepted(None),
        Api::PushTelemetry => RequestOutcome::Failed,
        _ => return None,
    })
}

fn error(code: &Value) -> Option<ResponseError> {
    ResponseError::try_from_code(int(code) as i16)
}

fn of_code(code: &Value) -> RequestOutcome {
    match error(code) {
        None => RequestOutcome::Accepted(None),
        Some(ConcurrentTransactions) => RequestOutcome::Busy,
        Some(
            TopicAuthorizationFailed
            | GroupAuthorizationFailed
            | ClusterAuthorizationFailed
            | TransactionalIdAuthorizationFailed
            | InvalidProducerEpoch
            | InvalidProducerIdMapping
            | InvalidTxnState
            | ProducerFenced
            | FencedInstanceId
            | OperationNotAttempted,
        ) => RequestOutcome::Refused,
        Some(_) => RequestOutcome::Failed,
    }
}

/// Accepted if any partition took it, refused if all refused, and else as the last of the others.
fn by_partition(topics: &Value, partitions: &str, code: &str) -> RequestOutcome {
    let partitions = entries(topics)
        .iter()
        .flat_map(|it| entries(&it[partitions]));
    let outcomes: Vec<_> = partitions.map(|it| of_code(&it[code])).collect();
    let accepted = outcomes
        .iter()
        .find(|it| **it == RequestOutcome::Accepted(None));
    let other = outcomes.iter().rfind(|it| **it != RequestOutcome::Refused);
    *accepted.or(other).unwrap_or(&RequestOutcome::Refused)
}

fn of_topics(topics: &[Value]) -> RequestOutcome {
    let errors: Vec<_> = (topics.iter().filter_map(|it| error(&it["errorCode"]))).collect();
    let lacking = [
        UnknownTopicOrPartition,
        UnknownTopicId,
        InvalidTopicException,
        TopicAuthorizationFailed,
    ];
    let mut partitions = topics.iter().flat_map(|it| entries(&it["partitions"]));
    if partitions.any(|it| int(&it["leaderId"]) < 0)
        || errors.iter().any(|it| !lacking.contains(it))
    {
        RequestOutcome::Failed
    } else if errors.is_empty() {
        RequestOutcome::Accepted(None)
    } else {
        RequestOutcome::Refused
    }
}
