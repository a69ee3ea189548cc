//! `slow_leak` and `id_growth`: each tenant's new producer ids, minute by minute over the last
//! hour.

use std::mem;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Finding;
use crate::base::{Identity, LruTable, Moment, Spender, Tenant, TransactionalId};

pub const MINUTES: usize = 60;
const HOUR: Duration = Duration::from_secs(3_600);
/// New transactional ids a minute, and new producer ids a minute. Brokers keep a transactional id
/// for a week and a producer id for a day, so either rate comes to a million.
const GROWTH: [(bool, u32); 2] = [(true, 100), (false, 700)];
const GROWTH_MINUTES: usize = 10;
const LEAK_PER_HOUR: u64 = 100;
/// A deploy comes in a burst, and a leak in nearly each of the hour's twelve periods.
const LEAK_PERIODS: usize = 10;

#[derive(Debug, Default)]
pub struct Tenants(LruTable<Tenant, Tally, 10_000>);

/// New producer ids that another replica has relayed. These field names are keys in the state
/// topic.
#[derive(Serialize, Deserialize)]
pub struct GrantedIds {
    tenant: Tenant,
    count: u32,
    /// How many of those have a transactional id.
    #[serde(rename = "named")]
    with_txn_id: u32,
}

/// The newest minute comes last.
#[derive(Clone, Debug)]
struct Tally {
    minute: u64,
    granted: [u32; MINUTES],
    /// How many of those have a transactional id.
    with_txn_id: [u32; MINUTES],
    over_budget_at: Option<Moment>,
    /// Both counts since the last export to the other replicas.
    unexported: (u32, u32),
    /// The minute in which the rates were last checked.
    checked_in: u64,
    majority: Majority,
}

/// The application that has lately taken most of a tenant's ids, by Boyer and Moore's majority vote.
/// A finding is reported at one of its starts, so that the finding names no bystander.
#[derive(Clone, Debug)]
struct Majority {
    application: u64,
    lead: u64,
}

impl Majority {
    /// Counts a start, and says whether its application is in the lead.
    fn vote(&mut self, application: u64) -> bool {
        if self.lead == 0 {
            self.application = application;
        }
        let is_leading = self.application == application;
        // The bound lets a new leak overtake one that has ended.
        self.lead = if is_leading {
            LEAK_PER_HOUR.min(self.lead + 1)
        } else {
            self.lead - 1
        };
        is_leading
    }
}

impl Tally {
    const EMPTY: Self = Self {
        minute: 0,
        granted: [0; MINUTES],
        with_txn_id: [0; MINUTES],
        over_budget_at: None,
        unexported: (0, 0),
        checked_in: 0,
        majority: Majority {
            application: 0,
            lead: 0,
        },
    };

    fn advance(&mut self, now: Moment) {
        let minute = self.minute.max(now.since(Moment::START).as_secs() / 60);
        let passed = (minute - self.minute).min(MINUTES as u64) as usize;
        for counts in [&mut self.granted, &mut self.with_txn_id] {
            counts.copy_within(passed.., 0);
            counts[MINUTES - passed..].fill(0);
        }
        self.minute = minute;
    }

    fn add(&mut self, (count, with_txn_id): (u32, u32), now: Moment) {
        self.advance(now);
        self.granted[MINUTES - 1] = self.granted[MINUTES - 1].saturating_add(count);
        self.with_txn_id[MINUTES - 1] = self.with_txn_id[MINUTES - 1].saturating_add(with_txn_id);
    }

    fn growth(&self) -> Option<Finding> {
        GROWTH.into_iter().find_map(|(transactional, floor)| {
            let counts = if transactional {
                &self.with_txn_id
            } else {
                &self.granted
            };
            let recent = &counts[MINUTES - 1 - GROWTH_MINUTES..MINUTES - 1];
            let per_hour = sum(recent) * (MINUTES / GROWTH_MINUTES) as u64;
            let finding = Finding::IdGrowth {
                per_hour,
                transactional,
            };
            recent
                .iter()
                .all(|count| *count >= floor)
                .then_some(finding)
        })
    }

    fn leak(&self, now: Moment) -> Option<Finding> {
        let per_hour = sum(&self.granted);
        let periods = self
            .granted
            .chunks(5)
            .filter(|period| sum(period) > 0)
            .count();
        let is_under_budget = self.over_budget_at.is_none_or(|at| now.since(at) > HOUR);
        let leaks = per_hour >= LEAK_PER_HOUR && periods >= LEAK_PERIODS && is_under_budget;
        leaks.then_some(Finding::SlowLeak { per_hour })
    }
}

fn sum(counts: &[u32]) -> u64 {
    counts.iter().copied().map(u64::from).sum()
}

impl Tenants {
    /// Counts a new producer id. The ids of a job that is declared as Flink are `expected`, and are
    /// no leak.
    pub(crate) fn note_new_id(
        &self,
        client: &Identity,
        id: Option<&TransactionalId>,
        expected: bool,
        now: Moment,
    ) -> Option<Finding> {
        let spender = Spender::new(client, id);
        let mut tenants = self.0.lock();
        let tally = tenants.get_or_insert_mut(spender.tenant, || Tally::EMPTY);
        let (count, with_txn_id) = (1, u32::from(id.is_some()));
        tally.add((count, with_txn_id), now);
        tally.unexported = (
            tally.unexported.0.saturating_add(count),
            tally.unexported.1.saturating_add(with_txn_id),
        );
        let is_due = tally.majority.vote(self.0.digest(&spender.application))
            && mem::replace(&mut tally.checked_in, tally.minute) != tally.minute;
        let leak = || tally.leak(now).filter(|_| !expected);
        if !is_due {
            return None;
        }
        tally.growth().or_else(leak)
    }

    pub(crate) fn note_over_budget(&self, client: &Identity, now: Moment) {
        let mut tenants = self.0.lock();
        let tally = tenants.get_or_insert_mut(Tenant::of(client), || Tally::EMPTY);
        tally.over_budget_at = Some(now);
    }

    /// Gives the counts since the last export.
    pub fn export(&self) -> Vec<GrantedIds> {
        let take = |(tenant, tally): (&Tenant, &mut Tally)| {
            let (count, with_txn_id) = mem::take(&mut tally.unexported);
            (count > 0).then(|| GrantedIds {
                tenant: tenant.clone(),
                count,
                with_txn_id,
            })
        };
        self.0.lock().iter_mut().filter_map(take).collect()
    }

    /// Adds another replica's counts.
    pub fn apply(
        &self,
        GrantedIds {
            tenant,
            count,
            with_txn_id,
        }: GrantedIds,
        now: Moment,
    ) {
        let mut tenants = self.0.lock();
        tenants
            .get_or_insert_mut(tenant, || Tally::EMPTY)
            .add((count, with_txn_id), now);
    }

    /// Gives each tenant that had a new id in the last hour, with its count for each minute. The
    /// current minute is last.
    pub fn history(&self, now: Moment) -> Vec<(Tenant, [u32; MINUTES])> {
        let copy = |(tenant, tally): (&Tenant, &Tally)| {
            let mut tally = tally.clone();
            tally.advance(now);
            (sum(&tally.granted) > 0).then(|| (tenant.clone(), tally.granted))
        };
        self.0.lock().iter().filter_map(copy).collect()
    }
}
