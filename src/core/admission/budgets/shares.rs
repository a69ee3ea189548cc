//! Who has taken how much of each budget, so that a leak starves only itself.
//!
//! A budget is shared among tenants, a tenant's part among its sources, and a source's part among
//! its applications. At each of those levels, the table knows who has taken the most.

use std::time::Duration;

use super::BudgetKey;
use crate::base::{LruTable, Moment, Spender};

#[derive(Debug, Default)]
pub(super) struct Shares(LruTable<u64, Share, 100_000>);

#[derive(Debug, Default)]
struct Share {
    /// The tokens that had been taken `at` that time. Each counts for less as it ages.
    taken: f64,
    at: Moment,
    /// The key of the share within this one that has taken the most.
    heaviest: u64,
}

/// One spender's place in one budget.
#[derive(Clone, Copy, Debug)]
pub(super) struct Account {
    /// The keys of the budget, the tenant, the source and the application.
    keys: [u64; 4],
    /// In this time a token's weight falls to about a third.
    memory: Duration,
}

impl Share {
    fn taken(&self, account: &Account, now: Moment) -> f64 {
        self.taken * (-now.since(self.at).div_duration_f64(account.memory)).exp()
    }
}

impl Shares {
    pub fn account(&self, budget: &BudgetKey, spender: &Spender, memory: Duration) -> Account {
        let budget = self.0.digest(budget);
        let tenant = self.0.digest((budget, &spender.tenant));
        let source = self.0.digest((tenant, spender.source));
        let application = self.0.digest((source, &spender.application));
        let keys = [budget, tenant, source, application];
        Account { keys, memory }
    }

    /// How many more tokens the heaviest spenders have taken than this one will have with its next.
    pub fn lead(&self, account: &Account, now: Moment) -> u32 {
        let shares = self.0.lock();
        let taken = |key: &u64| (shares.peek(key)).map_or(0.0, |share| share.taken(account, now));
        let lead_within = |pair: &[u64]| {
            let heaviest = &shares.peek(&pair[0])?.heaviest;
            (*heaviest != pair[1]).then(|| (taken(heaviest) - taken(&pair[1]) - 1.0).max(0.0))
        };
        account.keys.windows(2).filter_map(lead_within).sum::<f64>() as u32
    }

    /// `tokens` is negative for tokens that are given back.
    pub fn add(&self, account: &Account, tokens: f64, now: Moment) {
        let mut shares = self.0.lock();
        let mut heaviest_within = None;
        for (level, key) in account.keys.iter().enumerate().rev() {
            let share = shares.get_or_insert_mut(*key, Share::default);
            share.taken = (share.taken(account, now) + tokens).max(0.0);
            share.at = share.at.max(now);
            share.heaviest = heaviest_within.unwrap_or(share.heaviest);
            let taken = share.taken;
            let whole = (level.checked_sub(1)).and_then(|above| shares.peek(&account.keys[above]));
            let rival = whole.and_then(|whole| shares.peek(&whole.heaviest));
            let is_heaviest = rival.is_none_or(|rival| taken >= rival.taken(account, now));
            heaviest_within = is_heaviest.then_some(*key);
        }
    }
}
