//! The ids of which nothing is known but that the cluster has them, and when they were last used.
//!
//! A cluster that leaks ids has millions, so each is kept as a keyed hash of 64 bits. Should two
//! share one, a new producer id is not charged to its budget.

use std::hash::{BuildHasher, RandomState};

use dashmap::DashMap;

use super::Moment;
use super::ledger::SHARDS;
use crate::base::TransactionalId;

#[derive(Debug)]
pub(super) struct Dormant {
    key: RandomState,
    pub last_used: DashMap<u64, Moment>,
}

impl Dormant {
    pub fn new() -> Self {
        Self {
            key: RandomState::new(),
            last_used: DashMap::with_shard_amount(SHARDS),
        }
    }

    /// False if it was there already.
    pub fn insert(&self, id: &TransactionalId, last_used: Moment) -> bool {
        let hash = self.key.hash_one(id);
        self.last_used.insert(hash, last_used).is_none()
    }

    pub fn take(&self, id: &TransactionalId) -> Option<Moment> {
        let (_, last_used) = self.last_used.remove(&self.key.hash_one(id))?;
        Some(last_used)
    }
}
