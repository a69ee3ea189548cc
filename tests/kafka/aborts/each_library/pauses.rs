//! Healthy producers that write nothing for a long time, and then commit.

use std::thread::sleep;
use std::time::{Duration, Instant};

use testbed::{Client, Library};

use super::results::Outcome;
use super::scenario::{ADVISED, DEFAULT_ID, NO_HEARTBEAT, Scenario, Setup};

/// Five times the silent threshold, and less than that for no writes.
const PAUSE: Duration = Duration::from_secs(15);
/// franz-go closes a connection after it has been idle for 30 to 60 s.
const PAST_REAPING: Duration = Duration::from_secs(70);

impl Scenario {
    /// The producer must outlast `pause`, and the consumer then read all of its transaction.
    pub fn outlast(&mut self, mut producer: Client, pause: impl FnOnce(&Client)) -> Outcome {
        let began = Instant::now();
        pause(&producer);

        let (aborts, spared) = (self.reasons("abort"), self.reasons("spared"));
        assert!(aborts.is_empty(), "{aborts:?}, spared: {spared:?}");
        producer.send(&self.name, 0, "late").unwrap();
        producer.commit().unwrap();
        self.assert_reads(&["open", "behind", "late"]);
        Outcome {
            spared,
            seconds: began.elapsed().as_secs_f64(),
            ..Outcome::default()
        }
    }
}

pub fn run(mut scenario: Scenario, setup: Setup) -> Outcome {
    let producer = scenario.straggler_to_be(setup);
    let outcome = scenario.outlast(producer, |_| sleep(PAUSE));
    let beats = setup.heartbeat && scenario.library != Library::KafkaJs;
    let reported = (scenario.proxy.is_some() && !beats).then_some("no_heartbeat");
    assert_eq!(outcome.spared, reported.as_slice());
    outcome
}

fn a_pause_with_a_heartbeat_commits(library: Library) -> Outcome {
    run(Scenario::proxied(library), ADVISED)
}
slow_scenario!(a_pause_with_a_heartbeat_commits);

fn a_pause_with_a_default_client_id_commits(library: Library) -> Outcome {
    run(Scenario::proxied(library), DEFAULT_ID)
}
slow_scenario!(a_pause_with_a_default_client_id_commits);

fn a_pause_with_no_heartbeat_is_reported_and_commits(library: Library) -> Outcome {
    run(Scenario::proxied(library), NO_HEARTBEAT)
}
slow_scenario!(a_pause_with_no_heartbeat_is_reported_and_commits);

/// A busy KafkaJS producer seems to have a heartbeat, which stops when its work does.
pub fn a_pause_after_steady_work_commits(library: Library) -> Outcome {
    let mut scenario = Scenario::proxied(library);
    let producer = scenario.busy_straggler_to_be();
    scenario.outlast(producer, |_| sleep(PAUSE))
}
slow_scenario!(a_pause_after_steady_work_commits);

fn past_reaping(library: Library, setup: Setup) -> Outcome {
    let mut scenario = Scenario::proxied_with_no_limit_on_pauses(library);
    let timeout = PAST_REAPING * 3;
    let producer = scenario.straggler_to_be(Setup { timeout, ..setup });
    let bootstrap = scenario.proxy().port(0) - 1;
    scenario.outlast(producer, |producer| {
        sleep(PAST_REAPING);
        let left = producer.peers();
        assert!(!left.contains(&bootstrap), "nothing was reaped: {left:?}");
        assert_eq!(left.is_empty(), !setup.heartbeat, "{left:?}");
    })
}

fn a_pause_that_reaps_some_connections_commits(library: Library) -> Outcome {
    past_reaping(library, ADVISED)
}
slow_scenario!(a_pause_that_reaps_some_connections_commits: franz_go);

fn a_pause_that_reaps_every_connection_commits(library: Library) -> Outcome {
    past_reaping(library, NO_HEARTBEAT)
}
slow_scenario!(a_pause_that_reaps_every_connection_commits: franz_go);
