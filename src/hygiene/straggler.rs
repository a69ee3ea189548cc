//! Stragglers: what is known of each suspect, from its raising to its end.

use std::sync::Arc;
use std::time::Duration;

use super::evidence::{self, Doubt, Evidence};
use super::hindsight::{self, Observation};
use super::holder::Holder;
use super::record::Record;
use super::{Ledger, Moment, Obstacle};
use crate::domain::{Identity, Producer, TransactionalId};
use crate::policy::{Mode, PolicyHash, Rule, Thresholds, Trigger};
use crate::sync::lock;

/// Three of the clocks run in every healthy transaction, so suspicion begins only this near the end.
pub(super) const LEAD: Duration = Duration::from_secs(1);
/// The same moment is dated a little differently each time that another replica tells of it.
const LEEWAY: Duration = Duration::from_millis(100);

/// How far the proxy has got with one transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Case {
    stage: Stage,
    /// A bit for each doubt that has been reported.
    doubts: u16,
    /// A bit for each trigger that has fired in observe mode.
    observed: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Open,
    Suspect,
    /// It was dealt with, and is never looked at again.
    Closed,
}

/// On what ground a transaction is aborted, when, and whether for real.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub trigger: Trigger,
    pub after: Duration,
    pub mode: Mode,
}

#[derive(Clone, Debug)]
pub struct Suspect {
    pub id: TransactionalId,
    pub producer: Producer,
    pub client: Identity,
    pub rule: Arc<Rule>,
    pub policy: PolicyHash,
    pub terms: Terms,
    /// When its evidence clock started.
    pub since: Moment,
    raised_at: Moment,
    /// By how much that may move. It is waited for too.
    leeway: Duration,
}

/// What the ledger should make of a suspect's transaction from now on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resolution {
    /// Nothing was changed, and it may be suspected again.
    Dropped,
    /// It was reported in observe mode, and its clock runs on for the hindsight.
    Observed,
    /// Nothing was changed, after trouble that the producer may have had too: every clock starts again.
    Postponed,
    /// The coordinator does not have it open.
    Ended,
    Aborted,
    /// It may still be open, and is left to the broker's timeout.
    Left,
}

impl Terms {
    pub(super) fn lead(self) -> Duration {
        LEAD.min(self.after / 4)
    }

    pub(super) fn suspicion_begins(self, since: Moment) -> Moment {
        match self.trigger {
            Trigger::Disconnected => since,
            _ => since + self.after - self.lead(),
        }
    }
}

impl Suspect {
    /// Never so soon after it was raised that its two descriptions would be as one.
    pub fn due(&self) -> Moment {
        (self.since + self.terms.after + self.leeway).max(self.raised_at + self.terms.lead() / 4)
    }
}

impl Case {
    /// True the first time.
    pub fn note(&mut self, doubt: Doubt) -> bool {
        let bit = 1 << doubt as u16;
        let is_news = self.doubts & bit == 0;
        self.doubts |= bit;
        is_news
    }

    pub fn is_closed(self) -> bool {
        self.stage == Stage::Closed
    }

    pub fn suspect(&mut self) {
        self.stage = Stage::Suspect;
    }

    pub fn close(&mut self) {
        self.stage = Stage::Closed;
    }

    pub fn was_observed(self, trigger: Trigger) -> bool {
        self.observed & 1 << trigger as u8 != 0
    }
}

impl Ledger {
    pub(super) fn evidence_stands(&self, suspect: &Suspect, now: Moment) -> Result<(), Obstacle> {
        self.if_it_stands(suspect, now, |_| ())
    }

    /// From here until [`Ledger::end_abort`], every InitProducerId for the id is delayed.
    pub(super) fn begin_abort(&self, suspect: &Suspect, now: Moment) -> Result<(), Obstacle> {
        self.if_it_stands(suspect, now, |record| record.aborting = true)
    }

    /// In place of an abort. What becomes of the transaction is a later [`Sighting::Hindsight`].
    pub(super) fn observe(
        &self,
        suspect: &Suspect,
        timeout: Duration,
        now: Moment,
    ) -> Result<(), Obstacle> {
        self.if_it_stands(suspect, now, |record| {
            if let Some(holder) = &mut record.holder {
                holder.timeout = Some(timeout);
            }
            if let Some(transaction) = record.transaction_mut() {
                transaction.case.observed |= 1 << suspect.terms.trigger as u8;
            }
            hindsight::begin(record, suspect, now);
        })
    }

    /// Spends one of `max_aborts_per_minute`.
    pub(super) fn allow_abort(&self, now: Moment) -> Result<(), Obstacle> {
        let (mut bucket, rate) = (lock(&self.aborts), self.policy.load().max_aborts);
        if bucket.ready_at(rate) > now {
            return Err(Obstacle::TooManyAborts(rate));
        }
        bucket.take(rate, now);
        Ok(())
    }

    pub(super) fn end_abort(&self, suspect: &Suspect, aborted: bool) {
        self.end_motion(suspect, aborted);
        self.update(&suspect.id, |record| record.aborting = false);
    }

    pub(super) fn resolve(&self, suspect: &Suspect, resolution: Resolution, now: Moment) {
        self.update(&suspect.id, |record| {
            record.suspected = false;
            let Some(holder) = record.holder_if(suspect.producer) else {
                return;
            };
            // One that opened since is the next transaction of a producer that was alive after all.
            let same = holder.transaction.as_mut();
            let Some(transaction) = same.filter(|open| open.case.stage == Stage::Suspect) else {
                return;
            };
            transaction.case.stage = Stage::Open;
            let untouched = transaction.touched_at <= suspect.raised_at;
            match resolution {
                Resolution::Aborted => {
                    holder.note_abort();
                    // They were made under an override, which has ended.
                    record.observations.retain(Observation::has_ended);
                }
                Resolution::Ended if untouched => holder.forget_transaction(now),
                Resolution::Ended | Resolution::Postponed => transaction.restarted_at = now,
                Resolution::Left => {
                    transaction.case.close();
                    self.tell_soon(&suspect.id);
                }
                Resolution::Dropped if suspect.terms.trigger == Trigger::Disconnected => {
                    transaction.dropped_at = now;
                }
                Resolution::Dropped | Resolution::Observed => {}
            }
        });
    }

    /// The milder of those at the transaction's opening and those of now.
    pub(super) fn terms(
        &self,
        id: &TransactionalId,
        holder: &mut Holder,
    ) -> Option<(Thresholds, Mode)> {
        self.renew_ruling(id, holder);
        let (then, now) = (&holder.transaction.as_ref()?.ruling, &holder.ruling);
        let mode = match self.abort_mode(&then.rule, holder.identity()) {
            Mode::Observe => Mode::Observe,
            Mode::Enforce => self.abort_mode(&now.rule, holder.identity()),
        };
        let (then, now) = (then.thresholds(), now.thresholds());
        Some((
            Thresholds::from_fn(|it| Some(then[it]?.max(now[it]?))),
            mode,
        ))
    }

    fn if_it_stands(
        &self,
        suspect: &Suspect,
        now: Moment,
        then: impl FnOnce(&mut Record),
    ) -> Result<(), Obstacle> {
        let Terms {
            trigger,
            after,
            mode,
        } = suspect.terms;
        let (earliest, latest) = (
            suspect.since - suspect.leeway,
            suspect.since + suspect.leeway,
        );
        let is_same = |it: Evidence| it.doubt.is_none() && (earliest..=latest).contains(&it.since);
        let done = self.update(&suspect.id, |record| {
            let holder = record.holder_if(suspect.producer)?;
            let (thresholds, mode_now) = self.terms(&suspect.id, holder)?;
            let stands = !self.is_stalled(now)
                && record.transaction()?.case.stage == Stage::Suspect
                && (thresholds[trigger], mode_now) == (Some(after), mode)
                && is_same(evidence::gather(
                    record,
                    (trigger, after),
                    self.last_trouble(record, now),
                    now,
                )?);
            stands.then(|| then(record))
        });
        done.flatten().ok_or(Obstacle::EvidenceGone)
    }
}

pub(super) fn suspect(
    id: &TransactionalId,
    holder: &Holder,
    terms: Terms,
    since: Moment,
    now: Moment,
) -> Suspect {
    Suspect {
        id: id.clone(),
        producer: holder.producer,
        client: holder.identity().clone(),
        rule: Arc::clone(&holder.ruling.rule),
        policy: holder.ruling.policy,
        terms,
        since,
        raised_at: now,
        leeway: LEEWAY * holder.presence.in_group.into(),
    }
}
