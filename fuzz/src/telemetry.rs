//! A push names only an id that it holds, and the edits for client telemetry leave sound frames.

use std::time::Duration;

use fencepost_core::base::{InstanceId, Library};
use fencepost_core::wire::request::{self, Body};
use fencepost_core::wire::telemetry::{self, BrokerSubscription, MAX_READ_METRICS_BYTES, Push};
use fencepost_core::wire::{VersionedApi, response};

use super::frames::{declared_len, edited};

pub fn check_push(push: &Push, bytes: &[u8]) {
    assert!(!push.is_for_proxy || push.instance.interval().is_some());
    // Bytes that are not UTF-8 are replaced.
    let ascii_id = (push.transactional_id.iter()).find(|id| id.as_str().is_ascii());
    if let Some(id) = ascii_id.map(|id| id.as_str().as_bytes()) {
        assert!((1..MAX_READ_METRICS_BYTES).contains(&id.len()));
        assert!(bytes.windows(id.len()).any(|window| window == id));
    }
}

pub fn check_keepalive(push: &request::Head<'_>) {
    let frame = telemetry::as_empty_metadata(push).bytes;
    let expected = request::Head {
        len: frame.len(),
        call: Some(telemetry::EMPTY_METADATA),
        body: Body::Metadata { all_topics: false },
        ..*push
    };
    assert_eq!(request::head(&frame, frame.len()), Ok(expected));
}

/// The proxy's subscription for a client that has asked with this id.
pub fn own_subscription(correlation_id: i32, asked: InstanceId) -> Vec<u8> {
    let (key, interval) = (asked.client_key(), Duration::from_secs(5));
    let instance = InstanceId::new(key, interval);
    assert_eq!(
        (instance.client_key(), instance.interval()),
        (key, Some(interval))
    );
    telemetry::subscription(correlation_id, instance, Library::Librdkafka, key % 2 == 0)
}

/// `frame` is a whole response that can be read.
pub fn check_edits(frame: &[u8], call: VersionedApi) {
    let before = response::content(frame, call).unwrap();
    let read_after = |edits: &[_]| {
        let frame = edited(frame, edits);
        assert_eq!(declared_len(&frame), Some(frame.len()));
        (response::content(&frame, call).unwrap(), frame)
    };
    if let Some(list) = before.api_list {
        let (after, _) = read_after(&list.add_telemetry(frame.len(), before.edits));
        assert!(after.api_list.unwrap().has_telemetry);
        assert_eq!(after.edits, []);
    }
    if let Some(BrokerSubscription::Metrics {
        interval,
        compression,
    }) = before.subscription.as_deref()
    {
        let (after, frame) = read_after(&compression.remove(frame.len()));
        let Some(BrokerSubscription::Metrics {
            interval: kept,
            compression,
        }) = after.subscription.as_deref()
        else {
            panic!("the subscription has lost its metrics");
        };
        assert_eq!((kept, after.throttle), (interval, before.throttle));
        assert_eq!(edited(&frame, &compression.remove(frame.len())), frame);
    }
}
