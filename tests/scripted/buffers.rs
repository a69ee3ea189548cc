//! Slow peers, and the memory that they may hold.

use std::io::Write;
use std::thread;

use kafka_protocol::messages::share_fetch_response::{PartitionData, ShareFetchableTopicResponse};
use kafka_protocol::messages::{ShareFetchRequest, ShareFetchResponse};
use socket2::SockRef;
use testbed::{Raw, framed, wait_until};

use crate::broker::Broker;
use crate::broker::wire::{response_frame, send};
use crate::relay::{CORRELATION, MIB, VENDOR_HEAD, stays_quiet, vendor_frame, write_until_blocked};

/// Both ends of a connection, whose client reads nothing of a response that it has been sent.
fn stalled(broker: &Broker) -> [Raw; 2] {
    let mut client = broker.client();
    let mut server = broker.serves(&mut client, None);
    client.stream.write_all(&framed(VENDOR_HEAD)).unwrap();
    server.read_frame().unwrap();
    let mut endless = vec![0xee; 60 * MIB];
    endless[..8].copy_from_slice(b"\x10\0\0\0\0\0\0\x09");
    assert!(write_until_blocked(&mut server.stream, &endless) < endless.len());
    [client, server]
}

/// Pipelined frames of sizes around each that the proxy treats in its own way, both ways at once.
fn assert_all_sizes_pass(broker: &Broker) {
    let sizes = [4, 16, 64, 128, 132, 256, 1024, 3000].map(|kib| kib << 10);
    let sizes = sizes
        .iter()
        .flat_map(|size| [size - 5, 20, size - 4, size - 3]);
    let frames = |head| sizes.clone().map(move |size| vendor_frame(head, size));
    let mut client = broker.client();
    let mut server = broker.serves(&mut client, None);
    let mut sender = client.stream.try_clone().unwrap();
    thread::scope(|scope| {
        scope.spawn(move || frames(VENDOR_HEAD).for_each(|it| sender.write_all(&it).unwrap()));
        scope.spawn(|| {
            for (request, response) in frames(VENDOR_HEAD).zip(frames(CORRELATION)) {
                assert!(server.read_frame().unwrap() == request[4..]);
                server.stream.write_all(&response).unwrap();
            }
        });
        assert!(frames(CORRELATION).all(|it| client.read_frame().unwrap() == it[4..]));
    });
}

testbed::cases!(frames_pass_intact_beside_a_stalled_reader_and_none_of_its_bytes_follow:
    spliced(""),
    copied("sockets.splice = false"),
    short_of_buffers("sockets.splice = false\nlimits.max_buffer_bytes = 1")
);

fn frames_pass_intact_beside_a_stalled_reader_and_none_of_its_bytes_follow(config: &str) {
    let broker = Broker::configured(config);
    let slow = stalled(&broker);
    assert_all_sizes_pass(&broker);
    let key = "max_buffer_bytes";
    if config.contains(key) {
        broker.assert_names("limit_reached", ("key", key), key);
    }

    let spliced = broker.proxy.metric("fencepost_spliced_bytes_total", "");
    assert_eq!(
        spliced > MIB as f64,
        config.is_empty() && cfg!(target_os = "linux")
    );

    drop(slow);
    wait_until("it to be gone", || {
        broker.proxy.metric("fencepost_connections", "") == 0.0
    });
    assert_all_sizes_pass(&broker);
    wait_until("its memory to be back", || {
        broker.proxy.metric("fencepost_buffer_bytes", "") == 0.0
    });
}

#[test]
fn small_socket_buffers_stop_a_writer_soon() {
    let broker = Broker::configured(
        "sockets = { receive_buffer_bytes = 8192, send_buffer_bytes = 8192, splice = false }",
    );
    let mut client = broker.client();
    let server = broker.serves(&mut client, None);
    SockRef::from(&client.stream)
        .set_send_buffer_size(8_192)
        .unwrap();
    SockRef::from(&server.stream)
        .set_recv_buffer_size(8_192)
        .unwrap();

    let taken = write_until_blocked(&mut client.stream, &vendor_frame(VENDOR_HEAD, 8 * MIB));

    // Left to itself, Linux takes several MiB.
    assert!(taken < MIB, "{taken}");
}

#[test]
fn only_so_many_may_stop_far_into_a_head_and_half_the_places_soon_free_up() {
    let broker = Broker::limited("max_long_heads = 4, head_timeout = '10m'");
    // Metadata v12, whose header has a tagged field of 32 KiB.
    let mut request = b"\0\x03\0\x0c\0\0\0\x01\0\0\x01\0\x80\x80\x02".to_vec();
    request.resize(40_000, 0);
    let request = framed(&request);
    let stop = |_| {
        let mut client = broker.client();
        client.stream.write_all(&request[..20_000]).unwrap();
        client
    };
    let _stopped: Vec<_> = (0..6).map(stop).collect();

    let cut = || (broker.proxy).metric("fencepost_connection_failures_total", "long_heads");
    wait_until("all but two to be cut", || cut() == 4.0);
    broker.assert_names(
        "client_cut",
        ("reason", "too_many_long_heads"),
        "max_long_heads",
    );
}

#[test]
fn a_long_queue_of_unanswered_requests_counts_among_the_buffers_and_then_others_are_kept_short() {
    let broker = Broker::limited("max_buffer_bytes = 10_000");
    let pipeline = |forwarded: usize| {
        let mut client = broker.client();
        let mut server = broker.serves(&mut client, None);
        client
            .stream
            .write_all(&framed(VENDOR_HEAD).repeat(100))
            .unwrap();
        (0..forwarded).for_each(|_| drop(server.read_frame().unwrap()));
        assert!(stays_quiet(&server.stream));
        (client, server)
    };
    let (_first, (_client, mut server)) = (pipeline(100), pipeline(16));

    for _ in 16..100 {
        server.stream.write_all(&framed(CORRELATION)).unwrap();
        assert_eq!(server.read_frame().unwrap(), VENDOR_HEAD);
    }
}

/// Sends a ShareFetch, and has its broker begin to send 12 MiB, more than the kernel's buffers take.
fn share_fetch(broker: &Broker, host: u8) -> Raw {
    let mut client = broker.client_from([127, 0, 0, host]);
    SockRef::from(&client.stream)
        .set_recv_buffer_size(65_536)
        .unwrap();
    send(&mut client, 1, &ShareFetchRequest::default());
    let mut server = broker.accept();
    let topic =
        ShareFetchableTopicResponse::default().with_partitions(vec![PartitionData::default()]);
    let body = ShareFetchResponse::default().with_responses(vec![topic]);
    let mut frame = response_frame(&server.read_frame().unwrap(), &body);
    // The proxy reads no further than the addresses.
    frame.resize(4 + 12 * MIB, 0);
    thread::spawn(move || {
        let _ = server.stream.write_all(&framed(&frame[4..]));
        server.is_closed_next()
    });
    client
}

#[test]
fn a_whole_response_waits_for_its_own_hosts_memory_and_a_reader_that_hogs_it_is_cut() {
    let broker = Broker::limited("max_whole_response_bytes = 30_000_000");
    let mut hog = share_fetch(&broker, 1);
    hog.stream.peek(&mut [0]).unwrap();

    let mut patient = share_fetch(&broker, 1);

    let key = "max_whole_response_bytes";
    broker.assert_names("limit_reached", ("key", key), key);
    assert!(share_fetch(&broker, 2).read_frame().is_ok());
    assert_all_sizes_pass(&broker);
    assert_eq!(patient.read_frame().unwrap().len(), 12 * MIB);
    broker.assert_names("client_cut", ("reason", "slow_reader"), key);
    assert!(hog.read_frame().is_err());
}

#[test]
fn a_whole_response_that_could_never_fit_is_refused_at_its_first_bytes() {
    let broker = Broker::limited("max_whole_response_bytes = 10_000_000");

    assert!(share_fetch(&broker, 1).is_closed_next());

    let fix = broker.proxy.event("bad_response")["fix"].to_string();
    assert!(fix.contains("limits.max_whole_response_bytes"), "{fix}");
}
