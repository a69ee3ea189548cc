//! Gaps in sequence numbers. Batches that were sent behind one that failed have a gap for that reason
//! alone, also on the connection to a new leader, and their client mends it.

use std::time::Duration;

use super::{Finding, LruTable};
use crate::base::Identity;
use crate::hygiene::Moment;

const AFTER_AN_ERROR: Duration = Duration::from_secs(30);

/// When each client last had a write fail.
#[derive(Default)]
pub struct Sequences(LruTable<u64, Moment, 10_000>);

impl Sequences {
    pub fn failed(&self, client: &Identity, now: Moment) {
        self.0.lock().put(self.0.digest(client), now);
    }

    pub fn gap(&self, client: &Identity, now: Moment) -> Option<Finding> {
        let failed_at = self.0.lock().peek(&self.0.digest(client)).copied();
        let is_unexplained = failed_at.is_none_or(|at| now.since(at) > AFTER_AN_ERROR);
        is_unexplained.then_some(Finding::OutOfSequence)
    }
}
