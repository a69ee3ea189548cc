//! The sweep, which finds the open transactions that meet a trigger.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::triggers::{AppliedRule, was_put_off};
use super::{AbortTask, Pacer, SkippedStraggler, Triggers, dry_runs};
use crate::abort::{AbortCandidate, AbortProgress, MAX_LEAD, SkipReason, TriggerTerms};
use crate::base::{Moment, TransactionalId};
use crate::event::{Event, Subject};
use crate::findings::near_timeout;
use crate::ids::{IdEntry, IdTable, WatchedId};
use crate::liveness::{ConnectionState, Evidence, StallClock};
use crate::peers::Peers;
use crate::policy::{ActivePolicy, Mode, PolicyHash, Trigger};

/// How long a producer must be gone before a transaction that no rule aborts is reported.
const REPORT_AFTER: Duration = Duration::from_secs(5);
/// An id rests no longer than this, so that one whose transaction has ended soon leaves the list.
const LONGEST_REST: Duration = Duration::from_secs(10);
/// The same moment is dated a little differently each time that another replica reports it.
const REPLICATION_LEEWAY: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct StragglerDetector {
    policy: Arc<ActivePolicy>,
    ids: Arc<IdTable>,
    stalls: Arc<StallClock>,
    peers: Arc<Peers>,
    triggers: Arc<Triggers>,
    pacer: Arc<Pacer>,
    watchlist: Mutex<Watchlist>,
}

#[derive(Debug)]
#[must_use]
pub enum SweepEvent {
    /// A transaction is near a threshold. The id has no other abort until this task has been run.
    Candidate(AbortTask),
    /// A transaction seems abandoned, but is left open.
    Skipped(SkippedStraggler),
    Report(Event),
}

/// The ids that may have an open transaction.
#[derive(Debug, Default)]
struct Watchlist {
    watches: Vec<(WatchedId, Rest)>,
    /// The policy under which the rests were computed.
    policy: PolicyHash,
}

/// There can be a hundred thousand open transactions, and most are healthy. The sweep passes over
/// one that cannot meet a trigger before some time, or before a connection closes. A rest that is
/// too long can make an abort late, but never wrong.
#[derive(Debug, Default)]
struct Rest {
    until: Moment,
    /// The producer is not disconnected while this is open.
    connection: Option<Arc<ConnectionState>>,
}

impl Rest {
    fn is_over(&self, now: Moment) -> bool {
        now >= self.until
            || self
                .connection
                .as_ref()
                .is_some_and(|connection| !connection.is_open())
    }
}

impl StragglerDetector {
    pub(crate) fn new(
        policy: Arc<ActivePolicy>,
        ids: Arc<IdTable>,
        stalls: Arc<StallClock>,
        peers: Arc<Peers>,
        triggers: Arc<Triggers>,
        pacer: Arc<Pacer>,
    ) -> Self {
        let watchlist = Mutex::default();
        Self {
            policy,
            ids,
            stalls,
            peers,
            triggers,
            pacer,
            watchlist,
        }
    }

    /// Looks at the open transactions. A gap of over a second between two calls counts as a stall
    /// of the proxy.
    pub fn sweep(&self, now: Moment) -> Vec<SweepEvent> {
        self.stalls.note_sweep(now);
        let Watchlist { watches, policy } = &mut *self.watchlist.lock();
        let (current_policy, may_abort) = (self.policy.hash(), self.peers.is_detector(now));
        let was_reloaded = mem::replace(policy, current_policy) != current_policy;
        watches.extend(
            self.ids
                .take_newly_watched()
                .into_iter()
                .map(|id| (id, Rest::default())),
        );
        let mut events = Vec::new();
        watches.retain_mut(|(WatchedId { id, generation }, rest)| {
            if !was_reloaded && !rest.is_over(now) {
                return true;
            }
            let stays = self.ids.update(id, |entry| {
                if !entry.is_watched_as(*generation) {
                    return false;
                }
                let ended = dry_runs::review(&self.triggers, entry, now).into_iter();
                events.extend(
                    ended.map(|result| SweepEvent::Report(Event::DryRunEnded(Box::new(result)))),
                );
                if may_abort {
                    events.extend(self.examine(id, entry, now));
                    events.extend(self.check_timeout(id, entry, now).map(SweepEvent::Report));
                }
                *rest = self.rest(id, entry, now).unwrap_or_default();
                entry.renew_watch()
            });
            stays.unwrap_or(false)
        });
        watches.shrink_to(2 * watches.len());
        events
    }

    /// Makes a candidate by the trigger that will fire first, or else reports a new reason to skip
    /// the abort.
    fn examine(
        &self,
        id: &TransactionalId,
        entry: &mut IdEntry,
        now: Moment,
    ) -> Option<SweepEvent> {
        if entry.abort_progress() != AbortProgress::Idle
            || !entry.transaction()?.abort().may_try(now)
        {
            return None;
        }
        let rule = self.triggers.rule(id, entry.holder_mut()?)?;
        if rule.has_no_triggers() {
            return report_without_rule(id, entry, now);
        }
        let state = entry.transaction()?.abort();
        let met = Trigger::ALL.map(|trigger| {
            let was_reported = rule.mode == Mode::Observe && state.was_observed(trigger);
            let terms = rule.terms(trigger).filter(|_| !was_reported)?;
            Some((terms, self.triggers.evidence(id, entry, terms, now)?))
        });
        let undoubted = met
            .iter()
            .flatten()
            .filter(|(_, evidence)| evidence.doubt.is_none());
        if let Some((terms, evidence)) =
            undoubted.min_by_key(|(terms, evidence)| evidence.since + terms.after)
            && let Some(task) = self.raise(id, entry, *terms, evidence.since, now)
        {
            return Some(SweepEvent::Candidate(task));
        }
        met.into_iter()
            .flatten()
            .find_map(|(terms, evidence)| report_doubt(id, entry, rule, terms, evidence, now))
    }

    /// Gives `None` if it is too early.
    fn raise(
        &self,
        id: &TransactionalId,
        entry: &mut IdEntry,
        terms: TriggerTerms,
        since: Moment,
        now: Moment,
    ) -> Option<AbortTask> {
        // The producer may have moved to another proxy. Sampling its writes now saves a whole
        // threshold later.
        let wants_sample = matches!(terms.trigger, Trigger::Silent | Trigger::NoWrites)
            && !entry.holder()?.liveness().is_connected()
            && !entry.transaction()?.abort().was_sampled_early();
        if wants_sample {
            entry.transaction_mut()?.abort_mut().note_early_sample();
        } else if now < terms.candidate_from(since) {
            return None;
        }
        let candidate = candidate(id, entry, terms, since, now)?;
        entry.set_abort_progress(AbortProgress::Verifying);
        Some(AbortTask::new(
            candidate,
            &self.ids,
            &self.triggers,
            &self.pacer,
            &self.peers,
        ))
    }

    fn check_timeout(
        &self,
        id: &TransactionalId,
        entry: &mut IdEntry,
        now: Moment,
    ) -> Option<Event> {
        let holder = entry.holder_mut()?;
        let finding = near_timeout::check(holder, now)?;
        let matched = self.policy.matched_rule(holder.identity(), Some(id));
        Some(Event::Finding(
            Subject::new(holder.identity(), Some(id), matched),
            Box::new(finding),
        ))
    }

    /// Says how long the sweep can find nothing in this entry. A trigger's clock can only restart,
    /// so no threshold passes earlier than it now seems to. Gives `None` if the next sweep must
    /// look again.
    fn rest(&self, id: &TransactionalId, entry: &mut IdEntry, now: Moment) -> Option<Rest> {
        if entry.abort_progress() != AbortProgress::Idle || entry.has_dry_runs() {
            return None;
        }
        let rule = self.triggers.rule(id, entry.holder_mut()?)?;
        let holder = entry.holder()?;
        let is_decided = rule.has_no_triggers() || entry.transaction()?.abort().is_left_alone();
        let connection = holder.liveness().open_connections().next().cloned();
        let mut until = match connection {
            Some(_) => now + LONGEST_REST,
            None if is_decided => now + MAX_LEAD / 2,
            None => return None,
        };
        until = near_timeout::next_check(holder, now).map_or(until, |at| at.min(until));
        for trigger in Trigger::ALL {
            if trigger == Trigger::Disconnected && connection.is_some() {
                continue;
            }
            // The holder's next transaction may open at once, under the holder's present rule.
            if let Some(after) = holder.rule().thresholds()[trigger] {
                let next = TriggerTerms {
                    trigger,
                    after,
                    mode: rule.mode,
                };
                until = until.min(now + after - next.lead());
            }
            if let Some(terms) = rule.terms(trigger).filter(|_| !is_decided) {
                let Evidence { since, .. } = self.triggers.evidence(id, entry, terms, now)?;
                // Past its time, only a doubt protects the transaction, and a doubt may lift at any
                // moment.
                until = until.min(terms.candidate_from(since).max(now + terms.lead() / 4));
            }
        }
        Some(Rest { until, connection })
    }
}

/// Reports the doubt that keeps one trigger from firing.
fn report_doubt(
    id: &TransactionalId,
    entry: &mut IdEntry,
    rule: AppliedRule,
    terms: TriggerTerms,
    Evidence { since, doubt }: Evidence,
    now: Moment,
) -> Option<SweepEvent> {
    let holder = entry.holder()?;
    let reason = match doubt {
        _ if terms.trigger == Trigger::Disconnected => doubt?,
        // For a producer with no connection, the `disconnected` trigger has all that there is to
        // say.
        _ if rule.terms(Trigger::Disconnected).is_some() && !holder.liveness().is_connected() => {
            return None;
        }
        Some(doubt) if now >= since + terms.after => doubt,
        None if was_put_off(holder, terms, since) => SkipReason::ClockRestarted,
        Some(_) | None => return None,
    };
    report_once(id, entry, terms, since, reason, now)
}

/// Reports a transaction whose producer is gone, and that no rule aborts. It blocks consumers all
/// the same.
fn report_without_rule(
    id: &TransactionalId,
    entry: &mut IdEntry,
    now: Moment,
) -> Option<SweepEvent> {
    let (holder, open) = (entry.holder()?, entry.transaction()?);
    let since = holder
        .liveness()
        .absent_since()
        .filter(|at| now.since(*at) >= REPORT_AFTER)?;
    let reason = match open.rule().commits_late() || holder.rule().commits_late() {
        true => SkipReason::CommitsLate,
        false => SkipReason::NoRule,
    };
    let terms = TriggerTerms {
        trigger: Trigger::Disconnected,
        after: REPORT_AFTER,
        mode: holder.rule().rule.mode,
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
) -> Option<SweepEvent> {
    if !entry
        .transaction_mut()?
        .abort_mut()
        .report_once(reason.name())
    {
        return None;
    }
    let candidate = candidate(id, entry, terms, since, now)?;
    Some(SweepEvent::Skipped(SkippedStraggler { candidate, reason }))
}

fn candidate(
    id: &TransactionalId,
    entry: &IdEntry,
    terms: TriggerTerms,
    since: Moment,
    now: Moment,
) -> Option<AbortCandidate> {
    let holder = entry.holder()?;
    Some(AbortCandidate {
        id: id.clone(),
        producer: holder.producer(),
        client: holder.identity().clone(),
        rule: Arc::clone(&holder.rule().rule),
        policy: holder.rule().policy,
        terms,
        since,
        key: entry.transaction_key()?,
        opened_at: entry.transaction()?.opened_at(),
        raised_at: now,
        leeway: REPLICATION_LEEWAY * holder.liveness().in_group().into(),
    })
}
