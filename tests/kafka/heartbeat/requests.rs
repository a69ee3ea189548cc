//! Telemetry requests, one at a time.

use base64::prelude::*;
use serde_json::{Value, json};
use testbed::{Api, Raw};

const NO_INSTANCE: &str = "AAAAAAAAAAAAAAAAAAAAAA";
pub const NEWEST_JAVA: [&str; 2] = ["apache-kafka-java", "4.4.0"];

/// Sends ApiVersions as this library, and gives whether it is offered telemetry.
#[track_caller]
pub fn is_offered(raw: &mut Raw, [name, version]: [&str; 2]) -> bool {
    let greeting = json!({"clientSoftwareName": name, "clientSoftwareVersion": version});
    let response = raw.call(Api::ApiVersions, 3, &greeting);
    let [subscribes, pushes] = [Api::GetTelemetrySubscriptions, Api::PushTelemetry].map(|api| {
        let mut offers = response["apiKeys"].as_array().unwrap().iter();
        offers.any(|offer| offer["apiKey"] == api as i64)
    });
    assert_eq!(subscribes, pushes, "librdkafka checks only for the first");
    subscribes
}

pub fn first_subscription() -> Value {
    json!({"clientInstanceId": NO_INSTANCE})
}

pub fn subscribe(raw: &mut Raw) -> Value {
    raw.call(Api::GetTelemetrySubscriptions, 0, &first_subscription())
}

pub fn subscribe_again(raw: &mut Raw, last: &Value) -> Value {
    let request = json!({"clientInstanceId": last["clientInstanceId"]});
    raw.call(Api::GetTelemetrySubscriptions, 0, &request)
}

/// A push whose resource names a short transactional id. `padding` zeroes follow the resource.
pub fn push_of(subscription: &Value, id: &str, padding: usize) -> Value {
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let attribute = [
        field(1, b"transactional_id"),
        field(2, &field(1, id.as_bytes())),
    ];
    let mut metrics = field(1, &field(1, &field(1, &attribute.concat())));
    metrics.resize(metrics.len() + padding, 0);
    json!({
        "clientInstanceId": subscription["clientInstanceId"],
        "subscriptionId": subscription["subscriptionId"],
        "terminating": false, "compressionType": 0, "metrics": BASE64_STANDARD.encode(metrics),
    })
}

/// Gives the error code.
pub fn push(raw: &mut Raw, subscription: &Value, id: &str) -> i64 {
    let response = raw.call(Api::PushTelemetry, 0, &push_of(subscription, id, 0));
    testbed::requests::error(&response)
}
