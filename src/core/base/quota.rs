//! An amount that all connections draw on together.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

#[derive(Debug)]
pub struct Quota {
    pub limit: usize,
    used: AtomicUsize,
    refusals: AtomicU64,
}

/// Given back when it is dropped.
#[derive(Debug)]
pub struct Share {
    quota: Arc<Quota>,
    amount: usize,
    refusals_before: u64,
}

impl Quota {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
            refusals: AtomicU64::new(0),
        })
    }

    pub fn take(self: &Arc<Self>, amount: usize) -> Option<Share> {
        let fits = |used: usize| Some(used + amount).filter(|sum| *sum <= self.limit);
        if self.used.fetch_update(Relaxed, Relaxed, fits).is_err() {
            self.refusals.fetch_add(1, Relaxed);
            return None;
        }
        Some(self.share(amount))
    }

    /// For what is already in use.
    pub fn force(self: &Arc<Self>, amount: usize) -> Share {
        self.used.fetch_add(amount, Relaxed);
        self.share(amount)
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn is_spent(&self) -> bool {
        self.used() >= self.limit
    }

    fn share(self: &Arc<Self>, amount: usize) -> Share {
        Share {
            quota: Arc::clone(self),
            amount,
            refusals_before: self.refusals.load(Relaxed),
        }
    }
}

impl Share {
    /// Whether another was refused since this was taken, or since the last call.
    pub fn was_wanted(&mut self) -> bool {
        let refusals = self.quota.refusals.load(Relaxed);
        std::mem::replace(&mut self.refusals_before, refusals) != refusals
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.quota.used.fetch_sub(self.amount, Relaxed);
    }
}
