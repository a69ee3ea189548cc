//! Before an abort, every other replica must say that it has seen no life, and is delaying the id.

use std::time::Duration;

use super::news::{Answer, Dissent, Intent, News, Release};
use super::{Incarnation, Sharing};
use crate::base::TransactionalId;
use crate::hygiene::record::Record;
use crate::hygiene::{Doubt, Ledger, Moment, Obstacle, Suspect, Terms};
use crate::policy::Mode;

/// From an intent to its abort, at most. The answers must come within it too.
const MANDATE: Duration = Duration::from_secs(5);
/// How long an id is delayed for a replica that never says that it is done. It covers the mandate, a
/// request's timeout, and the wait for an abort that got no answer.
const LONGEST_PLEDGE: Duration = Duration::from_secs(20);

const OF_HEARTBEATS: [Doubt; 2] = [Doubt::NoHeartbeat, Doubt::SharedHeartbeat];

/// This replica's own intent.
#[derive(Debug)]
pub(super) struct Motion {
    intent: Intent,
    made_at: Moment,
    /// It has been read back, so any other that is heard is later in the log.
    is_logged: bool,
    agreed: Vec<Incarnation>,
    obstacle: Option<Obstacle>,
}

/// Another replica's, which this one has agreed to.
#[derive(Debug)]
pub(in crate::hygiene) struct Pledge {
    by: (Incarnation, u64),
    pub until: Moment,
}

impl Sharing {
    pub(super) fn open_intents(&self) -> Vec<News> {
        let motions = &self.motions.lock().0;
        let intents = motions.values().map(|it| News::Intent(it.intent.clone()));
        intents.collect()
    }

    /// Whether another's intent for the id is the first in the log. This replica's own then loses.
    fn gives_way(&self, id: &TransactionalId) -> bool {
        self.motions.lock().0.get_mut(id).is_none_or(|own| {
            if !own.is_logged {
                own.obstacle = Some(Obstacle::EvidenceGone);
            }
            !own.is_logged
        })
    }
}

impl Ledger {
    /// Must end in [`Ledger::end_motion`].
    pub fn propose(&self, suspect: &Suspect, now: Moment) {
        let Some(sharing) = &self.sharing else { return };
        self.tell_soon(&suspect.id);
        let (motions, count) = &mut *sharing.motions.lock();
        *count += 1;
        let intent = Intent {
            id: suspect.id.clone(),
            number: *count,
            producer: suspect.producer,
            trigger: suspect.terms.trigger,
            mode: suspect.terms.mode,
        };
        sharing.outbox.lock().push(News::Intent(intent.clone()));
        let motion = Motion {
            intent,
            made_at: now,
            is_logged: false,
            agreed: Vec::new(),
            obstacle: None,
        };
        motions.insert(suspect.id.clone(), motion);
    }

    /// For this replica's own news, as it is read back.
    pub fn logged(&self, news: &News) {
        if let (Some(sharing), News::Intent(intent)) = (&self.sharing, news)
            && let Some(own) = sharing.motions.lock().0.get_mut(&intent.id)
        {
            own.is_logged |= own.intent.number == intent.number;
        }
    }

    /// False while answers are awaited.
    pub fn is_carried(&self, suspect: &Suspect, now: Moment) -> Result<bool, Obstacle> {
        let Some(sharing) = &self.sharing else {
            return Ok(true);
        };
        let peers = sharing.standing.lock().peers.clone();
        let motions = &sharing.motions.lock().0;
        let motion = motions.get(&suspect.id).ok_or(Obstacle::EvidenceGone)?;
        motion.obstacle.clone().map_or(Ok(()), Err)?;
        if now.since(motion.made_at) > MANDATE {
            return Err(Obstacle::NoAgreement(Dissent::NoAnswer));
        }
        Ok(motion.is_logged && peers.iter().all(|peer| motion.agreed.contains(peer)))
    }

    pub(in crate::hygiene) fn end_motion(&self, suspect: &Suspect, aborted: bool) {
        let Some(sharing) = &self.sharing else { return };
        if let Some(Motion { intent, .. }) = sharing.motions.lock().0.remove(&suspect.id) {
            sharing.outbox.lock().push(News::Release(Release {
                id: intent.id,
                number: intent.number,
                aborted: aborted.then_some(intent.producer),
            }));
        }
    }

    pub(super) fn vote(&self, by: Incarnation, intent: &Intent, now: Moment) {
        let Some(sharing) = &self.sharing else { return };
        let Intent { id, number, .. } = intent;
        let vote = self.update(id, |record| {
            let pledge = record.pledge.as_deref().filter(|it| now < it.until);
            if pledge.is_some_and(|it| it.by.0 != by) || !sharing.gives_way(id) {
                return Err(Dissent::Second);
            }
            self.weigh(record, intent, now)?;
            if intent.mode == Mode::Enforce {
                let (by, until) = ((by, *number), now + LONGEST_PLEDGE);
                record.pledge = Some(Box::new(Pledge { by, until }));
                record.note_target();
            }
            Ok(())
        });
        self.tell_soon(id);
        sharing.outbox.lock().push(News::Answer(Answer {
            id: id.clone(),
            to: by,
            number: *number,
            dissent: vote.unwrap_or(Err(Dissent::NotOpen)).err(),
        }));
    }

    /// By its own policy and all that it knows, but for heartbeats: it may have joined after the last.
    fn weigh(&self, record: &mut Record, intent: &Intent, now: Moment) -> Result<(), Dissent> {
        let holder = record.holder_if(intent.producer);
        let terms = holder.and_then(|holder| self.terms(&intent.id, holder));
        let (thresholds, mode) = terms.ok_or(Dissent::NotOpen)?;
        let (trigger, is_allowed) = (intent.trigger, mode == Mode::Enforce || mode == intent.mode);
        let after = (thresholds[trigger].filter(|_| is_allowed)).ok_or(Dissent::Policy)?;
        let evidence = self.evidence(&intent.id, record, (trigger, after), now);
        // Less than the lead may be the news's delay. The answer brings any such life to the asker.
        let lead = Terms {
            trigger,
            after,
            mode,
        }
        .lead();
        match evidence.filter(|it| it.since + after <= now + lead && !self.is_stalled(now)) {
            None => Err(Dissent::Life),
            Some(it) if it.doubt.is_some_and(|it| !OF_HEARTBEATS.contains(&it)) => {
                Err(Dissent::Doubt)
            }
            Some(_) => Ok(()),
        }
    }

    pub(super) fn count_vote(&self, by: Incarnation, answer: &Answer) {
        if let Some(sharing) = self.sharing.as_ref().filter(|it| it.own == answer.to)
            && let Some(motion) = sharing.motions.lock().0.get_mut(&answer.id)
            && motion.intent.number == answer.number
        {
            match answer.dissent {
                None => motion.agreed.push(by),
                Some(dissent) => {
                    _ = motion
                        .obstacle
                        .get_or_insert(Obstacle::NoAgreement(dissent))
                }
            }
        }
    }

    pub(super) fn hear_release(&self, by: Incarnation, release: &Release, now: Moment) {
        self.update(&release.id, |record| {
            record.pledge.take_if(|it| it.by == (by, release.number));
            if let Some(holder) = release.aborted.and_then(|it| record.holder_if(it)) {
                holder.note_abort();
            }
        });
        if release.aborted.is_some() {
            // So that `max_aborts_per_minute` outlasts a change of the eldest.
            self.aborts.lock().spend(self.policy.load().max_aborts, now);
        }
    }
}
