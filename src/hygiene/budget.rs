//! Budgets of producer ids, as token buckets.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Moment, Reason};
use crate::domain::{Identity, Tenant};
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

    fn give_back(&mut self, rate: Rate) {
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
struct Account {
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

/// A token from each bucket that applies, spoken for and perhaps not yet usable.
#[derive(Debug)]
pub(super) struct Tokens {
    account: Account,
    limits: Vec<Limit>,
    /// With the reason, if they were not usable at once.
    pub wait: Option<(Moment, Reason)>,
}

#[derive(Debug)]
pub(super) struct Budgets {
    accounts: HashMap<Account, Vec<(Limit, Bucket)>>,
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
fn adapt(buckets: &mut Vec<(Limit, Bucket)>, rule: &Rule, now: Moment) {
    if buckets.iter().map(|(limit, _)| *limit).eq(limits(rule)) {
        return;
    }
    let carry_over = |limit: Limit| {
        let before = buckets.iter().find(|(old, _)| limit.succeeds(*old));
        let bucket = before.map(|(old, bucket)| bucket.resized(old.rate, limit.rate, now));
        (limit, bucket.unwrap_or_default())
    };
    *buckets = limits(rule).map(carry_over).collect();
}

impl Budgets {
    pub fn new(capacity: usize) -> Self {
        Self {
            accounts: HashMap::new(),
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
        let applies = |limit: &Limit| transactional || !limit.transactional;
        let limits: Vec<_> = limits(rule).filter(applies).collect();
        if limits.is_empty() {
            return Ok(None);
        }
        let account = Account {
            rule: Arc::clone(&rule.name),
            owner: match rule.rate_per {
                RatePer::Rule => None,
                RatePer::Principal => Some(Tenant::of(client)),
                RatePer::Source => Some(Tenant::Source(client.source)),
            },
        };
        if self.accounts.len() >= self.capacity && !self.accounts.contains_key(&account) {
            self.overflows += 1;
            return Ok(None);
        }
        let buckets = self.accounts.entry(account.clone()).or_default();
        adapt(buckets, rule, now);
        let wait = (buckets.iter().filter(|(limit, _)| applies(limit)))
            .map(|(limit, bucket)| (bucket.ready_at(limit.rate), limit.reason()))
            .filter(|(ready_at, _)| *ready_at > now)
            .max_by_key(|(ready_at, _)| *ready_at);
        if let Some((ready_at, reason)) = &wait
            && *ready_at > deadline
        {
            return Err(reason.clone());
        }
        for (limit, bucket) in buckets.iter_mut().filter(|(limit, _)| applies(limit)) {
            bucket.take(limit.rate, now);
        }
        Ok(Some(Tokens {
            account,
            limits,
            wait,
        }))
    }

    pub fn give_back(&mut self, tokens: Tokens) {
        for (limit, bucket) in self.accounts.get_mut(&tokens.account).into_iter().flatten() {
            if tokens.limits.iter().any(|taken| limit.succeeds(*taken)) {
                bucket.give_back(limit.rate);
            }
        }
    }

    /// A full bucket is the same as none.
    pub fn forget_full(&mut self, now: Moment) {
        self.accounts
            .retain(|_, buckets| buckets.iter().any(|(_, bucket)| bucket.full_at > now));
        self.accounts.shrink_to(2 * self.accounts.len());
    }
}
