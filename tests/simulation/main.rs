//! Runs the real `Session`, straggler sweep and abort task in fake time, between model clients and
//! a model broker.
//!
//! A seed decides a *schedule*: the policy, the clients, and the faults that they all meet. Read
//! `schedule.rs` for what happens in one, and `referee.rs` for what is checked. `connection.rs` and
//! `proxy.rs` drive the core, as `src/relay/` and `src/jobs/abort.rs` do in the product.
//!
//! `SCHEDULES` sets how many seeds are run. `SEED` runs that seed alone, and prints its trace.

mod broker;
mod client;
mod connection;
mod coordinator;
mod deadline;
mod frames;
mod history;
mod library;
mod proxy;
mod referee;
mod rule;
mod schedule;
mod telemetry;
mod time;
mod world;

use std::collections::BTreeMap;
use std::env;
use std::thread::{self, available_parallelism};

use fencepost_core::policy::Trigger;

use referee::{Failure, Invariant};
use schedule::run;
use world::{PlantedFault, Tally};

const SCHEDULES: u64 = 3_000;

fn number_in(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().expect(variable))
}

/// What happened in some schedules, and the seeds that broke an invariant.
#[derive(Debug, Default, PartialEq)]
struct Report {
    tally: Tally,
    failures: BTreeMap<u64, Failure>,
}

impl Report {
    fn of(seeds: impl Iterator<Item = u64>) -> Self {
        let mut report = Self::default();
        for seed in seeds {
            match run(seed, None, false) {
                Ok(tally) => report.add(tally),
                Err(failure) => drop(report.failures.insert(seed, failure)),
            }
        }
        report
    }

    fn add(&mut self, tally: Tally) {
        for (what, count) in tally {
            *self.tally.entry(what).or_default() += count;
        }
    }
}

#[test]
fn every_schedule_keeps_the_invariants() {
    if let Some(seed) = number_in("SEED") {
        run(seed, None, true).unwrap();
        return;
    }
    let schedules = number_in("SCHEDULES").unwrap_or(SCHEDULES);
    let cores = available_parallelism().unwrap().get();
    let share = |core| thread::spawn(move || Report::of((core..schedules).step_by(cores)));
    let mut total = Report::default();
    for thread in Vec::from_iter((0..cores as u64).map(share)) {
        let mut report = thread.join().unwrap();
        total.add(report.tally);
        total.failures.append(&mut report.failures);
    }

    println!("{schedules} schedules: {:#?}", total.tally);
    for (seed, Failure { invariant, detail }) in total.failures.iter().take(100) {
        println!("SEED={seed} breaks {invariant:?}: {detail}");
    }
    assert_eq!(total.failures.len(), 0);
    let rare_cases = [
        "an InitProducerId held behind an abort",
        "an abort that was overtaken",
        "an abort that arrives late",
        "idle connections closed",
        "a Java client that stopped pushing",
        "a connection that failed its probes",
        "a firewall that dropped a client",
        "the balancer restarted",
        "a dry run that ended",
        "a request held for a description",
        "a response held for a description",
    ];
    for what in Trigger::ALL.map(Trigger::key).iter().chain(&rare_cases) {
        assert!(total.tally.contains_key(what), "no schedule had {what}");
    }
}

#[test]
fn a_seed_gives_the_same_schedule_each_time() {
    assert_eq!(Report::of(0..20), Report::of(0..20));
}

fn a_planted_fault_is_caught(fault: PlantedFault, invariant: Invariant) {
    let failure_at = |seed| Some((seed, run(seed, Some(fault), false).err()?));
    let found = (0..SCHEDULES)
        .filter_map(failure_at)
        .find(|(_, failure)| failure.invariant == invariant);
    let (seed, Failure { detail, .. }) = found.expect("no schedule shows the fault");
    println!("{fault:?} breaks {invariant:?} at seed {seed}: {detail}");
    assert_eq!(run(seed, None, false).err(), None, "without the fault");
}
testbed::cases!(a_planted_fault_is_caught:
    end_txn_v3(
        crate::PlantedFault::AbortWithEndTxnV3,
        crate::Invariant::NoTornTransaction
    ),
    no_second_describe(
        crate::PlantedFault::SkipTheSecondDescribe,
        crate::Invariant::NoAbortWithoutEvidence
    ),
    a_second_abort(
        crate::PlantedFault::SendTheAbortAgain,
        crate::Invariant::NoAbortWithoutEvidence
    ),
    no_hold(
        crate::PlantedFault::ForwardHeldInits,
        crate::Invariant::NoAbortWithoutEvidence
    ),
    a_cut_blamed_on_the_client(
        crate::PlantedFault::BlameTheClientForACut,
        crate::Invariant::NoAbortWithoutEvidence
    ),
    a_neighbours_push_taken_for_the_producers(
        crate::PlantedFault::MistakeANeighboursPush,
        crate::Invariant::EveryStragglerInTime
    ),
    a_balancers_restart_unnoticed(
        crate::PlantedFault::MissTheBalancersRestart,
        crate::Invariant::NoAbortWithoutEvidence
    ),
    no_probes(
        crate::PlantedFault::SendNoProbes,
        crate::Invariant::EveryStragglerInTime
    ),
    missed_heartbeats(
        crate::PlantedFault::MissHeartbeats,
        crate::Invariant::EveryStragglerInTime
    )
);
