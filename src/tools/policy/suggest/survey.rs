//! Finds the traffic that is healthy, and needs a rule to get through.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use fencepost_core::admission::{InitRecord, Reason};
use fencepost_core::base::{Principal, RequestOutcome, TransactionalId};
use fencepost_core::policy::Policy;
use fencepost_core::shape;

use super::frameworks::Frameworks;
use crate::observe::audit::AuditRecords;
use crate::tools::policy::playback::{Played, play};

/// A source that takes more new producer ids than this in a minute is doing more than starting up.
const MAX_STARTUP_IDS: u32 = 20;

/// One principal's traffic.
#[derive(Default)]
pub(super) struct Traffic {
    pub starts: u64,
    /// The principal's ids, each with whether a later producer reused it.
    pub ids: BTreeMap<TransactionalId, bool>,
    pub frameworks: Frameworks,
    /// New producer ids in each minute of the log, by source.
    minutes: HashMap<u64, HashMap<IpAddr, u32>>,
    over_budget: bool,
}

/// Returns whether a new producer started with an id that the cluster already had.
pub(super) fn reused(init: &InitRecord) -> bool {
    init.is_granted()
        && init.context.known
        && !init.request.is_recovering()
        && !init.context.by_holder
}

pub(super) fn survey(history: &AuditRecords, policy: &Arc<Policy>) -> BTreeMap<Principal, Traffic> {
    let mut tenants = BTreeMap::<Principal, Traffic>::new();
    play(history, policy, |played| {
        // The brokers' ACLs keep this client out, so it earns no rule.
        if played.init.outcome != Some(RequestOutcome::Refused) {
            let principal = played.init.client.principal.clone();
            tenants.entry(principal).or_default().add(&played);
        }
    });
    tenants
}

impl Traffic {
    fn add(&mut self, played: &Played<'_>) {
        let InitRecord {
            client, request, ..
        } = played.init;
        self.starts += 1;
        self.over_budget |= played
            .violation
            .is_some_and(|violation| matches!(violation.reason, Reason::ProducerIdRate(_)));
        if !played.init.context.known {
            let minute = self.minutes.entry(played.time.as_secs() / 60).or_default();
            *minute.entry(client.source).or_default() += 1;
        }
        if let Some(id) = &request.id {
            *self.ids.entry(id.clone()).or_default() |= reused(played.init);
        }
        self.frameworks.add(played.init);
    }

    /// Returns the new producer ids of the busiest two minutes, if the principal was over budget
    /// only because many instances started together.
    pub fn restart_size(&self) -> Option<u32> {
        let mut by_source = self.minutes.values().flat_map(HashMap::values);
        let is_restart = self.over_budget && by_source.all(|count| *count <= MAX_STARTUP_IDS);
        let total = |minute: u64| {
            self.minutes
                .get(&minute)
                .map_or(0, |by_source| by_source.values().sum())
        };
        let pairs = self
            .minutes
            .keys()
            .map(|minute| total(*minute) + total(minute + 1));
        pairs.max().filter(|_| is_restart)
    }

    /// Returns the ids that look random but were reused. Pod names are left out, because a pod
    /// keeps its name when its container restarts and loses it at the next deploy.
    pub fn stable_ids(&self) -> impl Iterator<Item = &str> {
        let ids = self.ids.iter().filter(|(_, reused)| **reused);
        ids.map(|(id, _)| id.as_str()).filter(|id| {
            !self.frameworks.claims(id)
                && shape::random_part(id).is_some_and(|part| part.kind != shape::POD_SUFFIX)
        })
    }
}
