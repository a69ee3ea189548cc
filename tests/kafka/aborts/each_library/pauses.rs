//! Healthy producers that write nothing for a long time, and then commit.

use std::thread::sleep;
use std::time::Duration;

use testbed::Library;

use super::scenario::{BEAT, Scenario};
use super::site::{SILENT, Site, short_thresholds};
use crate::fixture::Fixture;
use crate::fixture::clusters::THREE_BROKERS;

/// franz-go closes a connection after it has been idle for 30 to 60 s.
const PAST_REAPING: Duration = Duration::from_secs(70);
const LONG_TIMEOUT: &str = "transaction.timeout.ms=900000";

/// A busy KafkaJS producer seems to have a Metadata timer, which stops when its work does.
pub fn a_pause_after_steady_work_commits(library: Library) {
    let mut scenario = Scenario::new(&Site::on_loopback());
    let client_id = format!("client.id={}", scenario.name);
    let mut producer = scenario.producer(library, &[&client_id, &library.heartbeat(BEAT)]);
    scenario.work_steadily(&mut producer);
    scenario.open_transaction(&mut producer);

    sleep(SILENT * 3);

    scenario.assert_commits(&mut producer);
}
slow_scenario!(a_pause_after_steady_work_commits);

#[test]
#[ignore = "slow: scripts/stragglers runs it"]
fn franz_go_commits_after_it_has_closed_all_but_its_telemetry_connection() {
    let mut scenario = Scenario::new(&Site::on_loopback());
    let mut producer = scenario.producer(Library::FranzGo, &[LONG_TIMEOUT]);
    scenario.open_transaction(&mut producer);

    sleep(PAST_REAPING);

    assert_eq!(producer.peers().len(), 1, "{:?}", producer.peers());
    scenario.assert_commits(&mut producer);
    assert_eq!(scenario.reasons("spared"), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/stragglers runs it"]
fn franz_go_with_no_telemetry_commits_after_it_has_closed_every_connection() {
    let fixture = Fixture::with(&THREE_BROKERS, &short_thresholds(SILENT), |launch| {
        launch.config("client_telemetry = false")
    });
    let mut producer = fixture.in_transaction(Library::FranzGo, &fixture.name, &[]);

    sleep(PAST_REAPING);

    assert_eq!(producer.peers(), [0; 0]);
    fixture.proxy.event_with("spared", "reason", "idle");
    producer.commit().unwrap();
    assert_eq!(fixture.committed(), ["open"]);
}
