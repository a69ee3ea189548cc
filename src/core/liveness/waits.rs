//! Time that a client spends waiting for brokers, which must never count against it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::base::{AtomicMoment, Moment};

/// A client that waits longer than this is being held up, and may give up on its request.
pub(super) const LONG_WAIT: Duration = Duration::from_secs(1);

/// The waits for one kind of request from one client, on any of its connections. It takes no lock.
#[derive(Debug, Default)]
pub(super) struct BrokerWaits {
    outstanding: AtomicU32,
    /// The end of the last response's throttle, or the request that began the present wait.
    progress: AtomicMoment,
    /// The end of the last long wait.
    hindered: AtomicMoment,
}

impl BrokerWaits {
    pub fn begin(&self, now: Moment) {
        if !self.is_waiting() {
            self.progress.advance(now);
        }
        self.outstanding.fetch_add(1, Ordering::AcqRel);
    }

    pub fn end(&self, throttle: Duration, now: Moment) {
        let free_at = now + throttle;
        if free_at.since(self.progress.get().min(now)) > LONG_WAIT {
            self.hindered.advance(free_at);
        }
        self.progress.advance(free_at);
        self.outstanding.fetch_sub(1, Ordering::AcqRel);
    }

    /// Notes that the client was held up by something other than a slow response.
    pub fn note_hindrance(&self, now: Moment) {
        self.hindered.advance(now);
    }

    pub fn is_waiting(&self) -> bool {
        self.outstanding.load(Ordering::Acquire) > 0
    }

    /// When the client last had a request with a broker, or was throttled. A throttle can end in
    /// the future.
    pub fn last_busy(&self, now: Moment) -> Moment {
        match self.is_waiting() {
            true => self.progress.get().max(now),
            false => self.progress.get(),
        }
    }

    /// When the client's last long wait or throttle ended, or will end.
    pub fn last_hindered(&self, now: Moment) -> Moment {
        match self.is_waiting() && now.since(self.progress.get()) > LONG_WAIT {
            true => self.hindered.get().max(now),
            false => self.hindered.get(),
        }
    }
}
