//! New producer ids for each tenant, minute by minute over the last hour.

use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Finding, LruTable};
use crate::base::{Identity, Tenant};
use crate::hygiene::Moment;

pub const MINUTES: usize = 60;
const HOUR: Duration = Duration::from_secs(3_600);
/// Brokers keep a producer id for a day, and a transactional id for a week. At these rates for each
/// minute either comes to a million.
const GROWTH: [(bool, u32); 2] = [(true, 100), (false, 700)];
const GROWTH_MINUTES: usize = 10;
const LEAK_PER_HOUR: u64 = 100;
/// A deploy comes in a burst, and a leak in nearly each of the hour's twelve periods.
const LEAK_PERIODS: usize = 10;

#[derive(Default)]
pub struct Tenants(LruTable<Tenant, Tally, 10_000>);

/// New producer ids that another replica has passed. These field names are keys in the state topic.
#[derive(Serialize, Deserialize)]
pub struct Granted {
    tenant: Tenant,
    count: u32,
    /// Those of them with a transactional id.
    named: u32,
}

/// The newest minute comes last.
#[derive(Clone)]
struct Tally {
    minute: u64,
    granted: [u32; MINUTES],
    /// Those of them with a transactional id.
    named: [u32; MINUTES],
    over_budget_at: Option<Moment>,
    /// Both counts, since the other replicas were last told.
    untold: (u32, u32),
    /// The minute in which its rates were last judged.
    judged_in: u64,
}

impl Tally {
    const EMPTY: Self = Self {
        minute: 0,
        granted: [0; MINUTES],
        named: [0; MINUTES],
        over_budget_at: None,
        untold: (0, 0),
        judged_in: 0,
    };

    fn advance(&mut self, now: Moment) {
        let minute = self.minute.max(now.since(Moment::START).as_secs() / 60);
        let passed = (minute - self.minute).min(MINUTES as u64) as usize;
        for counts in [&mut self.granted, &mut self.named] {
            counts.copy_within(passed.., 0);
            counts[MINUTES - passed..].fill(0);
        }
        self.minute = minute;
    }

    fn add(&mut self, (count, named): (u32, u32), now: Moment) {
        self.advance(now);
        self.granted[MINUTES - 1] = self.granted[MINUTES - 1].saturating_add(count);
        self.named[MINUTES - 1] = self.named[MINUTES - 1].saturating_add(named);
    }

    fn growth(&self) -> Option<Finding> {
        GROWTH.into_iter().find_map(|(transactional, floor)| {
            let counts = if transactional {
                &self.named
            } else {
                &self.granted
            };
            let recent = &counts[MINUTES - 1 - GROWTH_MINUTES..MINUTES - 1];
            let per_hour = sum(recent) * (MINUTES / GROWTH_MINUTES) as u64;
            let finding = Finding::IdGrowth {
                per_hour,
                transactional,
            };
            recent.iter().all(|it| *it >= floor).then_some(finding)
        })
    }

    fn leak(&self, now: Moment) -> Option<Finding> {
        let per_hour = sum(&self.granted);
        let periods = self.granted.chunks(5).filter(|it| sum(it) > 0).count();
        let is_under_budget = self.over_budget_at.is_none_or(|at| now.since(at) > HOUR);
        let leaks = per_hour >= LEAK_PER_HOUR && periods >= LEAK_PERIODS && is_under_budget;
        leaks.then_some(Finding::SlowLeak { per_hour })
    }
}

fn sum(counts: &[u32]) -> u64 {
    counts.iter().copied().map(u64::from).sum()
}

impl Tenants {
    /// Counts a new producer id. Those of a job that is declared as Flink are `expected`, and no leak.
    pub fn granted(
        &self,
        client: &Identity,
        (transactional, expected): (bool, bool),
        now: Moment,
    ) -> Option<Finding> {
        let mut tenants = self.0.lock();
        let tally = tenants.get_or_insert_mut(Tenant::of(client), || Tally::EMPTY);
        let (count, named) = (1, u32::from(transactional));
        tally.add((count, named), now);
        tally.untold = (
            tally.untold.0.saturating_add(count),
            tally.untold.1.saturating_add(named),
        );
        let is_due = mem::replace(&mut tally.judged_in, tally.minute) != tally.minute;
        let leak = || tally.leak(now).filter(|_| !expected);
        is_due.then(|| tally.growth().or_else(leak))?
    }

    pub fn over_budget(&self, client: &Identity, now: Moment) {
        let mut tenants = self.0.lock();
        let tally = tenants.get_or_insert_mut(Tenant::of(client), || Tally::EMPTY);
        tally.over_budget_at = Some(now);
    }

    pub fn tell(&self) -> Vec<Granted> {
        let told = |(tenant, tally): (&Tenant, &mut Tally)| {
            let (count, named) = mem::take(&mut tally.untold);
            (count > 0).then(|| Granted {
                tenant: tenant.clone(),
                count,
                named,
            })
        };
        self.0.lock().iter_mut().filter_map(told).collect()
    }

    pub fn hear(
        &self,
        Granted {
            tenant,
            count,
            named,
        }: Granted,
        now: Moment,
    ) {
        let mut tenants = self.0.lock();
        (tenants.get_or_insert_mut(tenant, || Tally::EMPTY)).add((count, named), now);
    }

    /// Those with a new id in the last hour, and how many in each minute. The current one is last.
    pub fn history(&self, now: Moment) -> Vec<(Tenant, [u32; MINUTES])> {
        let copy = |(tenant, tally): (&Tenant, &Tally)| {
            let mut tally = tally.clone();
            tally.advance(now);
            (sum(&tally.granted) > 0).then(|| (tenant.clone(), tally.granted))
        };
        self.0.lock().iter().filter_map(copy).collect()
    }
}
