//! The sweep, which finds the open transactions that meet a trigger.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::rest::{Rest, Turn};
use super::triggers::TriggerClock;
use super::{AbortTask, Pacer, SkippedStraggler, Triggers, dry_runs, skipped, suspicion};
use crate::abort::{AbortCandidate, AbortProgress, MAX_LEAD, TriggerTerms};
use crate::base::{Moment, TransactionalId};
use crate::event::{Event, Subject};
use crate::findings::near_timeout;
use crate::ids::{IdEntry, IdTable, WatchedId};
use crate::liveness::{ObservedProducer, StallClock};
use crate::peers::{Peers, ReplicaId};
use crate::policy::{ActivePolicy, Mode, PolicyHash, Trigger};

/// An id rests no longer than this, so that one whose transaction has ended soon leaves the list.
const LONGEST_REST: Duration = Duration::from_secs(10);
/// The rest of an id about which the other replicas have just answered.
const ANSWERED_REST: Duration = Duration::from_millis(400);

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
        let current_policy = self.policy.hash();
        let was_reloaded = mem::replace(policy, current_policy) != current_policy;
        watches.extend(
            self.ids
                .take_newly_watched()
                .into_iter()
                .map(|id| (id, Rest::default())),
        );
        let (mut events, mut turn) = (Vec::new(), Turn::new(&self.peers, now));
        watches.retain_mut(|(WatchedId { id, number }, rest)| {
            if !was_reloaded && !turn.takes(rest) {
                return true;
            }
            let stays = self.ids.update(id, |entry| {
                if !entry.is_watched_as(*number) {
                    return false;
                }
                let ended =
                    dry_runs::review(&self.triggers, &self.peers, id, entry, now).into_iter();
                events.extend(
                    ended.map(|result| SweepEvent::Report(Event::DryRunEnded(Box::new(result)))),
                );
                let next_rest = match self.peers.own() {
                    Some(own) => self.look_in_group(own, id, entry, &mut events, now),
                    None => self.look_alone(id, entry, &mut events, now),
                };
                *rest = next_rest.unwrap_or_default();
                entry.renew_watch()
            });
            stays.unwrap_or(false)
        });
        watches.shrink_to(2 * watches.len());
        events
    }

    /// Gives `None` if the next sweep must look again.
    fn look_alone(
        &self,
        id: &TransactionalId,
        entry: &mut IdEntry,
        events: &mut Vec<SweepEvent>,
        now: Moment,
    ) -> Option<Rest> {
        let observed = entry.observe(id, &self.stalls, now)?;
        self.decide(id, entry, &observed, events, now);
        self.rest(id, entry, &observed, now)
    }

    /// A replica decides only while it has fresh answers to a question of its own.
    fn look_in_group(
        &self,
        own: ReplicaId,
        id: &TransactionalId,
        entry: &mut IdEntry,
        events: &mut Vec<SweepEvent>,
        now: Moment,
    ) -> Option<Rest> {
        entry.drop_old_answers(now);
        entry.holder_mut()?.renew_rule(id, &self.policy);
        let mut until = now + LONGEST_REST;
        if entry.peers()?.duties.is_asker(own) && self.triggers.sees_all(entry, now) {
            let observed = entry.observe(id, &self.stalls, now)?;
            self.decide(id, entry, &observed, events, now);
            suspicion::plan_retries(&self.triggers, id, entry, &observed, now);
            until = now + ANSWERED_REST;
        } else if !self.peers.is_whole(now, now) && entry.holder()?.has_own_transaction() {
            events
                .extend(skipped::overdue(&self.triggers, id, entry, now).map(SweepEvent::Skipped));
        }
        if entry.abort_progress() != AbortProgress::Idle {
            return None;
        }
        let local = entry.observe_own_signs(&self.stalls, now)?;
        let next = suspicion::ask_if_due(&self.peers, own, id, entry, &local, now)?;
        (!entry.has_dry_runs()).then_some(Rest {
            until: next.at.map_or(until, |next| next.min(until)),
            waits_as: next.waits_as,
            connection: entry.holder()?.liveness().any_open_connection().cloned(),
        })
    }

    /// Decides by all that any replica has seen.
    fn decide(
        &self,
        id: &TransactionalId,
        entry: &mut IdEntry,
        observed: &ObservedProducer,
        events: &mut Vec<SweepEvent>,
        now: Moment,
    ) {
        events.extend(self.examine(id, entry, observed, now));
        events.extend(
            self.check_timeout(id, entry, observed, now)
                .map(SweepEvent::Report),
        );
        events.extend(skipped::overdue(&self.triggers, id, entry, now).map(SweepEvent::Skipped));
    }

    /// Makes a candidate by the trigger that will fire first, or else reports a new reason to skip
    /// the abort.
    fn examine(
        &self,
        id: &TransactionalId,
        entry: &mut IdEntry,
        observed: &ObservedProducer,
        now: Moment,
    ) -> Option<SweepEvent> {
        if entry.abort_progress() != AbortProgress::Idle
            || entry.has_manual_abort()
            || !entry.transaction()?.abort().may_try(now)
        {
            return None;
        }
        let rule = self.triggers.rule(id, entry.holder_mut()?)?;
        if rule.has_no_triggers() {
            return skipped::without_rule(id, entry, observed, now).map(SweepEvent::Skipped);
        }
        let state = entry.transaction()?.abort();
        let met = Trigger::ALL.map(|trigger| {
            let was_reported = rule.mode == Mode::Observe && state.was_observed(trigger);
            let terms = rule.terms(trigger).filter(|_| !was_reported)?;
            Some((terms, self.triggers.clock(id, entry, observed, terms)?))
        });
        // Trouble that keeps coming back calls off one candidate after another, so this comes first.
        if let Some(straggler) = skipped::put_off(id, entry, &met, now) {
            return Some(SweepEvent::Skipped(straggler));
        }
        let state = entry.transaction()?.abort();
        let undoubted = (met.iter().flatten())
            .filter(|(terms, clock)| clock.doubt.is_none() && state.may_try_by(terms.trigger, now));
        if let Some((terms, clock)) =
            undoubted.min_by_key(|(terms, clock)| clock.since + terms.after)
            && let Some(task) = self.raise(id, entry, observed, *terms, clock, now)
        {
            return Some(SweepEvent::Candidate(task));
        }
        skipped::in_doubt(id, entry, observed, &met, now).map(SweepEvent::Skipped)
    }

    /// Gives `None` if it is too early.
    fn raise(
        &self,
        id: &TransactionalId,
        entry: &mut IdEntry,
        observed: &ObservedProducer,
        terms: TriggerTerms,
        clock: &TriggerClock,
        now: Moment,
    ) -> Option<AbortTask> {
        // The producer may have moved to another proxy. Sampling its writes now saves a whole
        // threshold later.
        let lost_at = observed.cut_by_loss().map(|lost| lost.ended_at);
        let last_write_at = lost_at.unwrap_or(observed.last_work());
        let wants_sample = matches!(terms.trigger, Trigger::Silent | Trigger::NoWrites)
            && (!observed.is_connected() || observed.unexplained_loss().is_some())
            && entry.transaction()?.abort().sampled_early_at() <= last_write_at;
        if wants_sample {
            entry.transaction_mut()?.abort_mut().note_early_sample(now);
        } else if now < terms.candidate_from(clock.since) {
            return None;
        }
        let candidate = AbortCandidate {
            is_host_lost: clock.is_host_lost,
            ..entry.candidate(id, terms, clock.since, now)?
        };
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
        observed: &ObservedProducer,
        now: Moment,
    ) -> Option<Event> {
        let holder = entry.holder_mut()?;
        let finding = near_timeout::check(holder, observed.last_work(), now)?;
        let matched = self.policy.matched_rule(holder.identity(), Some(id));
        Some(Event::Finding(
            Subject::new(holder.identity(), Some(id), matched),
            Box::new(finding),
        ))
    }

    /// Says how long the sweep can find nothing in this entry. A trigger's clock can only restart,
    /// so no threshold passes earlier than it now seems to. Gives `None` if the next sweep must
    /// look again.
    fn rest(
        &self,
        id: &TransactionalId,
        entry: &mut IdEntry,
        observed: &ObservedProducer,
        now: Moment,
    ) -> Option<Rest> {
        if entry.abort_progress() != AbortProgress::Idle || entry.has_dry_runs() {
            return None;
        }
        let rule = self.triggers.rule(id, entry.holder_mut()?)?;
        let holder = entry.holder()?;
        let is_decided = rule.has_no_triggers() || entry.transaction()?.abort().is_left_alone();
        let connection = holder.liveness().any_open_connection().cloned();
        let mut until = match connection {
            Some(_) => now + LONGEST_REST,
            None => now + MAX_LEAD / 2,
        };
        let checks = [
            near_timeout::next_check(holder, now),
            entry.transaction()?.abort().next_retry(now),
        ];
        until = checks.into_iter().flatten().fold(until, Moment::min);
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
                let clock = self.triggers.clock(id, entry, observed, terms)?;
                let state = entry.transaction()?.abort();
                let is_reported =
                    (clock.doubt).is_some_and(|doubt| state.has_reported(doubt.name()));
                // A first heartbeat would restart the clock, and a lost host would close the connection.
                if clock.lacks_heartbeat && is_reported && connection.is_some() {
                    continue;
                }
                let since = clock.own_since;
                // Past its time, only a doubt or trouble protects the transaction, and either may
                // end at any moment.
                until = until.min(terms.candidate_from(since).max(now + terms.lead() / 4));
            }
        }
        Some(Rest {
            until,
            connection,
            waits_as: None,
        })
    }
}
