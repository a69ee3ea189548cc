//! Two instances that share a prefix for their ids.
//!
//! Spring Kafka answers being fenced by going on with the next number. So its duplicates never loop:
//! they take turns, at one takeover for each id. That is reported, and refusing it would cure nothing.

use std::time::Duration;

use super::{Application, Ledger, Moment};
use crate::base::{Outcome, TransactionalId};

/// A fenced instance finds out at its next write.
const AFTER_FENCING: Duration = Duration::from_secs(300);
/// It may have a producer for each of several threads.
const MAX_STEP: u32 = 16;

impl Ledger {
    /// The id that this client lately lost to a takeover, if it has now been granted a later number
    /// with the same prefix.
    pub fn shared_prefix(
        &self,
        application: &Application,
        outcome: Outcome,
        now: Moment,
    ) -> Option<TransactionalId> {
        let id = application.id()?.as_str();
        let prefix = id.trim_end_matches(|c: char| c.is_ascii_digit());
        let number: u32 = id[prefix.len()..].parse().ok()?;
        if !matches!(outcome, Outcome::Accepted(_)) || !application.is_uncontested() {
            return None;
        }
        let client = application.caller().identity();
        let earlier = (number.saturating_sub(MAX_STEP)..number).rev();
        let mut earlier = earlier.map(|number| format!("{prefix}{number}").as_str().into());
        earlier.find(|id| {
            let fenced_at = self.update(id, |record| record.contest.as_ref()?.fenced_at(client));
            fenced_at
                .flatten()
                .is_some_and(|at| now.since(at) < AFTER_FENCING)
        })
    }
}
