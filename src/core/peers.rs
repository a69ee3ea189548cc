//! All that the decisions know of the other replicas: whether they can be asked, and what waits to
//! be sent to them.
//!
//! A proxy that runs alone has a [`Peers`] too, which never asks and never waits.

use std::sync::Arc;
use std::{array, mem};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, VariantArray};

use crate::base::{
    AtomicMoment, Destination, Moment, Principal, Producer, Quota, Reservation, TransactionalId,
};
use crate::policy::{Mode, Trigger};

/// When more ids than this wait to be published at once, the rest wait for the next regular round.
const MAX_URGENT_IDS: usize = 10_000;

/// Names one run of one replica. It is random, and fits a JSON number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReplicaId(pub u64);

/// Why the other replicas are asked what they have seen of an id's holder. These names are values
/// in the state topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// A challenger has come, or a person wants to know.
    Look,
    /// The asker's own evidence that the producer is alive has run out, for these triggers.
    Suspect {
        triggers: Vec<Trigger>,
        /// The transaction that the asker takes to be open, and when it opened.
        open: Option<(Producer, Moment)>,
    },
    /// The asker is about to abort, or in observe mode to report that it would. Before an abort,
    /// every replica delays the id's InitProducerId until the release.
    Lock {
        producer: Producer,
        mode: Mode,
        /// A person has asked for the abort, so `max_aborts_per_minute` does not apply.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_by_hand: bool,
    },
    /// The asker has requests of a producer that speaks transaction protocol v1.
    Turn(TurnRequest),
}

/// A producer in one epoch. The principal keeps another client's requests from counting as its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sender {
    pub(crate) producer: Producer,
    pub(crate) principal: Principal,
}

/// These field names are keys in the state topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnRequest {
    pub(crate) sender: Sender,
    /// The request for which the asker takes the turn, if it has one.
    pub(crate) claim: Option<Destination>,
    /// The client has given up a write that is still unanswered.
    pub(crate) has_abandoned: bool,
    /// When each coordinator last accepted a request of the producer, for all that the asker knows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) accepted: Vec<(Destination, Moment)>,
}

/// Only so many questions of each kind may be open, so that a flood of one kind delays no other for long.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray)]
pub(crate) enum QuestionKind {
    Look,
    Turn,
    Lock,
    /// A producer has closed its connections to this replica.
    Crash,
    /// Any other suspicion that may lead to an abort.
    Straggler,
    /// A suspicion that will most likely lead only to a report, of which there can be a great many.
    Report,
}

impl QuestionKind {
    fn limit(self) -> usize {
        if self == Self::Report { 250 } else { 1_000 }
    }
}

#[derive(Debug)]
pub struct Question {
    pub id: TransactionalId,
    pub purpose: Purpose,
    pub asked_at: Moment,
    _slot: Reservation,
}

/// Ends a [`Purpose::Lock`]. These field names are keys in the state topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub(crate) id: TransactionalId,
    pub(crate) aborted: Option<Producer>,
}

impl Release {
    pub fn id(&self) -> &TransactionalId {
        &self.id
    }
}

#[derive(Debug, Default)]
pub struct Outbox {
    /// The ids of which the other replicas should hear before the next regular round.
    pub urgent_ids: Vec<TransactionalId>,
    pub questions: Vec<Question>,
    pub releases: Vec<Release>,
}

/// The group as this replica knows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Membership {
    /// Until then, this replica counts as having read all that the others have written.
    pub current_until: Moment,
    /// When this replica last joined. It may have missed what was written before.
    pub own_joined_at: Moment,
    /// Until then, some other replica can be expected to answer.
    pub heard_until: Moment,
    /// Until then, every member is known to be serving and to be heard. Aborts need that.
    pub whole_until: Moment,
    /// When a replica last joined. It has had no part in any earlier question.
    pub joined_at: Moment,
    /// This replica asks the coordinators what a lost one had open.
    pub describes_losses: bool,
}

#[derive(Debug)]
pub(crate) struct Peers {
    /// `None` for a proxy that runs alone.
    own: Option<ReplicaId>,
    membership: Mutex<Membership>,
    /// When the group was last found not to be whole.
    broken_at: AtomicMoment,
    outbox: Mutex<Outbox>,
    /// The open questions of each kind.
    open: [Arc<Quota>; QuestionKind::COUNT],
}

impl Peers {
    /// A replica aborts nothing until it is given its [`Membership`].
    pub fn new(own: Option<ReplicaId>) -> Self {
        Self {
            own,
            membership: Mutex::default(),
            broken_at: AtomicMoment::default(),
            outbox: Mutex::default(),
            open: array::from_fn(|kind| Quota::new(QuestionKind::VARIANTS[kind].limit())),
        }
    }

    pub fn own(&self) -> Option<ReplicaId> {
        self.own
    }

    pub fn in_group(&self) -> bool {
        self.own.is_some()
    }

    pub fn membership(&self) -> Membership {
        *self.membership.lock()
    }

    pub fn set_membership(&self, membership: Membership, now: Moment) {
        let mut known = self.membership.lock();
        if known.whole_until <= now {
            self.broken_at.advance(now);
        }
        *known = membership;
    }

    /// Whether every replica can answer now, and none has joined since a question at `asked_at`.
    pub fn is_whole(&self, asked_at: Moment, now: Moment) -> bool {
        let group = self.membership();
        !self.in_group() || now < group.whole_until && group.joined_at <= asked_at
    }

    /// Whether every replica has been heard for all the time since `moment`.
    pub fn has_been_whole_since(&self, moment: Moment, now: Moment) -> bool {
        self.is_whole(moment, now) && self.broken_at.get() <= moment
    }

    /// Whether this proxy is known to be the only one.
    pub fn is_alone(&self, now: Moment) -> bool {
        self.is_whole(now, now) && self.membership().heard_until == Moment::START
    }

    /// Has what is new of this id published without waiting for the next regular round.
    pub fn publish_soon(&self, id: &TransactionalId) {
        if self.in_group() {
            let urgent = &mut self.outbox.lock().urgent_ids;
            if urgent.len() < MAX_URGENT_IDS {
                urgent.push(id.clone());
            }
        }
    }

    /// How many more questions of each kind can be asked now.
    pub fn room(&self, now: Moment) -> [usize; QuestionKind::COUNT] {
        let group = self.membership();
        array::from_fn(|kind| {
            let needs_all = kind > QuestionKind::Turn as usize;
            let (open, until) = (
                &self.open[kind],
                if needs_all {
                    group.whole_until
                } else {
                    group.heard_until
                },
            );
            if now < until {
                open.limit.saturating_sub(open.used())
            } else {
                0
            }
        })
    }

    /// Asks as [`Self::ask`] does, for what the other replicas have seen.
    pub fn look(&self, id: &TransactionalId, now: Moment) -> bool {
        self.ask(id, Purpose::Look, QuestionKind::Look, now)
    }

    /// Gives false if the question cannot be asked now. Otherwise the answers, or the lack of them,
    /// come to the id's holder.
    pub fn ask(
        &self,
        id: &TransactionalId,
        purpose: Purpose,
        kind: QuestionKind,
        now: Moment,
    ) -> bool {
        let has_room = self.room(now)[kind as usize] > 0;
        let Some(slot) = self.open[kind as usize].try_reserve(1).filter(|_| has_room) else {
            return false;
        };
        self.outbox.lock().questions.push(Question {
            id: id.clone(),
            purpose,
            asked_at: now,
            _slot: slot,
        });
        true
    }

    /// Ends a lock, and says whose transaction was aborted, if any was.
    pub fn release(&self, id: &TransactionalId, aborted: Option<Producer>) {
        let (outbox, id) = (&mut *self.outbox.lock(), id.clone());
        // A lock that has yet to be sent must not follow its own release.
        (outbox.questions)
            .retain(|asked| asked.id != id || !matches!(asked.purpose, Purpose::Lock { .. }));
        outbox.releases.push(Release { id, aborted });
    }

    pub fn take_outbox(&self) -> Outbox {
        mem::take(&mut *self.outbox.lock())
    }
}
