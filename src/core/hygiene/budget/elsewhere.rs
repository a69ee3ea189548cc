//! Makes each bucket lack the tokens that all replicas have spent.
//!
//! What two spend before they hear of each other is owed, and paid back before the next token.

use std::sync::Arc;
use std::time::Duration;

use super::{Bucket, Budgets, Limit, Payer, Purse, Tokens, interval};
use crate::base::Tenant;
use crate::hygiene::Moment;
use crate::hygiene::sharing::news::{Age, Balance, News, Spent};
use crate::policy::{Policy, Rate};

/// In time or in tokens, whichever is more. While a tighter policy is rolled out, another replica can
/// spend many times what this one would allow.
const MAX_DEBT: (Duration, u32) = (Duration::from_secs(15), 8);

impl Budgets {
    pub fn keep_tabs(&mut self) {
        self.tabs.get_or_insert_default();
    }

    /// For tokens that got a new producer id.
    pub fn spend(&mut self, tokens: &Tokens) {
        self.leave_queue(tokens);
        if let Some(tabs) = self.tabs.as_mut().filter(|it| it.len() < self.capacity) {
            let tab = tabs.entry((tokens.account.clone(), tokens.transactional));
            let count = tab.or_default();
            *count = count.saturating_add(1);
        }
    }

    /// What was spent while the others could not be told is never added to theirs: a budget that
    /// was local for an hour would then admit nobody for two.
    pub fn forget_tabs(&mut self) {
        self.tabs.iter_mut().for_each(|tabs| tabs.clear());
    }

    /// With `all`, also each bucket that is not full.
    pub fn tell(&mut self, all: bool, now: Moment) -> Vec<News> {
        let tabs = self.tabs.iter_mut().flat_map(std::mem::take);
        let spent = tabs.map(|((Payer { rule, owner }, transactional), count)| Spent {
            rule,
            count,
            owner,
            transactional,
        });
        let mut news: Vec<_> = spent.map(News::Spent).collect();
        for (account, purses) in self.accounts.iter().take_while(|_| all) {
            let lacking = purses.iter().filter(|it| it.bucket.full_at > now);
            news.extend(lacking.filter_map(|Purse { limit, bucket, .. }| {
                Some(News::Balance(Balance {
                    rule: Arc::clone(&account.rule),
                    count: limit.rate.count,
                    period_s: (limit.rate.period.as_secs() as u32).try_into().ok()?,
                    full: Age::of(bucket.full_at, now),
                    owner: account.owner.clone(),
                    transactional: limit.transactional,
                }))
            }));
        }
        news
    }

    pub fn hear_spent(&mut self, policy: &Policy, news: &Spent, now: Moment) {
        let purses = self.named(policy, &news.rule, &news.owner, now);
        for Purse { limit, bucket, .. } in purses.filter(|it| it.limit.applies(news.transactional))
        {
            let (from, each) = (bucket.full_at.max(now), interval(limit.rate));
            let most = now + limit.rate.period + MAX_DEBT.0.max(each * MAX_DEBT.1);
            bucket.full_at = (from + each * news.count).min(most.max(from));
        }
    }

    pub fn hear_balance(&mut self, policy: &Policy, news: &Balance, now: Moment) {
        let period = Duration::from_secs(news.period_s.get().into());
        let (count, transactional) = (news.count, news.transactional);
        let told = Limit {
            rate: Rate { count, period },
            transactional,
        };
        let theirs = Bucket {
            full_at: news.full.at(now).min(now + period),
        };
        let purses = self.named(policy, &news.rule, &news.owner, now);
        for Purse { limit, bucket, .. } in purses.filter(|it| it.limit.succeeds(told)) {
            let full_at = theirs.resized(told.rate, limit.rate, now).full_at;
            bucket.full_at = bucket.full_at.max(full_at);
        }
    }

    /// By this replica's own policy, which may lack the rule.
    fn named(
        &mut self,
        policy: &Policy,
        rule: &str,
        owner: &Option<Tenant>,
        now: Moment,
    ) -> impl Iterator<Item = &mut Purse> {
        let mut rules = policy.all_rules();
        let purses = rules.find(|it| *it.name == *rule).and_then(|rule| {
            let account = Payer {
                rule: Arc::clone(&rule.name),
                owner: owner.clone(),
            };
            self.purses(&account, rule, now)
        });
        purses.into_iter().flatten()
    }
}
