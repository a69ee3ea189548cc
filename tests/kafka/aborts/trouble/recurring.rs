//! Trouble that comes back sooner than the threshold, and so would restart a clock for ever.

use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;
use testbed::requests::api_versions;
use testbed::{Api, Client, Library, Raw, Request, wait_for};

use super::balancers::{Header, behind_haproxy};
use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::{Fixture, connect_from};

const DISCONNECTED: &str = "[default]\nabort_disconnected_after = '3s'";
const OPEN: &str = "[[rule]]\nname = 'r'\nmatch.client_id = 'rdkafka'\nabort_open_after = '3s'";
const FULL: &str = "limits.max_connections = 12";
const FULL_FOR_ONE_SOURCE: &str = "limits.max_connections_per_source = 8";

/// A host that leaks connections.
struct Leak {
    source: &'static str,
    address: String,
    kept: Vec<Raw>,
}

impl Leak {
    fn new(source: &'static str, address: String) -> Self {
        let kept = Vec::new();
        Self {
            source,
            address,
            kept,
        }
    }

    /// Connects until the proxy turns a connection away, and then waits for two seconds.
    fn be_turned_away(&mut self) {
        let request = Request::new(Api::ApiVersions, 3, "leak", &api_versions());
        loop {
            let mut raw = connect_from(self.source, &self.address);
            if raw.stream.write_all(&request.frame).is_err() || raw.read_frame().is_err() {
                return sleep(Duration::from_secs(2));
            }
            self.kept.push(raw);
        }
    }
}

/// Repeats the trouble until the proxy has said something of the transaction, and gives that line.
#[track_caller]
fn first_word(fixture: &Fixture, mut trouble: impl FnMut()) -> Value {
    wait_for("an abort or a report", || {
        trouble();
        let events = ["spared", "abort"].map(|event| fixture.proxy.events(event));
        events.into_iter().flatten().next()
    })
}

#[track_caller]
fn assert_put_off_and_then_aborted(fixture: &Fixture, line: &Value, words: &str) {
    assert_eq!(line["reason"], "clock_restarted", "{line}");
    assert!(line["why"].to_string().contains(words), "{line}");
    assert_eq!(line["partitions"], format!("{}-0", fixture.name));
    assert_eq!(fixture.proxy.event("abort")["outcome"], "aborted");
}

fn open_through(fixture: &Fixture, bootstrap: &str) -> Client {
    let producer = Client::start(Library::Librdkafka, bootstrap);
    fixture.begin(producer, &fixture.name, &[])
}

fn another_host_that_is_turned_away_puts_off_no_abort(limit: &str, has_header: bool) {
    let (fixture, balancer) = match has_header {
        true => {
            let (fixture, balancer) = behind_haproxy(Header::Sent, limit, DISCONNECTED);
            (fixture, Some(balancer))
        }
        false => (
            Fixture::with(&THREE_BROKERS, DISCONNECTED, |it| it.config(limit)),
            None,
        ),
    };
    let bootstrap = balancer
        .as_ref()
        .map_or(fixture.bootstrap(), |it| it.bootstrap());
    let mut leak = Leak::new("127.0.0.2", bootstrap.clone());
    testbed::crash(open_through(&fixture, &bootstrap));

    let line = first_word(&fixture, || leak.be_turned_away());

    assert_eq!(line["outcome"], "aborted", "{line}");
    assert!(
        fixture
            .proxy
            .metric("fencepost_connection_failures_total", "")
            >= 2.0
    );
}
cases!(another_host_that_is_turned_away_puts_off_no_abort:
    at_the_limit(super::FULL, false), at_its_own_limit(super::FULL_FOR_ONE_SOURCE, false),
    at_the_limit_with_header(super::FULL, true),
    at_its_own_limit_with_header(super::FULL_FOR_ONE_SOURCE, true));

#[test]
fn a_transaction_past_its_limit_is_reported_while_its_own_host_is_turned_away() {
    let fixture = Fixture::with(&THREE_BROKERS, OPEN, |it| it.config(FULL));
    let _producer = open_through(&fixture, &fixture.bootstrap());
    let mut leak = Leak::new("127.0.0.1", fixture.bootstrap());

    let line = first_word(&fixture, || leak.be_turned_away());

    drop(leak);
    assert_put_off_and_then_aborted(&fixture, &line, "turned away");
}

/// The balancer is there to show that the proxy does not blame it.
fn a_proxy_that_stalls_again_and_again_says_so(policy: &str) {
    let (fixture, balancer) = behind_haproxy(Header::Sent, "", policy);
    let producer = open_through(&fixture, &balancer.bootstrap());
    if policy == DISCONNECTED {
        testbed::crash(producer);
        sleep(Duration::from_millis(200));
    }

    let line = first_word(&fixture, || {
        fixture.proxy.signal("STOP");
        sleep(Duration::from_millis(1_500));
        fixture.proxy.signal("CONT");
        sleep(Duration::from_secs(1));
    });

    assert_put_off_and_then_aborted(&fixture, &line, "the proxy itself has stalled");
    assert_eq!(fixture.proxy.events("balancer_lost").first(), None);
}
cases!(a_proxy_that_stalls_again_and_again_says_so:
    after_a_crash(super::DISCONNECTED), past_the_limit(super::OPEN));

#[test]
fn a_transaction_past_its_limit_is_reported_while_the_balancer_hangs() {
    let (fixture, balancer) = behind_haproxy(Header::NotSent, "", OPEN);
    balancer.await_watch();
    let _producer = open_through(&fixture, &balancer.bootstrap());

    balancer.signal("STOP");
    let line = first_word(&fixture, || ());
    balancer.signal("CONT");

    assert_eq!(line["reason"], "balancer_lost", "{line}");
    assert_eq!(fixture.proxy.event("abort")["outcome"], "aborted");
}
