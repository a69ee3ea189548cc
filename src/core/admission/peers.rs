//! Asks the other replicas about the holder that an InitProducerId would fence.

use std::time::Duration;

use super::InitState;
use crate::base::Moment;
use crate::ids::IdEntry;
use crate::peers::Peers;
use crate::policy::{DuplicateIds, Mode};

/// A request waits no longer than this for answers, unless another replica has a connection of the
/// holder. It is then judged by what is known.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// How often the replicas are asked again while a challenger is held.
const INTERVAL: Duration = Duration::from_millis(500);
const RECHECK: Duration = Duration::from_millis(10);

/// Asks if need be. Gives when to look again, if the request is to wait for the answers. A replica that
/// is not heard is not waited for.
pub(super) fn await_answers(
    peers: &Peers,
    entry: &mut IdEntry,
    init: &InitState,
    now: Moment,
) -> Option<Moment> {
    entry.drop_old_answers(now);
    let (id, holder) = (init.request.id.as_ref()?, entry.holder()?);
    let may_refuse =
        init.mode == Mode::Enforce && init.matched.rule.duplicate_ids != DuplicateIds::Allow;
    // With no need for a verdict, the audit log still needs to know of a live holder.
    let is_contest = (may_refuse || holder.is_connected_elsewhere())
        && !init.request.is_recovering()
        && !init.matched.commits_late()
        && !holder.liveness().has_connection(&init.connection);
    let is_holder_at_stake = may_refuse && holder.is_connected_elsewhere();
    let view = entry.peers_mut().filter(|_| is_contest)?;
    let is_due = view.looked_at < init.arrived_at || now.since(view.looked_at) >= INTERVAL;
    if is_due && peers.look(id, now) {
        view.looked_at = now;
    }
    let may_wait = now < peers.membership().heard_until
        && (is_holder_at_stake || now < init.deadline.min(init.arrived_at + LONGEST_WAIT));
    (may_wait && !entry.has_answers_since(init.arrived_at)).then(|| now + RECHECK)
}
