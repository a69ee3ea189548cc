//! Says which triggers apply to an open transaction, and how long it has met each of them.
//!
//! The `liveness` module knows the producer's connections. This adds what that module does not
//! know: the policy, the proxy's own trouble, and whether an abort could lose data.

use std::sync::Arc;

use crate::abort::{AbortCandidate, SkipReason, TriggerTerms, Trouble};
use crate::base::{Moment, TransactionalId};
use crate::ids::{Holder, IdEntry, IdFamilies, Transaction};
use crate::liveness::{ObservedProducer, StallClock};
use crate::peers::Peers;
use crate::policy::{ActivePolicy, Mode, Thresholds, Trigger};

#[derive(Debug)]
pub struct Triggers {
    policy: Arc<ActivePolicy>,
    families: Arc<IdFamilies>,
    stalls: Arc<StallClock>,
    peers: Arc<Peers>,
}

/// How long one open transaction has met one trigger.
#[derive(Clone, Debug)]
pub(super) struct TriggerClock {
    /// When the clock started.
    pub since: Moment,
    /// When it would have started, had there been no trouble.
    pub own_since: Moment,
    /// The last trouble, which has restarted the clock if `since` is later than `own_since`.
    pub trouble: Trouble,
    pub is_host_lost: bool,
    /// The silence proves nothing, because the producer has never had a heartbeat.
    pub lacks_heartbeat: bool,
    /// Why the transaction must not be aborted, however long the clock runs.
    pub doubt: Option<SkipReason>,
}

impl TriggerClock {
    /// Whether trouble has restarted the clock after the threshold would have passed.
    pub fn was_put_off(&self, terms: TriggerTerms) -> bool {
        self.since >= self.own_since + terms.after
    }
}

/// The thresholds and the mode for one open transaction.
#[derive(Clone, Copy)]
pub(super) struct AppliedRule {
    thresholds: Thresholds,
    pub mode: Mode,
}

impl AppliedRule {
    /// Gives `None` for a trigger that is off.
    pub fn terms(self, trigger: Trigger) -> Option<TriggerTerms> {
        let (after, mode) = (self.thresholds[trigger]?, self.mode);
        Some(TriggerTerms {
            trigger,
            after,
            mode,
        })
    }

    pub fn has_no_triggers(self) -> bool {
        self.thresholds.is_empty()
    }
}

impl Triggers {
    pub fn new(
        policy: Arc<ActivePolicy>,
        families: Arc<IdFamilies>,
        stalls: Arc<StallClock>,
        peers: Arc<Peers>,
    ) -> Self {
        Self {
            policy,
            families,
            stalls,
            peers,
        }
    }

    /// The milder of the rule under which the transaction opened and the rule of now. A reload
    /// therefore never aborts a transaction that was within the limits when it opened.
    pub(super) fn rule(&self, id: &TransactionalId, holder: &mut Holder) -> Option<AppliedRule> {
        holder.renew_rule(id, &self.policy);
        let (then, now) = (holder.transaction()?.rule(), holder.rule());
        let mode = match self.policy.abort_mode(&then.rule, holder.identity()) {
            Mode::Observe => Mode::Observe,
            Mode::Enforce => self.policy.abort_mode(&now.rule, holder.identity()),
        };
        let (then, now) = (then.thresholds(), now.thresholds());
        let thresholds = Thresholds::from_fn(|trigger| Some(then[trigger]?.max(now[trigger]?)));
        Some(AppliedRule { thresholds, mode })
    }

    /// Gives `None` while the trigger is not met, or a request that bears on it is with a broker.
    pub(super) fn clock(
        &self,
        id: &TransactionalId,
        entry: &IdEntry,
        observed: &ObservedProducer,
        terms: TriggerTerms,
    ) -> Option<TriggerClock> {
        let (holder, open, trigger) = (entry.holder()?, entry.transaction()?, terms.trigger);
        let evidence = observed.evidence(trigger, terms.after)?;
        let mut own_since = evidence.since.max(open.earliest_clock(trigger));
        if observed.may_have_ended_unseen(open.opened_at()) {
            own_since = own_since.max(open.touched_at());
        }
        let (troubled_at, trouble) = self
            .last_trouble(holder)
            .max((
                observed.unseen_until(trigger, terms.after),
                Trouble::Replicas,
            ))
            .max((evidence.hindered_at, Trouble::Cluster));

        let scope = open
            .rule()
            .rule
            .scope_of(trigger)
            .min(holder.rule().rule.scope_of(trigger));
        let may_lose_data = self
            .families
            .committer_of_holder(id, holder)
            .skip_reason(scope);
        let is_retrying = matches!(trigger, Trigger::NoWrites | Trigger::Open)
            && observed.is_connected()
            && self
                .families
                .may_be_retry(holder.identity(), id, open.opened_at());
        // If the coordinator was out of reach too, the network that failed may be the proxy's own.
        let is_own_outage = evidence.is_host_lost && open.abort().coordinator_lost_at() > own_since;
        Some(TriggerClock {
            since: own_since.max(troubled_at),
            own_since,
            trouble,
            is_host_lost: evidence.is_host_lost,
            lacks_heartbeat: evidence.doubt == Some(SkipReason::NoHeartbeat)
                && !observed.has_pushed(),
            doubt: may_lose_data
                .or(is_retrying.then_some(SkipReason::Retrying))
                .or(open
                    .may_be_anothers(observed.may_have_committed_unseen(terms.after))
                    .then_some(SkipReason::ReplicaLost))
                .or(evidence.doubt)
                .or(is_own_outage.then_some(SkipReason::NotClosedByClient)),
        })
    }

    /// The last trouble that restarted every trigger's clock for this holder.
    pub(super) fn last_trouble(&self, holder: &Holder) -> (Moment, Trouble) {
        let answers = holder.peers().and_then(|peers| peers.answers());
        let troubled_at = answers.map(|answers| answers.troubled_at);
        let restarted_at = holder.transaction().map(Transaction::restarted_at);
        self.stalls
            .last_trouble_for(holder.identity().source)
            .max((troubled_at.unwrap_or_default(), Trouble::Replicas))
            .max((restarted_at.unwrap_or_default(), Trouble::Coordinator))
    }

    /// Whether all that made the candidate still holds: the same transaction, rule and clock, and
    /// no doubt.
    pub(super) fn still_met(
        &self,
        candidate: &AbortCandidate,
        entry: &mut IdEntry,
        now: Moment,
    ) -> bool {
        let AbortCandidate { id, terms, .. } = candidate;
        let rule = entry
            .holder_of(candidate)
            .and_then(|holder| self.rule(id, holder));
        let is_same = |clock: TriggerClock| clock.doubt.is_none() && clock.since == candidate.since;
        rule.and_then(|rule| rule.terms(terms.trigger)) == Some(*terms)
            && !self.is_stalled(now)
            && !entry.has_manual_abort()
            && self.sees_all(entry, now)
            && (self.observe(id, entry, now))
                .and_then(|observed| self.clock(id, entry, &observed, *terms))
                .is_some_and(is_same)
    }

    pub(super) fn observe(
        &self,
        id: &TransactionalId,
        entry: &IdEntry,
        now: Moment,
    ) -> Option<ObservedProducer> {
        entry.observe(id, &self.stalls, now)
    }

    /// Whether the entry has what every replica has seen. A proxy that runs alone always has.
    pub(super) fn sees_all(&self, entry: &IdEntry, now: Moment) -> bool {
        !self.peers.in_group()
            || (entry.answers()).is_some_and(|answers| {
                answers.are_complete && self.peers.is_whole(answers.asked_at, now)
            })
    }

    /// While the proxy is stalled, it may have signs of life that it has not read yet.
    pub(super) fn is_stalled(&self, now: Moment) -> bool {
        self.stalls.is_stalled(now)
    }
}
