//! A neighbour with the producer's source and client id never causes an abort, however it ends.

use std::thread::sleep;
use std::time::SystemTime;

use testbed::Library;

use super::neighbour::{Neighbour, Role};
use super::scenario::{BEAT, Scenario, TO_SHOW_A_TIMER};
use super::site::{SILENT, Site};

/// Both clients get this, because some libraries give producers and consumers different defaults.
const CLIENT_ID: &str = "client.id=shared";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrival {
    BeforeTheProducer,
    AfterIt,
}

/// A healthy producer pauses beside a neighbour that has a Metadata timer, until `signal` ends the
/// neighbour.
pub fn outlast_a_neighbour(library: Library, role: Role, arrival: Arrival, signal: &str) {
    println!("{role:?}, {arrival:?}, {signal}");
    let site = Site::on_loopback();
    let mut scenario = Scenario::new(&site);
    let timer = library.heartbeat(BEAT);
    let mut settings = vec![CLIENT_ID, &timer];
    if matches!((library, role), (Library::KafkaJs, Role::Consumer)) {
        // KafkaJS asks for Metadata only between fetches, which wait for 5 s by default.
        settings.push("fetch.wait.max.ms=200");
    }
    let start = || Neighbour::start(&site, library, role, &settings);
    let early = (arrival == Arrival::BeforeTheProducer).then(start);
    let mut producer = scenario.producer(library, &[CLIENT_ID]);
    let neighbour = early.unwrap_or_else(start);
    scenario.open_transaction(&mut producer);
    let began = SystemTime::now();
    sleep(TO_SHOW_A_TIMER);
    if !matches!((library, role), (Library::KafkaJs, Role::IdleProducer)) {
        site.assert_steady_metadata_since(began);
    }

    let neighbour = neighbour.stop();
    neighbour.signal(signal);
    sleep(SILENT * 2);

    scenario.assert_commits(&mut producer);
}

fn outlast_every_ending(library: Library, role: Role) {
    for arrival in [Arrival::BeforeTheProducer, Arrival::AfterIt] {
        for signal in ["KILL", "STOP"] {
            outlast_a_neighbour(library, role, arrival, signal);
        }
    }
}

fn an_idle_producers_heartbeat_is_not_its_neighbours(library: Library) {
    outlast_every_ending(library, Role::IdleProducer);
}
slow_scenario!(an_idle_producers_heartbeat_is_not_its_neighbours);

fn a_working_producers_heartbeat_is_not_its_neighbours(library: Library) {
    outlast_every_ending(library, Role::WorkingProducer);
}
slow_scenario!(a_working_producers_heartbeat_is_not_its_neighbours);

fn a_consumers_heartbeat_is_not_its_neighbours(library: Library) {
    outlast_every_ending(library, Role::Consumer);
}
slow_scenario!(a_consumers_heartbeat_is_not_its_neighbours);
