//! The trouble of a load balancer in front of the proxy. When a balancer restarts, its clients'
//! connections close just as they would in a crash. When it hangs, their heartbeats stop.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::{AtomicMoment, Moment};

/// A close this near a balancer's loss is taken to be a part of it.
pub(super) const NEAR: Duration = Duration::from_secs(1);
/// Losses this near each other are kept as one.
const MERGED: Duration = Duration::from_secs(10);
/// Even a balancer that fails without end is remembered for longer than a transaction's timeout.
const MAX_LOSSES: usize = 128;

#[derive(Debug, Default)]
pub struct BalancerHealth {
    /// The earliest and the latest time of each loss. The latest loss comes last.
    losses: Mutex<VecDeque<(Moment, Moment)>>,
    /// When each balancer that has yet to come back last answered.
    down: Mutex<Vec<Moment>>,
    last_return: AtomicMoment,
    /// The first and the last moment of the latest time in which a balancer could restart unnoticed.
    unwatched: Mutex<Option<RangeInclusive<Moment>>>,
}

impl BalancerHealth {
    /// Notes that a balancer dropped its connections at some time from `from` to `now`.
    pub fn note_loss(&self, from: Moment, now: Moment) {
        let losses = &mut *self.losses.lock();
        match losses.back_mut() {
            Some((first, last)) if from.since(*last) < MERGED => {
                (*first, *last) = (from.min(*first), now.max(*last))
            }
            _ => losses.push_back((from, now)),
        }
        if losses.len() > MAX_LOSSES {
            losses.pop_front();
        }
    }

    /// Notes that a balancer has passed nothing on since `since`.
    pub fn note_down(&self, since: Moment) {
        self.down.lock().push(since);
    }

    /// Ends a [`Self::note_down`] with the same `since`.
    pub fn note_up(&self, since: Moment, now: Moment) {
        self.last_return.advance(now);
        let down = &mut *self.down.lock();
        if let Some(place) = down.iter().position(|other| *other == since) {
            down.swap_remove(place);
        }
    }

    /// Notes that a balancer, if there is one, could restart unnoticed at any time in `span`.
    pub fn note_unwatched(&self, span: RangeInclusive<Moment>) {
        *self.unwatched.lock() = Some(span);
    }

    pub(super) fn was_unwatched_at(&self, at: Moment) -> bool {
        self.unwatched
            .lock()
            .as_ref()
            .is_some_and(|span| span.contains(&at))
    }

    pub(crate) fn last_return(&self) -> Moment {
        self.last_return.get()
    }

    pub(super) fn last_loss(&self) -> Moment {
        (self.losses.lock().back()).map_or(Moment::START, |(_, last)| *last)
    }

    /// Whether a balancer may have caused something that happened at some time from `from` to `to`.
    pub(super) fn was_lost_within(&self, from: Moment, to: Moment) -> bool {
        let losses = self.losses.lock();
        let mut recent = losses
            .iter()
            .rev()
            .take_while(|(_, last)| *last + NEAR >= from);
        recent.any(|(first, _)| *first <= to + NEAR)
    }

    /// When a balancer that is still down last answered, or [`Moment::START`] if none is down.
    pub(super) fn down_since(&self) -> Moment {
        self.down.lock().iter().copied().max().unwrap_or_default()
    }
}
