//! The same faults with no proxy, for comparison.

use testbed::Library;

use super::fault::Fault;
use super::fault::Remedy::{self, BrokerTimeout};
use super::faults::run;
use super::results::Outcome;
use super::scenario::{ADVISED, Scenario};

fn a_kill_blocks_until_the_timeout(library: Library) -> Outcome {
    run(
        Scenario::direct(library),
        ADVISED,
        Fault::Kill,
        BrokerTimeout,
    )
}
slow_scenario!(a_kill_blocks_until_the_timeout);

fn a_freeze_blocks_until_the_timeout(library: Library) -> Outcome {
    run(
        Scenario::direct(library),
        ADVISED,
        Fault::Freeze,
        BrokerTimeout,
    )
}
slow_scenario!(a_freeze_blocks_until_the_timeout);

fn dropped_packets_block_until_the_timeout(library: Library) -> Outcome {
    let scenario = Scenario::direct_over_a_lossy_network(library);
    run(scenario, ADVISED, Fault::DroppedPackets, BrokerTimeout)
}
slow_scenario!(dropped_packets_block_until_the_timeout);

fn an_exit_aborts_or_blocks_until_the_timeout(library: Library) -> Outcome {
    let remedy = Remedy::for_an_exit(library, BrokerTimeout);
    run(Scenario::direct(library), ADVISED, Fault::CleanExit, remedy)
}
slow_scenario!(an_exit_aborts_or_blocks_until_the_timeout);

fn a_pause_blocks_until_the_commit(library: Library) -> Outcome {
    super::pauses::run(Scenario::direct(library), ADVISED)
}
slow_scenario!(a_pause_blocks_until_the_commit);
