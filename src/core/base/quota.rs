//! A limit on a resource that all connections share, such as memory for buffers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Counts how much of a resource is in use, against a limit.
#[derive(Debug)]
pub struct Quota {
    pub limit: usize,
    used: AtomicUsize,
    /// How many times [`Self::try_reserve`] has failed.
    refusals: AtomicU64,
}

/// A reserved part of a [`Quota`]. Dropping the reservation releases it.
#[derive(Debug)]
pub struct Reservation {
    quota: Arc<Quota>,
    amount: usize,
    /// The quota's count of refusals when this reservation last looked at it.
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
    pub fn try_reserve(self: &Arc<Self>, amount: usize) -> Option<Reservation> {
        let fits = |used: usize| Some(used + amount).filter(|sum| *sum <= self.limit);
        if self.used.fetch_update(Relaxed, Relaxed, fits).is_err() {
            self.refusals.fetch_add(1, Relaxed);
            return None;
        }
        Some(self.reservation(amount))
    }

    /// Reserves `amount` even if that exceeds the limit. Use it to account for something that is
    /// already in use.
    pub fn reserve_over_limit(self: &Arc<Self>, amount: usize) -> Reservation {
        self.used.fetch_add(amount, Relaxed);
        self.reservation(amount)
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Whether the limit has been reached.
    pub fn is_full(&self) -> bool {
        self.used() >= self.limit
    }

    fn reservation(self: &Arc<Self>, amount: usize) -> Reservation {
        Reservation {
            quota: Arc::clone(self),
            amount,
            refusals_before: self.refusals.load(Relaxed),
        }
    }
}

impl Reservation {
    /// Whether the quota has refused anyone since the last call, or, on the first call, since this
    /// reservation was taken.
    pub fn was_contended(&mut self) -> bool {
        let refusals = self.quota.refusals.load(Relaxed);
        std::mem::replace(&mut self.refusals_before, refusals) != refusals
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.quota.used.fetch_sub(self.amount, Relaxed);
    }
}
