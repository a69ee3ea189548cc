//! `out_of_order_sequence`: a gap in a producer's sequence numbers.
//!
//! The batches that were sent behind a failed batch have a gap for that reason alone, even on the
//! connection to a new leader. The client mends such a gap, so it is not reported.

use std::time::Duration;

use super::Finding;
use crate::base::{Identity, LruTable, Moment};

const AFTER_AN_ERROR: Duration = Duration::from_secs(30);

/// When each client last had a write fail.
#[derive(Debug, Default)]
pub struct Sequences(LruTable<u64, Moment, 10_000>);

impl Sequences {
    pub fn note_failure(&self, client: &Identity, now: Moment) {
        self.0.lock().put(self.0.digest(client), now);
    }

    pub fn note_gap(&self, client: &Identity, now: Moment) -> Option<Finding> {
        let failed_at = self.0.lock().peek(&self.0.digest(client)).copied();
        let is_unexplained = failed_at.is_none_or(|at| now.since(at) > AFTER_AN_ERROR);
        is_unexplained.then_some(Finding::OutOfSequence)
    }
}
