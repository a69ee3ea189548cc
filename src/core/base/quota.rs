//! A limit on a resource that all connections share, such as memory for buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// Counts how much of a resource is in use, against a limit.
#[derive(Debug)]
pub struct Quota {
    pub limit: usize,
    used: AtomicUsize,
    /// How many times [`Self::take`] has failed.
    refusals: AtomicU64,
}

/// A reserved part of a [`Quota`]. Dropping the share releases it.
#[derive(Debug)]
pub struct Share {
    quota: Arc<Quota>,
    amount: usize,
    /// The quota's count of refusals when this share last looked at it.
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

    /// Reserves `amount`, or returns `None` if that would exceed the limit.
    pub fn take(self: &Arc<Self>, amount: usize) -> Option<Share> {
        let fits = |used: usize| Some(used + amount).filter(|sum| *sum <= self.limit);
        if self.used.fetch_update(Relaxed, Relaxed, fits).is_err() {
            self.refusals.fetch_add(1, Relaxed);
            return None;
        }
        Some(self.share(amount))
    }

    /// Reserves `amount` even if that exceeds the limit. Use it to account for something that is
    /// already in use.
    pub fn force(self: &Arc<Self>, amount: usize) -> Share {
        self.used.fetch_add(amount, Relaxed);
        self.share(amount)
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Whether the limit has been reached.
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
    /// Whether the quota has refused anyone since the last call, or, on the first call, since this
    /// share was taken.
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
