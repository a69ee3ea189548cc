//! The `duplicate_ids` check: whether a challenger may take an id from its holder.

use std::sync::Arc;

use super::{Protection, Reason, Violation};
use crate::base::{Identity, Moment, TransactionalId};
use crate::ids::{IdEntry, Standing, is_same_instance, longest_pause};
use crate::liveness::{ClientConnection, StallClock};
use crate::policy::{DuplicateIds, Rule};

/// Checks a fresh InitProducerId. If it may pass and will fence a live holder, this gives that
/// holder. A challenger that `is_back` for an id that it was refused is not Spring.
pub(super) fn check(
    id: &TransactionalId,
    entry: &mut IdEntry,
    challenger: &ClientConnection,
    is_back: bool,
    rule: &Rule,
    stalls: &StallClock,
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
        || entry.answers().is_some_and(|answers| answers.is_starting)
    {
        return Err(Violation::delay(Reason::RivalStarting));
    }
    let protects_members = rule.duplicate_ids == DuplicateIds::ProtectGroupMembers;
    let live = entry
        .contested_holder(id, challenger, rule.holder_ttl, stalls, now)
        .filter(|holder| {
            let is_waiting = matches!(
                holder.standing,
                Standing::WaitingMember | Standing::Starting
            );
            holder.idle < rule.holder_ttl || protects_members && is_waiting && !is_back
        });
    let Some((holder, first_seen)) = live.zip(entry.holder().map(|holder| holder.first_seen()))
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
    let protection = match holder.standing {
        _ if rule.duplicate_ids == DuplicateIds::Reject => Protection::Always,
        Standing::Member | Standing::WaitingMember if protects_members => Protection::GroupMember,
        Standing::Starting if protects_members => Protection::Starting,
        Standing::Replaced => return Ok(Some(holder.client)),
        _ => {
            let is_newer = !is_same_instance(&holder.client, client)
                && (takeovers.first_seen(client)).is_none_or(|seen| seen > first_seen);
            let is_flapping =
                takeovers.prolong_flapping(&client.principal, &holder.client.principal, now);
            if !is_flapping || is_newer {
                return Ok(Some(holder.client));
            }
            Protection::Flapping
        }
    };
    let has_waited = takeovers.note_challenge(&client.principal, pause, now) >= rule.holder_ttl;
    let holder = holder.client;
    let reason = Reason::Duplicate { holder, protection };
    Err(match has_waited && protection != Protection::Starting {
        true => Violation::refuse(reason),
        false => Violation::delay(reason),
    })
}
