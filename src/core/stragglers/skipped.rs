//! Finds the stragglers that the sweep leaves open, so that each is reported with the reason.

use std::time::Duration;

use super::Triggers;
use super::triggers::TriggerClock;
use crate::abort::{AbortCandidate, AbortProgress, Description, SkipReason, TriggerTerms, Trouble};
use crate::base::{Moment, TransactionalId};
use crate::event::{AbortReport, Event};
use crate::ids::IdEntry;
use crate::liveness::ObservedProducer;
use crate::policy::Trigger;

/// How long a producer must be gone before a transaction that no rule aborts is reported.
pub(super) const REPORT_AFTER: Duration = Duration::from_secs(5);
/// After a stall, a healthy producer's signs of life are read within this time.
const CATCHING_UP: Duration = Duration::from_millis(500);

/// The triggers that a transaction meets, each with its clock.
type Met = [Option<(TriggerTerms, TriggerClock)>];

#[derive(Debug)]
pub struct SkippedStraggler {
    pub candidate: AbortCandidate,
    pub reason: SkipReason,
}

impl SkippedStraggler {
    /// The coordinator's `description` adds the partitions that the transaction blocks. Gives
    /// `None` if the description shows that the transaction has ended.
    pub fn into_event(self, description: Option<Description>) -> Option<Event> {
        let partitions = match description {
            Some(found) if found.check(self.candidate.producer) == Err(SkipReason::NotOngoing) => {
                return None;
            }
            Some(found) => found.partitions,
            None => Vec::new(),
        };
        Some(Event::Abort(Box::new(AbortReport {
            candidate: self.candidate,
            outcome: self.reason.into(),
            partitions,
        })))
    }
}

/// Finds a doubt that keeps a trigger from firing.
pub(super) fn in_doubt(
    id: &TransactionalId,
    entry: &mut IdEntry,
    observed: &ObservedProducer,
    met: &Met,
    now: Moment,
) -> Option<SkippedStraggler> {
    // Once a producer meets the `disconnected` trigger, the other triggers' doubts go unreported.
    let is_gone = entry
        .transaction()?
        .abort()
        .was_observed(Trigger::Disconnected)
        || met
            .iter()
            .flatten()
            .any(|(terms, _)| terms.trigger == Trigger::Disconnected);
    met.iter().flatten().find_map(|(terms, clock)| {
        let doubt = clock.doubt.clone()?;
        let is_overdue = now >= clock.own_since + terms.after;
        let is_due = match terms.trigger {
            // A look-alike often shows within moments that it is something else, and a producer that is
            // still connected that it is alive.
            Trigger::Disconnected => {
                is_overdue || doubt != SkipReason::LookAlike && !observed.is_connected()
            }
            _ => {
                is_overdue
                    && !is_gone
                    && (clock.since == clock.own_since || now >= clock.since + CATCHING_UP)
            }
        };
        is_due.then(|| report_once(id, entry, *terms, clock.since, doubt, now))?
    })
}

/// Finds trouble that has restarted a clock after its threshold would have passed. Trouble that
/// never ends would otherwise keep a transaction from being aborted, and also from being reported.
pub(super) fn put_off(
    id: &TransactionalId,
    entry: &mut IdEntry,
    met: &Met,
    now: Moment,
) -> Option<SkippedStraggler> {
    let found = met
        .iter()
        .flatten()
        .find(|(terms, clock)| clock.was_put_off(*terms));
    let lasted = entry
        .transaction_mut()?
        .abort_mut()
        .note_put_off(found.is_some(), now);
    let (terms, clock) = found.filter(|_| lasted >= CATCHING_UP)?;
    let reason = clock
        .doubt
        .clone()
        .unwrap_or(SkipReason::ClockRestarted(clock.trouble));
    report_once(id, entry, *terms, clock.since, reason, now)
}

/// Finds a transaction that is far past `abort_open_after`, and of which nothing has been said. Its
/// abort may be called off at each attempt, or all aborts may be paused.
pub(super) fn overdue(
    triggers: &Triggers,
    id: &TransactionalId,
    entry: &mut IdEntry,
    now: Moment,
) -> Option<SkippedStraggler> {
    let terms = triggers
        .rule(id, entry.holder_mut()?)?
        .terms(Trigger::Open)?;
    let (opened_at, state) = (entry.opened_at()?, entry.transaction()?.abort());
    let is_overdue = now >= opened_at + terms.after * 2 + REPORT_AFTER;
    if !is_overdue || state.was_reported() || entry.abort_progress() == AbortProgress::Sending {
        return None;
    }
    let trouble = match triggers.last_trouble(entry.holder()?) {
        _ if !triggers.sees_all(entry, now) => Trouble::Replicas,
        (at, trouble) if at + terms.after > now => trouble,
        _ => Trouble::Coordinator,
    };
    report_once(
        id,
        entry,
        terms,
        opened_at,
        SkipReason::ClockRestarted(trouble),
        now,
    )
}

/// Finds a transaction whose producer is gone, and that no rule aborts. It blocks consumers all the
/// same.
pub(super) fn without_rule(
    id: &TransactionalId,
    entry: &mut IdEntry,
    observed: &ObservedProducer,
    now: Moment,
) -> Option<SkippedStraggler> {
    let (holder, open) = (entry.holder()?, entry.transaction()?);
    let since = observed
        .absent_since()
        .filter(|at| now.since(*at) >= REPORT_AFTER)?;
    let reason = match open.rule().commits_late() || holder.rule().commits_late() {
        true => SkipReason::CommitsLate,
        false => SkipReason::NoRule,
    };
    let terms = TriggerTerms {
        trigger: Trigger::Disconnected,
        after: REPORT_AFTER,
        mode: holder.rule().rule.abort_mode(),
    };
    report_once(id, entry, terms, since, reason, now)
}

/// Each reason is reported once for each transaction.
fn report_once(
    id: &TransactionalId,
    entry: &mut IdEntry,
    terms: TriggerTerms,
    since: Moment,
    reason: SkipReason,
    now: Moment,
) -> Option<SkippedStraggler> {
    if !entry
        .transaction_mut()?
        .abort_mut()
        .report_once(reason.name())
    {
        return None;
    }
    let candidate = entry.candidate(id, terms, since, now)?;
    Some(SkippedStraggler { candidate, reason })
}
