//! Keeps aborts within `max_aborts_per_minute`. Those that must wait go in the order in which they opened.

use std::collections::{BTreeSet, HashSet};

use super::Moment;
use super::budget::Bucket;
use crate::base::TransactionalId;
use crate::policy::Rate;

/// When a transaction opened, and its id.
pub(super) type Place = (Moment, TransactionalId);

#[derive(Debug, Default)]
pub(super) struct Pacer {
    bucket: Bucket,
    waiting: BTreeSet<Place>,
    /// Those for which a token has been taken.
    cleared: HashSet<Place>,
}

impl Pacer {
    /// Must be followed by [`Pacer::leave`].
    pub fn join(&mut self, place: Place) {
        self.waiting.insert(place);
    }

    pub fn is_cleared(&mut self, place: &Place, rate: Rate, now: Moment) -> bool {
        while self.bucket.ready_at(rate) <= now
            && let Some(oldest) = self.waiting.pop_first()
        {
            self.bucket.take(rate, now);
            self.cleared.insert(oldest);
        }
        self.cleared.contains(place)
    }

    /// Its token goes back unless an abort `was_sent`.
    pub fn leave(&mut self, place: &Place, was_sent: bool, rate: Rate) {
        self.waiting.remove(place);
        if self.cleared.remove(place) && !was_sent {
            self.bucket.give_back(rate);
        }
    }

    /// Counts another replica's abort.
    pub fn spend(&mut self, rate: Rate, now: Moment) {
        if self.bucket.ready_at(rate) <= now {
            self.bucket.take(rate, now);
        }
    }
}
