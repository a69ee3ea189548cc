//! Who has taken how much of each budget, so that a leak starves only itself.
//!
//! A budget is shared among tenants, a tenant's part among its sources, and a source's part among
//! its applications. A tenant's part is also shared among its applications as a whole, because a leak
//! may come from ever new addresses. Within each, the table knows who has taken the most.

use std::time::Duration;

use super::BudgetKey;
use super::budget::{Budget, Limit};
use crate::admission::rate_bucket::interval;
use crate::base::{LruTable, Moment, Spender};
use crate::policy::Rate;

/// Who has taken how much is remembered for a budget's longest period, and at least for this long.
const SHORTEST_MEMORY: Duration = Duration::from_secs(60);
/// Spenders that have taken no more than this are equals, or an eighth of a small budget. Otherwise
/// a leak with a new address for each start would always go before a process's second producer.
const MAX_ALLOWANCE: u32 = 16;
/// Each whole and this spender's share of it, as places in [`Account::keys`].
const DIVISIONS: [(usize, usize); 4] = [(0, 1), (1, 2), (2, 3), (4, 5)];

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
    /// The keys of the budget, the tenant, the source, the application on that source, all of the
    /// tenant's applications, and this application on any source.
    keys: [u64; 6],
    allowance: f64,
    /// In this time a token's weight falls to about a third.
    memory: Duration,
}

fn allowance(rate: Rate) -> u32 {
    MAX_ALLOWANCE.min(rate.count.get() / 8)
}

/// Whether the budget lacks more than one spender's allowance. Most never do.
pub(super) fn are_counted(budget: &Budget, now: Moment) -> bool {
    (budget.lacking(now)).any(|(Limit { rate, .. }, bucket)| {
        bucket.full_at().since(now) > interval(rate) * allowance(rate)
    })
}

impl Share {
    fn taken(&self, account: &Account, now: Moment) -> f64 {
        self.taken * (-now.since(self.at).div_duration_f64(account.memory)).exp()
    }
}

impl Shares {
    pub fn account(&self, budget: &BudgetKey, limits: &[Limit], spender: &Spender) -> Account {
        let budget = self.0.digest(budget);
        let tenant = self.0.digest((budget, &spender.tenant));
        let source = self.0.digest((tenant, spender.source));
        let applications = self.0.digest(tenant);
        let application = |whole: u64| self.0.digest((whole, &spender.application));
        let rates = limits.iter().map(|limit| limit.rate);
        let longest = rates.max_by_key(|rate| rate.period);
        Account {
            keys: [
                budget,
                tenant,
                source,
                application(source),
                applications,
                application(applications),
            ],
            allowance: longest.map_or(0, allowance).into(),
            memory: longest.map_or(SHORTEST_MEMORY, |rate| rate.period.max(SHORTEST_MEMORY)),
        }
    }

    /// How many more tokens the heaviest spenders have taken than this one will have with its next.
    pub fn lead(&self, account: &Account, now: Moment) -> u32 {
        let shares = self.0.lock();
        let taken = |key: u64| (shares.peek(&key)).map_or(0.0, |share| share.taken(account, now));
        let lead_within = |(whole, own): (usize, usize)| {
            let (heaviest, own) = (
                shares.peek(&account.keys[whole])?.heaviest,
                account.keys[own],
            );
            let counted = || (taken(own) + 1.0).max(account.allowance);
            (heaviest != own).then(|| (taken(heaviest) - counted()).max(0.0))
        };
        DIVISIONS.into_iter().filter_map(lead_within).sum::<f64>() as u32
    }

    /// `tokens` is negative for tokens that are given back.
    pub fn add(&self, account: &Account, tokens: f64, now: Moment) {
        let mut shares = self.0.lock();
        for (whole, own) in DIVISIONS {
            let (whole, own) = (account.keys[whole], account.keys[own]);
            let share = shares.get_or_insert_mut(own, Share::default);
            let taken = (share.taken(account, now) + tokens).max(0.0);
            (share.taken, share.at) = (taken, share.at.max(now));
            let heaviest = shares.get_or_insert(whole, Share::default).heaviest;
            let rival = shares.peek(&heaviest).filter(|_| heaviest != own);
            if rival.is_none_or(|rival| taken >= rival.taken(account, now))
                && let Some(whole) = shares.peek_mut(&whole)
            {
                whole.heaviest = own;
            }
        }
    }
}
