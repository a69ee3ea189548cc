//! Budgets of producer ids, as token buckets.

mod elsewhere;

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::{Moment, Reason};
use crate::base::{Identity, Tenant};
use crate::policy::{Rate, RatePer, Rule};

/// A bucket is the moment at which it will be full again, so it needs no refilling.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bucket {
    full_at: Moment,
}

fn interval(rate: Rate) -> Duration {
    rate.period / rate.count.get()
}

impl Bucket {
    /// When it has a token that is not yet spoken for.
    pub fn ready_at(self, rate: Rate) -> Moment {
        self.full_at + interval(rate) - rate.period
    }

    pub fn take(&mut self, rate: Rate, now: Moment) {
        self.full_at = self.full_at.max(now) + interval(rate);
    }

    pub fn give_back(&mut self, rate: Rate) {
        self.full_at = self.full_at - interval(rate);
    }

    /// Lacks as many tokens as this one does, or is empty.
    fn resized(self, from: Rate, to: Rate, now: Moment) -> Self {
        if from == to {
            return self;
        }
        let lacking = self.full_at.since(now).as_nanos() * u128::from(from.count.get());
        let nanos = (lacking / u128::from(to.count.get())).min(to.period.as_nanos());
        let full_at = now + Duration::from_nanos(nanos as u64);
        Self { full_at }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Payer {
    rule: Arc<str>,
    /// `None` for all of the rule's clients together.
    owner: Option<Tenant>,
}

/// One of a rule's rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Limit {
    rate: Rate,
    /// It is of `transactional_id_rate`.
    transactional: bool,
}

impl Limit {
    fn applies(self, transactional: bool) -> bool {
        transactional || !self.transactional
    }

    /// Whether one stands for the other in a changed rule.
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

/// One limit of one account.
#[derive(Debug)]
struct Purse {
    limit: Limit,
    /// It lacks the tokens that are spoken for, too.
    bucket: Bucket,
    /// The tickets of those that are not yet usable, in order.
    queue: VecDeque<u64>,
}

impl Purse {
    /// When a waiting ticket's token is usable. One that another replica uses meanwhile moves it back.
    fn turn_of(&self, ticket: u64) -> Option<Moment> {
        let from_it = self.queue.len() - self.queue.binary_search(&ticket).ok()?;
        let rate = self.limit.rate;
        Some(self.bucket.ready_at(rate) - interval(rate) * from_it as u32)
    }
}

/// A token from each bucket that applies, spoken for and perhaps not yet usable.
#[derive(Debug)]
pub(super) struct Tokens {
    account: Payer,
    limits: Vec<Limit>,
    transactional: bool,
    ticket: u64,
}

#[derive(Debug)]
pub(super) struct Budgets {
    accounts: HashMap<Payer, Vec<Purse>>,
    tickets: u64,
    /// Tokens that other replicas have yet to hear of. `None` for a proxy that is alone.
    tabs: Option<HashMap<(Payer, bool), u32>>,
    capacity: usize,
    /// Starts that were admitted free because there was no room for their account.
    pub overflows: u64,
}

fn limits(rule: &Rule) -> impl Iterator<Item = Limit> {
    let limit = |transactional| {
        move |&rate| Limit {
            rate,
            transactional,
        }
    };
    let for_any_id = rule.producer_id_rate.iter().map(limit(false));
    for_any_id.chain(rule.transactional_id_rate.iter().map(limit(true)))
}

/// Gives an account the buckets of its rule as it now is. What was spent in a period stays spent.
fn adapt(purses: &mut Vec<Purse>, rule: &Rule, now: Moment) {
    if purses.iter().map(|it| it.limit).eq(limits(rule)) {
        return;
    }
    let mut old = mem::take(purses);
    purses.extend(limits(rule).map(|limit| {
        let before = old.iter_mut().find(|it| limit.succeeds(it.limit));
        let before = before.map(|it| {
            let bucket = it.bucket.resized(it.limit.rate, limit.rate, now);
            (bucket, mem::take(&mut it.queue))
        });
        let (bucket, queue) = before.unwrap_or_default();
        Purse {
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

impl Budgets {
    pub fn new(capacity: usize) -> Self {
        Self {
            accounts: HashMap::new(),
            tickets: 0,
            tabs: None,
            capacity,
            overflows: 0,
        }
    }

    /// Speaks for the tokens of one new producer id, if they will be usable by `deadline`. That
    /// serves waiting producers in the order they came. `Ok(None)` where no budget applies.
    pub fn reserve(
        &mut self,
        rule: &Rule,
        client: &Identity,
        transactional: bool,
        now: Moment,
        deadline: Moment,
    ) -> Result<Option<Tokens>, Reason> {
        let limits: Vec<_> = limits(rule)
            .filter(|it| it.applies(transactional))
            .collect();
        if limits.is_empty() {
            return Ok(None);
        }
        let account = Payer {
            rule: Arc::clone(&rule.name),
            owner: match rule.rate_per {
                RatePer::Rule => None,
                RatePer::Principal => Some(Tenant::of(client)),
                RatePer::Source => Some(Tenant::Source(client.source)),
            },
        };
        self.tickets += 1;
        let ticket = self.tickets;
        let Some(purses) = self.purses(&account, rule, now) else {
            self.overflows += 1;
            return Ok(None);
        };
        let ready = purses.iter().filter(|it| it.limit.applies(transactional));
        let wait = longest_wait(
            ready.map(|it| (it.bucket.ready_at(it.limit.rate), it.limit)),
            now,
        );
        if let Some((ready_at, reason)) = &wait
            && *ready_at > deadline
        {
            return Err(reason.clone());
        }
        for purse in purses
            .iter_mut()
            .filter(|it| it.limit.applies(transactional))
        {
            purse.bucket.take(purse.limit.rate, now);
            purse.queue.extend(wait.is_some().then_some(ticket));
        }
        Ok(Some(Tokens {
            account,
            limits,
            transactional,
            ticket,
        }))
    }

    /// `None` if there is no room for the account.
    fn purses(&mut self, account: &Payer, rule: &Rule, now: Moment) -> Option<&mut Vec<Purse>> {
        (self.accounts.len() < self.capacity || self.accounts.contains_key(account))
            .then_some(())?;
        let purses = self.accounts.entry(account.clone()).or_default();
        adapt(purses, rule, now);
        Some(purses)
    }

    /// Until when they are not usable, and why.
    pub fn wait(&mut self, tokens: &Tokens, now: Moment) -> Option<(Moment, Reason)> {
        let purses = self.accounts.get(&tokens.account)?.iter();
        let turns = purses.filter_map(|it| Some((it.turn_of(tokens.ticket)?, it.limit)));
        let wait = longest_wait(turns, now);
        if wait.is_none() {
            self.leave_queue(tokens);
        }
        wait
    }

    pub fn give_back(&mut self, tokens: Tokens) {
        self.leave_queue(&tokens);
        for purse in self.accounts.get_mut(&tokens.account).into_iter().flatten() {
            if tokens
                .limits
                .iter()
                .any(|taken| purse.limit.succeeds(*taken))
            {
                purse.bucket.give_back(purse.limit.rate);
            }
        }
    }

    fn leave_queue(&mut self, tokens: &Tokens) {
        for purse in self.accounts.get_mut(&tokens.account).into_iter().flatten() {
            if let Ok(place) = purse.queue.binary_search(&tokens.ticket) {
                purse.queue.remove(place);
            }
        }
    }

    /// A full bucket is the same as none.
    pub fn forget_full(&mut self, now: Moment) {
        (self.accounts).retain(|_, purses| purses.iter().any(|it| it.bucket.full_at > now));
        self.accounts.shrink_to(2 * self.accounts.len());
    }
}
