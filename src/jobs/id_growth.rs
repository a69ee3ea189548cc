//! Counts new producer ids from what the brokers keep, for `fencepost watch`, which sees no InitProducerId.
//!
//! A producer with a transactional id counts under that id's stem. Any other counts under the first topic
//! on which a scan finds it.

use std::collections::BTreeMap;
use std::sync::Arc;

use fencepost_core::base::{LruTable, Moment, ProducerId};
use fencepost_core::findings::MINUTES;
use fencepost_core::policy::Rule;
use fencepost_core::{Core, shape};
use parking_lot::Mutex;
use tokio::task::block_in_place;

use crate::clock::Clock;
use crate::kafka::{ClientError, Connector};
use crate::observe::{Concern, Observers, Severity, truncated};

/// Each block stands for 64 consecutive producer ids.
const MAX_BLOCKS: usize = 1_000_000;
/// A tenant is reported at this many ids in an hour, which is the threshold of the shipped alert.
const GROWTH_PER_HOUR: u64 = 1_000;
/// A deploy is over in fewer minutes.
const GROWTH_MINUTES: usize = 10;

pub struct IdGrowth {
    core: Arc<Core>,
    observers: Arc<Observers>,
    clock: Clock,
    seen: Mutex<SeenIds>,
    /// Each tenant's new ids, by the minute in which they were found.
    tenants: LruTable<String, BTreeMap<u64, u32>, 10_000>,
}

/// Brokers never give a producer id out twice, and give them out nearly in order.
#[derive(Default)]
struct SeenIds {
    blocks: BTreeMap<i64, u64>,
    /// The blocks below this one have been dropped, and their ids count as seen.
    floor: i64,
    /// A pass has ended, so an id that it did not find is new.
    has_baseline: bool,
}

impl SeenIds {
    /// Notes an id, and says whether it is new.
    fn insert(&mut self, ProducerId(id): ProducerId) -> bool {
        let (block, bit) = (id >> 6, 1 << (id & 63));
        if block < self.floor {
            return false;
        }
        let bits = self.blocks.entry(block).or_default();
        let is_new = *bits & bit == 0;
        *bits |= bit;
        if self.blocks.len() > MAX_BLOCKS
            && let Some((lowest, _)) = self.blocks.pop_first()
        {
            self.floor = lowest + 1;
        }
        is_new && self.has_baseline
    }
}

impl IdGrowth {
    pub fn new(core: Arc<Core>, observers: Arc<Observers>, clock: Clock) -> Self {
        Self {
            core,
            observers,
            clock,
            seen: Mutex::default(),
            tenants: LruTable::default(),
        }
    }

    /// Begins a pass, with the producer ids of the coordinators' transactional ids.
    pub(super) async fn list_ids(&self, connector: &Connector) -> Result<(), ClientError> {
        for (_, broker) in connector.brokers().await? {
            let (listed, policy) = (
                connector.producers_on(broker).await?,
                self.core.policy().get(),
            );
            block_in_place(|| {
                for (id, _) in listed
                    .iter()
                    .filter(|(_, producer)| self.seen.lock().insert(*producer))
                {
                    let tenant = format!("ids like {}", truncated(&shape::stem(id.as_str())));
                    self.count(tenant, policy.rule_by_id(Some(id)), true, 1);
                }
            });
        }
        Ok(())
    }

    /// Takes the producer ids that the leader of one of a topic's partitions keeps.
    pub(super) fn note_partition(&self, topic: &str, ids: &[ProducerId]) {
        let new = ids
            .iter()
            .filter(|id| self.seen.lock().insert(**id))
            .count();
        if new > 0 {
            let (tenant, policy) = (format!("writers to {topic}"), self.core.policy().get());
            self.count(tenant, policy.default_rule(), false, new as u32);
        }
    }

    pub(super) fn end_pass(&self) {
        self.seen.lock().has_baseline = true;
        // A series that begins at zero has its first ids in its rate.
        let policy = self.core.policy().get();
        (self.observers.metrics).count_producer_ids(policy.default_rule(), true, 0);
    }

    fn count(&self, tenant: String, rule: &Rule, transactional: bool, count: u32) {
        (self.observers.metrics).count_producer_ids(rule, transactional, count.into());
        let (minute, mut tenants) = (minute_of(self.clock.now()), self.tenants.lock());
        let minutes = tenants.get_or_insert_mut(tenant, BTreeMap::new);
        minutes.retain(|earlier, _| earlier + MINUTES as u64 > minute);
        *minutes.entry(minute).or_default() += count;
    }

    /// Gives each tenant that had a new id in the last hour, with its count for each minute. The current
    /// minute is last.
    pub fn history(&self, now: Moment) -> Vec<(String, [u32; MINUTES])> {
        let first = minute_of(now) + 1 - MINUTES as u64;
        let tenants = self.tenants.lock();
        let recent = tenants
            .iter()
            .filter(|(_, minutes)| minutes.range(first..).next().is_some());
        let spread = |minutes: &BTreeMap<u64, u32>| {
            std::array::from_fn(|place| minutes.get(&(first + place as u64)).copied().unwrap_or(0))
        };
        recent
            .map(|(tenant, minutes)| (tenant.clone(), spread(minutes)))
            .collect()
    }

    pub fn concerns(&self) -> Vec<Concern> {
        let history = self.history(self.clock.now()).into_iter();
        history
            .filter_map(|(tenant, counts)| growth(&tenant, &counts))
            .collect()
    }
}

fn growth(tenant: &str, counts: &[u32]) -> Option<Concern> {
    let total: u64 = counts.iter().copied().map(u64::from).sum();
    let minutes = counts.iter().filter(|count| **count > 0).count();
    (total >= GROWTH_PER_HOUR && minutes >= GROWTH_MINUTES).then(|| {
        let why = format!("{tenant} have taken {total} new producer ids in the last hour, which brokers keep in memory");
        let fix = "have the application keep its producers open, and use the same transactional ids again";
        Concern::new(Severity::Warning, "id_growth", why, fix)
    })
}

fn minute_of(moment: Moment) -> u64 {
    moment.since(Moment::START).as_secs() / 60
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_new_once_and_only_after_the_first_pass_however_many_there_are() {
        let mut seen = SeenIds::default();
        assert!(!seen.insert(ProducerId(5)));
        seen.has_baseline = true;
        assert_eq!(
            [5, 6, 6, 70].map(|id| seen.insert(ProducerId(id))),
            [false, true, false, true]
        );

        (2..MAX_BLOCKS as i64 + 2).for_each(|block| assert!(seen.insert(ProducerId(block * 64))));

        assert_eq!(seen.blocks.len(), MAX_BLOCKS);
        assert!(!seen.insert(ProducerId(5)) && !seen.insert(ProducerId(70)));
    }

    #[test]
    fn a_steady_leak_needs_attention_and_a_deploy_does_not() {
        assert!(growth("writers to orders", &[100; 10]).is_some());
        assert!(growth("writers to orders", &[10_000, 10_000, 0, 0]).is_none());
        assert!(growth("writers to orders", &[10; 60]).is_none());
    }
}
