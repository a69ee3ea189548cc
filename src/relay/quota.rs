//! What all connections draw on together, so that no number of slow ones can take all memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::config::Limits;

pub struct Quotas {
    /// In bytes. Past it, lanes read no more than they may hold without a share.
    pub(super) buffers: Arc<Quota>,
    /// In bytes, for responses that carry records and must arrive whole.
    pub(super) whole_records: Arc<Quota>,
    /// For all other such responses, so that no consumer can keep a client from its Metadata.
    pub(super) whole_others: Arc<Quota>,
    /// Connections that wait for the rest of a long head.
    pub(super) long_heads: Arc<Quota>,
    pub(super) held_requests: Arc<Quota>,
}

impl Quotas {
    pub fn new(limits: &Limits) -> Self {
        Self {
            buffers: Quota::new(limits.max_buffer_bytes),
            whole_records: Quota::new(limits.max_whole_response_bytes),
            whole_others: Quota::new(limits.max_whole_response_bytes),
            long_heads: Quota::new(limits.max_long_heads),
            held_requests: Quota::new(limits.max_held_requests),
        }
    }

    pub fn buffer_bytes(&self) -> usize {
        self.buffers.used() + self.whole_records.used() + self.whole_others.used()
    }
}

#[derive(Debug)]
pub(super) struct Quota {
    pub limit: usize,
    used: AtomicUsize,
    refusals: AtomicU64,
}

/// Given back when it is dropped.
#[derive(Debug)]
pub(super) struct Share {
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
