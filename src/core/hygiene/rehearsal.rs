//! Puts starts that are recorded or imagined through admission, with no broker and no client.

use std::sync::Arc;
use std::time::Duration;

use super::{Caller, Circumstances, Close, Committer, Ledger, Moment, Objection, Room, Start};
use crate::base::{Epoch, Identity, Outcome, Producer, ProducerId, TransactionalId};
use crate::policy::{MatchedRule, Policy};

/// So that what has never happened lies further back than any duration of a policy.
const LEAD: Duration = Duration::from_secs(31 * 86_400);
const TIDY_INTERVAL: Duration = Duration::from_secs(3_600);

/// One InitProducerId, and what became of it.
#[derive(Clone, Debug)]
pub struct Scene {
    pub client: Identity,
    pub start: Start,
    pub circumstances: Circumstances,
    /// How long it was held.
    pub held: Duration,
    /// The broker's answer, without the producer. `None` if it was not forwarded.
    pub outcome: Option<Outcome>,
}

impl Scene {
    pub fn is_granted(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Accepted(_)))
    }
}

/// What a policy makes of a scene.
pub struct Take {
    pub ruling: MatchedRule,
    /// What enforcing does.
    pub objection: Option<Objection>,
    /// See [`Ledger::shared_prefix`].
    pub lost_id: Option<TransactionalId>,
}

pub struct Rehearsal {
    ledger: Ledger,
    producers: i64,
    tidied_at: Moment,
}

impl Rehearsal {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            ledger: Ledger::new(policy, Room::of(usize::MAX)),
            producers: 0,
            tidied_at: Moment::START,
        }
    }

    /// As in observe mode, an objection does not change what happened next.
    pub fn play(&mut self, scene: &Scene, time: Duration) -> Take {
        let now = Moment::START + LEAD + time;
        if now.since(self.tidied_at) > TIDY_INTERVAL {
            self.ledger.tidy(now);
            self.tidied_at = now;
        }
        let caller = self.connect(&scene.client);
        if let Some(id) = &scene.start.id {
            // Where that was not recorded, a producer is taken to have proof unless its id says otherwise.
            let has_proof = match scene.circumstances.committer {
                Some(committer) => committer == Committer::Itself,
                None => Committer::by_id(id) == Committer::Unknown,
            };
            caller.greeted(if has_proof { "librdkafka" } else { "" }, "");
            if scene.circumstances.known {
                self.ledger.learn_id(id, now);
            }
        }
        let mut application = self.ledger.apply(&caller, scene.start.clone(), now);
        let mut look = |now: Moment| {
            let holder = (scene.start.id.as_ref()).and_then(|id| self.stage(id, scene, now));
            let objection = self.ledger.objection(&mut application, now);
            holder.inspect(|holder| holder.close(Close::ByClient, now));
            objection
        };
        let mut objection = look(now);
        // A challenger's time can run out while it is held.
        if objection.is_some() && scene.circumstances.holder.is_some() && !scene.held.is_zero() {
            objection = look(now + scene.held).or(objection);
        }
        let granted = Outcome::Accepted(Some(self.new_producer()));
        let outcome = match scene.outcome {
            // A new epoch for the same producer changes nothing that a later start depends on.
            _ if scene.circumstances.by_holder => Outcome::Refused,
            Some(Outcome::Accepted(_)) => granted,
            Some(outcome) => outcome,
            None if objection.is_none() => granted,
            None => Outcome::Refused,
        };
        let take = Take {
            ruling: application.ruling().clone(),
            objection,
            lost_id: self.ledger.shared_prefix(&application, outcome, now),
        };
        self.ledger.conclude(application, outcome, now);
        caller.close(Close::ByClient, now);
        take
    }

    /// Makes the id's record say what the scene does, and gives its holder's open connection.
    fn stage(&mut self, id: &TransactionalId, scene: &Scene, now: Moment) -> Option<Caller> {
        let (identity, idle) = scene.circumstances.holder.as_ref()?;
        let (caller, new) = (self.connect(identity), self.new_producer());
        self.ledger.upsert(id, |record| {
            let same = record.holder.as_ref();
            let same = same.filter(|holder| holder.identity() == identity);
            let producer = same.map_or(new, |holder| holder.producer);
            let ruling = || self.ledger.ruling(identity, Some(id));
            // One that the log has not shown starting is older than its challenger.
            let seen = now - (*idle).max(Duration::from_nanos(1));
            if let Some(holder) = record.install(id, (producer, true), &caller, ruling, seen) {
                holder.vitals = Arc::default();
                holder.vitals.last_work.advance(now - *idle);
                holder.bind(&caller.link);
            }
        });
        Some(caller)
    }

    fn connect(&self, client: &Identity) -> Caller {
        self.ledger
            .caller(&Arc::default(), client.clone(), Moment::START)
    }

    fn new_producer(&mut self) -> Producer {
        self.producers += 1;
        Producer {
            id: ProducerId(self.producers),
            epoch: Epoch(0),
        }
    }
}
