//! Notes a producer's further Produce requests with no lock and no allocation.
//!
//! Those requests can open no transaction. Under protocol v2 each transaction has a new epoch, and
//! before v2 each begins with AddPartitionsToTxn, so the first request of a transaction never takes
//! this path.

use std::sync::Arc;
use std::time::Duration;

use crate::base::{Moment, Producer, RequestOutcome, TransactionalId};
use crate::liveness::ProducerActivity;

/// A session gets one when a broker has accepted a write. The id table keeps the holder while it
/// exists.
#[derive(Debug)]
pub struct FastPath {
    id: TransactionalId,
    producer: Producer,
    activity: Arc<ProducerActivity>,
}

/// A Produce on the fast path that is with the broker.
#[derive(Debug)]
#[must_use]
pub struct InFlightProduce {
    producer: Producer,
    activity: Arc<ProducerActivity>,
    sent_at: Moment,
}

impl FastPath {
    pub(super) fn new(
        id: TransactionalId,
        producer: Producer,
        activity: Arc<ProducerActivity>,
    ) -> Self {
        activity.open_fast_path();
        Self {
            id,
            producer,
            activity,
        }
    }

    pub fn id(&self) -> &TransactionalId {
        &self.id
    }

    /// Gives `None` unless the Produce has the same transactional id, producer id and epoch.
    pub fn begin(&self, id: &[u8], producer: Producer, now: Moment) -> Option<InFlightProduce> {
        if self.producer != producer || self.id.as_str().as_bytes() != id {
            return None;
        }
        self.activity.begin_request(now);
        Some(InFlightProduce {
            producer,
            activity: Arc::clone(&self.activity),
            sent_at: now,
        })
    }
}

impl Drop for FastPath {
    fn drop(&mut self) {
        self.activity.close_fast_path();
    }
}

impl InFlightProduce {
    pub fn producer(&self) -> Producer {
        self.producer
    }

    pub fn on_response(self, outcome: RequestOutcome, throttle: Duration, now: Moment) {
        self.activity.note_outcome(outcome, self.sent_at, now);
        self.activity.end_request(throttle, now);
    }
}
