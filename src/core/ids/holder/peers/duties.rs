//! Which replica is to ask next whether a holder has died.
//!
//! Each replica sees only a part of a producer's life, and asks when its own part stops. Without
//! more, it would ask again and again about a producer whose heartbeat goes elsewhere. So a replica
//! that sees enough life *watches* the holder for that trigger, and the others are quiet until it
//! asks in its turn. If nobody watches, the last replica to ask sees the matter through.
//!
//! Questions and watches take effect in the order of the state topic, so all replicas agree on this.

use std::time::Duration;

use strum::EnumCount;

use crate::base::Moment;
use crate::peers::ReplicaId;
use crate::policy::Trigger;

/// A question has been answered or given up by then.
const LONGEST_QUESTION: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Duties {
    watchers: [Option<ReplicaId>; Trigger::COUNT],
    /// The last replica to ask. It answers for the clocks that had started by the given time.
    asker: Option<(ReplicaId, Moment)>,
    /// When this replica is to ask again, for as long as it is the asker.
    retries: [Option<Moment>; Trigger::COUNT],
    /// This replica has a question open until then.
    asking_until: Moment,
}

impl Duties {
    /// When `own` is to ask about a trigger, whose clock started at `since` for all that it knows,
    /// and runs out after `patience`. If it knows of an open transaction, a request last changed that
    /// at `touched_at`. The transaction may then be a later one than was asked about.
    pub fn ask_at(
        &self,
        own: ReplicaId,
        trigger: Trigger,
        (since, patience): (Moment, Duration),
        touched_at: Option<Moment>,
    ) -> Option<Moment> {
        let at = match (self.watchers[trigger as usize], self.asker) {
            (Some(watcher), _) if watcher == own => since + patience,
            (Some(_), _) => return None,
            _ if touched_at.is_none() && !self.owes_question(own) => return None,
            (None, Some((asker, answered_for)))
                if since <= answered_for && !self.owes_question(own) =>
            {
                let retry = self.retries[trigger as usize].filter(|_| asker == own);
                let for_next = (touched_at > Some(answered_for)).then(|| answered_for + patience);
                retry.into_iter().chain(for_next).min()?
            }
            (None, _) => since + patience,
        };
        Some(at.max(self.asking_until))
    }

    /// Whether the others rely on this replica to ask, even if it knows of no open transaction.
    pub fn is_relied_on(&self, own: ReplicaId) -> bool {
        self.has_watcher(own) || self.owes_question(own)
    }

    /// Whether this replica's last question has yet to be answered.
    fn owes_question(&self, own: ReplicaId) -> bool {
        self.asker == Some((own, Moment::START))
    }

    /// Whether any replica has undertaken to see the open transaction through.
    pub fn was_answered_for(&self) -> bool {
        (self.asker).is_some_and(|(_, answered_for)| answered_for != Moment::START)
    }

    fn has_watcher(&self, replica: ReplicaId) -> bool {
        self.watchers.contains(&Some(replica))
    }

    pub fn is_asker(&self, replica: ReplicaId) -> bool {
        self.asker.is_some_and(|(asker, _)| asker == replica)
    }

    pub fn note_asking(&mut self, now: Moment) {
        self.asking_until = now + LONGEST_QUESTION;
    }

    /// Takes a question from the state topic. It answers for the clocks that had started by
    /// `answers_for`, and ends its asker's watch.
    pub fn note_question(&mut self, asker: ReplicaId, triggers: &[Trigger], answers_for: Moment) {
        self.asker = Some((asker, answers_for));
        self.end_watch(asker);
        for trigger in triggers {
            self.watchers[*trigger as usize] = None;
        }
    }

    /// Takes a watch from the state topic. If it `settles` the question, the asker looks no further.
    pub fn note_watch(&mut self, watcher: ReplicaId, triggers: &[Trigger], settles: bool) {
        self.asker.take_if(|_| settles);
        for trigger in triggers {
            self.watchers[*trigger as usize] = Some(watcher);
        }
    }

    /// Ends this replica's own question. `answered` has when it was asked, if all have answered it.
    pub fn end_question(&mut self, own: ReplicaId, answered: Option<Moment>) {
        self.asking_until = Moment::START;
        if let Some(asked_at) = answered.filter(|_| self.asker.is_none() || self.is_asker(own)) {
            // These stand until the sweep has examined the answers.
            (self.asker, self.retries) = (Some((own, asked_at)), [Some(asked_at); _]);
        }
    }

    pub fn forget_asker(&mut self) {
        self.asker = None;
    }

    pub fn set_retries(&mut self, retries: [Option<Moment>; Trigger::COUNT]) {
        self.retries = retries;
    }

    /// Frees a replica of its duties, and gives true if it had any.
    pub fn relieve(&mut self, replica: ReplicaId) -> bool {
        let had_any = self.has_watcher(replica) || self.is_asker(replica);
        self.end_watch(replica);
        self.asker.take_if(|_| had_any);
        had_any
    }

    fn end_watch(&mut self, replica: ReplicaId) {
        for watcher in &mut self.watchers {
            watcher.take_if(|watcher| *watcher == replica);
        }
    }
}
