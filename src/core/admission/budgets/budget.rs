//! One budget: a token bucket for each of its rates, and the starts that wait for them.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use smallvec::SmallVec;

use crate::admission::rate_bucket::interval;
use crate::admission::{RateBucket, Reason};
use crate::base::Moment;
use crate::policy::{Rate, Rule};

/// A debt that other replicas cause is limited to this time or to `MAX_DEBT_TOKENS`, whichever is
/// more. While a tighter policy is rolled out, another replica can spend many times what this one
/// would allow.
const MAX_DEBT_TIME: Duration = Duration::from_secs(15);
const MAX_DEBT_TOKENS: u32 = 8;

/// One rate, and the policy key that it comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limit {
    pub rate: Rate,
    pub counts: Counted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Counted {
    ProducerIds,
    TransactionalIds,
    Cluster,
}

pub(super) type Limits = SmallVec<[Limit; 4]>;

impl Limit {
    pub fn each(rates: &[Rate], counts: Counted) -> impl Iterator<Item = Self> {
        rates.iter().map(move |&rate| Self { rate, counts })
    }

    pub fn of_rule(rule: &Rule) -> impl Iterator<Item = Self> {
        let transactional = Self::each(&rule.transactional_id_rate, Counted::TransactionalIds);
        Self::each(&rule.producer_id_rate, Counted::ProducerIds).chain(transactional)
    }

    /// Whether the limit counts a producer that has a transactional id, or one that has none.
    pub fn applies(self, transactional: bool) -> bool {
        transactional || self.counts != Counted::TransactionalIds
    }

    /// Whether this limit stands for `other` in a changed policy.
    fn succeeds(self, other: Self) -> bool {
        (self.counts, self.rate.period) == (other.counts, other.rate.period)
    }

    fn reason(self) -> Reason {
        match self.counts {
            Counted::ProducerIds => Reason::ProducerIdRate(self.rate),
            Counted::TransactionalIds => Reason::TransactionalIdRate(self.rate),
            Counted::Cluster => Reason::ClusterProducerIdRate(self.rate),
        }
    }
}

/// One start's claim on a budget. Waiting starts are served in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    /// How many more tokens others have taken than this start's spender.
    pub lead: Reverse<u32>,
    pub serial: u64,
    pub transactional: bool,
    /// How far the start may run ahead of the budget, whatever its lead.
    pub head_start: Duration,
}

impl Ticket {
    /// How far into debt the start may put a bucket. Its lead counts for at most one bucketful, and
    /// the spenders that have taken more must then wait for the debt to be paid.
    fn overdraft(&self, rate: Rate) -> Duration {
        self.head_start + interval(rate) * self.lead.0.min(rate.count.get())
    }
}

#[derive(Debug, Default)]
pub(super) struct Budget(Vec<LimitState>);

#[derive(Debug)]
struct LimitState {
    limit: Limit,
    /// The bucket lacks the reserved tokens too.
    bucket: RateBucket,
    /// The tickets whose tokens are reserved and cannot be used yet, in order.
    queue: VecDeque<Ticket>,
}

impl LimitState {
    /// When the ticket's token is usable, or would be if it were reserved now. A token that a start
    /// ahead of it or another replica takes meanwhile moves that back.
    fn turn_of(&self, ticket: &Ticket) -> Moment {
        let (Ok(place) | Err(place)) = self.queue.binary_search(ticket);
        let (rate, not_ahead) = (self.limit.rate, (self.queue.len() - place) as u32);
        self.bucket.ready_at(rate) - interval(rate) * not_ahead - ticket.overdraft(rate)
    }
}

impl Budget {
    /// Takes the limits as the policy now has them. What was spent in a period stays spent.
    pub fn adapt(&mut self, limits: &[Limit], now: Moment) {
        if self.0.iter().map(|state| &state.limit).eq(limits) {
            return;
        }
        let mut old_states = mem::take(&mut self.0);
        self.0.extend(limits.iter().map(|&limit| {
            let old = old_states.iter_mut().find(|old| limit.succeeds(old.limit));
            let kept = old.map(|old| {
                (
                    old.bucket.resized(old.limit.rate, limit.rate, now),
                    mem::take(&mut old.queue),
                )
            });
            let (bucket, queue) = kept.unwrap_or_default();
            LimitState {
                limit,
                bucket,
                queue,
            }
        }));
    }

    /// Says until when a new ticket would have to wait, and why.
    pub fn wait_of_new(&self, ticket: &Ticket, now: Moment) -> Option<(Moment, Reason)> {
        let applies = |state: &&LimitState| state.limit.applies(ticket.transactional);
        longest_wait(self.0.iter().filter(applies), ticket, now)
    }

    /// Says until when a reserved ticket must wait, and why.
    pub fn wait_of_reserved(&self, ticket: &Ticket, now: Moment) -> Option<(Moment, Reason)> {
        let is_queued = |state: &&LimitState| state.queue.binary_search(ticket).is_ok();
        longest_wait(self.0.iter().filter(is_queued), ticket, now)
    }

    /// Takes a token from each bucket that applies, and gives the limits of those buckets.
    pub fn reserve(&mut self, ticket: &Ticket, must_wait: bool, now: Moment) -> Limits {
        let applies = |state: &&mut LimitState| state.limit.applies(ticket.transactional);
        let reserve = |state: &mut LimitState| {
            state.bucket.take(state.limit.rate, now);
            if must_wait && let Err(place) = state.queue.binary_search(ticket) {
                state.queue.insert(place, *ticket);
            }
            state.limit
        };
        self.0.iter_mut().filter(applies).map(reserve).collect()
    }

    pub fn leave_queue(&mut self, ticket: &Ticket) {
        for state in &mut self.0 {
            if let Ok(place) = state.queue.binary_search(ticket) {
                state.queue.remove(place);
            }
        }
    }

    pub fn give_back(&mut self, taken: &[Limit]) {
        for state in &mut self.0 {
            if taken.iter().any(|taken| state.limit.succeeds(*taken)) {
                state.bucket.give_back(state.limit.rate);
            }
        }
    }

    /// The buckets that are not full. A budget with none is the same as a new one.
    pub fn lacking(&self, now: Moment) -> impl Iterator<Item = (Limit, RateBucket)> {
        let buckets = self.0.iter().map(|state| (state.limit, state.bucket));
        buckets.filter(move |(_, bucket)| bucket.full_at() > now)
    }

    /// Takes `count` tokens that another replica has given to a spender with this ticket.
    pub fn apply_spent(&mut self, ticket: &Ticket, count: u32, now: Moment) {
        let applies = |state: &&mut LimitState| state.limit.applies(ticket.transactional);
        for LimitState { limit, bucket, .. } in self.0.iter_mut().filter(applies) {
            let (from, each) = (bucket.full_at().max(now), interval(limit.rate));
            let max_debt = MAX_DEBT_TIME.max(each * MAX_DEBT_TOKENS) + ticket.overdraft(limit.rate);
            let latest = now + limit.rate.period + max_debt;
            *bucket = RateBucket::full_from((from + each * count).min(latest.max(from)));
        }
    }

    /// Takes another replica's bucket, if that lacks more than this replica's.
    pub fn apply_balance(&mut self, reported: Limit, theirs: RateBucket, now: Moment) {
        let is_same = |state: &&mut LimitState| state.limit.succeeds(reported);
        for LimitState { limit, bucket, .. } in self.0.iter_mut().filter(is_same) {
            *bucket = theirs.resized(reported.rate, limit.rate, now).max(*bucket);
        }
    }
}

fn longest_wait<'a>(
    states: impl Iterator<Item = &'a LimitState>,
    ticket: &Ticket,
    now: Moment,
) -> Option<(Moment, Reason)> {
    let turns = states.map(|state| (state.turn_of(ticket), state.limit));
    let (ready_at, limit) = turns.max_by_key(|(at, _)| *at)?;
    (ready_at > now).then(|| (ready_at, limit.reason()))
}
