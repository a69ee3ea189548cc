//! How a budget treats Flink, which takes new ids at each checkpoint and fails if it must wait long.
//!
//! A tenant's Flink jobs have a budget to themselves. They are reported once that budget is spent,
//! and are delayed only when their ids have piled up and the report has had time to be read.

use std::time::Duration;

use super::budget::{Budget, Limit};
use crate::admission::rate_bucket::interval;
use crate::base::Moment;
use crate::policy::{Rate, Rule};

/// How far Flink may run ahead of its budget. Brokers keep a transactional id for this long.
pub(super) const HEAD_START: Duration = Duration::from_secs(7 * 86_400);
/// No start is delayed until the finding has stood for this long.
const NOTICE: Duration = Duration::from_secs(3_600);
/// A smaller debt may be one checkpoint's burst.
const TOLERATED_DEBT: Duration = Duration::from_secs(60);
const REMINDER: Duration = Duration::from_secs(60);

/// A Flink budget is in debt, and can give out `ids_left` more ids than its rate allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overdraft {
    pub rate: Rate,
    pub ids_left: u64,
}

/// When one budget's overdraft was first reported, and when it last was.
#[derive(Debug, Default)]
pub(super) struct Notice(Option<(Moment, Moment)>);

/// Only the slowest rate applies. The others would limit a checkpoint's burst, which does no harm.
pub(super) fn limit(rule: &Rule) -> Option<Limit> {
    Limit::of_rule(rule).max_by_key(|limit| interval(limit.rate))
}

impl Notice {
    pub fn has_run_out(&self, now: Moment) -> bool {
        self.0.is_some_and(|(first, _)| now.since(first) >= NOTICE)
    }

    /// Gives the budget's overdraft, if it is due to be reported.
    pub fn review(&mut self, budget: &Budget, now: Moment) -> Option<Overdraft> {
        let mut debts = (budget.lacking(now))
            .map(|(Limit { rate, .. }, bucket)| (rate, bucket.full_at().since(now + rate.period)));
        let Some((rate, debt)) = debts.find(|(_, debt)| *debt > TOLERATED_DEBT) else {
            self.0 = None;
            return None;
        };
        if self.0.is_some_and(|(_, last)| now.since(last) < REMINDER) {
            return None;
        }
        self.0 = Some((self.0.map_or(now, |(first, _)| first), now));
        let ids_left = HEAD_START
            .saturating_sub(debt)
            .div_duration_f64(interval(rate)) as u64;
        Some(Overdraft { rate, ids_left })
    }
}
