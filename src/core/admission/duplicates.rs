//! The `duplicate_ids` check: whether a challenger may take an id from its holder.

use std::sync::Arc;

use super::{Reason, Violation};
use crate::base::{Identity, Moment};
use crate::ids::{IdEntry, is_same_instance, longest_pause};
use crate::liveness::ClientConnection;
use crate::policy::{DuplicateIds, Rule};

/// Checks a fresh InitProducerId. If it may pass and will fence a live holder, this gives that
/// holder.
pub(super) fn check(
    entry: &mut IdEntry,
    challenger: &ClientConnection,
    rule: &Rule,
    now: Moment,
) -> Result<Option<Identity>, Violation> {
    if rule.duplicate_ids == DuplicateIds::Allow {
        return Ok(None);
    }
    if entry
        .takeovers()
        .is_some_and(|takeovers| takeovers.is_changing_hands(challenger, now))
    {
        return Err(Violation::delay(Reason::RivalStarting));
    }
    if entry
        .holder()
        .is_some_and(|holder| holder.liveness().has_connection(challenger))
    {
        return Ok(None);
    }
    if entry
        .in_flight()
        .open_inits()
        .any(|other| !Arc::ptr_eq(other, challenger.state()))
    {
        return Err(Violation::delay(Reason::RivalStarting));
    }
    let live = entry.holder().filter(|holder| {
        holder
            .idle_for(challenger, now)
            .is_some_and(|idle| idle < rule.holder_ttl)
    });
    let Some((holder, holder_first_seen)) =
        live.map(|holder| (holder.identity().clone(), holder.first_seen()))
    else {
        return Ok(None);
    };
    let (takeovers, client, pause) = (
        entry.takeovers_mut(),
        challenger.identity(),
        longest_pause(rule),
    );
    if takeovers.is_retry(challenger, pause, now) {
        return Ok(None);
    }
    let flapping = rule.duplicate_ids == DuplicateIds::RejectFlapping;
    if flapping {
        let is_newer = !is_same_instance(&holder, client)
            && takeovers
                .first_seen(client)
                .is_none_or(|seen| seen > holder_first_seen);
        if !takeovers.prolong_flapping(&client.principal, &holder.principal, now) || is_newer {
            return Ok(Some(holder));
        }
    }
    let has_waited = takeovers.note_challenge(&client.principal, pause, now) >= rule.holder_ttl;
    let reason = Reason::Duplicate { holder, flapping };
    Err(match has_waited {
        true => Violation::refuse(reason),
        false => Violation::delay(reason),
    })
}
