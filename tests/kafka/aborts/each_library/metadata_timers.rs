//! The settings that give a heartbeat to a library with no client telemetry.

use std::thread::sleep;
use std::time::SystemTime;

use testbed::{Client, Library};

use super::scenario::{BEAT, Scenario, TO_SHOW_A_TIMER};
use super::site::{SILENT, Site};

/// Starts a producer as the docs advise, and has it open a transaction once its timer has shown.
fn in_transaction(library: Library) -> (Scenario, Client) {
    let mut scenario = Scenario::new(&Site::on_loopback());
    let client_id = format!("client.id=app-{}", scenario.name);
    let mut producer = scenario.producer(library, &[&client_id, &library.heartbeat(BEAT)]);
    sleep(TO_SHOW_A_TIMER);
    scenario.open_transaction(&mut producer);
    (scenario, producer)
}

fn a_frozen_producer_with_a_timer_is_aborted(library: Library) {
    let (mut scenario, mut producer) = in_transaction(library);

    let struck = SystemTime::now();
    producer.signal("STOP");

    scenario.assert_freed("silent", SILENT, struck);
    producer.signal("CONT");
    println!("{library}: {}", scenario.assert_fenced(&mut producer));
}
slow_scenario!(a_frozen_producer_with_a_timer_is_aborted: sarama, aiokafka, kafka_python);

fn a_healthy_producer_with_a_timer_pauses_unreported(library: Library) {
    let (mut scenario, mut producer) = in_transaction(library);

    sleep(SILENT * 3);

    scenario.assert_commits(&mut producer);
    assert_eq!(scenario.reasons("spared"), [""; 0]);
}
slow_scenario!(a_healthy_producer_with_a_timer_pauses_unreported: sarama, aiokafka, kafka_python);
