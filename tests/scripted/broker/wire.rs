//! Requests and responses that `kafka-protocol` encodes, so that these tests need no JVM.

use std::io::Write;
use std::marker::PhantomData;

use bytes::Bytes;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use testbed::{Raw, framed};

const CORRELATION_ID: i32 = 77;

/// A request that has been sent, and whose response is still to be read.
pub struct Sent<R> {
    version: i16,
    request: PhantomData<R>,
}

/// The whole frame, with the client id `raw`.
pub fn request_frame<R: Request>(version: i16, body: &R) -> Vec<u8> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(CORRELATION_ID)
        .with_client_id(Some("raw".into()));
    let mut frame = Vec::new();
    header
        .encode(&mut frame, R::header_version(version))
        .unwrap();
    body.encode(&mut frame, version).unwrap();
    framed(&frame)
}

/// The whole frame that answers `request`, which is a frame without its size.
pub fn response_frame<M: Encodable + HeaderVersion>(request: &[u8], body: &M) -> Vec<u8> {
    let version = i16::from_be_bytes([request[2], request[3]]);
    let correlation_id = i32::from_be_bytes(request[4..8].try_into().unwrap());
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    let mut frame = Vec::new();
    header
        .encode(&mut frame, M::header_version(version))
        .unwrap();
    body.encode(&mut frame, version).unwrap();
    framed(&frame)
}

pub fn send<R: Request>(client: &mut Raw, version: i16, body: &R) -> Sent<R> {
    client
        .stream
        .write_all(&request_frame(version, body))
        .unwrap();
    Sent {
        version,
        request: PhantomData,
    }
}

pub fn receive<R: Request>(client: &mut Raw, Sent { version, .. }: Sent<R>) -> R::Response {
    let mut frame = Bytes::from(client.read_frame().unwrap());
    let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
    assert_eq!(header.correlation_id, CORRELATION_ID);
    let response = R::Response::decode(&mut frame, version).unwrap();
    assert!(
        frame.is_empty(),
        "{} bytes follow the response",
        frame.len()
    );
    response
}

pub fn call<R: Request>(client: &mut Raw, version: i16, body: &R) -> R::Response {
    let sent = send(client, version, body);
    receive(client, sent)
}

/// Reads a request at the broker's end of a connection, and answers it.
pub fn answer(server: &mut Raw, body: &(impl Encodable + HeaderVersion)) {
    let request = server.read_frame().unwrap();
    server
        .stream
        .write_all(&response_frame(&request, body))
        .unwrap();
}
