//! `shared_prefix`: two instances that number their ids from one prefix.
//!
//! Spring Kafka answers being fenced by going on with the next number. So its duplicates never
//! loop: they take turns, at one takeover for each id. Each takeover can make the fenced instance
//! skip records.

use std::time::Duration;

use super::Finding;
use crate::base::{Identity, Moment, TransactionalId};
use crate::ids::IdTable;
use crate::shape;

/// A fenced instance finds out at its next write, which may come this much later.
const AFTER_FENCING: Duration = Duration::from_secs(300);
/// An instance may have a producer for each of several threads, so its next number can be this far
/// ahead.
const MAX_STEP: u32 = 16;

/// Looks for an id with the same prefix and a lower number, which this client has lately lost in a
/// takeover.
pub(super) fn check(
    ids: &IdTable,
    client: &Identity,
    id: &TransactionalId,
    now: Moment,
) -> Option<Finding> {
    let (prefix, digits) = shape::split_counter(id.as_str());
    let number: u32 = digits.parse().ok()?;
    let earlier = (number.saturating_sub(MAX_STEP)..number).rev();
    let mut earlier = earlier.map(|number| format!("{prefix}{number}").as_str().into());
    let lost = earlier.find(|id| {
        let fenced_at = ids.update(id, |entry| entry.takeovers()?.fenced_at(client));
        fenced_at
            .flatten()
            .is_some_and(|at| now.since(at) < AFTER_FENCING)
    })?;
    Some(Finding::SharedPrefix { lost })
}
