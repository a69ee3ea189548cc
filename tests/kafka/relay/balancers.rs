//! The PROXY protocol, which only listed balancers may speak, and must.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv6Addr, Shutdown};
use std::thread::sleep;
use std::time::Duration;

use testbed::requests::{error, fresh_init, metadata};
use testbed::{Access, Api, Client, Forwarder, Library, Proxy, Raw, Request, free_ports, wait_for};

use super::advertised::use_both_brokers;
use crate::fixture::secured::{SECURED, launch};

const V1: &[u8] = b"PROXY TCP4 192.0.2.7 192.0.2.1 40000 9092\r\n";
const TESTS_ONLY: &str = "[default]\nallowed_ids = 'test*'";

fn v2(command: u8, family: u8, rest: &[u8]) -> Vec<u8> {
    let length = (rest.len() as u16).to_be_bytes();
    [
        b"\r\n\r\n\0\r\nQUIT\n",
        &[0x20 | command, family][..],
        &length,
        rest,
    ]
    .concat()
}

fn trusting(balancers: &str) -> Proxy {
    let config = format!("proxy_protocol_from = {balancers}");
    launch("PLAINTEXT")
        .config(&config)
        .policy(TESTS_ONLY)
        .ready()
}

#[test]
fn a_listed_balancers_header_gives_the_source_however_it_is_split() {
    let proxy = trusting("['10.0.0.0/8', '127.0.0.1']");
    let ports = [0x9c, 0x40, 0x23, 0x84];
    let six = "2001:db8::7".parse::<Ipv6Addr>().unwrap().octets();
    // As cloud balancers add one of their own.
    let extension = [0xea, 0, 2, 1, b'x'];
    let four = [&[192, 0, 2, 8, 192, 0, 2, 1], &ports[..], &extension].concat();
    let cases = [
        (V1.to_vec(), "192.0.2.7"),
        (
            b"PROXY TCP6 2001:db8::9 ::1 1 2\r\n".to_vec(),
            "2001:db8::9",
        ),
        (v2(1, 0x11, &four), "192.0.2.8"),
        (
            v2(1, 0x21, &[&six, &six, &ports[..]].concat()),
            "2001:db8::7",
        ),
        // A balancer's own connections name nobody.
        (v2(0, 0, &[]), "127.0.0.1"),
        (b"PROXY UNKNOWN\r\n".to_vec(), "127.0.0.1"),
    ];
    for (header, source) in cases {
        for piece in [1, usize::MAX] {
            let before = proxy.events("refusal").len();
            let request = Request::new(Api::InitProducerId, 4, "raw", &fresh_init("foreign"));
            let mut raw = Raw::connect(&proxy.bootstrap());
            for piece in [&header[..], &request.frame].concat().chunks(piece) {
                raw.stream.write_all(piece).unwrap();
                sleep(Duration::from_millis(1));
            }

            assert_eq!(error(&raw.receive(&request)), 53);
            let nth = || proxy.events("refusal").into_iter().nth(before);
            assert_eq!(wait_for("the log", nth)["source"], source);
        }
    }
}

#[test]
fn a_header_from_anyone_else_or_none_from_a_balancer_is_named() {
    let request = Request::new(Api::Metadata, 12, "raw", &metadata()).frame;
    let oversized = v2(1, 0x11, &[0; 5000]);
    for (balancers, header, reason) in [
        ("'10.0.0.0/8'", V1, "proxy_header_untrusted"),
        ("'10.0.0.0/8'", &v2(0, 0, &[]), "proxy_header_untrusted"),
        // A client behind a balancer cannot add a header of its own.
        ("'127.0.0.1'", &V1.repeat(2), "proxy_header_untrusted"),
        ("'127.0.0.1'", b"", "proxy_header_missing"),
        (
            "'127.0.0.1'",
            b"PROXY TCP4 nonsense\r\n",
            "proxy_header_missing",
        ),
        ("'127.0.0.1'", &oversized, "proxy_header_missing"),
    ] {
        let proxy = trusting(balancers);
        let mut raw = Raw::connect(&proxy.bootstrap());

        raw.stream.write_all(&[header, &request].concat()).unwrap();

        assert!(raw.is_closed_next());
        let line = proxy.event("client_rejected");
        assert_eq!(line["reason"], reason);
        let status = proxy.api("status");
        let mut attention = status["attention"].as_array().unwrap().iter();
        assert!(attention.any(|it| it["fix"] == line["fix"]), "{status}");
    }
}

#[test]
fn the_status_says_that_a_proxy_which_aborts_behind_a_balancer_takes_itself_for_alone() {
    let rule = "[[rule]]\nname = 'r'\nmatch.client_id = 'nobody'\nabort_silent_after = '9s'";
    for (config, says) in [("proxy_protocol_from = '10.0.0.0/8'", true), ("", false)] {
        let proxy = launch("PLAINTEXT").config(config).policy(rule).ready();
        let status = proxy.api("status").to_string();
        assert_eq!(status.contains("assuming_alone"), says, "{status}");
    }
}

#[test]
fn a_health_check_is_no_failure() {
    let proxy = trusting("'127.0.0.1'");
    for header in [&[][..], &v2(0, 0, &[])] {
        let mut raw = Raw::connect(&proxy.bootstrap());
        raw.stream.write_all(header).unwrap();
        raw.stream.shutdown(Shutdown::Write).unwrap();
        assert!(raw.is_closed_next());
    }
    assert_eq!(proxy.metric("fencepost_connection_failures_total", ""), 0.0);
}

/// Gives the status line of the admin port's response, or nothing if it closes the connection.
fn ask_admin_port(proxy: &Proxy, header: &[u8], request: &str, piece: usize) -> String {
    let mut stream = Raw::connect(&proxy.admin_address()).stream;
    let request = format!("{request} HTTP/1.1\r\nHost: proxy.example.com\r\n\r\n");
    for piece in [header, request.as_bytes()].concat().chunks(piece) {
        stream.write_all(piece).unwrap();
        sleep(Duration::from_millis(1));
    }
    let status = BufReader::new(stream).lines().next();
    status.and_then(Result::ok).unwrap_or_default()
}

#[test]
fn the_admin_port_takes_a_listed_balancers_health_check_with_any_header_or_none() {
    let (proxy, wary) = (trusting("'127.0.0.1'"), trusting("'10.0.0.0/8'"));
    let addresses = [192, 0, 2, 8, 192, 0, 2, 1, 0x9c, 0x40, 0x23, 0x84];
    let headers = [
        V1,
        b"PROXY UNKNOWN\r\n",
        &v2(1, 0x11, &addresses),
        &v2(0, 0, &[]),
        b"",
    ];

    for header in headers {
        for piece in [1, usize::MAX] {
            let status = ask_admin_port(&proxy, header, "GET /readyz", piece);
            assert_eq!(status, "HTTP/1.1 200 OK", "{header:?}");
        }
        let status = ask_admin_port(&wary, header, "GET /readyz", usize::MAX);
        assert_eq!(
            status.contains("200"),
            header.is_empty(),
            "{header:?}: {status}"
        );
    }
}

#[test]
fn a_header_on_the_admin_port_gives_no_right_and_hides_no_caller() {
    let proxy = trusting("'127.0.0.1'");
    let claims_loopback = b"PROXY TCP4 127.0.0.9 127.0.0.1 40000 19000\r\n";

    for header in [&claims_loopback[..], b""] {
        for request in ["GET /v1/status", "POST /v1/overrides"] {
            let status = ask_admin_port(&proxy, header, request, 1);
            assert_eq!(status, "HTTP/1.1 401 Unauthorized");
        }
    }

    assert_eq!(proxy.event("admin_denied")["peer"], "127.0.0.1");
}

#[test]
fn a_real_client_works_over_tls_through_a_balancer_with_one_port() {
    let (authority, outer) = (&SECURED.authority, free_ports(1));
    let config = format!(
        "advertise = 'b-{{node}}.kafka.test:{outer}'\nproxy_protocol_from = '127.0.0.1'\n[tls]\n{}",
        authority.server().toml()
    );
    let proxy = launch("PLAINTEXT")
        .config(&config)
        .policy(TESTS_ONLY)
        .ready();
    let balancer = Forwarder::start(outer, &proxy.bootstrap(), V1);
    let access = Access::default()
        .tls(authority)
        .java_options(&SECURED.java_options);
    let mut client = Client::start_with(Library::Java, &balancer.address, &access);

    use_both_brokers(&mut client);

    client.init("foreign", &[]).unwrap_err();
    assert_eq!(proxy.event("refusal")["source"], "192.0.2.7");
}
