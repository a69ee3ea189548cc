//! The proxy's connection to its own advertised address. The tests play the balancer there.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use testbed::{Authority, Forwarder, Proxy, free_ports, wait_until};

use crate::broker::{Broker, no_ids};

const ABORTS: &str = "[default]\nabort_mode = 'observe'\nabort_disconnected_after = '5s'";
const HEADER: &[u8] = b"PROXY TCP4 192.0.2.7 192.0.2.1 40000 9092\r\n";
/// The proxy pings several times in this time.
const A_WHILE: Duration = Duration::from_secs(1);

/// Passes each connection on to the next of its targets, in turn.
struct Balancer {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    targets: VecDeque<String>,
    /// The half of each open connection that faces the proxy which made it, with its target.
    open: BTreeMap<usize, (TcpStream, String)>,
}

impl Balancer {
    fn start(port: u16, header: &'static [u8], targets: &[&Proxy]) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let balancer = Self {
            state: Arc::default(),
        };
        balancer.send_to(targets);
        let state = Arc::clone(&balancer.state);
        thread::spawn(move || {
            for (number, front) in listener.incoming().map(Result::unwrap).enumerate() {
                let state = Arc::clone(&state);
                thread::spawn(move || {
                    let _ = forward(&state, number, front, header);
                    state.lock().unwrap().open.remove(&number);
                });
            }
        });
        balancer
    }

    fn send_to(&self, targets: &[&Proxy]) {
        self.state.lock().unwrap().targets = targets.iter().map(|it| it.bootstrap()).collect();
    }

    fn targets_in_use(&self) -> Vec<String> {
        let state = self.state.lock().unwrap();
        state.open.values().map(|(_, to)| to.clone()).collect()
    }

    /// Waits until the only connection leads to this proxy, and has lasted for a while.
    #[track_caller]
    fn await_only_echo_to(&self, proxy: &Proxy) {
        let numbers = || Vec::from_iter(self.state.lock().unwrap().open.keys().copied());
        wait_until("a lasting echo", || {
            let before = numbers();
            sleep(A_WHILE);
            numbers() == before && self.targets_in_use() == [proxy.bootstrap()]
        });
    }

    fn close_all(&self) {
        for (front, _) in self.state.lock().unwrap().open.values() {
            front.shutdown(Shutdown::Both).unwrap();
        }
    }
}

fn forward(state: &Mutex<State>, number: usize, front: TcpStream, header: &[u8]) -> io::Result<()> {
    let mut back = {
        let state = &mut *state.lock().unwrap();
        let target = state.targets[0].clone();
        state.targets.rotate_left(1);
        state
            .open
            .insert(number, (front.try_clone()?, target.clone()));
        TcpStream::connect(target)?
    };
    back.write_all(header)?;
    let carry = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        scope.spawn(|| carry(&front, &back));
        carry(&back, &front);
    });
    Ok(())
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
    let Broker { mut proxy, .. } = advertising(port, ABORTS, config);

    Balancer::start(port, header, &[&proxy]).await_only_echo_to(&proxy);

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
    let Broker { proxy, .. } = &advertising(port, ABORTS, "");
    let balancer = Balancer::start(port, b"", &[proxy]);
    balancer.await_only_echo_to(proxy);

    balancer.close_all();

    let address = format!("127.0.0.1:{port}");
    assert_eq!(proxy.event("balancer_lost")["address"], address);
    balancer.await_only_echo_to(proxy);
}

#[test]
fn the_stop_of_the_replica_that_answers_is_no_loss() {
    let port = free_ports(3);
    let (Broker { proxy, .. }, other) = (&advertising(port, ABORTS, ""), Broker::plain());
    let balancer = Balancer::start(port, b"", &[&other.proxy]);
    balancer.await_only_echo_to(&other.proxy);
    let third = Broker::plain();
    balancer.send_to(&[&third.proxy]);

    other.proxy.signal("TERM");

    balancer.await_only_echo_to(&third.proxy);
    assert_eq!(proxy.events("balancer_lost").first(), None);
}

#[test]
fn the_proxy_moves_its_echo_to_itself_so_another_replicas_crash_is_no_loss() {
    let port = free_ports(3);
    let (Broker { proxy, .. }, other) = (&advertising(port, ABORTS, ""), Broker::plain());
    let balancer = Balancer::start(port, b"", &[&other.proxy]);
    balancer.await_only_echo_to(&other.proxy);

    balancer.send_to(&[&other.proxy, &other.proxy, proxy]);

    balancer.await_only_echo_to(proxy);
    other.proxy.stop("KILL");
    balancer.await_only_echo_to(proxy);
    assert_eq!(proxy.events("balancer_lost").first(), None);
}

#[test]
fn the_proxy_watches_balancer_address_in_place_of_the_advertised_one() {
    let port = free_ports(1);
    let config = format!("balancer_address = '127.0.0.1:{port}'");
    let Broker { proxy, .. } = &Broker::start(ABORTS, &config, no_ids());

    Balancer::start(port, b"", &[proxy]).await_only_echo_to(proxy);
}

#[test]
fn a_proxy_that_only_greets_and_pings_is_answered_in_kind() {
    let broker = Broker::plain();
    let (mut stream, mut answer) = (broker.client().stream, [0; 6]);

    stream.write_all(b"FNCP..").unwrap();

    stream.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"FNCP..");
}

#[test]
fn the_connection_lasts_just_as_long_as_the_policy_has_a_trigger() {
    let port = free_ports(3);
    let Broker { proxy, .. } = &advertising(port, "", "");
    let balancer = Balancer::start(port, b"", &[proxy]);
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
    assert!(balancer.targets_in_use().is_empty());

    reload(ABORTS);
    let reloaded = Instant::now();
    wait_until("the echo", || !balancer.targets_in_use().is_empty());
    assert!(reloaded.elapsed() < A_WHILE * 3, "{:?}", reloaded.elapsed());

    reload("");
    wait_until("the close", || balancer.targets_in_use().is_empty());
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
