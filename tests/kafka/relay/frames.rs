//! The data path: order, acks=0, half-close, and frames that make no sense.

use std::io::Write;
use std::net::Shutdown;
use std::thread;

use testbed::requests::{error, fresh_init, metadata, produce, start};
use testbed::{Api, Library, PATIENCE, Request, wait_until};

use crate::fixture::Fixture;

const ONLY_OWN_IDS: &str = "[default]\nallowed_ids = 'NAME'\nduplicate_ids = 'reject'";

fn frames<'a>(requests: impl IntoIterator<Item = &'a Request>) -> Vec<u8> {
    requests
        .into_iter()
        .flat_map(|it| it.frame.clone())
        .collect()
}

#[test]
fn made_up_replies_keep_their_place_in_a_pipeline_however_it_is_split() {
    let fixture = Fixture::new(ONLY_OWN_IDS);
    let write = |acks| {
        Request::new(
            Api::Produce,
            13,
            "raw",
            &produce(&fixture.cluster, &fixture.name, acks, "x"),
        )
    };
    let refused = || Request::new(Api::InitProducerId, 5, "raw", &fresh_init("foreign"));
    let lookup = || Request::new(Api::Metadata, 13, "raw", &metadata());
    let pipeline = [
        (write(-1), Some(0)),
        (refused(), Some(53)),
        (write(0), None),
        (refused(), Some(53)),
        (lookup(), Some(0)),
        (write(-1), Some(0)),
        (refused(), Some(53)),
    ];
    let bytes = frames(pipeline.iter().map(|(request, _)| request));

    for piece in [bytes.len(), 1, 7] {
        let mut raw = fixture.raw(0);
        for piece in bytes.chunks(piece) {
            raw.stream.write_all(piece).unwrap();
        }
        raw.stream.shutdown(Shutdown::Write).unwrap();
        for (request, code) in &pipeline {
            assert_eq!(code.map(|_| error(&raw.receive(request))), *code);
        }
        assert!(raw.is_closed_next());
    }
    assert_eq!(fixture.cluster.end_offset(&fixture.name, 0), 9);
}

#[test]
fn a_pipeline_deeper_than_the_proxys_queue_is_answered_whole() {
    let fixture = Fixture::new(ONLY_OWN_IDS);
    let pair = [
        Request::new(Api::Metadata, 13, "raw", &metadata()),
        Request::new(Api::InitProducerId, 5, "raw", &fresh_init("foreign")),
    ];
    let mut raw = fixture.raw(0);
    let mut writer = raw.stream.try_clone().unwrap();

    thread::scope(|scope| {
        scope.spawn(|| {
            writer.write_all(&frames(&pair).repeat(3_000)).unwrap();
            writer.shutdown(Shutdown::Write).unwrap();
        });
        for request in pair.iter().cycle().take(6_000) {
            assert_eq!(raw.read_frame().unwrap()[..4], request.frame[8..12]);
        }
    });
    assert!(raw.is_closed_next());
}

#[test]
fn everything_sent_with_acks_0_before_a_close_reaches_the_broker() {
    let fixture = Fixture::new("");
    let body = produce(&fixture.cluster, &fixture.name, 0, &"x".repeat(20_000));
    let bytes = Request::new(Api::Produce, 13, "raw", &body)
        .frame
        .repeat(500);

    fixture.raw(0).stream.write_all(&bytes).unwrap();

    wait_until("every record", || {
        fixture.cluster.end_offset(&fixture.name, 0) == 500
    });
}

#[test]
fn a_held_request_dies_with_its_connection_and_what_was_behind_it_arrives() {
    let fixture = Fixture::new(ONLY_OWN_IDS);
    let (cluster, id) = (&fixture.cluster, &fixture.name);
    let mut holder = fixture.raw_to_coordinator(id);
    let (_, epoch) = start(&mut holder, id);
    let mut challenger = fixture.raw(0);
    let held = challenger.send(Api::InitProducerId, 5, &fresh_init(id));
    challenger.send(Api::Produce, 13, &produce(cluster, id, 0, "behind it"));
    fixture.proxy.event("delay");
    assert_eq!(cluster.end_offset(id, 0), 0);

    challenger.stream.shutdown(Shutdown::Write).unwrap();

    assert_eq!(error(&challenger.receive(&held)), 14);
    wait_until("the record", || cluster.end_offset(id, 0) == 1);
    assert_eq!(cluster.describe(id)["producerEpoch"], epoch);
}

fn records_larger_than_a_buffer_pass_both_ways(library: Library) {
    let fixture = Fixture::new("");
    let values = ["a", "b", "c"].map(|letter| letter.repeat(900_000));
    let mut client = fixture.client(library);
    client.init(&fixture.name, &[]).unwrap();
    for value in &values {
        client.transact(&fixture.name, value).unwrap();
    }
    client.subscribe(&fixture.name, &fixture.name);
    assert!(client.poll_values(3, PATIENCE) == values);
}
with_each_client!(records_larger_than_a_buffer_pass_both_ways);

#[test]
fn a_malformed_frame_costs_only_its_own_connection() {
    let fixture = Fixture::new("");
    let mut bystander = fixture.raw(0);
    let cases: [(&[u8], &str); 6] = [
        (b"\xff\xff\xff\xff", "negative size"),
        (b"\0\0\0\x02\0\x03", "past the end"),
        (b"GET / HTTP/1.1\r\n\r\n", "the limit is"),
        (b"\x16\x03\x01\x02\0\x01", "the limit is"),
        (
            b"\0\0\0\x0c\0\x16\0\0\0\0\0\x01\0\0\x7f\xff",
            "past the end",
        ),
        (b"\0\0\0\x0a\0\x03\0\x63\0\0\0\x01\0\0", "Metadata v99"),
    ];
    for (index, (bytes, cause)) in cases.into_iter().enumerate() {
        let mut raw = fixture.raw(0);
        let before = raw.send(Api::Metadata, 13, &metadata());
        raw.stream.write_all(bytes).unwrap();

        assert_eq!(
            error(&raw.receive(&before)),
            0,
            "what came before is answered"
        );
        assert!(raw.is_closed_next());
        wait_until(cause, || fixture.proxy.log().contains(cause));
        let failures = fixture
            .proxy
            .metric("fencepost_connection_failures_total", "bad_request");
        assert_eq!(failures, index as f64 + 1.0);
        assert_eq!(error(&bystander.call(Api::Metadata, 13, &metadata())), 0);
    }

    // A Metadata request for 2^31 - 1 topics is the broker's to refuse.
    let mut raw = fixture.raw(0);
    let bomb = b"\0\0\0\x0e\0\x03\0\x01\0\0\0\x01\0\0\x7f\xff\xff\xff";
    raw.stream.write_all(bomb).unwrap();
    assert!(raw.is_closed_next());
    assert_eq!(error(&bystander.call(Api::Metadata, 13, &metadata())), 0);
}

#[test]
fn api_versions_from_the_future_is_told_what_to_try_on_a_connection_that_stays() {
    let fixture = Fixture::new("");
    let mut raw = fixture.raw(0);

    raw.stream
        .write_all(b"\0\0\0\x0b\0\x12\0\x63\0\0\0\x07\0\0\0")
        .unwrap();

    assert_eq!(
        raw.read_frame().unwrap(),
        b"\0\0\0\x07\0\x23\0\0\0\x01\0\x12\0\0\0\x05"
    );
    assert_eq!(error(&raw.call(Api::Metadata, 13, &metadata())), 0);
}
