//! Client telemetry: what is read of a push, and the frames that the proxy writes or edits.

use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::*;
use fencepost_core::base::{InstanceId, Library, RequestOutcome, TransactionalId};
use fencepost_core::wire::request::{self, Body};
use fencepost_core::wire::telemetry::{self, BrokerSubscription, MAX_READ_METRICS_BYTES, Push};
use fencepost_core::wire::{Api, VersionedApi, response};
use serde_json::{Value, json};
use testbed::{Dice, Direction, Schema};

use crate::invariants::frames::{edited, read_in_parts};
use crate::invariants::requests::MAX_SIZE;
use crate::requests::head;
use crate::rewrites::lower_versions;
use crate::sample::{REQUESTS, RESPONSES, Sample, entries, int};

const INTERVAL: Duration = Duration::from_secs(5);

/// Pushes that are laid out as the clients' are, each with the id that it names.
pub static PUSHES: LazyLock<Vec<(Vec<u8>, Option<String>)>> = LazyLock::new(|| {
    let mut dice = Dice::new("pushes");
    let draw = |_| {
        let len = dice.pick(&[0, 1, 20, 107, 127, 128, 300]);
        let id = dice.text("abc019.-", len);
        let mut attributes = vec![attribute("transactional_id", &id)];
        for key in ["group_id", "client_rack", "transactional_id_"] {
            if dice.percent(50) {
                let place = dice.within(0..attributes.len() as u64 + 1) as usize;
                attributes.insert(place, attribute(key, "other"));
            }
        }
        let metrics = metrics(&attributes.concat(), dice.pick(&[0, 90, 90, 20_000]));
        (push_frame(&metrics, &json!({})), (len > 0).then_some(id))
    };
    (0..60).map(draw).collect()
});

/// A protobuf field that is a message or a string.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let (mut out, mut len) = (vec![number << 3 | 2], bytes.len());
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    [&out, &[len as u8][..], bytes].concat()
}

fn attribute(key: &str, text: &str) -> Vec<u8> {
    let value = field(2, &field(1, text.as_bytes()));
    field(1, &[field(1, key.as_bytes()), value].concat())
}

/// An OTLP `MetricsData` with this resource, and so many bytes where its metrics would be.
fn metrics(resource: &[u8], len: usize) -> Vec<u8> {
    field(1, &[field(1, resource), field(2, &vec![0; len])].concat())
}

fn own_instance() -> InstanceId {
    InstanceId::new(7, INTERVAL)
}

fn uuid(instance: InstanceId) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(instance.0)
}

/// A push for a proxy's subscription, except for the fields in `changes`.
fn push_frame(metrics: &[u8], changes: &Value) -> Vec<u8> {
    let key = Api::PushTelemetry as i16;
    let header =
        json!({"requestApiKey": key, "requestApiVersion": 0, "correlationId": 1, "clientId": "c"});
    let mut body = json!({
        "clientInstanceId": uuid(own_instance()), "subscriptionId": 0, "terminating": false,
        "compressionType": 0, "metrics": BASE64_STANDARD.encode(metrics),
    });
    for (name, value) in changes.as_object().unwrap() {
        body[name] = value.clone();
    }
    Schema::of(key, 0, Direction::Request).encode(&header, &body)
}

fn read_push(frame: &[u8]) -> Push {
    let read = |part| request::head(part, MAX_SIZE);
    match read_in_parts(frame, 0..=frame.len(), read).unwrap().body {
        Body::PushTelemetry(push) => push,
        other => panic!("{other:?}"),
    }
}

fn responses(api: Api) -> impl Iterator<Item = &'static (VersionedApi, Sample)> {
    RESPONSES.iter().filter(move |(call, _)| call.api == api)
}

#[test]
fn a_push_gives_its_transactional_id_wherever_that_is_among_the_attributes() {
    for (frame, id) in &*PUSHES {
        let expected = Push {
            instance: own_instance(),
            is_for_proxy: true,
            is_last: false,
            transactional_id: id.as_deref().map(TransactionalId::from),
        };
        assert_eq!(read_push(frame), expected);
    }
}

#[test]
fn a_long_push_is_decided_on_the_start_of_its_metrics() {
    let long = metrics(&attribute("transactional_id", "tx"), 200_000);
    let frame = push_frame(&long, &json!({}));

    let start = read_push(&frame[..MAX_READ_METRICS_BYTES + 100]);

    assert_eq!(start.transactional_id, Some("tx".into()));
}

#[test]
fn metrics_that_cannot_be_read_name_no_id_and_are_no_fault() {
    let id = attribute("transactional_id", "tx");
    let sound = metrics(&id, 0);
    let too_long = attribute("transactional_id", &"x".repeat(MAX_READ_METRICS_BYTES));
    // Each of these bytes begins a group within the one before it.
    let nested = [vec![3 << 3 | 3; 4_000], id.clone()].concat();
    for (metrics, changes) in [
        (sound.clone(), json!({"compressionType": 4})),
        (sound[..sound.len() - 3].to_vec(), json!({})),
        (metrics(&too_long, 0), json!({})),
        (metrics(&nested, 0), json!({})),
        ([&[1 << 3 | 2][..], &[0xff; 12]].concat(), json!({})),
    ] {
        let push = read_push(&push_frame(&metrics, &changes));
        assert_eq!(push.transactional_id, None);
    }
}

/// librdkafka 2.5.3 to 2.10.0 send them, though the schema does not allow it.
#[test]
fn null_metrics_are_no_fault() {
    let mut frame = push_frame(&[], &json!({}));
    let length_at = frame.len() - 2;
    frame[length_at] = 0;

    assert_eq!(read_push(&frame).transactional_id, None);
}

#[test]
fn a_push_is_for_the_proxy_only_with_its_instance_id_and_its_subscription_id() {
    let brokers = uuid(InstanceId([7; 16]));
    for changes in [
        json!({"subscriptionId": 9}),
        json!({"clientInstanceId": brokers}),
    ] {
        assert!(!read_push(&push_frame(&[], &changes)).is_for_proxy);
    }
}

#[test]
fn the_proxys_answers_are_what_kafka_writes() {
    let encode = |api: Api, body: &Value| {
        Schema::of(api as i16, 0, Direction::Response).encode(&json!({"correlationId": -7}), body)
    };
    let names = [
        "org.apache.kafka.consumer.connection.creation.total\0",
        "org.apache.kafka.producer.connection.creation.total",
    ];
    for (library, is_quiet, interval_ms, names) in [
        (Library::Librdkafka, false, 5_000, &names[..]),
        (Library::FranzGo, false, 5_000, &names[1..]),
        (Library::Librdkafka, true, 1_500_000, &[]),
    ] {
        let body = json!({
            "throttleTimeMs": 0, "errorCode": 0, "clientInstanceId": uuid(own_instance()),
            "subscriptionId": 0, "acceptedCompressionTypes": [], "pushIntervalMs": interval_ms,
            "telemetryMaxBytes": 1 << 20, "deltaTemporality": true, "requestedMetrics": names,
        });
        let frame = telemetry::subscription(-7, own_instance(), library, is_quiet);
        assert_eq!(frame, encode(Api::GetTelemetrySubscriptions, &body));
    }
    let refusal = json!({
        "throttleTimeMs": 0, "errorCode": 42, "clientInstanceId": uuid(InstanceId::default()),
        "subscriptionId": 0, "acceptedCompressionTypes": [], "pushIntervalMs": 0,
        "telemetryMaxBytes": 0, "deltaTemporality": false, "requestedMetrics": [],
    });
    let frame = telemetry::subscription_error(-7, 42);
    assert_eq!(frame, encode(Api::GetTelemetrySubscriptions, &refusal));
    for code in [0, 42, 117] {
        let body = json!({"throttleTimeMs": 0, "errorCode": code});
        let frame = telemetry::push_response(-7, code);
        assert_eq!(frame, encode(Api::PushTelemetry, &body));
    }
}

#[test]
fn a_push_can_become_the_metadata_request_that_kafka_writes_for_no_topics() {
    let VersionedApi { api, version } = telemetry::EMPTY_METADATA;
    let schema = Schema::of(api as i16, version, Direction::Request);
    for (_, sample) in REQUESTS.iter().filter(|it| it.0.api == Api::PushTelemetry) {
        let header = json!({
            "requestApiKey": api as i16, "requestApiVersion": version,
            "correlationId": sample.correlation_id(),
            "clientId": sample.header["clientId"].as_str().unwrap_or_default(),
        });
        let expected = schema.encode(
            &header,
            &json!({"topics": [], "allowAutoTopicCreation": false}),
        );
        let edit = telemetry::as_empty_metadata(&head(sample));
        assert!(edited(&sample.frame, &[edit]) == expected, "{sample}");
    }
}

#[test]
fn the_offer_adds_two_apis_to_a_list_with_lowered_versions_and_changes_nothing_else() {
    let keys = [Api::GetTelemetrySubscriptions, Api::PushTelemetry].map(|api| api as i16);
    let offer = |key| json!({"apiKey": key, "minVersion": 0, "maxVersion": 0});
    let mut compared = 0;
    for (call, sample) in responses(Api::ApiVersions) {
        let drawn = entries(&sample.body["apiKeys"]);
        // The length of a list takes a second byte from 127 entries on.
        let padded = |len| {
            drawn
                .iter()
                .cloned()
                .chain((100..).map(offer))
                .take(len)
                .collect()
        };
        for offers in [drawn.to_vec(), padded(124), padded(125), padded(127)] {
            let has_telemetry = offers
                .iter()
                .any(|it| keys.iter().any(|key| it["apiKey"] == *key));
            let mut body = sample.body.clone();
            body["apiKeys"] = offers.into();
            let frame = sample.schema.encode(&sample.header, &body);
            let content = response::content(&frame, *call).unwrap();
            let found = content.api_list.as_ref().map(|list| list.has_telemetry);
            let is_editable = call.version >= 3 && body["errorCode"] == 0;
            assert_eq!(found, is_editable.then_some(has_telemetry), "{sample}");
            let Some(list) = content.api_list.filter(|_| !has_telemetry) else {
                break;
            };
            lower_versions(&mut body);
            body["apiKeys"]
                .as_array_mut()
                .unwrap()
                .extend(keys.map(offer));
            let edits = list.add_telemetry(frame.len(), content.edits);
            sample.assert_encodes(&body, &edited(&frame, &edits));
            compared += 1;
        }
    }
    assert!(compared > 100, "only {compared}");
}

#[test]
fn a_brokers_subscription_is_read_as_it_was_written_and_can_lose_just_its_compression() {
    for (call, sample) in responses(Api::GetTelemetrySubscriptions) {
        for error_code in [0, 89, 42] {
            let mut body = sample.body.clone();
            body["errorCode"] = error_code.into();
            let frame = sample.schema.encode(&sample.header, &body);
            let read = response::content(&frame, *call).unwrap().subscription;
            match (
                read.as_deref(),
                error_code,
                entries(&body["requestedMetrics"]),
            ) {
                (None, 42, _)
                | (Some(BrokerSubscription::TooEarly), 89, _)
                | (Some(BrokerSubscription::NoMetrics), 0, []) => {}
                (
                    Some(BrokerSubscription::Metrics {
                        interval,
                        compression,
                    }),
                    0,
                    [_, ..],
                ) => {
                    let millis = int(&body["pushIntervalMs"]).max(0) as u64;
                    assert_eq!(*interval, Duration::from_millis(millis), "{sample}");
                    body["acceptedCompressionTypes"] = json!([]);
                    sample.assert_encodes(&body, &edited(&frame, &compression.remove(frame.len())));
                }
                (other, ..) => panic!("{other:?} with error {error_code}: {sample}"),
            }
        }
    }
}

#[test]
fn a_push_counts_as_refused_only_if_it_is_too_large() {
    let (call, sample) = responses(Api::PushTelemetry).next().unwrap();
    for (code, expected) in [(118, RequestOutcome::Refused), (31, RequestOutcome::Failed)] {
        let body = json!({"throttleTimeMs": 0, "errorCode": code});
        let frame = sample.schema.encode(&sample.header, &body);
        assert_eq!(
            response::content(&frame, *call).unwrap().outcome,
            Some(expected)
        );
    }
}
