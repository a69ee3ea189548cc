//! Stragglers: what is known of each suspect, from its raising to its end.

use std::sync::Arc;
use std::time::Duration;

use super::evidence::{Doubt, Evidence};
use super::hindsight::{self, Observation};
use super::holder::Holder;
use super::pacer::Place;
use super::record::Record;
use super::{Ending, Ledger, Moment, Obstacle};
use crate::base::{Identity, Producer, TransactionalId};
use crate::policy::{Mode, PolicyHash, Rule, Thresholds, Trigger};

/// Three of the clocks run in every healthy transaction, so suspicion begins only this near the end.
pub(super) const LEAD: Duration = Duration::from_secs(1);
/// The same moment is dated a little differently each time that another replica tells of it.
const LEEWAY: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// How far the proxy has got with one transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Case {
    stage: Stage,
    /// A bit for each [`Said`].
    said: u32,
    /// A bit for each trigger that has fired in observe mode.
    observed: u8,
    /// The leaders have been asked about its writes since its producer disconnected.
    pub was_sampled: bool,
    /// How many tries to abort it have failed.
    failures: u8,
    /// When the next may begin.
    pub retry_at: Moment,
}

/// What is reported of one transaction only once.
#[derive(Clone, Copy, Debug)]
pub(super) enum Said {
    Failed,
    TooManyAborts,
    NoFencing,
    WritesElsewhere,
    WritesUnknown,
    Doubt(Doubt),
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
    opened_at: Moment,
    pub(super) raised_at: Moment,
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
    /// Something was in the way that may pass, such as a wrong password. It is tried again after a pause.
    Retry,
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
    /// Its place among those that wait for `max_aborts_per_minute`.
    pub(super) fn place(&self) -> Place {
        (self.opened_at, self.id.clone())
    }

    /// When its trigger's time is up.
    pub(super) fn deadline(&self) -> Moment {
        self.since + self.terms.after + self.leeway
    }

    /// Whether it was raised ahead of its time, only to note what the leaders have of its writes.
    pub(super) fn is_early(&self) -> bool {
        self.raised_at < self.terms.suspicion_begins(self.since)
    }

    /// Never so soon after it was raised that its two descriptions would be as one.
    pub fn due(&self) -> Moment {
        self.deadline().max(self.raised_at + self.terms.lead() / 4)
    }
}

impl Case {
    /// True the first time.
    pub fn note(&mut self, said: Said) -> bool {
        let bit = 1
            << match said {
                Said::Failed => 0,
                Said::TooManyAborts => 1,
                Said::NoFencing => 2,
                Said::WritesElsewhere => 3,
                Said::WritesUnknown => 4,
                Said::Doubt(doubt) => 5 + doubt as u32,
            };
        let is_news = self.said & bit == 0;
        self.said |= bit;
        is_news
    }

    /// Waits twice as long after each failure.
    fn back_off(&mut self, now: Moment) {
        self.retry_at = now + (FIRST_RETRY * (1 << self.failures.min(8))).min(LONGEST_RETRY);
        self.failures = self.failures.saturating_add(1);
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
        self.if_it_stands(suspect, now, |record| {
            record.aborting = true;
            record.note_target();
        })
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

    /// True the first time that this is to be said of the suspect's transaction.
    pub(super) fn is_news(&self, suspect: &Suspect, said: Said) -> bool {
        let is_news = self.update(&suspect.id, |record| {
            let open = record.holder_if(suspect.producer)?.transaction.as_mut()?;
            Some(open.case.note(said))
        });
        is_news.flatten().unwrap_or(true)
    }

    /// Whether its own producer has ended it since it became a suspect, or is doing so.
    pub(super) fn was_ended_by_its_producer(&self, suspect: &Suspect) -> bool {
        let was_ended = self.update(&suspect.id, |record| {
            let is_ending = record.ending > 0;
            let holder = record.holder.as_deref()?;
            let ended_at = (holder.last_end.map(|(at, _)| at)).max(Some(holder.end_heard_at));
            Some(is_ending || ended_at.max(Some(holder.restarted_here)) > Some(suspect.raised_at))
        });
        was_ended.flatten().unwrap_or(false)
    }

    /// `ending` is `None` if it stopped before the last step.
    pub(super) fn end_abort(&self, suspect: &Suspect, ending: Option<&Ending>) {
        self.end_motion(suspect, matches!(ending, Some(Ending::Aborted { .. })));
        self.update(&suspect.id, |record| record.aborting = false);
        let was_sent = ending.is_some_and(|ending| !matches!(ending, Ending::Failed(_)));
        self.aborts
            .lock()
            .leave(&suspect.place(), was_sent, self.policy.load().max_aborts);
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
                Resolution::Retry => {
                    transaction.case.back_off(now);
                    if now < suspect.deadline() {
                        transaction.case.retry_at =
                            transaction.case.retry_at.min(suspect.deadline());
                    }
                }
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

    pub(super) fn if_it_stands(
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
                && is_same(self.evidence(&suspect.id, record, (trigger, after), now)?);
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
        opened_at: (holder.transaction.as_ref()).map_or(now, |open| open.opened_at),
        raised_at: now,
        leeway: LEEWAY * holder.presence.in_group.into(),
    }
}
