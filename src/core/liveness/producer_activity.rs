//! The part of a producer's liveness that its sessions update directly, without locking the id
//! table.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::heartbeat::HeartbeatHistory;
use super::waits::BrokerWaits;
use crate::base::{AtomicMoment, Moment, RequestOutcome};

#[derive(Debug, Default)]
pub struct ProducerActivity {
    /// When the producer sent the last request that a broker accepted.
    pub(super) last_work: AtomicMoment,
    /// When a request last failed in a way that a client retries.
    pub(super) last_failure: AtomicMoment,
    /// When one of the producer's connections last closed.
    pub(super) last_close: AtomicMoment,
    pub(super) writes: BrokerWaits,
    /// Heartbeats on the producer's own connections.
    pub(super) own_heartbeats: Mutex<Option<Box<HeartbeatHistory>>>,
    /// Heartbeats on any connection that has the producer's identity.
    pub(super) identity_heartbeats: Mutex<Option<Box<HeartbeatHistory>>>,
    /// How many sessions send the producer's Produce requests on the fast path.
    fast_paths: AtomicU32,
}

impl ProducerActivity {
    pub fn begin_request(&self, now: Moment) {
        self.writes.begin(now);
    }

    pub fn end_request(&self, throttle: Duration, now: Moment) {
        self.writes.end(throttle, now);
    }

    pub fn note_outcome(&self, outcome: RequestOutcome, sent_at: Moment, now: Moment) {
        match outcome {
            RequestOutcome::Accepted(_) => self.last_work.advance(sent_at),
            RequestOutcome::Failed | RequestOutcome::Unanswered => self.last_failure.advance(now),
            RequestOutcome::Busy | RequestOutcome::Refused => {}
        }
    }

    pub fn open_fast_path(&self) {
        self.fast_paths.fetch_add(1, Ordering::AcqRel);
    }

    pub fn close_fast_path(&self) {
        self.fast_paths.fetch_sub(1, Ordering::AcqRel);
    }

    /// Whether a session may yet note a write here without asking the id table.
    pub(super) fn is_in_use(&self) -> bool {
        self.fast_paths.load(Ordering::Acquire) > 0 || self.writes.is_waiting()
    }

    pub(super) fn note_own_heartbeat(&self, at: Moment) {
        self.own_heartbeats
            .lock()
            .get_or_insert_default()
            .note_beat(self.last_work.get(), at);
    }

    pub(super) fn note_identity_heartbeat(&self, at: Moment) {
        self.identity_heartbeats
            .lock()
            .get_or_insert_default()
            .note_beat(self.last_work.get(), at);
    }
}
