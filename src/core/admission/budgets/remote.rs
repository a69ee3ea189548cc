//! Makes each bucket lack the tokens that all replicas have spent.
//!
//! Two replicas can spend the same token before they hear of each other. That is a debt, which is
//! paid before the next token is given.

use std::mem;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use super::budget::{Counted, Limit};
use super::{BudgetKey, Budgets, Charge, RuleBudget, adapted};
use crate::admission::RateBucket;
use crate::base::{Moment, Spender, Tenant, sparse};
use crate::policy::{Policy, Rate};

sparse! {
    /// New producer ids that were granted from one budget. These field names are keys in the state
    /// topic.
    pub struct TokensSpent {
        rule: Arc<str>,
        count: u32,
        by: Spender,
        ;
        owner: Option<Tenant>,
        transactional: bool,
        /// The budget is that of the owner's Flink jobs. Any other's tokens are also the cluster's.
        flink: bool,
    }

    /// One bucket of a budget.
    pub struct BucketBalance {
        rule: Arc<str>,
        count: NonZeroU32,
        period_s: NonZeroU32,
        full: Moment,
        ;
        owner: Option<Tenant>,
        transactional: bool,
        flink: bool,
        /// The bucket is of `cluster_producer_id_rate`, and `rule` is empty.
        cluster: bool,
    }
}

impl Budgets {
    /// Gives the tokens that have been spent since the last call.
    pub fn take_spent(&mut self) -> Vec<TokensSpent> {
        let unexported = self.unexported.iter_mut().flat_map(mem::take);
        unexported.map(spent).collect()
    }

    /// Gives each bucket that is not full.
    pub fn balances(&self, now: Moment) -> Vec<BucketBalance> {
        let of_each = self.budgets.iter().flat_map(|(key, (budget, _))| {
            (budget.lacking(now)).filter_map(|(limit, bucket)| balance(key, limit, bucket))
        });
        of_each.collect()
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
            let account = self.shares.account(&key, &limits, &spent.by);
            let lead = self.shares.lead(&account, now);
            self.shares.add(&account, spent.count.into(), now);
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
        let theirs = RateBucket::full_from(balance.full.min(latest));
        let limits = key.limits(policy, policy.rule_named(&balance.rule));
        if !limits.is_empty()
            && let Some((budget, _)) = adapted(&mut self.budgets, self.capacity, &key, &limits, now)
        {
            budget.apply_balance(Limit { rate, counts }, theirs, now);
        }
    }
}

fn spent((charge, count): (Charge, u32)) -> TokensSpent {
    let RuleBudget { rule, owner, flink } = charge.budget;
    TokensSpent {
        rule,
        count,
        owner,
        flink,
        transactional: charge.transactional,
        by: charge.spender,
    }
}

fn balance(key: &BudgetKey, limit: Limit, bucket: RateBucket) -> Option<BucketBalance> {
    let (rule, owner) = match key {
        BudgetKey::Rule(budget) => (budget.rule.clone(), budget.owner.clone()),
        BudgetKey::Cluster => ("".into(), None),
    };
    Some(BucketBalance {
        rule,
        count: limit.rate.count,
        period_s: (limit.rate.period.as_secs() as u32).try_into().ok()?,
        full: bucket.full_at(),
        owner,
        transactional: limit.counts == Counted::TransactionalIds,
        flink: key.is_flinks(),
        cluster: *key == BudgetKey::Cluster,
    })
}
