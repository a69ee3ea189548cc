//! Runs the real `Session`, straggler sweep, abort task and `Group` in fake time, between model
//! clients and a model broker.
//!
//! A seed decides a *schedule*: the policy, the clients, and the faults that they all meet. Read
//! `schedule.rs` and `faults.rs` for what happens in one, and `referee/` for what is checked.
//! `connection.rs`, `proxy.rs` and `replication.rs` drive the core, as `src/relay/`, `src/jobs/` and
//! `src/replication/` do in the product.
//!
//! `SCHEDULES` sets how many seeds are run, from `FIRST_SEED` on. `SEED` runs that seed alone, and
//! prints its trace. `RECORDS=1` adds the state topic's records to the trace.

mod balancer;
mod broker;
mod client;
mod connection;
mod coordinator;
mod deadline;
mod faults;
mod frames;
mod history;
mod late;
mod library;
mod machine;
mod orphan;
mod proxy;
mod referee;
mod replication;
mod rule;
mod schedule;
mod telemetry;
mod time;
mod topic;
mod traffic;
mod world;

use std::collections::BTreeMap;
use std::env;
use std::panic::catch_unwind;
use std::thread::{self, available_parallelism};

use fencepost_core::policy::Trigger;

use referee::{Failure, Invariant};
use schedule::run;
use world::{PlantedFault, Tally, Trace, has_group};

const SCHEDULES: u64 = 2_000;
/// A planted fault must show in this many seeds.
const SEARCHED: u64 = 10_000;

fn number_in(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().expect(variable))
}

type Schedule = fn(u64, Option<PlantedFault>, Trace) -> Result<Tally, Failure>;

/// What happened in some schedules, and the seeds that broke an invariant.
#[derive(Debug, Default, PartialEq)]
struct Report {
    tally: Tally,
    failures: BTreeMap<u64, Failure>,
}

impl Report {
    fn of(run: Schedule, seeds: impl Iterator<Item = u64>) -> Self {
        let mut report = Self::default();
        for seed in seeds {
            let result = catch_unwind(|| run(seed, None, Trace::Nothing));
            match result.unwrap_or_else(|_| panic!("SEED={seed} panics")) {
                Ok(tally) => report.add(tally),
                Err(failure) => {
                    let Failure { invariant, detail } = &failure;
                    println!("SEED={seed} breaks {invariant:?}: {detail}");
                    report.failures.insert(seed, failure);
                }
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

/// Runs the seeds that the variables ask for. Each of `cases` must happen in some.
fn check_all<'a>(run: Schedule, share_of_seeds: u64, cases: impl IntoIterator<Item = &'a str>) {
    if let Some(seed) = number_in("SEED") {
        let trace = number_in("RECORDS").map_or(Trace::Events, |_| Trace::Records);
        run(seed, None, trace).unwrap();
        return;
    }
    let schedules = number_in("SCHEDULES").unwrap_or(SCHEDULES) / share_of_seeds;
    let cores = available_parallelism().unwrap().get();
    let first = number_in("FIRST_SEED").unwrap_or(0);
    // An odd seed takes far longer than an even one, so each core gets them in pairs.
    let seeds =
        move |core| (first..first + schedules).filter(move |seed| seed / 2 % cores as u64 == core);
    let share = |core| thread::spawn(move || Report::of(run, seeds(core)));
    let mut total = Report::default();
    for thread in Vec::from_iter((0..cores as u64).map(share)) {
        let mut report = thread.join().unwrap();
        total.add(report.tally);
        total.failures.append(&mut report.failures);
    }

    println!("{schedules} schedules: {:#?}", total.tally);
    assert_eq!(total.failures.len(), 0);
    for what in cases {
        assert!(total.tally.contains_key(what), "no schedule had {what}");
    }
}

#[test]
fn no_late_request_tears_a_transaction_or_stalls_its_producer() {
    let cases = [
        "old_connection",
        "given_up",
        "earlier_unanswered",
        "needs_new_epoch",
        "replica_unheard",
    ];
    check_all(late::run, 4, cases);
}

#[test]
fn a_late_request_tears_a_transaction_if_the_rule_allows_it() {
    for in_group in [false, true] {
        let seeds = (0..SEARCHED).filter(|seed| has_group(*seed) == in_group);
        assert_caught(
            late::run,
            PlantedFault::AllowLateRequests,
            Invariant::NoTornTransaction,
            seeds,
        );
    }
}

#[test]
fn every_schedule_keeps_the_invariants() {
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
        "a successor that races an abort",
        "an abort by a group",
        "an abort of an orphan",
        "an InitProducerId held for a holder",
        "a replica cut off from the coordinator",
        "a replica dismissed",
        "a replica stopped",
        "a crash in a loop",
        "a request that hangs",
        "an append with no response",
    ];
    check_all(
        run,
        1,
        Trigger::ALL.map(Trigger::key).into_iter().chain(rare_cases),
    );
}

#[test]
fn a_seed_gives_the_same_schedule_each_time() {
    assert_eq!(Report::of(run, 0..20), Report::of(run, 0..20));
}

fn a_planted_fault_is_caught(fault: PlantedFault, invariant: Invariant) {
    assert_caught(
        run,
        fault,
        invariant,
        (0..SEARCHED).filter(|seed| !has_group(*seed)),
    );
}

fn a_fault_planted_in_a_group_is_caught(fault: PlantedFault, invariant: Invariant) {
    assert_caught(
        run,
        fault,
        invariant,
        (0..SEARCHED).filter(|seed| has_group(*seed)),
    );
}

fn assert_caught(
    run: Schedule,
    fault: PlantedFault,
    invariant: Invariant,
    seeds: impl Iterator<Item = u64>,
) {
    let failure_at = |seed| Some((seed, run(seed, Some(fault), Trace::Nothing).err()?));
    let found = seeds
        .filter_map(failure_at)
        .find(|(_, failure)| failure.invariant == invariant);
    let (seed, Failure { detail, .. }) = found.expect("no schedule shows the fault");
    println!("{fault:?} breaks {invariant:?} at seed {seed}: {detail}");
    assert_eq!(
        run(seed, None, Trace::Nothing).err(),
        None,
        "without the fault"
    );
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

testbed::cases!(a_fault_planted_in_a_group_is_caught:
    a_lost_replicas_transactions_unlisted(
        crate::PlantedFault::DescribeNoLostHolder,
        crate::Invariant::NoOrphanForgotten
    ),
    a_replica_that_hides_its_connections(
        crate::PlantedFault::DropAnswersEvidence,
        crate::Invariant::NoAbortWithoutEvidence
    ),
    no_hold(
        crate::PlantedFault::ForwardHeldInits,
        crate::Invariant::NoLiveHolderFenced
    )
);
