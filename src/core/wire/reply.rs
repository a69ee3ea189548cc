//! The replies that the proxy makes up. All are errors: it never makes up a success.
//!
//! They are laid out here because one must echo an id's bytes, and `kafka-protocol` takes only UTF-8.

use bytes::BufMut;
use kafka_protocol::messages::ApiKey;

use super::request::Lookup;
use super::{Api, Call, SIZE_BYTES, code, set_size, string};

const NO_TAGS: u8 = 0;

pub fn init_error(version: i16, correlation: i32, code: i16) -> Vec<u8> {
    let api = Api::InitProducerId;
    frame(correlation, |out| {
        let tags = usize::from(Call { api, version }.is_flexible());
        out.put_bytes(NO_TAGS, tags);
        out.put_i32(0); // throttle
        out.put_i16(code);
        // The producer, and from v6 that of the ongoing transaction.
        for _ in 0..if version >= 6 { 2 } else { 1 } {
            out.put_i64(-1);
            out.put_i16(-1);
        }
        out.put_bytes(NO_TAGS, tags);
    })
}

pub fn lookup_error(lookup: &Lookup<'_>, correlation: i32, code: i16, message: &str) -> Vec<u8> {
    let (api, version) = (Api::FindCoordinator, lookup.version);
    let flexible = Call { api, version }.is_flexible();
    let error = [&code.to_be_bytes(), &*string(message.as_bytes(), flexible)].concat();
    let nobody = (-1_i32).to_be_bytes();
    let nowhere = [&nobody, &*string(b"", flexible), &nobody].concat();
    frame(correlation, |out| {
        let tags = usize::from(flexible);
        out.put_bytes(NO_TAGS, tags);
        out.put_i32(0); // throttle
        if version >= 4 {
            out.put_u8(2); // an array of one
            out.extend([string(lookup.id, flexible), nowhere, error].concat());
            out.put_u8(NO_TAGS);
        } else {
            out.extend([error, nowhere].concat());
        }
        out.put_bytes(NO_TAGS, tags);
    })
}

/// Tells a client which versions of ApiVersions to try instead, in v0 as a broker would.
pub fn unsupported_api_versions(correlation: i32) -> Vec<u8> {
    frame(correlation, |out| {
        out.put_i16(code::UNSUPPORTED_VERSION);
        out.put_i32(1);
        for field in [
            ApiKey::ApiVersions as i16,
            0,
            Api::ApiVersions.newest_read(),
        ] {
            out.put_i16(field);
        }
    })
}

fn frame(correlation: i32, fill: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = vec![0; SIZE_BYTES];
    out.put_i32(correlation);
    fill(&mut out);
    set_size(&mut out);
    out
}
