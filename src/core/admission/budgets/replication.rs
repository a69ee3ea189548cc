//! Makes each bucket lack the tokens that all replicas have spent.
//!
//! Two replicas can spend the same token before they hear of each other. That is a debt, which is
//! paid before the next token is given.

use std::mem;
use std::time::Duration;

use super::budget::{Counted, Limit};
use super::{BudgetKey, Budgets, Charge, RuleBudget, adapted};
use crate::admission::RateBucket;
use crate::base::Moment;
use crate::peers::message::{Age, BucketBalance, Message, TokensSpent};
use crate::policy::{Policy, Rate};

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
        let mut messages: Vec<_> = unexported.map(spent).collect();
        for (key, (budget, _)) in self.budgets.iter().filter(|_| all) {
            let balances = (budget.lacking(now))
                .filter_map(|(limit, bucket)| balance(key, limit, bucket, now));
            messages.extend(balances);
        }
        messages
    }

    pub fn apply_spent(&mut self, policy: &Policy, spent: &TokensSpent, now: Moment) {
        let budget = RuleBudget {
            rule: spent.rule.clone(),
            owner: spent.owner.clone(),
            flink: spent.flink,
        };
        let rule = policy.rule_named(&spent.rule);
        for key in budget.keys() {
            let limits = key.limits(policy, rule);
            if limits.is_empty() {
                continue;
            }
            let lead = spent.by.as_ref().map_or(0, |spender| {
                let account = self.shares.account(&key, &limits, spender);
                let lead = self.shares.lead(&account, now);
                self.shares.add(&account, spent.count.into(), now);
                lead
            });
            if let Some((budget, _)) = adapted(&mut self.budgets, self.capacity, &key, &limits, now)
            {
                budget.apply_spent(&key.ticket(lead, 0, spent.transactional), spent.count, now);
            }
        }
    }

    pub fn apply_balance(&mut self, policy: &Policy, balance: &BucketBalance, now: Moment) {
        let of_rule = BudgetKey::Rule(RuleBudget {
            rule: balance.rule.clone(),
            owner: balance.owner.clone(),
            flink: balance.flink,
        });
        let (key, counts) = match (balance.cluster, balance.transactional) {
            (true, _) => (BudgetKey::Cluster, Counted::Cluster),
            (false, true) => (of_rule, Counted::TransactionalIds),
            (false, false) => (of_rule, Counted::ProducerIds),
        };
        let period = Duration::from_secs(balance.period_s.get().into());
        let rate = Rate {
            count: balance.count,
            period,
        };
        let latest = now + period + key.ticket(0, 0, true).head_start;
        let theirs = RateBucket::full_from(balance.full.at(now).min(latest));
        let limits = key.limits(policy, policy.rule_named(&balance.rule));
        if !limits.is_empty()
            && let Some((budget, _)) = adapted(&mut self.budgets, self.capacity, &key, &limits, now)
        {
            budget.apply_balance(Limit { rate, counts }, theirs, now);
        }
    }
}

fn spent((charge, count): (Charge, u32)) -> Message {
    let RuleBudget { rule, owner, flink } = charge.budget;
    Message::Spent(TokensSpent {
        rule,
        count,
        owner,
        flink,
        transactional: charge.transactional,
        by: Some(charge.spender),
    })
}

fn balance(key: &BudgetKey, limit: Limit, bucket: RateBucket, now: Moment) -> Option<Message> {
    let (rule, owner) = match key {
        BudgetKey::Rule(budget) => (budget.rule.clone(), budget.owner.clone()),
        BudgetKey::Cluster => ("".into(), None),
    };
    Some(Message::Balance(BucketBalance {
        rule,
        count: limit.rate.count,
        period_s: (limit.rate.period.as_secs() as u32).try_into().ok()?,
        full: Age::of(bucket.full_at(), now),
        owner,
        transactional: limit.counts == Counted::TransactionalIds,
        flink: key.is_flinks(),
        cluster: *key == BudgetKey::Cluster,
    }))
}
