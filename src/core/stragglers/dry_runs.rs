//! The sweep's look at the transactions that observe mode would have aborted.

use std::mem;

use super::Triggers;
use crate::abort::{DryRun, DryRunOutcome, DryRunResult};
use crate::base::Moment;
use crate::ids::IdEntry;
use crate::peers::REPLICATION_DELAY;

/// Takes out the dry runs whose transaction has ended, and gives their results.
pub(super) fn review(triggers: &Triggers, entry: &mut IdEntry, now: Moment) -> Vec<DryRunResult> {
    let mut results = Vec::new();
    for mut dry_run in mem::take(entry.dry_runs_mut()) {
        match outcome(triggers, entry, &mut dry_run, now) {
            Some(outcome) => results.push(dry_run.finish(outcome)),
            None => entry.dry_runs_mut().push(dry_run),
        }
    }
    results
}

/// Gives `None` while the outcome is not known.
fn outcome(
    triggers: &Triggers,
    entry: &IdEntry,
    dry_run: &mut DryRun,
    now: Moment,
) -> Option<DryRunOutcome> {
    if let Some(outcome) = dry_run.end() {
        return Some(outcome);
    }
    let (candidate, holder) = (dry_run.candidate(), entry.holder());
    let outcome = if holder.is_none_or(|holder| holder.producer() != candidate.producer) {
        DryRunOutcome::Replaced
    } else if entry
        .transaction()
        .is_none_or(|open| open.opened_at() != candidate.opened_at)
    {
        DryRunOutcome::Expired
    } else {
        let clock = triggers.clock(&candidate.id, entry, candidate.terms, now);
        let undoubted = clock.filter(|clock| clock.doubt.is_none());
        dry_run.note_open(undoubted.map(|clock| clock.since), now);
        return None;
    };
    // The producer's EndTxn may have passed another replica, which has yet to report it.
    let may_be_reported = holder.is_some_and(|holder| holder.liveness().in_group())
        && now.since(dry_run.last_seen_open()) < REPLICATION_DELAY;
    (!may_be_reported).then_some(outcome)
}
