//! The errors that the proxy sends in a broker's place.
//!
//! They are encoded by hand because one must echo the bytes of a transactional id, and
//! `kafka-protocol` accepts only UTF-8.

use bytes::BufMut;
use kafka_protocol::messages::ApiKey;

use super::reader::{Read, Reader};
use super::request::FindTxnCoordinator;
use super::{Api, SIZE_BYTES, VersionedApi, code, encode_string, encode_varint, set_size};

/// An empty list of tagged fields.
pub(super) const NO_TAGS: u8 = 0;

/// An InitProducerId response with the error `code`.
pub fn init_error(version: i16, correlation_id: i32, code: i16) -> Vec<u8> {
    let api = Api::InitProducerId;
    frame(correlation_id, |out| {
        let tag_bytes = usize::from(VersionedApi { api, version }.is_flexible());
        out.put_bytes(NO_TAGS, tag_bytes);
        out.put_i32(0); // throttle
        out.put_i16(code);
        // The producer id and epoch. From v6, those of the ongoing transaction follow.
        for _ in 0..if version >= 6 { 2 } else { 1 } {
            out.put_i64(-1);
            out.put_i16(-1);
        }
        out.put_bytes(NO_TAGS, tag_bytes);
    })
}

/// A FindCoordinator response with the error `code` and a `message` that the application sees.
pub fn find_coordinator_error(
    lookup: &FindTxnCoordinator<'_>,
    correlation_id: i32,
    code: i16,
    message: &str,
) -> Vec<u8> {
    let (api, version) = (Api::FindCoordinator, lookup.version);
    let flexible = VersionedApi { api, version }.is_flexible();
    let error = [
        &code.to_be_bytes(),
        &*encode_string(message.as_bytes(), flexible),
    ]
    .concat();
    let minus_one = (-1_i32).to_be_bytes();
    let no_coordinator = [&minus_one, &*encode_string(b"", flexible), &minus_one].concat();
    frame(correlation_id, |out| {
        let tag_bytes = usize::from(flexible);
        out.put_bytes(NO_TAGS, tag_bytes);
        out.put_i32(0); // throttle
        if version >= 4 {
            out.put_u8(2); // an array of one
            out.extend([encode_string(lookup.id, flexible), no_coordinator, error].concat());
            out.put_u8(NO_TAGS);
        } else {
            out.extend([error, no_coordinator].concat());
        }
        out.put_bytes(NO_TAGS, tag_bytes);
    })
}

/// The response with the error `code` to an AddPartitionsToTxn, an AddOffsetsToTxn, or an EndTxn or a
/// TxnOffsetCommit before v5. Some of those repeat the request's partitions, and so need its whole frame.
pub fn txn_error(
    call: VersionedApi,
    correlation_id: i32,
    request: &[u8],
    code: i16,
) -> Read<Vec<u8>> {
    let tag_bytes = usize::from(call.is_flexible());
    let results = match (call.api, call.version) {
        (Api::AddPartitionsToTxn, ..4) | (Api::TxnOffsetCommit, _) => {
            partition_errors(call, request, code)?
        }
        (Api::AddPartitionsToTxn, _) => [&code.to_be_bytes()[..], &encode_count(0, true)].concat(),
        _ => code.to_be_bytes().into(),
    };
    Ok(frame(correlation_id, |out| {
        out.put_bytes(NO_TAGS, tag_bytes);
        out.put_i32(0); // throttle
        out.extend(results);
        out.put_bytes(NO_TAGS, tag_bytes);
    }))
}

/// Lists each partition of the request with the error `code`.
fn partition_errors(call: VersionedApi, request: &[u8], code: i16) -> Read<Vec<u8>> {
    let (has_offsets, flexible) = (call.api == Api::TxnOffsetCommit, call.is_flexible());
    let mut r = Reader::frame(request)?;
    r.skip(8)?; // API key, version and correlation id
    r.skip_string()?; // client id
    r.flexible = flexible;
    r.skip_tags()?;
    r.skip_string()?; // transactional id
    if has_offsets {
        r.skip_string()?; // group
    }
    r.producer()?;
    if has_offsets && call.version >= 3 {
        r.skip(4)?; // generation
        r.skip_string()?; // member
        r.skip_string()?; // group instance
    }
    let topics = r.count()?;
    let mut out = encode_count(topics, flexible);
    for _ in 0..topics {
        out.extend(encode_string(r.string()?.unwrap_or_default(), flexible));
        let partitions = r.count()?;
        out.extend(encode_count(partitions, flexible));
        for _ in 0..partitions {
            out.put_i32(r.i32()?);
            out.put_i16(code);
            out.put_bytes(NO_TAGS, usize::from(flexible));
            if has_offsets {
                r.skip(if call.version >= 2 { 12 } else { 8 })?; // offset and leader epoch
                r.skip_string()?; // metadata
                r.skip_tags()?;
            }
        }
        r.skip_tags()?;
        out.put_bytes(NO_TAGS, usize::from(flexible));
    }
    Ok(out)
}

fn encode_count(count: usize, flexible: bool) -> Vec<u8> {
    match flexible {
        true => encode_varint(count + 1),
        false => (count as u32).to_be_bytes().into(),
    }
}

/// An ApiVersions response that tells a client which versions of ApiVersions to try instead. It is
/// in v0, as a broker's would be.
pub fn unsupported_api_versions(correlation_id: i32) -> Vec<u8> {
    frame(correlation_id, |out| {
        out.put_i16(code::UNSUPPORTED_VERSION);
        out.put_i32(1);
        for field in [
            ApiKey::ApiVersions as i16,
            0,
            Api::ApiVersions.max_version(),
        ] {
            out.put_i16(field);
        }
    })
}

/// Builds a response frame. `fill` writes everything after the correlation id.
pub(super) fn frame(correlation_id: i32, fill: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = vec![0; SIZE_BYTES];
    out.put_i32(correlation_id);
    fill(&mut out);
    set_size(&mut out);
    out
}
