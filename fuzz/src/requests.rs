//! A client's bytes get one decision however they arrive, and the proxy can act on it.

use std::time::Duration;

use fencepost_core::wire::request::{self, Body};
use fencepost_core::wire::{Call, SIZE_BYTES, code, reply, response, sample};

use super::frames::{declared_len, edited, framed, read_in_parts, some_cuts};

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
    }
    let reply = match &head.body {
        Body::Init(init) => {
            check_clamp(&bytes[..head.len], init);
            let code = code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
            reply::init_error(init.version, head.correlation, code)
        }
        Body::CoordinatorLookup(lookup) => {
            let code = code::CLUSTER_AUTHORIZATION_FAILED;
            reply::lookup_error(lookup, head.correlation, code, "why")
        }
        Body::FutureGreeting => reply::unsupported_api_versions(head.correlation),
        _ => return,
    };
    check_reply(&reply, head.correlation, head.call);
}

fn check_clamp(frame: &[u8], init: &request::Init<'_>) {
    let lower = Duration::from_millis(1_234);
    let clamped = edited(frame, &[init.with_timeout(lower)]);
    assert_eq!(clamped.len(), frame.len());
    let Body::Init(after) = request::head(&clamped, MAX_SIZE).unwrap().body else {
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

fn check_reply(reply: &[u8], correlation: i32, call: Option<Call>) {
    let head = response::head(reply).unwrap();
    assert_eq!((head.len, head.correlation), (reply.len(), correlation));
    if let Some(call) = call {
        let endpoints = response::content(reply, call).unwrap().endpoints;
        assert_eq!(endpoints.rewrite(reply.len(), |_, own| own), []);
    }
}
