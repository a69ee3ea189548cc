//! Makes each bucket lack the tokens that all replicas have spent.
//!
//! Two replicas can spend the same token before they hear of each other. That is a debt, which is
//! paid before the next token is given.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::{BudgetKey, Budgets, Limit, LimitState};
use crate::admission::RateBucket;
use crate::admission::rate_bucket::interval;
use crate::base::{Moment, Tenant};
use crate::peers::message::{Age, BucketBalance, Message, TokensSpent};
use crate::policy::{Policy, Rate};

/// A debt is limited to this time or to `MAX_DEBT_TOKENS`, whichever is more. While a tighter
/// policy is rolled out, another replica can spend many times what this one would allow.
const MAX_DEBT_TIME: Duration = Duration::from_secs(15);
const MAX_DEBT_TOKENS: u32 = 8;

impl Budgets {
    /// Forgets what was spent while the other replicas could not be told. If that were added to
    /// their own spending, a budget that was local for an hour would admit nobody for two.
    pub fn drop_unexported(&mut self) {
        if let Some(unexported) = &mut self.unexported {
            unexported.clear();
        }
    }

    /// Exports the tokens spent since the last export, and with `all`, also each bucket that is not
    /// full.
    pub fn export(&mut self, all: bool, now: Moment) -> Vec<Message> {
        let unexported = self.unexported.iter_mut().flat_map(mem::take);
        let spent =
            unexported.map(
                |((BudgetKey { rule, owner }, transactional), count)| TokensSpent {
                    rule,
                    count,
                    owner,
                    transactional,
                },
            );
        let mut messages: Vec<_> = spent.map(Message::Spent).collect();
        if !all {
            return messages;
        }
        for (key, states) in &self.budgets {
            let lacking = states.iter().filter(|state| state.bucket.full_at() > now);
            messages.extend(lacking.filter_map(|LimitState { limit, bucket, .. }| {
                Some(Message::Balance(BucketBalance {
                    rule: Arc::clone(&key.rule),
                    count: limit.rate.count,
                    period_s: (limit.rate.period.as_secs() as u32).try_into().ok()?,
                    full: Age::of(bucket.full_at(), now),
                    owner: key.owner.clone(),
                    transactional: limit.transactional,
                }))
            }));
        }
        messages
    }

    pub fn apply_spent(&mut self, policy: &Policy, spent: &TokensSpent, now: Moment) {
        let states = self.by_name(policy, &spent.rule, &spent.owner, now);
        for LimitState { limit, bucket, .. } in
            states.filter(|state| state.limit.applies(spent.transactional))
        {
            let (from, each) = (bucket.full_at().max(now), interval(limit.rate));
            let latest = now + limit.rate.period + MAX_DEBT_TIME.max(each * MAX_DEBT_TOKENS);
            *bucket = RateBucket::full_from((from + each * spent.count).min(latest.max(from)));
        }
    }

    pub fn apply_balance(&mut self, policy: &Policy, balance: &BucketBalance, now: Moment) {
        let (count, period) = (
            balance.count,
            Duration::from_secs(balance.period_s.get().into()),
        );
        let reported = Limit {
            rate: Rate { count, period },
            transactional: balance.transactional,
        };
        let theirs = RateBucket::full_from(balance.full.at(now).min(now + period));
        let states = self.by_name(policy, &balance.rule, &balance.owner, now);
        for LimitState { limit, bucket, .. } in
            states.filter(|state| state.limit.succeeds(reported))
        {
            *bucket = theirs.resized(reported.rate, limit.rate, now).max(*bucket);
        }
    }

    /// Finds a budget by this replica's own policy, which may lack the rule.
    fn by_name(
        &mut self,
        policy: &Policy,
        name: &str,
        owner: &Option<Tenant>,
        now: Moment,
    ) -> impl Iterator<Item = &mut LimitState> {
        let states = policy
            .all_rules()
            .find(|rule| *rule.name == *name)
            .and_then(|rule| {
                let key = BudgetKey {
                    rule: Arc::clone(&rule.name),
                    owner: owner.clone(),
                };
                self.budget(&key, rule, now)
            });
        states.into_iter().flatten()
    }
}
