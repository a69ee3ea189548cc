//! The ids of which nothing is known but that the cluster has them, and when they were last used.
//!
//! A cluster that leaks ids has millions, so each is kept as a keyed hash of 64 bits. If two ids
//! share a hash, one new producer id is not charged to its budget.

use std::hash::{BuildHasher, RandomState};

use dashmap::DashMap;

use crate::base::{Moment, TransactionalId, shards_for, shrink};

#[derive(Debug)]
pub(super) struct KnownIds {
    key: RandomState,
    last_used: DashMap<u64, Moment>,
}

impl KnownIds {
    pub fn new(limit: usize) -> Self {
        Self {
            key: RandomState::new(),
            last_used: DashMap::with_shard_amount(shards_for(limit)),
        }
    }

    /// Gives false if the id was there already.
    pub fn insert(&self, id: &TransactionalId, last_used: Moment) -> bool {
        self.last_used
            .insert(self.key.hash_one(id), last_used)
            .is_none()
    }

    /// Removes the id, and gives when it was last used.
    pub fn take(&self, id: &TransactionalId) -> Option<Moment> {
        let (_, last_used) = self.last_used.remove(&self.key.hash_one(id))?;
        Some(last_used)
    }

    pub fn last_uses(&self) -> impl Iterator<Item = Moment> {
        self.last_used.iter().map(|entry| *entry.value())
    }

    /// Keeps the ids for whose last use `keep` gives true.
    pub fn retain(&self, mut keep: impl FnMut(Moment) -> bool) {
        self.last_used.retain(|_, last_used| keep(*last_used));
    }

    pub fn shrink(&self) {
        shrink(&self.last_used);
    }
}
