//! A transaction that has used most of its timeout, while its producer is still there to lose it.

use std::time::Duration;

use super::holder::Holder;
use super::record::Record;
use super::watch::LONGEST_REST;
use super::{Finding, Moment, Sighting};
use crate::base::TransactionalId;

fn most_of(timeout: Duration) -> Duration {
    timeout * 4 / 5
}

/// Once for each transaction.
pub(super) fn near_timeout(
    id: &TransactionalId,
    record: &mut Record,
    now: Moment,
) -> Option<Sighting> {
    let holder = record.holder.as_deref_mut()?;
    let (timeout, open) = (holder.timeout?, holder.transaction.as_mut()?);
    if open.near_timeout || open.is_over || now.since(open.opened_at) < most_of(timeout) {
        return None;
    }
    open.near_timeout = true;
    // Flink commits what a dead producer left, so that one has the most to lose.
    let matters = holder.is_connected() || holder.ruling.commits_late();
    let finding = Finding::NearTimeout { timeout };
    (matters && holder.loss.is_none())
        .then(|| Sighting::Finding(finding, id.clone(), holder.identity().clone()))
}

/// When that could next be so, of its open transaction or of one that follows at once.
pub(super) fn next_look(holder: &Holder, now: Moment) -> Moment {
    let Some(timeout) = holder.timeout else {
        return now + LONGEST_REST;
    };
    let open = holder
        .transaction
        .as_ref()
        .filter(|it| !it.near_timeout && !it.is_over);
    open.map_or(now, |it| it.opened_at) + most_of(timeout)
}
