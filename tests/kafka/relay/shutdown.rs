//! SIGTERM. What real clients make of it is in `change_under_load`.

use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use testbed::requests::{error, metadata, produce};
use testbed::{Api, Proxy, Raw, Request, wait_until};

use crate::fixture::Fixture;

fn proxy_with(fixture: &Fixture, shutdown: &str) -> Proxy {
    let launch = fixture.launch().flags(&["--log-level", "trace"]);
    launch.config(&format!("[shutdown]\n{shutdown}")).ready()
}

fn served(proxy: &Proxy) -> Raw {
    let mut raw = Raw::connect(&proxy.address(0));
    assert_eq!(error(&raw.call(Api::Metadata, 13, &metadata())), 0);
    raw
}

#[test]
fn readiness_ends_first_while_clients_are_still_served_and_a_second_signal_exits() {
    let fixture = Fixture::new("");
    let mut proxy = proxy_with(&fixture, "notice = '10m'\ntimeout = '20m'");
    let mut old = served(&proxy);

    proxy.signal("TERM");
    wait_until("readiness to end", || {
        proxy.get("/readyz").unwrap().0 == 503
    });

    assert_eq!(proxy.get("/healthz").unwrap().0, 200);
    assert_eq!(error(&old.call(Api::Metadata, 13, &metadata())), 0);
    let _new = served(&proxy);
    proxy.signal("TERM");
    assert_eq!(proxy.exit_code(), Some(0));
    assert_eq!(proxy.event("stopped")["cut"], 2);
}

#[test]
fn connections_end_one_after_another() {
    let fixture = Fixture::new("");
    let mut proxy = proxy_with(&fixture, "notice = '0s'\nspread = '2s'");
    let connections: Vec<_> = (0..40).map(|_| served(&proxy)).collect();

    let signalled = Instant::now();
    proxy.signal("TERM");

    for (nth, mut raw) in (0..).zip(connections) {
        assert!(raw.is_closed_next());
        assert!(signalled.elapsed() >= Duration::from_millis(50) * nth);
    }
    assert_eq!(proxy.exit_code(), Some(0));
    assert_eq!(proxy.event("stopped")["cut"], 0);
}

#[test]
fn a_request_with_the_broker_is_answered_and_a_later_one_is_not_forwarded() {
    let fixture = Fixture::new("");
    let (cluster, name) = (&fixture.cluster, &fixture.name);
    let mut proxy = proxy_with(&fixture, "notice = '0s'\ntimeout = '10m'");
    let (mut waiting, mut idle) = (served(&proxy), served(&proxy));
    let partition = json!({"partition": 0, "fetchOffset": 0, "partitionMaxBytes": 1000});
    let fetch = json!({"replicaId": -1, "maxWaitMs": 100_000, "minBytes": 1, "maxBytes": 1000,
        "isolationLevel": 0, "topics": [{"topic": name, "partitions": [partition]}]});
    let late = Request::new(
        Api::Produce,
        9,
        "raw",
        &produce(cluster, name, -1, "too late"),
    );
    let direct = Request::new(
        Api::Produce,
        9,
        "raw",
        &produce(cluster, name, -1, "direct"),
    );
    let mut leader = Raw::connect(&cluster.address(0));
    let fetch = waiting.send(Api::Fetch, 4, &fetch);
    wait_until("the Fetch", || proxy.events("request").len() == 3);

    proxy.signal("TERM");
    // It is younger, so the other has been asked to end too.
    assert!(idle.is_closed_next());
    assert!(TcpStream::connect(proxy.address(0)).is_err());
    waiting.stream.write_all(&late.frame).unwrap();
    leader.stream.write_all(&direct.frame).unwrap();

    assert_eq!(error(&waiting.receive(&fetch)), 0);
    assert!(waiting.is_closed_next());
    assert_eq!(proxy.exit_code(), Some(0));
    assert_eq!(error(&leader.receive(&direct)), 0);
    assert_eq!(cluster.end_offset(name, 0), 1);
}

#[test]
fn writes_with_acks_0_arrive_until_their_client_sees_the_close() {
    let fixture = Fixture::new("");
    let mut proxy = proxy_with(&fixture, "notice = '300ms'");
    let body = produce(&fixture.cluster, &fixture.name, 0, "unacknowledged");
    let frame = Request::new(Api::Produce, 9, "raw", &body).frame;
    let mut raw = served(&proxy);
    let mut stream = raw.stream.try_clone().unwrap();
    let closed = thread::spawn(move || assert!(raw.is_closed_next()));

    proxy.signal("TERM");
    // The last of these is sent after the close, as by a client that has yet to look.
    let (mut sent, mut last) = (0, false);
    while !last {
        last = closed.is_finished();
        stream.write_all(&frame).unwrap();
        sent += 1;
        thread::sleep(Duration::from_millis(1));
    }
    drop(stream);

    closed.join().unwrap();
    assert_eq!(proxy.exit_code(), Some(0));
    wait_until("every record", || {
        fixture.cluster.end_offset(&fixture.name, 0) == sent
    });
}

#[test]
fn a_producer_that_leaves_a_stopping_proxy_is_not_aborted() {
    let policy = "[[rule]]\nname = 'r'\nmatch.client_id = 'raw'\nabort_disconnected_after = '1s'";
    let mut fixture = Fixture::new(policy);
    let (raw, _) = fixture.open_transaction(&fixture.name);

    fixture.proxy.signal("TERM");
    fixture.proxy.event("stopping");
    drop(raw);

    assert_eq!(fixture.proxy.exit_code(), Some(0));
    assert_eq!(fixture.state(&fixture.name), "Ongoing");
}
