//! Stragglers: finds the open transactions that meet a trigger, and keeps track of each suspect.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::evidence::{self, Doubt, Evidence};
use super::hindsight::{self, Hindsight, Observation};
use super::overdue::{near_timeout, next_look};
use super::record::{Holder, Record};
use super::watch::{LONGEST_REST, Rest};
use super::{Finding, Ledger, Loss, Moment, Obstacle};
use crate::domain::{Identity, Producer, TransactionalId};
use crate::policy::{Mode, PolicyHash, Rule, Thresholds, Trigger};
use crate::sync::lock;

/// Three of the clocks run in every healthy transaction, so suspicion begins only this near the end.
const LEAD: Duration = Duration::from_secs(1);
/// How long a producer is gone before a transaction that no rule aborts is reported.
const REPORT_AFTER: Duration = Duration::from_secs(5);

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

#[derive(Debug)]
pub enum Sighting {
    /// Must be given to [`super::pursue`].
    Suspect(Suspect),
    Spared(Suspect, Doubt),
    Hindsight(Hindsight),
    /// With the id and its holder.
    Finding(Finding, TransactionalId, Identity),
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

    fn suspicion_begins(self, since: Moment) -> Moment {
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
    fn note(&mut self, doubt: Doubt) -> bool {
        let bit = 1 << doubt as u16;
        let is_news = self.doubts & bit == 0;
        self.doubts |= bit;
        is_news
    }

    pub fn is_closed(self) -> bool {
        self.stage == Stage::Closed
    }

    pub fn close(&mut self) {
        self.stage = Stage::Closed;
    }

    fn was_observed(self, trigger: Trigger) -> bool {
        self.observed & 1 << trigger as u8 != 0
    }
}

impl Ledger {
    /// Looks at the open transactions. Call it several times a second.
    pub fn sweep(&self, now: Moment) -> Vec<Sighting> {
        self.tick(now);
        let mut sightings = Vec::new();
        let (watched, swept_under) = &mut *lock(&self.watched);
        let (policy, leads) = (self.policy.load().hash, self.looks_for_stragglers(now));
        let may_rest = mem::replace(swept_under, policy) == policy;
        watched.append(&mut mem::take(&mut *lock(&self.newly_watched)));
        watched.retain_mut(|watch| {
            if may_rest && watch.is_resting(now) {
                return true;
            }
            let rest = self.update(&watch.id, |record| {
                watch.is_for(record).then_some(())?;
                let trouble = self.last_trouble(record, now);
                let known = hindsight::review(record, trouble, now);
                sightings.extend(known.into_iter().map(Sighting::Hindsight));
                if leads {
                    sightings.extend(self.examine(&watch.id, record, now));
                }
                sightings.extend(near_timeout(&watch.id, record, now).filter(|_| leads));
                record.watched = record.wants_watching();
                (record.watched).then(|| self.rest(&watch.id, record, now).unwrap_or_default())
            });
            rest.flatten().map(|rest| watch.rest = rest).is_some()
        });
        watched.shrink_to(2 * watched.len());
        sightings
    }

    /// How long nothing can be found of it. An evidence clock may start again, and never earlier.
    fn rest(&self, id: &TransactionalId, record: &mut Record, now: Moment) -> Option<Rest> {
        if record.suspected || !record.observations.is_empty() {
            return None;
        }
        let (thresholds, mode) = self.terms(id, record.holder.as_deref_mut()?)?;
        let holder = record.holder.as_deref()?;
        let is_decided = thresholds.is_empty() || record.transaction()?.case.is_closed();
        let witness = holder.links.iter().find(|link| link.closed().is_none());
        let mut until = match witness {
            Some(_) => now + LONGEST_REST,
            None if is_decided => now + LEAD / 2,
            None => return None,
        };
        until = until.min(next_look(holder, now));
        for trigger in Trigger::ALL {
            if trigger == Trigger::Disconnected && witness.is_some() {
                continue;
            }
            let terms = |after: Duration| Terms {
                trigger,
                after,
                mode,
            };
            // The holder's next transaction may open at once.
            if let Some(next) = holder.ruling.thresholds()[trigger].map(terms) {
                until = until.min(now + next.after - next.lead());
            }
            if let Some(own) = thresholds[trigger].filter(|_| !is_decided).map(terms) {
                let stall = self.last_trouble(record, now);
                let Evidence { since, .. } =
                    evidence::gather(record, (trigger, own.after), stall, now)?;
                // Past that time only a doubt protects it, which may lift at any moment.
                until = until.min(own.suspicion_begins(since).max(now + own.lead() / 4));
            }
        }
        let witness = witness.cloned();
        Some(Rest { until, witness })
    }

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
                    (holder.transaction, holder.loss) = (None, Some(Box::new(Loss::Aborted)));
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

    /// The trigger that will fire first makes it a suspect. Each doubt is reported once.
    fn examine(&self, id: &TransactionalId, record: &mut Record, now: Moment) -> Option<Sighting> {
        let case = record.transaction()?.case;
        if record.suspected || case.is_closed() {
            return None;
        }
        let (thresholds, mode) = self.terms(id, record.holder.as_deref_mut()?)?;
        if thresholds.is_empty() {
            return unruled(id, record.holder.as_deref_mut()?, now);
        }
        let trouble = self.last_trouble(record, now);
        let found = Trigger::ALL.map(|trigger| {
            let is_spent = mode == Mode::Observe && case.was_observed(trigger);
            let after = thresholds[trigger].filter(|_| !is_spent)?;
            let evidence = evidence::gather(record, (trigger, after), trouble, now)?;
            Some((
                Terms {
                    trigger,
                    after,
                    mode,
                },
                evidence,
            ))
        });
        let holder = record.holder.as_deref_mut()?;
        let sound = found.iter().flatten().filter(|(_, it)| it.doubt.is_none());
        if let Some(&(terms, Evidence { since, .. })) =
            sound.min_by_key(|(terms, it)| it.since + terms.after)
            && now >= terms.suspicion_begins(since)
        {
            holder.transaction.as_mut()?.case.stage = Stage::Suspect;
            record.suspected = true;
            return Some(Sighting::Suspect(suspect(id, holder, terms, since, now)));
        }
        // For a producer with no connection, the first trigger has all that there is to say.
        let is_gone = thresholds[Trigger::Disconnected].is_some() && !holder.is_connected();
        let doubts = found.map(|found| {
            let (terms, Evidence { since, doubt }) = found?;
            let doubt = match doubt {
                _ if terms.trigger == Trigger::Disconnected => doubt,
                _ if is_gone => None,
                Some(_) => doubt.filter(|_| now >= since + terms.after),
                None => evidence::is_put_off(holder, (terms.trigger, terms.after), since)
                    .then_some(Doubt::ClockRestarted),
            };
            Some((terms, since, doubt?))
        });
        let case = &mut holder.transaction.as_mut()?.case;
        let (terms, since, doubt) = doubts.into_iter().flatten().find(|it| case.note(it.2))?;
        Some(Sighting::Spared(
            suspect(id, holder, terms, since, now),
            doubt,
        ))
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

/// No rule aborts it, and it blocks consumers all the same. A person may want to know.
fn unruled(id: &TransactionalId, holder: &mut Holder, now: Moment) -> Option<Sighting> {
    let since = evidence::absent_since(holder).filter(|at| now.since(*at) >= REPORT_AFTER)?;
    let transaction = holder.transaction.as_mut()?;
    let doubt = match transaction.ruling.commits_late() || holder.ruling.commits_late() {
        true => Doubt::CommitsLate,
        false => Doubt::NoRule,
    };
    let terms = Terms {
        trigger: Trigger::Disconnected,
        after: REPORT_AFTER,
        mode: holder.ruling.rule.mode,
    };
    let is_news = transaction.case.note(doubt);
    is_news.then(|| Sighting::Spared(suspect(id, holder, terms, since, now), doubt))
}

fn suspect(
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
