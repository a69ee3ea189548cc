//! Finds the open transactions that meet a trigger.

use std::mem;
use std::time::Duration;

use super::evidence::{self, Doubt, Evidence};
use super::hindsight::{self, Hindsight};
use super::holder::Holder;
use super::overdue::{near_timeout, next_look};
use super::record::Record;
use super::straggler::{LEAD, Said, suspect};
use super::watch::{LONGEST_REST, Rest};
use super::{Finding, Ledger, Moment, Suspect, Terms};
use crate::base::{Identity, TransactionalId};
use crate::policy::{Mode, Trigger};

/// How long a producer is gone before a transaction that no rule aborts is reported.
const REPORT_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Sighting {
    /// Must be given to [`super::pursue`].
    Suspect(Suspect),
    Spared(Suspect, Doubt),
    Hindsight(Hindsight),
    /// With the id and its holder.
    Finding(Finding, TransactionalId, Identity),
}

impl Ledger {
    /// Looks at the open transactions. Call it several times a second.
    pub fn sweep(&self, now: Moment) -> Vec<Sighting> {
        self.tick(now);
        let mut sightings = Vec::new();
        let (watched, swept_under) = &mut *self.watched.lock();
        let (policy, looks) = (self.policy.load().hash, self.looks_for_stragglers(now));
        let may_rest = mem::replace(swept_under, policy) == policy;
        watched.append(&mut mem::take(&mut *self.newly_watched.lock()));
        watched.retain_mut(|watch| {
            if may_rest && watch.is_resting(now) {
                return true;
            }
            let rest = self.update(&watch.id, |record| {
                watch.is_for(record).then_some(())?;
                let known = hindsight::review(self, record, now);
                sightings.extend(known.into_iter().map(Sighting::Hindsight));
                if looks {
                    sightings.extend(self.examine(&watch.id, record, now));
                }
                sightings.extend(near_timeout(&watch.id, record, now).filter(|_| looks));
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
                let Evidence { since, .. } =
                    self.evidence(id, record, (trigger, own.after), now)?;
                // Past that time only a doubt protects it, which may lift at any moment.
                until = until.min(own.suspicion_begins(since).max(now + own.lead() / 4));
            }
        }
        let witness = witness.cloned();
        Some(Rest { until, witness })
    }

    /// The trigger that will fire first makes it a suspect. Each doubt is reported once.
    fn examine(&self, id: &TransactionalId, record: &mut Record, now: Moment) -> Option<Sighting> {
        let case = record.transaction()?.case;
        if record.suspected || case.is_closed() || now < case.retry_at {
            return None;
        }
        let (thresholds, mode) = self.terms(id, record.holder.as_deref_mut()?)?;
        if thresholds.is_empty() {
            return unruled(id, record.holder.as_deref_mut()?, now);
        }
        let found = Trigger::ALL.map(|trigger| {
            let is_spent = mode == Mode::Observe && case.was_observed(trigger);
            let after = thresholds[trigger].filter(|_| !is_spent)?;
            let evidence = self.evidence(id, record, (trigger, after), now)?;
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
        {
            // It may have moved to another proxy. A look at its writes now saves a whole threshold later.
            let wants_sample = matches!(terms.trigger, Trigger::Silent | Trigger::NoWrites)
                && !holder.is_connected()
                && !case.was_sampled;
            if now >= terms.suspicion_begins(since) || wants_sample {
                let case = &mut holder.transaction.as_mut()?.case;
                case.was_sampled |= wants_sample;
                case.suspect();
                record.suspected = true;
                return Some(Sighting::Suspect(suspect(id, holder, terms, since, now)));
            }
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
        let (terms, since, doubt) = doubts
            .into_iter()
            .flatten()
            .find(|it| case.note(Said::Doubt(it.2)))?;
        Some(Sighting::Spared(
            suspect(id, holder, terms, since, now),
            doubt,
        ))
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
    let is_news = transaction.case.note(Said::Doubt(doubt));
    is_news.then(|| Sighting::Spared(suspect(id, holder, terms, since, now), doubt))
}
