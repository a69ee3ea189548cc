//! A proxy whose clients reach it through a [`Tap`], and the steps that these tests share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use testbed::{Access, Client, Cluster, Launch, Library, Proxy, wait_for, wait_until};

use super::tap::{History, Tap};
use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::{Fixture, launch, rule};

/// Clients push once a second under this threshold.
pub const THRESHOLD: Duration = Duration::from_secs(3);
pub const SILENT: &str = "abort_silent_after = '3s'";

pub struct Tapped {
    pub fixture: Fixture,
    pub tap: Tap,
}

impl Tapped {
    /// The proxy aborts for silence, and has these lines in its config file.
    pub fn new(config: &str) -> Self {
        Self::on(&THREE_BROKERS, config, &rule(SILENT))
    }

    pub fn on(cluster: &Arc<Cluster>, config: &str, policy: &str) -> Self {
        let (launch, tap) = behind_tap(launch(cluster).config(config));
        let fixture = Fixture::start(cluster, launch, policy);
        Self { fixture, tap }
    }

    pub fn client(&self, library: Library) -> Client {
        Client::start_with(library, &self.tap.address(), &java_at_info())
    }

    /// Starts a producer with the fixture's name for its id, and has it open a transaction.
    pub fn in_transaction(&self, library: Library, settings: &[&str]) -> Client {
        let fixture = &self.fixture;
        fixture.begin(self.client(library), &fixture.name, settings)
    }

    /// Starts a consumer that has its library's default client id, or else `client_id`.
    pub fn subscribe(&self, client: &mut Client, library: Library, client_id: Option<&str>) {
        let default = match library {
            Library::Java | Library::OldJava => "",
            Library::FranzGo => "kgo",
            _ => "rdkafka",
        };
        let setting = format!("client.id={}", client_id.unwrap_or(default));
        let name = &self.fixture.name;
        client.subscribe_with(&format!("{name}-group"), name, &[&setting]);
    }

    /// Has the producer open another transaction.
    pub fn begin_again(&self, producer: &mut Client) {
        producer.begin().unwrap();
        producer.send(&self.fixture.name, 0, "again").unwrap();
    }

    /// Waits while the client with this number pushes for three thresholds. The producer must then
    /// commit.
    #[track_caller]
    pub fn assert_commits_after_a_pause(&self, producer: &mut Client, number: usize) {
        await_pushes(&self.tap, number, 3 * THRESHOLD.as_secs() as usize);
        producer.commit().unwrap();
        assert!(self.fixture.proxy.events("abort").is_empty());
    }
}

/// Has Java log at INFO, as most applications do.
pub fn java_at_info() -> Access {
    Access::default().java_options("-Dorg.slf4j.simpleLogger.log.org.apache.kafka=info")
}

pub fn behind_tap(launch: Launch) -> (Launch, Tap) {
    let tap = Tap::before(launch.port);
    (launch.flags(&["--advertise", &tap.address()]), tap)
}

/// Waits until the client with this number has subscribed. The first to do so has the number 0.
#[track_caller]
pub fn history(tap: &Tap, number: usize) -> History {
    wait_for("a subscription", || tap.histories().into_iter().nth(number))
}

/// Waits for so many more accepted pushes from the client with this number.
#[track_caller]
pub fn await_pushes(tap: &Tap, number: usize, count: usize) {
    let wanted = history(tap, number).accepted_pushes() + count;
    wait_until("pushes", || {
        history(tap, number).accepted_pushes() >= wanted
    });
}

/// Freezes the producer, which must be aborted for silence. Gives how long that took.
#[track_caller]
pub fn freeze_until_aborted(proxy: &Proxy, producer: &Client) -> Duration {
    producer.signal("STOP");
    let frozen = Instant::now();
    let line = proxy.event("abort");
    assert_eq!([&line["outcome"], &line["reason"]], ["aborted", "silent"]);
    frozen.elapsed()
}
