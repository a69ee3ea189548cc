//! Time that a client spends waiting for brokers, which must never count against it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::base::{Joint, Moment};

/// A client that waits longer is being held up, and may give up on its request.
pub(super) const LONG_WAIT: Duration = Duration::from_secs(1);

/// One kind of request from one client, on any of its connections. Kept without a lock.
#[derive(Debug, Default)]
pub(super) struct Waits {
    outstanding: AtomicU32,
    /// The last answer with its throttle, or the request that began the present wait.
    progress: Joint,
    /// The end of the last long wait.
    hindered: Joint,
}

impl Waits {
    pub fn begin(&self, now: Moment) {
        if !self.is_waiting() {
            self.progress.advance(now);
        }
        self.outstanding.fetch_add(1, Ordering::AcqRel);
    }

    pub fn end(&self, throttle: Duration, now: Moment) {
        let free_at = now + throttle;
        if free_at.since(self.progress.own().min(now)) > LONG_WAIT {
            self.hindered.advance(free_at);
        }
        self.progress.advance(free_at);
        self.outstanding.fetch_sub(1, Ordering::AcqRel);
    }

    pub fn is_waiting(&self) -> bool {
        self.outstanding.load(Ordering::Acquire) > 0
    }

    /// When it last had a request with a broker, or was throttled. This and the next may lie ahead.
    pub fn last_busy(&self, now: Moment) -> Moment {
        self.own_busy(now).max(self.progress.get())
    }

    pub fn last_hindered(&self, now: Moment) -> Moment {
        self.own_hindered(now).max(self.hindered.get())
    }

    /// These two leave out the other replicas.
    pub fn own_busy(&self, now: Moment) -> Moment {
        let waiting = self.is_waiting().then_some(now);
        self.progress.own().max(waiting.unwrap_or_default())
    }

    pub fn own_hindered(&self, now: Moment) -> Moment {
        let stalled = self.is_waiting() && now.since(self.progress.own()) > LONG_WAIT;
        let stalled = stalled.then_some(now);
        self.hindered.own().max(stalled.unwrap_or_default())
    }

    pub fn hear(&self, busy: Moment, hindered: Moment) {
        self.progress.hear(busy);
        self.hindered.hear(hindered);
    }
}
