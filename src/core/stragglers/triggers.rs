//! Says which triggers apply to an open transaction, and how long it has met each of them.
//!
//! The `liveness` module knows the producer's connections. This adds what that module does not
//! know: the policy, the proxy's own trouble, and whether an abort could lose data.

use std::sync::Arc;

use crate::abort::{AbortCandidate, SkipReason, TriggerTerms};
use crate::base::{Moment, TransactionalId};
use crate::ids::{Holder, IdEntry, IdFamilies};
use crate::liveness::{Evidence, StallClock};
use crate::peers::Peers;
use crate::policy::{ActivePolicy, Mode, Thresholds, Trigger};

#[derive(Debug)]
pub struct Triggers {
    policy: Arc<ActivePolicy>,
    families: Arc<IdFamilies>,
    stalls: Arc<StallClock>,
    peers: Arc<Peers>,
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
    pub(super) fn evidence(
        &self,
        id: &TransactionalId,
        entry: &IdEntry,
        terms: TriggerTerms,
        now: Moment,
    ) -> Option<Evidence> {
        let (holder, open) = (entry.holder()?, entry.transaction()?);
        let last_trouble = self
            .stalls
            .last_trouble_for(holder.identity().source)
            .max(self.peers.last_disruption(now));
        let Evidence { since, doubt } = entry.evidence(terms.trigger, terms.after, now)?;
        let abort_scope = open
            .rule()
            .rule
            .abort_scope
            .min(holder.rule().rule.abort_scope);
        let may_lose_data = self
            .families
            .committer_of_holder(id, holder)
            .skip_reason(abort_scope);
        let is_retrying = matches!(terms.trigger, Trigger::NoWrites | Trigger::Open)
            && holder.liveness().is_connected()
            && self
                .families
                .may_be_retry(holder.identity(), id, open.opened_at());
        Some(Evidence {
            since: since
                .max(open.earliest_clock(terms.trigger))
                .max(last_trouble),
            doubt: may_lose_data
                .or(is_retrying.then_some(SkipReason::Retrying))
                .or(doubt),
        })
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
        let is_same =
            |evidence: Evidence| evidence.doubt.is_none() && candidate.has_clock(evidence.since);
        rule.and_then(|rule| rule.terms(terms.trigger)) == Some(*terms)
            && !self.is_stalled(now)
            && self.evidence(id, entry, *terms, now).is_some_and(is_same)
    }

    /// While the proxy is stalled, it may have signs of life that it has not read yet.
    pub(super) fn is_stalled(&self, now: Moment) -> bool {
        self.stalls.is_stalled(now)
    }
}

/// Whether trouble restarted the trigger's clock, at `since`, after its threshold would have
/// passed. Trouble that never ends would otherwise keep a transaction from being aborted, and also
/// from being reported.
pub(super) fn was_put_off(holder: &Holder, terms: TriggerTerms, since: Moment) -> bool {
    let Some(open) = holder.transaction() else {
        return false;
    };
    match terms.trigger {
        _ if open.abort().unchanged_since(terms.trigger) == Some(since) => false,
        Trigger::Open => since >= open.opened_at() + terms.after,
        Trigger::NoWrites => {
            since >= open.touched_at().max(holder.liveness().last_work()) + terms.after
        }
        Trigger::Disconnected | Trigger::Silent => false,
    }
}
