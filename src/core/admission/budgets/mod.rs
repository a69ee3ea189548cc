//! Budgets of new producer ids, as token buckets.

mod replication;

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use super::rate_bucket::interval;
use super::{RateBucket, Reason};
use crate::base::{Identity, Moment, Tenant};
use crate::policy::{Rate, RatePer, Rule};

#[derive(Debug)]
pub struct Budgets {
    budgets: HashMap<BudgetKey, Vec<LimitState>>,
    capacity: usize,
    /// How many reservations have been made.
    tickets: u64,
    /// Counts the spent tokens that the other replicas have yet to be told of, by budget and by
    /// whether the producer had a transactional id. It is `None` for a proxy that runs alone.
    unexported: Option<HashMap<(BudgetKey, bool), u32>>,
    overflows: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct BudgetKey {
    rule: Arc<str>,
    /// `None` stands for all of the rule's clients together.
    owner: Option<Tenant>,
}

/// One of a rule's rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Limit {
    rate: Rate,
    /// The rate is from `transactional_id_rate`, and not from `producer_id_rate`.
    transactional: bool,
}

/// One limit of one budget.
#[derive(Debug)]
struct LimitState {
    limit: Limit,
    /// The bucket lacks the reserved tokens too.
    bucket: RateBucket,
    /// The tickets of the reservations that cannot be used yet, in order.
    queue: VecDeque<u64>,
}

/// A reserved token from each bucket that applies. They may not be usable yet.
#[derive(Debug)]
pub(super) struct Tokens {
    key: BudgetKey,
    limits: Vec<Limit>,
    transactional: bool,
    ticket: u64,
}

impl Limit {
    fn all_of(rule: &Rule) -> impl Iterator<Item = Self> {
        let limit = |transactional| {
            move |&rate| Self {
                rate,
                transactional,
            }
        };
        let for_any_id = rule.producer_id_rate.iter().map(limit(false));
        for_any_id.chain(rule.transactional_id_rate.iter().map(limit(true)))
    }

    /// Whether the limit counts a producer that has a transactional id, or one that has none.
    fn applies(self, transactional: bool) -> bool {
        transactional || !self.transactional
    }

    /// Whether this limit stands for `other` in a changed rule.
    fn succeeds(self, other: Self) -> bool {
        (self.transactional, self.rate.period) == (other.transactional, other.rate.period)
    }

    fn reason(self) -> Reason {
        if self.transactional {
            Reason::TransactionalIdRate(self.rate)
        } else {
            Reason::ProducerIdRate(self.rate)
        }
    }
}

impl LimitState {
    /// When a waiting ticket's token is usable. A token that another replica spends meanwhile moves
    /// that back.
    fn turn_of(&self, ticket: u64) -> Option<Moment> {
        let from_ticket = self.queue.len() - self.queue.binary_search(&ticket).ok()?;
        let rate = self.limit.rate;
        Some(self.bucket.ready_at(rate) - interval(rate) * from_ticket as u32)
    }
}

impl Budgets {
    pub(super) fn new(capacity: usize, in_group: bool) -> Self {
        Self {
            budgets: HashMap::new(),
            capacity,
            tickets: 0,
            unexported: in_group.then(HashMap::new),
            overflows: 0,
        }
    }

    /// How many requests were admitted free because the table had no room for their budget.
    pub fn overflows(&self) -> u64 {
        self.overflows
    }

    /// Reserves the tokens for one new producer id, if they will be usable by `deadline`. Waiting
    /// producers are so served in the order in which they came. Gives `Ok(None)` where no
    /// budget applies.
    pub(super) fn reserve(
        &mut self,
        rule: &Rule,
        client: &Identity,
        transactional: bool,
        now: Moment,
        deadline: Moment,
    ) -> Result<Option<Tokens>, Reason> {
        let limits: Vec<_> = Limit::all_of(rule)
            .filter(|limit| limit.applies(transactional))
            .collect();
        if limits.is_empty() {
            return Ok(None);
        }
        let key = BudgetKey {
            rule: Arc::clone(&rule.name),
            owner: match rule.rate_per {
                RatePer::Rule => None,
                RatePer::Principal => Some(Tenant::of(client)),
                RatePer::Source => Some(Tenant::Source(client.source)),
            },
        };
        self.tickets += 1;
        let ticket = self.tickets;
        let Some(states) = self.budget(&key, rule, now) else {
            self.overflows += 1;
            return Ok(None);
        };
        let applying = states
            .iter()
            .filter(|state| state.limit.applies(transactional));
        let wait = longest_wait(
            applying.map(|state| (state.bucket.ready_at(state.limit.rate), state.limit)),
            now,
        );
        if let Some((ready_at, reason)) = &wait
            && *ready_at > deadline
        {
            return Err(reason.clone());
        }
        for state in states
            .iter_mut()
            .filter(|state| state.limit.applies(transactional))
        {
            state.bucket.take(state.limit.rate, now);
            if wait.is_some() {
                state.queue.push_back(ticket);
            }
        }
        Ok(Some(Tokens {
            key,
            limits,
            transactional,
            ticket,
        }))
    }

    /// Says until when the tokens cannot be used, and why. Gives `None` once they can.
    pub(super) fn wait(&mut self, tokens: &Tokens, now: Moment) -> Option<(Moment, Reason)> {
        let states = self.budgets.get(&tokens.key)?.iter();
        let turns = states.filter_map(|state| Some((state.turn_of(tokens.ticket)?, state.limit)));
        let wait = longest_wait(turns, now);
        if wait.is_none() {
            self.leave_queue(tokens);
        }
        wait
    }

    /// Takes the tokens of a request that got a new producer id.
    pub(super) fn spend(&mut self, tokens: Tokens) {
        self.leave_queue(&tokens);
        if let Some(unexported) = self
            .unexported
            .as_mut()
            .filter(|counts| counts.len() < self.capacity)
        {
            let count = unexported
                .entry((tokens.key, tokens.transactional))
                .or_default();
            *count = count.saturating_add(1);
        }
    }

    pub(super) fn give_back(&mut self, tokens: Tokens) {
        self.leave_queue(&tokens);
        for state in self.budgets.get_mut(&tokens.key).into_iter().flatten() {
            if tokens
                .limits
                .iter()
                .any(|taken| state.limit.succeeds(*taken))
            {
                state.bucket.give_back(state.limit.rate);
            }
        }
    }

    /// Removes the budgets whose buckets are all full, because a new budget is the same.
    pub fn evict(&mut self, now: Moment) {
        self.budgets
            .retain(|_, states| states.iter().any(|state| state.bucket.full_at() > now));
        self.budgets.shrink_to(2 * self.budgets.len());
    }

    /// Gives `None` if the table has no room for the budget.
    fn budget(
        &mut self,
        key: &BudgetKey,
        rule: &Rule,
        now: Moment,
    ) -> Option<&mut Vec<LimitState>> {
        if self.budgets.len() >= self.capacity && !self.budgets.contains_key(key) {
            return None;
        }
        let states = self.budgets.entry(key.clone()).or_default();
        adapt(states, rule, now);
        Some(states)
    }

    fn leave_queue(&mut self, tokens: &Tokens) {
        for state in self.budgets.get_mut(&tokens.key).into_iter().flatten() {
            if let Ok(place) = state.queue.binary_search(&tokens.ticket) {
                state.queue.remove(place);
            }
        }
    }
}

/// Gives a budget the limits of its rule as that now is. What was spent in a period stays spent.
fn adapt(states: &mut Vec<LimitState>, rule: &Rule, now: Moment) {
    if states
        .iter()
        .map(|state| state.limit)
        .eq(Limit::all_of(rule))
    {
        return;
    }
    let mut old_states = mem::take(states);
    states.extend(Limit::all_of(rule).map(|limit| {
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

fn longest_wait(
    ready: impl Iterator<Item = (Moment, Limit)>,
    now: Moment,
) -> Option<(Moment, Reason)> {
    let (ready_at, limit) = ready.max_by_key(|(at, _)| *at)?;
    (ready_at > now).then(|| (ready_at, limit.reason()))
}
