//! `near_timeout`: a transaction that has used most of its timeout, while its producer can still
//! lose it.

use std::time::Duration;

use super::Finding;
use crate::base::Moment;
use crate::ids::Holder;

/// What a long transaction has spent its time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slowness {
    Work,
    /// The producer has written nothing for most of that time.
    Pause,
    /// A Flink job waits for its checkpoint.
    Checkpoint,
}

fn most_of(timeout: Duration) -> Duration {
    timeout * 4 / 5
}

/// How long one of the holder's transactions may be open before it is found, if that is known.
pub fn threshold(holder: &Holder) -> Option<Duration> {
    holder.timeout().map(most_of)
}

/// Gives the finding at most once for each transaction.
pub fn check(holder: &mut Holder, last_work: Moment, now: Moment) -> Option<Finding> {
    let (timeout, open) = (holder.timeout()?, holder.transaction_mut()?);
    if open.was_near_timeout() || open.is_over() || now.since(open.opened_at()) < most_of(timeout) {
        return None;
    }
    open.note_near_timeout();
    // Flink commits what a dead producer has left, so its transaction matters with no connection
    // too.
    let matters = holder.is_connected() || holder.rule().commits_late();
    let cause = match () {
        () if holder.rule().commits_late() => Slowness::Checkpoint,
        () if now.since(last_work) > timeout / 2 => Slowness::Pause,
        () => Slowness::Work,
    };
    (matters && holder.fenced_by().is_none()).then_some(Finding::NearTimeout { timeout, cause })
}

/// The earliest that `check` can find something, in the open transaction or in one that opens now.
pub fn next_check(holder: &Holder, now: Moment) -> Option<Moment> {
    let open = holder
        .transaction()
        .filter(|open| !open.was_near_timeout() && !open.is_over());
    Some(open.map_or(now, |open| open.opened_at()) + most_of(holder.timeout()?))
}
