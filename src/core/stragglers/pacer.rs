//! Keeps aborts within `max_aborts_per_minute`. Of the aborts that must wait, the oldest
//! transaction goes first.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::abort::AbortCandidate;
use crate::admission::RateBucket;
use crate::base::{Moment, TransactionalId};
use crate::policy::{ActivePolicy, Rate};

/// When a transaction opened, and its id.
type Place = (Moment, TransactionalId);

#[derive(Debug)]
pub struct Pacer {
    policy: Arc<ActivePolicy>,
    queue: Mutex<Queue>,
}

#[derive(Debug, Default)]
struct Queue {
    bucket: RateBucket,
    /// The locks that the replicas of a group have taken for their aborts.
    locks: RateBucket,
    waiting: BTreeSet<Place>,
    /// The aborts for which a token has been taken.
    cleared: HashSet<Place>,
}

/// An abort's place in the queue, until [`Pacer::leave`] takes it.
#[must_use]
pub(super) struct Ticket(Place);

impl Pacer {
    pub fn new(policy: Arc<ActivePolicy>) -> Self {
        let queue = Mutex::default();
        Self { policy, queue }
    }

    pub(super) fn join(&self, candidate: &AbortCandidate) -> Ticket {
        let place = (candidate.opened_at, candidate.id.clone());
        self.queue.lock().waiting.insert(place.clone());
        Ticket(place)
    }

    /// Passes once it is this abort's turn. Until then it gives the rate that the abort waits for.
    pub(super) fn check_turn(&self, Ticket(place): &Ticket, now: Moment) -> Result<(), Rate> {
        let (queue, rate) = (&mut *self.queue.lock(), self.rate());
        while queue.bucket.ready_at(rate) <= now
            && let Some(oldest) = queue.waiting.pop_first()
        {
            queue.bucket.take(rate, now);
            queue.cleared.insert(oldest);
        }
        match queue.cleared.contains(place) {
            true => Ok(()),
            false => Err(rate),
        }
    }

    /// The ticket's token goes back unless an abort `was_sent`.
    pub(super) fn leave(&self, Ticket(place): Ticket, was_sent: bool) {
        let queue = &mut *self.queue.lock();
        queue.waiting.remove(&place);
        if queue.cleared.remove(&place) && !was_sent {
            queue.bucket.give_back(self.rate());
        }
    }

    /// Counts a lock of any replica, in the order of the state topic. Gives false if it is over the
    /// limit, as when several replicas have taken the same turn.
    pub fn count_lock(&self, now: Moment) -> bool {
        let (locks, rate) = (&mut self.queue.lock().locks, self.rate());
        let is_within = locks.ready_at(rate) <= now;
        if is_within {
            locks.take(rate, now);
        }
        is_within
    }

    /// Takes back the count of a lock that led to no abort.
    pub fn uncount_lock(&self) {
        self.queue.lock().locks.give_back(self.rate());
    }

    /// Counts another replica's abort, so that this replica's own wait their turn.
    pub fn note_remote_abort(&self, now: Moment) {
        let (queue, rate) = (&mut *self.queue.lock(), self.rate());
        if queue.bucket.ready_at(rate) <= now {
            queue.bucket.take(rate, now);
        }
    }

    fn rate(&self) -> Rate {
        self.policy.get().max_aborts
    }
}
