//! A topic in which a producer may become a straggler, and the consumer that it would block.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use testbed::{Client, Library, PATIENCE, wait_for};

use super::site::{MARGIN, SILENT, Site};

/// The period of a Metadata timer, and of the telemetry pushes under [`SILENT`].
pub const BEAT: Duration = Duration::from_secs(1);
/// A Metadata timer counts after twice the threshold. This leaves time for a first and a last beat.
pub const TO_SHOW_A_TIMER: Duration = SILENT.saturating_mul(3);
/// After this long, the proxy cannot put a close down to a slow response.
const SETTLING: Duration = Duration::from_millis(1_100);

pub struct Scenario {
    pub site: Site,
    /// The producer's transactional id begins with this.
    pub name: String,
    /// It has one partition.
    pub topic: String,
    /// A `read_committed` consumer and a plain producer that go straight to the brokers, so that all
    /// that the proxy hears is from the clients under test.
    bystander: Client,
}

impl Scenario {
    pub fn new(site: &Site) -> Self {
        let name = site.new_name();
        Self::with_topic(site, name.clone(), name)
    }

    pub fn with_topic(site: &Site, name: String, topic: String) -> Self {
        site.cluster.create_topic(&topic, 1);
        let mut bystander = Client::start(Library::FranzGo, &site.cluster.bootstrap());
        bystander.new_producer(&[]);
        bystander.subscribe(&format!("reader-of-{name}"), &topic);
        Self {
            site: site.clone(),
            name,
            topic,
            bystander,
        }
    }

    /// Starts a producer that commits one transaction. A Java producer has no proof before that.
    pub fn producer(&mut self, library: Library, settings: &[&str]) -> Client {
        let mut producer = self.site.client(library);
        producer.init(&self.name, settings).unwrap();
        producer.transact(&self.topic, "before").unwrap();
        self.assert_reads(&["before"]);
        producer
    }

    /// Has the producer commit a few transactions each second, for as long as a timer takes to show.
    pub fn work_steadily(&mut self, producer: &mut Client) {
        let began = SystemTime::now();
        while began.elapsed().unwrap() < TO_SHOW_A_TIMER {
            producer.transact(&self.topic, "busy").unwrap();
            self.assert_reads(&["busy"]);
            sleep(BEAT / 5);
        }
        self.site.assert_steady_metadata_since(began);
    }

    /// Has the producer write `open` in a new transaction, which then blocks the consumer.
    pub fn open_transaction(&mut self, producer: &mut Client) {
        producer.begin().unwrap();
        producer.send(&self.topic, 0, "open").unwrap();
        self.assert_blocked();
    }

    /// Writes `behind`, which the consumer must not get.
    pub fn assert_blocked(&mut self) {
        self.bystander.send(&self.topic, 0, "behind").unwrap();
        assert_eq!(self.bystander.poll(1, SETTLING), []);
    }

    /// Writes a record to another topic, past the proxy.
    pub fn feed(&mut self, topic: &str, value: &str) {
        self.bystander.send(topic, 0, value).unwrap();
    }

    /// Waits for the consumer's next records.
    #[track_caller]
    pub fn assert_reads(&mut self, values: &[&str]) {
        assert_eq!(self.bystander.poll_values(values.len(), PATIENCE), values);
    }

    /// The trigger must abort the transaction, and the consumer must move within [`MARGIN`] of the
    /// threshold. Gives the abort's line in the log, and how long the consumer waited after the fault.
    #[track_caller]
    pub fn assert_freed(
        &mut self,
        trigger: &str,
        threshold: Duration,
        struck: SystemTime,
    ) -> (Value, Duration) {
        let read = self.bystander.poll_values(1, threshold * 2 + MARGIN * 5);
        let waited = struck.elapsed().unwrap();
        let spared = self.reasons("spared");
        assert_eq!(read, ["behind"], "after {waited:?}, spared for {spared:?}");
        let abort = wait_for("an abort", || self.site.events("abort", &self.name).pop());
        assert_eq!([&abort["reason"], &abort["outcome"]], [trigger, "aborted"]);
        // Silence counts from the last heartbeat or probe, which may precede the fault.
        let earliest = match trigger {
            "disconnected" => threshold,
            _ => threshold / 2,
        };
        assert!(
            (earliest..threshold + MARGIN).contains(&waited),
            "the consumer moved after {waited:?}, spared for {spared:?}"
        );
        (abort, waited)
    }

    /// The producer goes on as if nothing had happened. It must get an error, and the consumer no
    /// part of its transaction. Gives the first error.
    pub fn assert_fenced(&mut self, producer: &mut Client) -> String {
        let sent = producer.send(&self.topic, 0, "late");
        let committed = producer.commit();
        assert!(committed.is_err(), "it committed, after {sent:?}");
        self.bystander.send(&self.topic, 0, "last").unwrap();
        self.assert_reads(&["last"]);
        sent.and(committed).unwrap_err()
    }

    /// The producer goes on, and the consumer must get all of its transaction.
    #[track_caller]
    pub fn assert_commits(&mut self, producer: &mut Client) {
        self.assert_not_aborted();
        producer.send(&self.topic, 0, "late").unwrap();
        producer.commit().unwrap();
        self.assert_reads(&["open", "behind", "late"]);
    }

    #[track_caller]
    pub fn assert_not_aborted(&self) {
        let aborts = self.site.events("abort", &self.name);
        assert!(aborts.is_empty(), "{aborts:?}");
    }

    /// The `reason` of each such event about the producer.
    pub fn reasons(&self, event: &str) -> Vec<String> {
        self.site.reasons(event, &self.name)
    }
}

/// Whether the library pushes client telemetry, and so has a heartbeat with no setting.
pub fn pushes_telemetry(library: Library) -> bool {
    matches!(
        library,
        Library::Java | Library::Librdkafka | Library::FranzGo
    )
}

/// A client's first push comes within one and a half intervals, and an interval is at most two fifths
/// of the threshold.
pub fn await_first_push(threshold: Duration) {
    sleep(threshold * 3 / 5 + MARGIN);
}
