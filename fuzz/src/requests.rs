//! A client's bytes get one decision however they arrive, and the proxy can act on it.

use std::time::Duration;

use fencepost_core::wire::request::{self, Body};
use fencepost_core::wire::{SIZE_BYTES, VersionedApi, code, reply, response, sample, telemetry};

use super::frames::{declared_len, edited, framed, read_in_parts, some_cuts};
use super::telemetry::{check_keepalive, check_push, own_subscription};

pub const MAX_SIZE: usize = 100 << 20;

pub fn check(input: &[u8]) {
    check_stream(input);
    // Few inputs begin with their own size.
    check_stream(&framed(input));
}

fn check_stream(bytes: &[u8]) {
    let read = |part| request::head(part, MAX_SIZE);
    let Ok(head) = read_in_parts(bytes, some_cuts(bytes), read) else {
        return;
    };
    assert_eq!(Some(head.len), declared_len(bytes));
    assert!(head.len - SIZE_BYTES <= MAX_SIZE);
    if let Some(call) = head.call {
        let _either = sample::uncommitted_topics(bytes, call);
        let _either = sample::lacks_group_metadata(bytes, call);
        let _either = sample::member_partitions(bytes, call);
    }
    let reply = match &head.body {
        Body::InitProducerId(init) => {
            check_clamp(&bytes[..head.len], init);
            let code = code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
            reply::init_error(init.version, head.correlation_id, code)
        }
        Body::FindTxnCoordinator(lookup) => {
            let code = code::CLUSTER_AUTHORIZATION_FAILED;
            reply::find_coordinator_error(lookup, head.correlation_id, code, "why")
        }
        Body::UnsupportedApiVersions => reply::unsupported_api_versions(head.correlation_id),
        Body::GetTelemetrySubscriptions(asked) => own_subscription(head.correlation_id, *asked),
        Body::PushTelemetry(push) => {
            check_push(push, bytes);
            check_keepalive(&head);
            telemetry::push_response(head.correlation_id, code::UNKNOWN_SUBSCRIPTION_ID)
        }
        _ => return,
    };
    check_reply(&reply, head.correlation_id, head.call);
}

fn check_clamp(frame: &[u8], init: &request::InitProducerId<'_>) {
    let lower = Duration::from_millis(1_234);
    let clamped = edited(frame, &[init.with_timeout(lower)]);
    assert_eq!(clamped.len(), frame.len());
    let Body::InitProducerId(after) = request::head(&clamped, MAX_SIZE).unwrap().body else {
        panic!("a clamp made it another request");
    };
    assert_eq!(
        (after.transactional_id, after.current, after.timeout),
        (
            init.transactional_id,
            init.current,
            init.timeout.map(|_| lower)
        )
    );
}

fn check_reply(reply: &[u8], correlation_id: i32, call: Option<VersionedApi>) {
    let head = response::head(reply).unwrap();
    assert_eq!(
        (head.len, head.correlation_id),
        (reply.len(), correlation_id)
    );
    if let Some(call) = call {
        let endpoints = response::content(reply, call).unwrap().endpoints;
        assert_eq!(endpoints.rewrite(reply.len(), |_, own| own), []);
    }
}
