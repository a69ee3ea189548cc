//! The sweep's look at the transactions that observe mode would have aborted.

use std::mem;
use std::time::Duration;

use super::Triggers;
use crate::abort::{DryRun, DryRunOutcome, DryRunResult};
use crate::base::{Moment, TransactionalId};
use crate::ids::IdEntry;
use crate::peers::Peers;

/// The other replicas are asked about a dry run at most this often, and less often as it ages.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(500);

/// Takes out the dry runs whose transaction has ended, and gives their results.
pub(super) fn review(
    triggers: &Triggers,
    peers: &Peers,
    id: &TransactionalId,
    entry: &mut IdEntry,
    now: Moment,
) -> Vec<DryRunResult> {
    let mut results = Vec::new();
    for mut dry_run in mem::take(entry.dry_runs_mut()) {
        let outcome = match dry_run.end() {
            None if awaits_answers(peers, id, entry, &mut dry_run, now) => None,
            None => outcome(triggers, entry, &mut dry_run, now),
            end => end,
        };
        match outcome {
            Some(outcome) => results.push(dry_run.finish(outcome)),
            None => entry.dry_runs_mut().push(dry_run),
        }
    }
    results
}

/// In a group, the producer's signs of life and its EndTxn may pass any replica. So a dry run moves
/// on only with each round of answers.
fn awaits_answers(
    peers: &Peers,
    id: &TransactionalId,
    entry: &mut IdEntry,
    dry_run: &mut DryRun,
    now: Moment,
) -> bool {
    let has_answers = entry.has_answers_since(dry_run.reviewed_at());
    let is_followed = entry.transaction_key() == Some(dry_run.candidate().key);
    // Answers from before this replica saw the transaction end may lack its EndTxn.
    if has_answers && (is_followed || dry_run.note_gone(now)) {
        return false;
    }
    let Some(view) = entry.peers_mut() else {
        return false;
    };
    let interval = SHORTEST_INTERVAL.max(now.since(dry_run.candidate().raised_at) / 20);
    if now.since(view.looked_at)
        < if is_followed {
            interval
        } else {
            SHORTEST_INTERVAL
        }
    {
        return true;
    }
    view.looked_at = now;
    peers.look(id, now)
}

/// Gives `None` while the transaction is open.
fn outcome(
    triggers: &Triggers,
    entry: &IdEntry,
    dry_run: &mut DryRun,
    now: Moment,
) -> Option<DryRunOutcome> {
    let candidate = dry_run.candidate();
    if (entry.holder()).is_none_or(|holder| holder.producer() != candidate.producer) {
        return Some(DryRunOutcome::Replaced);
    }
    if entry.transaction_key() != Some(candidate.key) {
        return Some(DryRunOutcome::Expired);
    }
    let observed = triggers.observe(&candidate.id, entry, now)?;
    let clock = triggers.clock(&candidate.id, entry, &observed, candidate.terms);
    let undoubted = clock.filter(|clock| clock.doubt.is_none());
    dry_run.note_open(undoubted.map(|clock| clock.since), now);
    None
}
