//! A broker's bytes get one reading however they arrive, and a rewrite leaves a sound frame.

use std::sync::LazyLock;
use std::time::Duration;

use fencepost_core::base::{HostPort, NodeId, RequestOutcome};
use fencepost_core::wire::batches::batches;
use fencepost_core::wire::sasl::Answer;
use fencepost_core::wire::{
    Edit, FrameError, VersionedApi, outline, request, response, sample, subscription,
};

use super::frames::{declared_len, edited, framed, read_in_parts, some_cuts};
use super::telemetry::check_edits;

/// Every version of every API that is read, with its key. The reader itself is asked, so that
/// none can be added and left out here.
pub static CALLS: LazyLock<Vec<(i16, VersionedApi)>> = LazyLock::new(|| {
    let api = |key: i16| {
        let frame = framed(&[&key.to_be_bytes()[..], &[0; 64]].concat());
        Some((key, request::head(&frame, frame.len()).unwrap().call?.api))
    };
    let apis = (0..=i16::MAX).filter_map(api);
    apis.flat_map(|(key, api)| {
        (0..=api.max_version()).map(move |version| (key, VersionedApi { api, version }))
    })
    .collect()
});

/// Every key and version that the proxy's own client can vet the response to.
pub static OUTLINED: LazyLock<Vec<(i16, i16)>> = LazyLock::new(|| {
    let pairs = (0..128).flat_map(|key| (0..32).map(move |version| (key, version)));
    pairs
        .filter(|(key, version)| outline::exists(*key, *version))
        .collect()
});

/// All that the relay takes from a response.
#[derive(Debug, PartialEq)]
pub struct Reading {
    pub outcome: Option<RequestOutcome>,
    pub throttle: Duration,
    pub answer: Option<Answer>,
    pub session_lifetime: Option<Duration>,
    pub addresses: Vec<(NodeId, HostPort)>,
    pub edits: Vec<Edit>,
}

/// Shorter than most hosts for some nodes, and for others long enough to need a wider length.
pub fn advertised(NodeId(node): NodeId) -> HostPort {
    let len = [1, 9, 126, 127, 253][node as usize % 5];
    HostPort {
        host: "p".repeat(len),
        port: node as u16 ^ 0x8000,
    }
}

pub fn read(bytes: &[u8], call: VersionedApi) -> Result<Reading, FrameError> {
    let len = response::head(bytes)?.len;
    let content = response::content(bytes, call)?;
    let (mut addresses, mut edits) = (Vec::new(), content.edits);
    edits.extend(content.endpoints.rewrite(len, |node, own| {
        addresses.push((node, own));
        advertised(node)
    }));
    Ok(Reading {
        outcome: content.outcome,
        throttle: content.throttle,
        answer: content.answer,
        session_lifetime: content.session_lifetime,
        addresses,
        edits,
    })
}

/// The first byte picks the call that the rest answers.
pub fn check(input: &[u8]) {
    let Some((pick, rest)) = input.split_first() else {
        return;
    };
    let (_, call) = CALLS[usize::from(*pick) % CALLS.len()];
    check_stream(rest, call);
    // Few inputs begin with their own size.
    let frame = framed(rest);
    check_stream(&frame, call);

    let _any = (subscription::topics(rest), batches(rest).count());
    let (key, version) = OUTLINED[usize::from(*pick) % OUTLINED.len()];
    let vet = |part| outline::check(part, key, version);
    let _either = read_in_parts(&frame, some_cuts(&frame), vet);
}

fn check_stream(bytes: &[u8], call: VersionedApi) {
    let Ok(before) = read_in_parts(bytes, some_cuts(bytes), |part| read(part, call)) else {
        return;
    };
    let _any = (
        sample::topics_written(bytes, call),
        sample::topic_ids(bytes, call),
    );
    let len = declared_len(bytes).unwrap();
    let arrived = &bytes[..len.min(bytes.len())];
    let rewritten = edited(arrived, &before.edits);
    let to_come = len - arrived.len();
    assert_eq!(declared_len(&rewritten), Some(rewritten.len() + to_come));
    if to_come > 0 {
        return;
    }
    check_edits(arrived, call);
    let after = read(&rewritten, call).unwrap();
    assert_eq!(
        (after.outcome, after.throttle, after.answer),
        (before.outcome, before.throttle, before.answer)
    );
    let nodes = before.addresses.iter().map(|(node, _)| *node);
    let addresses: Vec<_> = nodes.map(|node| (node, advertised(node))).collect();
    assert_eq!(after.addresses, addresses);
    assert_eq!(edited(&rewritten, &after.edits), rewritten);
}
