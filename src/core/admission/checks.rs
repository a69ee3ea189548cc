//! The checks that need only the request and its rule: `allowed_ids`, `random_ids` and the timeout.

use super::{InitKind, InitRequest, Reason};
use crate::base::Identity;
use crate::policy::{OverTimeout, Preset, RandomIds, Rule};
use crate::shape;

/// Says why the request is refused, if it is. An id that `is_known` to the cluster has not changed
/// at this restart, however random it looks.
pub fn check_id_and_timeout(
    request: &InitRequest,
    is_known: bool,
    client: &Identity,
    rule: &Rule,
) -> Option<Reason> {
    let id = match request.kind {
        InitKind::Fresh => request.id.as_ref()?.as_str(),
        InitKind::Recovery => return None,
        InitKind::Zombie => return Some(Reason::Zombie),
    };
    let (principal, allowed) = (&client.principal, &rule.allowed_ids);
    if !allowed.is_empty() && !allowed.iter().any(|pattern| pattern.matches(id, principal)) {
        let patterns = allowed
            .iter()
            .map(|pattern| pattern.display_for(principal))
            .collect();
        return Some(Reason::IdNotAllowed { patterns });
    }
    // Kafka Streams adds a UUID to the part of the id that the application chose.
    let chosen = match rule.preset {
        Some(Preset::KafkaStreams) => shape::streams_application(id).unwrap_or(id),
        _ => id,
    };
    if rule.random_ids == RandomIds::Reject
        && !is_known
        && let Some(part) = shape::random_part(chosen)
    {
        return Some(Reason::RandomId(part));
    }
    excess_timeout(request, rule).filter(|_| rule.over_timeout == OverTimeout::Reject)
}

pub(super) fn excess_timeout(request: &InitRequest, rule: &Rule) -> Option<Reason> {
    let (asked, limit) = (request.timeout?, rule.max_transaction_timeout?);
    (asked > limit).then_some(Reason::Timeout { asked, limit })
}
