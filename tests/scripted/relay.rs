//! The data path, against a broker that stalls, answers out of turn or offers unknown APIs.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use testbed::framed;

use crate::broker::Broker;
use crate::broker::messages::offering;
use crate::broker::wire::{answer, receive, send};

/// API key 10000, version 3, correlation id 9, and nothing that Kafka would call a client id.
pub const VENDOR_HEAD: &[u8] = b"\x27\x10\0\x03\0\0\0\x09\xff\x00\x80";
pub const CORRELATION: &[u8] = b"\0\0\0\x09";
pub const MIB: usize = 1 << 20;

pub fn vendor_frame(head: &[u8], size: usize) -> Vec<u8> {
    let pattern = Vec::from_iter(0..251_u8);
    let mut payload = [head, &pattern.repeat(size / pattern.len() + 1)].concat();
    payload.truncate(size);
    framed(&payload)
}

#[test]
fn an_unknown_api_passes_untouched_and_each_part_leaves_before_the_next_arrives() {
    let broker = Broker::plain();
    let (request, response) = (
        vendor_frame(VENDOR_HEAD, 3_000),
        vendor_frame(CORRELATION, 3_000),
    );
    let mut client = broker.client().stream;
    client.write_all(&request[..100]).unwrap();
    let mut server = broker.accept().stream;
    let expect = |at: &mut TcpStream, part: &[u8]| {
        let mut arrived = vec![0; part.len()];
        at.read_exact(&mut arrived).unwrap();
        assert_eq!(arrived, part);
    };
    expect(&mut server, &request[..100]);

    for part in request[100..].chunks(1_000) {
        client.write_all(part).unwrap();
        expect(&mut server, part);
    }
    for part in response.chunks(1_000) {
        server.write_all(part).unwrap();
        expect(&mut client, part);
    }
}

/// Whether nothing arrives for half a second.
pub fn stays_quiet(stream: &TcpStream) -> bool {
    let patience = stream.read_timeout().unwrap();
    (stream.set_read_timeout(Some(Duration::from_millis(500)))).unwrap();
    let peeked = stream.peek(&mut [0]);
    stream.set_read_timeout(patience).unwrap();
    peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

/// Writes until the socket has taken nothing for a second, and gives how much it took.
pub fn write_until_blocked(stream: &mut TcpStream, bytes: &[u8]) -> usize {
    stream
        .set_write_timeout(Some(Duration::from_secs(1)))
        .unwrap();
    let mut written = 0;
    while written < bytes.len() {
        match stream.write(&bytes[written..]) {
            Ok(count) => written += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) => panic!("{error}"),
        }
    }
    stream.set_write_timeout(None).unwrap();
    written
}

#[test]
fn a_reader_that_stops_blocks_its_writer_in_each_direction_and_nothing_is_lost() {
    let broker = Broker::plain();
    let request = vendor_frame(VENDOR_HEAD, 100 * MIB);
    let mut client = broker.client();
    client.stream.write_all(&request[..20]).unwrap();
    let mut server = broker.accept();
    let pour = |from: &mut TcpStream, to: &mut testbed::Raw, frame: &[u8], sent: usize| {
        let sent = sent + write_until_blocked(from, &frame[sent..]);
        assert!(
            sent < frame.len(),
            "more went in than the kernel's buffers hold"
        );
        std::thread::scope(|scope| {
            scope.spawn(|| from.write_all(&frame[sent..]).unwrap());
            assert!(to.read_frame().unwrap() == frame[4..]);
        });
    };

    pour(&mut client.stream, &mut server, &request, 20);
    let response = vendor_frame(CORRELATION, 120 * MIB);
    pour(&mut server.stream, &mut client, &response, 0);
}

#[test]
fn a_half_closed_client_still_gets_its_response_and_the_broker_sees_the_close() {
    let broker = Broker::plain();
    let mut client = broker.client();
    client.stream.write_all(&framed(VENDOR_HEAD)).unwrap();
    client.stream.shutdown(Shutdown::Write).unwrap();
    let mut server = broker.accept();
    server.read_frame().unwrap();
    assert!(server.is_closed_next());

    server.stream.write_all(&framed(CORRELATION)).unwrap();
    drop(server);

    assert_eq!(client.read_frame().unwrap(), CORRELATION);
    assert!(client.is_closed_next());
}

#[test]
fn a_response_out_of_turn_ends_the_connection_without_reaching_the_client() {
    let broker = Broker::plain();
    let mut client = broker.client();
    client.stream.write_all(&framed(VENDOR_HEAD)).unwrap();

    let mut server = broker.accept();
    server.stream.write_all(&framed(b"\0\0\0\x08")).unwrap();

    assert!(client.is_closed_next());
    let why = broker.proxy.event("bad_response")["why"].to_string();
    assert!(why.contains("answers no request"), "{why}");
}

#[test]
fn a_version_that_cannot_be_read_is_not_offered_and_vendor_apis_are() {
    let broker = Broker::plain();
    let offer =
        |newest_metadata| offering([(ApiKey::Metadata as i16, newest_metadata), (10_000, 7)]);
    let mut client = broker.client();
    let sent = send(&mut client, 3, &ApiVersionsRequest::default());
    let mut server = broker.accept();

    answer(&mut server, &offer(99));

    assert_eq!(receive(&mut client, sent).api_keys, offer(13).api_keys);
    // A client that sends it all the same could be answered with a broker's own address.
    let metadata_v14 = framed(b"\0\x03\0\x0e\0\0\0\x01\0\0\0");
    client.stream.write_all(&metadata_v14).unwrap();
    assert!(server.is_closed_next());
    let why = broker.proxy.event("bad_request")["why"].to_string();
    assert!(why.contains("Metadata v14 was not offered"), "{why}");
}
