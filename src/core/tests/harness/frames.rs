//! Whole frames, for the findings that sample more of a frame than its head.

use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request};
use testbed::framed;

pub fn request<R: Request>(body: &R, version: i16) -> Vec<u8> {
    request_from("", body, version)
}

pub fn request_from<R: Request>(client_id: &str, body: &R, version: i16) -> Vec<u8> {
    let header = RequestHeader::default()
        .with_client_id(Some(client_id.to_owned().into()))
        .with_request_api_key(R::KEY)
        .with_request_api_version(version);
    let mut payload = Vec::new();
    header
        .encode(&mut payload, R::header_version(version))
        .unwrap();
    body.encode(&mut payload, version).unwrap();
    framed(&payload)
}

pub fn response<R: Encodable + HeaderVersion>(body: &R, version: i16) -> Vec<u8> {
    let mut payload = Vec::new();
    ResponseHeader::default()
        .encode(&mut payload, R::header_version(version))
        .unwrap();
    body.encode(&mut payload, version).unwrap();
    framed(&payload)
}
