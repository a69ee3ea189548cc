//! The real `hygiene` code in fake time, against a model coordinator and model clients.
//!
//! `SCHEDULES` sets how many seeds are run. `SEED` runs that one alone, and prints its story.

mod broker;
mod client;
mod connection;
mod proxy;
mod referee;
mod rule;
mod schedule;
mod time;
mod world;

use std::collections::BTreeMap;
use std::env;
use std::thread::{self, available_parallelism};

use fencepost_core::policy::Trigger;

use referee::{Promise, Violation};
use schedule::{Tally, run};
use world::Plant;

const SCHEDULES: u64 = 3_000;

fn number_in(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().expect(variable))
}

/// What happened in some schedules, and the seeds that broke a promise.
#[derive(Debug, Default, PartialEq)]
struct Report {
    tally: Tally,
    broken: BTreeMap<u64, Violation>,
}

impl Report {
    fn of(seeds: impl Iterator<Item = u64>) -> Self {
        let mut report = Self::default();
        for seed in seeds {
            match run(seed, None, false) {
                Ok(tally) => report.count(tally),
                Err(violation) => drop(report.broken.insert(seed, violation)),
            }
        }
        report
    }

    fn count(&mut self, tally: Tally) {
        for (what, count) in tally {
            *self.tally.entry(what).or_default() += count;
        }
    }
}

#[test]
fn every_schedule_keeps_the_promises() {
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
        total.count(report.tally);
        total.broken.append(&mut report.broken);
    }

    println!("{schedules} schedules: {:#?}", total.tally);
    for (seed, (promise, account)) in total.broken.iter().take(20) {
        println!("SEED={seed} breaks {promise:?}: {account}");
    }
    assert_eq!(total.broken.len(), 0);
    let races = [
        "a start held behind an abort",
        "an abort that came second",
        "an abort that arrives late",
        "idle connections reaped",
        "hindsight",
    ];
    for what in Trigger::ALL.map(Trigger::key).iter().chain(&races) {
        assert!(total.tally.contains_key(what), "no schedule had {what}");
    }
}

#[test]
fn a_seed_gives_the_same_schedule_each_time() {
    assert_eq!(Report::of(0..20), Report::of(0..20));
}

fn a_planted_fault_is_caught(plant: Plant, promise: Promise) {
    let breaks = |seed| Some((seed, run(seed, Some(plant), false).err()?));
    let found = (0..SCHEDULES)
        .filter_map(breaks)
        .find(|(_, it)| it.0 == promise);
    let (seed, (_, account)) = found.expect("no schedule shows it");
    println!("{plant:?} breaks {promise:?} at seed {seed}: {account}");
}
testbed::cases!(a_planted_fault_is_caught:
    end_txn_v3(crate::Plant::AbortWithEndTxnV3, crate::Promise::NoTornTransaction),
    no_second_describe(crate::Plant::SkipTheSecondDescribe, crate::Promise::NoAbortWithoutEvidence),
    a_second_abort(crate::Plant::SendTheAbortAgain, crate::Promise::NoAbortWithoutEvidence),
    no_hold(crate::Plant::LetSuccessorsPass, crate::Promise::NoAbortWithoutEvidence),
    a_cut_blamed_on_the_client(crate::Plant::BlameTheClientForACut, crate::Promise::NoAbortWithoutEvidence),
    missed_heartbeats(crate::Plant::MissHeartbeats, crate::Promise::EveryStragglerInTime));
