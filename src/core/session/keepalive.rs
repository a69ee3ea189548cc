//! Says when a connection needs TCP keepalive probes that are quick enough to find a lost host.
//!
//! A host answers those probes whatever its application does, so this works for every library.

use std::time::Duration;

use crate::base::Moment;

/// A shorter timeout would leave no time for a second probe.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(2);
/// The kernel sends a probe each second, and so may give up this much after its timeout.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// The probes are on from a transaction's first request until a review finds the connection unused
/// and no transaction open. So a busy producer costs no system call for each transaction.
#[derive(Default)]
pub(super) struct Keepalive {
    /// The `abort_silent_after` of the connection's producer.
    threshold: Option<Duration>,
    /// The connection has carried a transaction's request since the last review.
    was_used: bool,
    /// When to check whether the probes are still needed. It is `None` while they are off.
    review_at: Option<Moment>,
}

impl Keepalive {
    pub fn note_request(&mut self) {
        self.was_used = true;
    }

    pub fn set_threshold(&mut self, threshold: Option<Duration>) {
        self.threshold = threshold;
    }

    pub fn review_at(&self) -> Option<Moment> {
        self.review_at
    }

    /// Gives how long the client's host may leave the probes unanswered, or `None` if they are off.
    pub fn review(
        &mut self,
        has_open_transaction: impl FnOnce() -> bool,
        now: Moment,
    ) -> Option<Duration> {
        let Some(threshold) = self.threshold else {
            self.review_at = None;
            return None;
        };
        if self.review_at.map_or(self.was_used, |at| at <= now) {
            let is_needed = std::mem::take(&mut self.was_used) || has_open_transaction();
            self.review_at = is_needed.then(|| now + threshold);
        }
        let timeout = threshold
            .saturating_sub(PROBE_INTERVAL)
            .max(SHORTEST_TIMEOUT);
        self.review_at.map(|_| timeout)
    }
}
