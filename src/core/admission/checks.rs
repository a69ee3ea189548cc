//! The checks that need only the request and its rule: `allowed_ids`, `random_ids` and the timeout.

use super::{InitKind, InitRequest, Reason};
use crate::base::Identity;
use crate::policy::{OverTimeout, Preset, RandomIds, Rule};
use crate::shape::{self, RandomPart};

/// The parts of `id` that look random. Kafka Streams adds a UUID to the part that the application
/// chose, so under its preset only that part counts.
pub fn random_parts(id: &str, rule: &Rule) -> Vec<RandomPart> {
    shape::random_parts(match rule.preset {
        Some(Preset::KafkaStreams) => shape::streams_application(id).unwrap_or(id),
        _ => id,
    })
}

/// Says why the request is refused, if it is. `changing` is a part of the id that is taken to have
/// changed at this start.
pub fn check_id_and_timeout(
    request: &InitRequest,
    changing: Option<&RandomPart>,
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
    if let Some(part) = changing.filter(|_| rule.random_ids == RandomIds::Reject) {
        return Some(Reason::RandomId(part.clone()));
    }
    excess_timeout(request, rule).filter(|_| rule.over_timeout == OverTimeout::Reject)
}

pub(super) fn excess_timeout(request: &InitRequest, rule: &Rule) -> Option<Reason> {
    let (asked, limit) = (request.timeout?, rule.max_transaction_timeout?);
    (asked > limit).then_some(Reason::Timeout { asked, limit })
}
