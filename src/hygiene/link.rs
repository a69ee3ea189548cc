//! What the decisions know of one client connection. The relay keeps it current without a lock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::moment::{Moment, Stamp};
use super::record::Vitals;
use crate::sync::lock;

/// How a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Close {
    ByClient,
    /// By the client, but a request had waited long enough for it to have given up.
    AfterWait,
    ByBroker,
    ByProxy,
}

#[derive(Debug, Default)]
pub struct Link {
    /// It came to the bootstrap address, as each client's first connection does.
    pub(super) bootstrap: bool,
    last_traffic: Stamp,
    waits: AtomicBool,
    pub(super) closed: OnceLock<(Close, Moment)>,
    /// Of the producer that it last became a connection of.
    owner: Mutex<Weak<Vitals>>,
}

impl Link {
    pub fn new(bootstrap: bool) -> Arc<Self> {
        Arc::new(Self {
            bootstrap,
            ..Self::default()
        })
    }

    /// Notes bytes in either direction, and whether the client now waits for a broker or the proxy.
    pub fn traffic(&self, waits: bool, now: Moment) {
        self.last_traffic.advance(now);
        self.waits.store(waits, Ordering::Release);
    }

    pub(super) fn closed(&self) -> Option<(Close, Moment)> {
        self.closed.get().copied()
    }

    pub(super) fn last_traffic(&self) -> Moment {
        self.last_traffic.get()
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.closed().is_none() && self.was_left_waiting()
    }

    /// By its last traffic, though it may have closed since.
    pub(super) fn was_left_waiting(&self) -> bool {
        self.waits.load(Ordering::Acquire)
    }

    pub(super) fn last_sign_of_life(&self, now: Moment) -> Moment {
        if self.is_waiting() {
            return now;
        }
        self.last_traffic()
    }

    pub(super) fn owner(&self) -> Option<Arc<Vitals>> {
        lock(&self.owner).upgrade()
    }

    pub(super) fn set_owner(&self, owner: &Arc<Vitals>) {
        *lock(&self.owner) = Arc::downgrade(owner);
    }
}
