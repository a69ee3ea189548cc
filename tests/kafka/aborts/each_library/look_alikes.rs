//! A neighbour with the producer's source and client id may put an abort off, and never cause one.

use std::thread::sleep;
use std::time::SystemTime;

use testbed::Library;

use super::fault::{Fault, Remedy};
use super::neighbour::{Neighbour, Role};
use super::results::Outcome;
use super::scenario::{ADVISED, DEFAULT_ID, NO_HEARTBEAT, SILENT, Scenario, TO_SHOW_A_HEARTBEAT};

/// Both have the default client id. Only Java's differs, since it holds the transactional id.
fn beside_a_living_neighbour(library: Library, fault: Fault, for_java: Remedy) -> Outcome {
    let mut scenario = Scenario::proxied(library);
    let neighbour = Neighbour::start(&scenario, Role::WorkingProducer, DEFAULT_ID);
    let producer = scenario.straggler_to_be(DEFAULT_ID);
    let remedy = match library {
        Library::Java => for_java,
        _ => Remedy::NoWrites,
    };
    let outcome = scenario.suffer(producer, fault, remedy);
    neighbour.stop();
    outcome
}

fn a_living_neighbour_leaves_a_kill_to_no_writes(library: Library) -> Outcome {
    beside_a_living_neighbour(library, Fault::Kill, Remedy::Disconnected)
}
slow_scenario!(a_living_neighbour_leaves_a_kill_to_no_writes);

fn a_living_neighbour_leaves_a_freeze_to_no_writes(library: Library) -> Outcome {
    beside_a_living_neighbour(library, Fault::Freeze, Remedy::Silent)
}
slow_scenario!(a_living_neighbour_leaves_a_freeze_to_no_writes);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrival {
    BeforeTheProducer,
    AfterIt,
}

/// A healthy producer with no heartbeat, beside a neighbour whose heartbeat ends with `signal`. They
/// are given one client id, since some libraries' defaults differ between producers and consumers.
pub fn outlast_a_neighbour(
    library: Library,
    role: Role,
    arrival: Arrival,
    signal: &str,
) -> Outcome {
    println!("{role:?}, {arrival:?}, {signal}");
    let mut scenario = Scenario::proxied_with_no_limit_on_pauses(library);
    let start = |scenario: &Scenario| Neighbour::start(scenario, role, ADVISED);
    let early = (arrival == Arrival::BeforeTheProducer).then(|| start(&scenario));
    let mut producer = scenario.producer(NO_HEARTBEAT);
    let neighbour = early.unwrap_or_else(|| start(&scenario));
    scenario.block_the_consumer(&mut producer);
    let began = SystemTime::now();
    sleep(TO_SHOW_A_HEARTBEAT);
    if !matches!((library, role), (Library::KafkaJs, Role::IdleProducer)) {
        scenario.assert_beats_since(began);
    }

    let neighbour = neighbour.stop();
    neighbour.signal(signal);
    scenario.outlast(producer, |_| sleep(SILENT * 2))
}

fn outlast_every_ending(library: Library, role: Role) -> Outcome {
    let mut spared = Vec::new();
    for arrival in [Arrival::BeforeTheProducer, Arrival::AfterIt] {
        for signal in ["KILL", "STOP"] {
            spared.extend(outlast_a_neighbour(library, role, arrival, signal).spared);
        }
    }
    Outcome {
        spared,
        ..Outcome::default()
    }
}

fn an_idle_producers_heartbeat_is_not_its_neighbours(library: Library) -> Outcome {
    outlast_every_ending(library, Role::IdleProducer)
}
slow_scenario!(an_idle_producers_heartbeat_is_not_its_neighbours);

fn a_working_producers_heartbeat_is_not_its_neighbours(library: Library) -> Outcome {
    outlast_every_ending(library, Role::WorkingProducer)
}
slow_scenario!(a_working_producers_heartbeat_is_not_its_neighbours);

fn a_consumers_heartbeat_is_not_its_neighbours(library: Library) -> Outcome {
    outlast_every_ending(library, Role::Consumer)
}
slow_scenario!(a_consumers_heartbeat_is_not_its_neighbours);
