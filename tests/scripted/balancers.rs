//! The proxy's connection to its own advertised address. The tests play the balancer there.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::{Authority, Forwarder, Proxy, free_ports, wait_for, wait_until};

use crate::broker::{Broker, no_ids};

const ABORTS: &str = "[default]\nabort_mode = 'observe'\nabort_disconnected_after = '5s'";
const HEADER: &[u8] = b"PROXY TCP4 192.0.2.7 192.0.2.1 40000 9092\r\n";
/// The proxy pings several times in this time.
const A_WHILE: Duration = Duration::from_secs(1);

struct Balancer(TcpListener);

impl Balancer {
    fn start(port: u16) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    /// Passes the next connection on to `proxy`, and returns its first half once the greeting has come back.
    #[track_caller]
    fn connect_to(&self, proxy: &Proxy, header: &[u8]) -> TcpStream {
        let (mut front, _) = wait_for("the proxy to connect", || self.0.accept().ok());
        front.set_nonblocking(false).unwrap();
        let (mut back, mut greeting) = (TcpStream::connect(proxy.bootstrap()).unwrap(), [0; 4]);
        front.read_exact(&mut greeting).unwrap();
        back.write_all(&[header, &greeting].concat()).unwrap();
        back.read_exact(&mut greeting).unwrap();
        front.write_all(&greeting).unwrap();
        for (from, to) in [(&front, &back), (&back, &front)] {
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            thread::spawn(move || {
                let _ = io::copy(&mut from, &mut to);
                to.shutdown(Shutdown::Write)
            });
        }
        front
    }
}

fn advertising(port: u16, policy: &str, config: &str) -> Broker {
    let config = format!("advertise = '127.0.0.1:{port}'\n{config}");
    Broker::start(policy, &config, no_ids())
}

fn has_notice(proxy: &Proxy) -> bool {
    let attention = proxy.api("status")["attention"].to_string();
    attention.contains("aborting_behind_balancer")
}

fn the_connection_is_no_client_and_no_failure_and_delays_no_shutdown(has_tls_and_header: bool) {
    let (port, authority) = (free_ports(3), Authority::new("clients"));
    let tls = format!(
        "proxy_protocol_from = '127.0.0.1'\n[tls]\n{}",
        authority.server().toml()
    );
    let (config, header) = if has_tls_and_header {
        (&*tls, HEADER)
    } else {
        ("", &[][..])
    };
    let balancer = Balancer::start(port);
    let Broker { mut proxy, .. } = advertising(port, ABORTS, config);

    let _connection = balancer.connect_to(&proxy, header);
    sleep(A_WHILE);

    assert_eq!(proxy.metric("fencepost_connections", ""), 0.0);
    assert_eq!(proxy.metric("fencepost_connection_failures_total", ""), 0.0);
    proxy.signal("TERM");
    assert_eq!(proxy.exit_code(), Some(0));
    assert_eq!(proxy.event("stopped")["cut"], 0);
    assert_eq!(proxy.events("balancer_lost").first(), None);
    let log = proxy.log();
    let mut complaints = log
        .lines()
        .filter(|it| it.contains("WARN") || it.contains("ERROR"));
    // The machine and the scripted broker cause these.
    let is_usual = |line: &str| line.contains("few_files") || line.contains("scan_failed");
    assert_eq!(complaints.find(|it| !is_usual(it)), None);
}
testbed::cases!(the_connection_is_no_client_and_no_failure_and_delays_no_shutdown:
    in_plaintext(false), on_a_tls_port_with_the_proxy_header(true));

#[test]
fn a_close_is_a_loss_and_the_proxy_connects_again() {
    let port = free_ports(3);
    let (balancer, broker) = (Balancer::start(port), advertising(port, ABORTS, ""));

    let connection = balancer.connect_to(&broker.proxy, b"");
    connection.shutdown(Shutdown::Both).unwrap();

    assert_eq!(
        broker.proxy.event("balancer_lost")["address"],
        format!("127.0.0.1:{port}")
    );
    balancer.connect_to(&broker.proxy, b"");
}

#[test]
fn the_stop_of_the_replica_that_answers_is_no_loss() {
    let port = free_ports(3);
    let (balancer, other) = (Balancer::start(port), Broker::plain());
    let broker = advertising(port, ABORTS, "");
    let _first = balancer.connect_to(&other.proxy, b"");

    other.proxy.signal("TERM");

    let _second = balancer.connect_to(&broker.proxy, b"");
    sleep(A_WHILE);
    assert_eq!(broker.proxy.events("balancer_lost").first(), None);
}

#[test]
fn the_connection_lasts_just_as_long_as_the_policy_has_a_trigger() {
    let port = free_ports(3);
    let (balancer, Broker { proxy, .. }) = (Balancer::start(port), &advertising(port, "", ""));
    let reload = |policy: &str| {
        let before = proxy.events("policy_loaded").len();
        fs::write(
            proxy.folder().join("policy.toml"),
            format!("version = 1\n{policy}"),
        )
        .unwrap();
        proxy.signal("HUP");
        wait_until("the reload", || {
            proxy.events("policy_loaded").len() > before
        });
    };
    sleep(A_WHILE);
    assert!(balancer.0.accept().is_err());

    reload(ABORTS);
    let reloaded = Instant::now();
    let connection = balancer.connect_to(proxy, b"");
    assert!(reloaded.elapsed() < A_WHILE * 3, "{:?}", reloaded.elapsed());

    reload("");
    wait_until("the close", || matches!(connection.peek(&mut [0]), Ok(0)));
    assert_eq!(proxy.events("balancer_lost").first(), None);
}

#[test]
fn a_proxy_that_cannot_pass_through_its_balancer_says_so_until_it_can() {
    let port = free_ports(3);
    let unreached = advertising(port, ABORTS, "").proxy;
    let bypassed = Broker::start(ABORTS, "proxy_protocol_from = '192.0.2.1'", no_ids()).proxy;
    let alone = Broker::start(ABORTS, "", no_ids()).proxy;

    for (proxy, words) in [
        (&unreached, "cannot reach itself"),
        (&bypassed, "past the balancer"),
    ] {
        let line = proxy.event("aborting_behind_balancer");
        assert!(line["why"].to_string().contains(words), "{line}");
        wait_until("the notice", || has_notice(proxy));
    }
    let _balancer = Forwarder::start(port, &unreached.bootstrap(), b"");

    wait_until("the notice to go", || !has_notice(&unreached));
    assert_eq!(unreached.events("aborting_behind_balancer").len(), 1);
    assert_eq!(alone.events("aborting_behind_balancer").first(), None);
}
