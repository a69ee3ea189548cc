//! Past each limit the refusal is quick and names its key, and other clients go on.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};

use socket2::{Domain, Socket, Type};
use testbed::{Authority, Launch, Raw, framed, wait_until};

use crate::broker::messages::{init_request, init_response};
use crate::broker::wire::{answer, call, receive, send};
use crate::broker::{Broker, no_ids};
use crate::relay::{CORRELATION, VENDOR_HEAD, stays_quiet, vendor_frame};

impl Broker {
    pub fn limited(limits: &str) -> Self {
        Self::configured(&format!("limits = {{ {limits} }}"))
    }

    /// A request and its response, on a connection that is relayed already or is about to be.
    pub fn serves(&self, client: &mut Raw, server: Option<Raw>) -> Raw {
        client.stream.write_all(&framed(VENDOR_HEAD)).unwrap();
        let mut server = server.unwrap_or_else(|| self.accept());
        assert_eq!(server.read_frame().unwrap(), VENDOR_HEAD);
        server.stream.write_all(&framed(CORRELATION)).unwrap();
        assert_eq!(client.read_frame().unwrap(), CORRELATION);
        server
    }

    fn await_connections(&self, count: usize) {
        wait_until("the count of connections", || {
            self.proxy.metric("fencepost_connections", "") == count as f64
        });
    }

    pub fn client_from(&self, source: [u8; 4]) -> Raw {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((source, 0)).into()).unwrap();
        let proxy: SocketAddr = self.proxy.address(0).parse().unwrap();
        socket.connect(&proxy.into()).unwrap();
        Raw::over(socket.into())
    }

    #[track_caller]
    pub fn assert_names(&self, event: &str, (field, value): (&str, &str), key: &str) {
        let fix = self.proxy.event_with(event, field, value)["fix"].to_string();
        assert!(fix.contains(&format!("limits.{key}")), "{fix}");
    }
}

#[test]
fn past_the_connections_or_a_requests_size_the_refusal_is_at_once_and_others_go_on() {
    let broker = Broker::limited("max_connections = 2, max_request_bytes = 1000");
    let (mut first, mut second) = (broker.client(), broker.client());
    broker.await_connections(2);

    assert!(broker.client().is_closed_next());
    assert_eq!(broker.proxy.event("too_many_connections")["limit"], 2);
    second.stream.write_all(&1_001_u32.to_be_bytes()).unwrap();
    assert!(second.is_closed_next());

    let largest = vendor_frame(VENDOR_HEAD, 1_000);
    first.stream.write_all(&largest).unwrap();
    assert_eq!(broker.accept().read_frame().unwrap().len(), 1_000);
    broker.await_connections(0);
}

#[test]
fn a_source_at_its_limit_keeps_no_other_out_and_has_room_again_when_one_leaves() {
    let broker = Broker::limited("max_connections_per_source = 1");
    let mut first = broker.client();
    let server = broker.serves(&mut first, None);

    assert!(broker.client().is_closed_next());
    let reason = ("reason", "too_many_from_source");
    broker.assert_names("client_rejected", reason, "max_connections_per_source");
    broker.serves(&mut broker.client_from([127, 0, 0, 2]), None);

    drop((first, server));
    broker.await_connections(0);
    broker.serves(&mut broker.client(), None);
}

#[test]
fn behind_a_balancer_the_source_is_the_one_in_the_header_which_must_not_dawdle() {
    let broker = Broker::configured(
        "proxy_protocol_from = '127.0.0.1/32'
        limits = { max_connections_per_source = 1, handshake_timeout = '1s' }",
    );
    let from = |host: u8| {
        let mut client = broker.client();
        let header = format!("PROXY TCP4 192.0.2.{host} 192.0.2.100 1 2\r\n");
        client.stream.write_all(header.as_bytes()).unwrap();
        client
    };
    let mut clients = [from(1), from(2)];
    let _servers = clients.each_mut().map(|it| broker.serves(it, None));
    assert!(from(1).is_closed_next());

    let mut slow = broker.client();
    slow.stream.write_all(b"PROXY TCP4 192.").unwrap();
    assert!(slow.is_closed_next());
    let reason = ("reason", "handshake_timeout");
    broker.assert_names("client_rejected", reason, "handshake_timeout");
}

#[test]
fn a_tls_handshake_is_timed_from_its_first_byte_and_silence_from_the_opening() {
    let broker = Broker::configured(&format!(
        "limits = {{ handshake_timeout = '100ms', first_request_timeout = '2s' }}\n[tls]\n{}",
        Authority::new("limits").server().toml()
    ));
    let (mut silent, mut slow) = (broker.client(), broker.client());

    slow.stream.write_all(b"\x16\x03\x01\x01\x00").unwrap();

    assert!(slow.is_closed_next() && silent.is_closed_next());
    let failures = |cause| (broker.proxy).metric("fencepost_connection_failures_total", cause);
    wait_until("both to be counted", || failures("") == 2.0);
    assert_eq!(["handshake_timeout", "never_spoke"].map(failures), [1.0; 2]);
}

#[test]
fn a_head_that_drips_is_cut_and_neither_a_slow_body_nor_an_idle_client_is() {
    let broker = Broker::limited("head_timeout = '1s'");
    let (mut idle, mut slow_body, mut drip) = (broker.client(), broker.client(), broker.client());
    let servers = [&mut idle, &mut slow_body, &mut drip].map(|it| broker.serves(it, None));
    let [idle_server, mut body_server, mut drip_server] = servers;
    let frame = vendor_frame(VENDOR_HEAD, 1_000);
    slow_body.stream.write_all(&frame[..500]).unwrap();

    // Metadata v12, with a client id of 30,000 bytes.
    let head = b"\0\x01\0\0\0\x03\0\x0c\0\0\0\x01\x75\x30";
    drip.stream.write_all(head).unwrap();
    wait_until("the drip to be cut", || {
        drip.stream.write_all(b"x").unwrap();
        !broker.proxy.events("client_cut").is_empty()
    });

    assert!(drip_server.is_closed_next());
    broker.assert_names("client_cut", ("reason", "head_timeout"), "head_timeout");
    slow_body.stream.write_all(&frame[500..]).unwrap();
    assert_eq!(body_server.read_frame().unwrap(), frame[4..]);
    broker.serves(&mut idle, Some(idle_server));
}

#[test]
fn a_request_past_those_in_flight_waits_for_an_answer_and_is_not_timed_meanwhile() {
    let broker = Broker::limited("max_requests_in_flight = 2, head_timeout = '100ms'");
    let mut client = broker.client();
    client
        .stream
        .write_all(&framed(VENDOR_HEAD).repeat(3))
        .unwrap();
    let mut server = broker.accept();
    server.read_frame().and(server.read_frame()).unwrap();

    assert!(stays_quiet(&server.stream));
    server.stream.write_all(&framed(CORRELATION)).unwrap();

    assert_eq!(server.read_frame().unwrap(), VENDOR_HEAD);
}

fn with_policy(policy: &str, limits: &str) -> Broker {
    let config = format!("limits = {{ {limits} }}");
    Broker::start(policy, &config, no_ids())
}

/// Gives both ends of its connection.
fn granted(broker: &Broker, mut client: Raw, id: &'static str) -> [Raw; 2] {
    let sent = send(&mut client, 4, &init_request(id));
    let mut server = broker.accept();
    answer(&mut server, &init_response(0));
    assert_eq!(receive(&mut client, sent).error_code, 0);
    [client, server]
}

#[test]
fn past_the_held_requests_a_delayed_producer_is_told_to_retry_at_once() {
    let broker = with_policy("default.duplicate_ids = 'reject'", "max_held_requests = 1");
    let holder = granted(&broker, broker.client(), "id");
    let mut held = broker.client();
    let mut held_server = broker.serves(&mut held, None);
    send(&mut held, 4, &init_request("id"));
    broker.proxy.event("delay");

    let answered = call(&mut broker.client(), 4, &init_request("id"));

    assert_eq!(answered.error_code, 14);
    let key = "max_held_requests";
    broker.assert_names("limit_reached", ("key", key), key);
    drop(holder);
    assert!(held_server.read_frame().is_ok());
}

#[test]
fn each_full_table_admits_and_says_so() {
    let broker = with_policy(
        "default = { producer_id_rate = '1/h', rate_per = 'source' }",
        "max_tracked_ids = 2, max_holders = 1, max_budgets = 1",
    );

    let producers = [(1, "a"), (2, "b"), (2, "c")];
    let _open =
        producers.map(|(host, id)| granted(&broker, broker.client_from([127, 0, 0, host]), id));

    for key in ["max_tracked_ids", "max_holders", "max_budgets"] {
        broker.assert_names("limit_reached", ("key", key), key);
    }
    let count = |name| broker.proxy.metric(name, "");
    assert_eq!(
        ["fencepost_tracked_ids", "fencepost_holders"].map(count),
        [2.0, 1.0]
    );
}

fn with_files(limit: usize) -> Broker {
    Broker::launched(no_ids(), |launch: Launch| {
        launch.ulimit(&format!("-n {limit}"))
    })
}

#[test]
fn clients_never_take_the_files_that_those_before_them_or_the_proxy_need() {
    let broker = with_files(160);
    let warning = broker.proxy.event("few_files");
    assert_eq!(
        (&warning["files"], &warning["connections"]),
        (&160.into(), &40.into())
    );
    let mut clients: Vec<_> = (0..40).map(|_| broker.client()).collect();
    broker.await_connections(40);

    assert!((0..200).all(|_| broker.client().is_closed_next()));

    let fix = broker.proxy.event("too_many_connections")["fix"].to_string();
    assert!(fix.contains("open files"), "{fix}");
    let servers: Vec<_> = clients
        .iter_mut()
        .map(|it| broker.serves(it, None))
        .collect();
    assert_eq!(servers.len(), 40);
    assert!(broker.proxy.events("accept_failed").is_empty());
}

#[test]
fn should_files_run_out_all_the_same_a_new_client_is_closed_on_and_no_broker_is_blamed() {
    let broker = with_files(64);
    let (mut served, mut silent) = (broker.client(), broker.client());
    let server = broker.serves(&mut served, None);
    let admin = broker.proxy.admin_url().replace("http://", "");
    let hogs: Vec<_> = (0..60)
        .map(|_| TcpStream::connect(&admin).unwrap())
        .collect();
    wait_until("files to run out", || {
        let _probe = broker.client();
        !broker.proxy.events("accept_failed").is_empty()
    });

    let mut late = broker.client();
    for client in [&mut late, &mut silent] {
        let _ = client.stream.write_all(&framed(VENDOR_HEAD));
    }
    assert!(late.is_closed_next());
    broker.serves(&mut served, Some(server));

    drop(hogs);
    assert_eq!(broker.proxy.get("/readyz").unwrap().0, 200);
    assert!(broker.proxy.events("broker_unreachable").is_empty());
}

#[test]
fn idle_clients_of_the_admin_port_make_way_for_a_health_check() {
    let broker = Broker::plain();
    let admin = broker.proxy.admin_url().replace("http://", "");
    let mut idle: Vec<_> = (0..100).map(|_| Raw::connect(&admin)).collect();

    assert_eq!(broker.proxy.get("/healthz").unwrap().0, 200);

    assert!(idle[..30].iter_mut().all(Raw::is_closed_next));
}
