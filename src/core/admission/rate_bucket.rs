//! A token bucket, for the budgets and for `max_aborts_per_minute`.

use std::time::Duration;

use crate::base::Moment;
use crate::policy::Rate;

/// A bucket is kept as the moment at which it will be full again, so it needs no refilling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RateBucket {
    full_at: Moment,
}

/// How long a bucket takes to gain one token.
pub(super) fn interval(rate: Rate) -> Duration {
    rate.period / rate.count.get()
}

impl RateBucket {
    pub(super) fn full_from(full_at: Moment) -> Self {
        Self { full_at }
    }

    pub(super) fn full_at(self) -> Moment {
        self.full_at
    }

    /// When the bucket has a token that nobody has reserved.
    pub fn ready_at(self, rate: Rate) -> Moment {
        self.full_at + interval(rate) - rate.period
    }

    /// Takes a token, or reserves the next one if the bucket is empty.
    pub fn take(&mut self, rate: Rate, now: Moment) {
        self.full_at = self.full_at.max(now) + interval(rate);
    }

    pub fn give_back(&mut self, rate: Rate) {
        self.full_at = self.full_at - interval(rate);
    }

    /// A bucket for another rate that lacks as many tokens as this one, or is empty.
    pub(super) fn resized(self, from: Rate, to: Rate, now: Moment) -> Self {
        if from == to {
            return self;
        }
        let lacking = self.full_at.since(now).as_nanos() * u128::from(from.count.get());
        let nanos = (lacking / u128::from(to.count.get())).min(to.period.as_nanos());
        Self::full_from(now + Duration::from_nanos(nanos as u64))
    }
}
