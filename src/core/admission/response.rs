//! What the broker's response to an InitProducerId changes in the id's entry.

use super::{InitState, Takeover};
use crate::base::{Moment, RequestOutcome, TransactionalId};
use crate::ids::{EpochSource, GrantedInit, IdEntry};

/// Notes that the request has fenced the holder, if it has. A holder is taken over once, though the
/// broker may have its challenger ask several times.
pub(super) fn fence_holder(
    entry: &mut IdEntry,
    init: &InitState,
    outcome: RequestOutcome,
    now: Moment,
) -> Option<Takeover> {
    let holder = entry.holder_mut()?;
    let fences = matches!(outcome, RequestOutcome::Accepted(_) | RequestOutcome::Busy)
        && !init.request.is_recovering();
    if !fences || holder.fenced_by().is_some() || holder.liveness().has_connection(&init.connection)
    {
        return None;
    }
    holder.note_taken_over(init.connection.identity().clone(), now);
    holder.is_connected().then(|| Takeover {
        from: holder.identity().clone(),
        in_transaction: holder.transaction().is_some(),
    })
}

pub(super) fn note_response(
    id: &TransactionalId,
    entry: &mut IdEntry,
    init: &InitState,
    outcome: RequestOutcome,
    now: Moment,
) {
    let InitState {
        connection,
        request,
        ..
    } = init;
    entry.in_flight_mut().end_init(connection.state());
    if outcome == RequestOutcome::Refused {
        return;
    }
    if let Some(holder) = entry.holder_mut() {
        holder.restart_clocks(now);
    }
    if let Some(former) = &init.takes_over_from
        && matches!(outcome, RequestOutcome::Accepted(_) | RequestOutcome::Busy)
    {
        entry.takeovers_mut().note_takeover(connection, former, now);
    }
    let RequestOutcome::Accepted(Some(producer)) = outcome else {
        return;
    };
    let origin = match request.is_recovering() {
        true => EpochSource::Running,
        false => EpochSource::Started,
    };
    if let Some(holder) = entry.install(
        id,
        producer,
        origin,
        connection,
        || init.matched.clone(),
        now,
    ) {
        holder.note_init(GrantedInit {
            connection,
            sent_at: init.evaluated_at,
            is_recovery: request.is_recovering(),
            timeout: init.lowered_timeout().or(request.timeout),
            clamped_from: init.lowered_timeout().and(request.timeout),
            has_fixed_name: init.has_fixed_name,
        });
    }
}
