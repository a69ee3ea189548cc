//! `kafka-protocol` on the frames that the readers are held to, in every version that it has.

use bytes::Bytes;
use fencepost_core::wire::{Api, SIZE_BYTES};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message};
use testbed::{Direction, framed};

use crate::sample::{REQUESTS, RESPONSES, Sample};

/// The frame as the crate writes it after reading it. `None` if it lacks the version.
pub fn written_again(api: Api, sample: &Sample, frame: &[u8]) -> Option<Vec<u8>> {
    macro_rules! by_api {
        ($($api:ident: $request:ty, $response:ty;)+) => {
            match (api, sample.schema.direction) {$(
                (Api::$api, Direction::Request) => again::<RequestHeader, $request>(sample, frame),
                (Api::$api, Direction::Response) => again::<ResponseHeader, $response>(sample, frame),
            )+}
        };
    }
    by_api! {
        Produce: ProduceRequest, ProduceResponse;
        Fetch: FetchRequest, FetchResponse;
        Metadata: MetadataRequest, MetadataResponse;
        FindCoordinator: FindCoordinatorRequest, FindCoordinatorResponse;
        SaslHandshake: SaslHandshakeRequest, SaslHandshakeResponse;
        ApiVersions: ApiVersionsRequest, ApiVersionsResponse;
        InitProducerId: InitProducerIdRequest, InitProducerIdResponse;
        AddPartitionsToTxn: AddPartitionsToTxnRequest, AddPartitionsToTxnResponse;
        AddOffsetsToTxn: AddOffsetsToTxnRequest, AddOffsetsToTxnResponse;
        EndTxn: EndTxnRequest, EndTxnResponse;
        TxnOffsetCommit: TxnOffsetCommitRequest, TxnOffsetCommitResponse;
        SaslAuthenticate: SaslAuthenticateRequest, SaslAuthenticateResponse;
        DescribeCluster: DescribeClusterRequest, DescribeClusterResponse;
        GetTelemetrySubscriptions: GetTelemetrySubscriptionsRequest, GetTelemetrySubscriptionsResponse;
        PushTelemetry: PushTelemetryRequest, PushTelemetryResponse;
        ShareFetch: ShareFetchRequest, ShareFetchResponse;
        ShareAcknowledge: ShareAcknowledgeRequest, ShareAcknowledgeResponse;
    }
}

fn again<H, M>(sample: &Sample, frame: &[u8]) -> Option<Vec<u8>>
where
    H: Decodable + Encodable,
    M: Decodable + Encodable + HeaderVersion + Message,
{
    let version = sample.schema.version;
    if !(M::VERSIONS.min..=M::VERSIONS.max).contains(&version) {
        return None;
    }
    let (mut bytes, mut out) = (Bytes::copy_from_slice(&frame[SIZE_BYTES..]), Vec::new());
    let header_version = M::header_version(version);
    H::decode(&mut bytes, header_version)
        .and_then(|header| header.encode(&mut out, header_version))
        .and_then(|()| M::decode(&mut bytes, version)?.encode(&mut out, version))
        .unwrap_or_else(|error| panic!("{error}: {sample}"));
    Some(framed(&out))
}

#[test]
fn kafka_protocol_reads_each_frame_and_writes_the_same_bytes() {
    let samples: Vec<_> = REQUESTS.iter().chain(&*RESPONSES).collect();
    let mut compared = 0;
    for (call, sample) in &samples {
        if let Some(frame) = written_again(call.api, sample, &sample.frame) {
            assert!(frame == sample.frame, "{sample}");
            compared += 1;
        }
    }
    assert!(compared > samples.len() * 3 / 4, "only {compared}");
}
