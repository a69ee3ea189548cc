//! Bounds for the sharded tables of transactional ids and of clients.

use std::hash::Hash;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use dashmap::DashMap;

/// A large table has many shards, so that evicting from one never holds a connection up for long.
pub fn shards_for(limit: usize) -> usize {
    (limit / 64).clamp(2, 256).next_power_of_two()
}

/// Counts the entries of one table against its limit.
#[derive(Debug)]
pub struct Slots {
    limit: usize,
    used: AtomicUsize,
    overflows: AtomicU64,
}

impl Slots {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            used: AtomicUsize::new(0),
            overflows: AtomicU64::new(0),
        }
    }

    /// Gives false, and counts an overflow, if fewer than `count` slots are free.
    pub fn claim(&self, count: usize) -> bool {
        let fits = |used: usize| Some(used + count).filter(|sum| *sum <= self.limit);
        let claimed = self.used.fetch_update(Relaxed, Relaxed, fits).is_ok();
        if !claimed {
            self.overflows.fetch_add(1, Relaxed);
        }
        claimed
    }

    pub fn release(&self, count: usize) {
        self.used.fetch_sub(count, Relaxed);
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn overflows(&self) -> u64 {
        self.overflows.load(Relaxed)
    }
}

/// Gives back the memory that a table took during a flood.
pub fn shrink<K: Eq + Hash, V>(table: &DashMap<K, V>) {
    if table.capacity() > 4_096 + 3 * table.len() {
        table.shrink_to_fit();
    }
}
