//! Each fault through the proxy, to a producer that is alone on its host.

use testbed::Library;

use super::fault::{Fault, Remedy};
use super::results::Outcome;
use super::scenario::{ADVISED, DEFAULT_ID, NO_HEARTBEAT, Scenario, Setup};

pub fn run(mut scenario: Scenario, setup: Setup, fault: Fault, remedy: Remedy) -> Outcome {
    let producer = scenario.straggler_to_be(setup);
    scenario.suffer(producer, fault, remedy)
}

fn a_killed_producer_is_disconnected(library: Library) -> Outcome {
    let scenario = Scenario::proxied(library);
    run(scenario, ADVISED, Fault::Kill, Remedy::Disconnected)
}
slow_scenario!(a_killed_producer_is_disconnected);

pub fn a_frozen_producer_is_silent(library: Library) -> Outcome {
    let remedy = Remedy::for_silence(library);
    run(Scenario::proxied(library), ADVISED, Fault::Freeze, remedy)
}
slow_scenario!(a_frozen_producer_is_silent);

fn a_producer_that_was_never_idle_is_silent_once_frozen(library: Library) -> Outcome {
    let mut scenario = Scenario::proxied(library);
    let producer = scenario.busy_straggler_to_be();
    let remedy = match library {
        Library::Aiokafka => Remedy::NoWrites,
        _ => Remedy::for_silence(library),
    };
    scenario.suffer(producer, Fault::Freeze, remedy)
}
slow_scenario!(a_producer_that_was_never_idle_is_silent_once_frozen);

fn a_producer_whose_packets_are_dropped_is_silent(library: Library) -> Outcome {
    let scenario = Scenario::proxied_over_a_lossy_network(library);
    let remedy = Remedy::for_silence(library);
    run(scenario, ADVISED, Fault::DroppedPackets, remedy)
}
slow_scenario!(a_producer_whose_packets_are_dropped_is_silent);

fn a_producer_that_exits_aborts_or_is_disconnected(library: Library) -> Outcome {
    let remedy = Remedy::for_an_exit(library, Remedy::Disconnected);
    run(
        Scenario::proxied(library),
        ADVISED,
        Fault::CleanExit,
        remedy,
    )
}
slow_scenario!(a_producer_that_exits_aborts_or_is_disconnected);

fn a_default_client_id_does_not_hide_a_kill(library: Library) -> Outcome {
    let scenario = Scenario::proxied(library);
    run(scenario, DEFAULT_ID, Fault::Kill, Remedy::Disconnected)
}
slow_scenario!(a_default_client_id_does_not_hide_a_kill);

fn a_default_client_id_does_not_hide_a_freeze(library: Library) -> Outcome {
    let remedy = Remedy::for_silence(library);
    run(
        Scenario::proxied(library),
        DEFAULT_ID,
        Fault::Freeze,
        remedy,
    )
}
slow_scenario!(a_default_client_id_does_not_hide_a_freeze);

fn a_frozen_producer_with_no_heartbeat_is_left_to_no_writes(library: Library) -> Outcome {
    let scenario = Scenario::proxied(library);
    let outcome = run(scenario, NO_HEARTBEAT, Fault::Freeze, Remedy::NoWrites);
    assert_eq!(outcome.spared, ["no_heartbeat"]);
    outcome
}
slow_scenario!(a_frozen_producer_with_no_heartbeat_is_left_to_no_writes);
