//! How much the ledger's tables may hold, and how full each is.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// Transactional ids, with a record or without.
    pub ids: usize,
    /// Those with a record, and as many identities.
    pub holders: usize,
    pub budgets: usize,
}

impl Room {
    /// As much in each table.
    pub fn of(count: usize) -> Self {
        Self {
            ids: count,
            holders: count,
            budgets: count,
        }
    }
}

#[derive(Debug)]
pub(super) struct Slots {
    pub limit: usize,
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

    /// False, and an overflow, if there are not so many free.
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

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn overflows(&self) -> u64 {
        self.overflows.load(Relaxed)
    }
}
