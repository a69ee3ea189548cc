//! Finds the traffic that is healthy, and needs a rule to get through.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use fencepost_core::base::{Outcome, Principal, TransactionalId};
use fencepost_core::hygiene::{Reason, Scene, shape};
use fencepost_core::policy::Policy;

use super::frameworks::Frameworks;
use crate::observe::audit::AuditRecords;
use crate::tools::policy::playback::{Played, play};

/// A source that takes more new producer ids than this in a minute is not just starting up.
const MAX_STARTUP_IDS: u32 = 20;

/// One principal's traffic.
#[derive(Default)]
pub(super) struct Traffic {
    pub starts: u64,
    /// With whether each came back.
    pub ids: BTreeMap<TransactionalId, bool>,
    pub frameworks: Frameworks,
    /// New producer ids in each minute of the log, by source.
    minutes: HashMap<u64, HashMap<IpAddr, u32>>,
    over_budget: bool,
}

/// Whether a new producer began with an id that the cluster had already.
pub(super) fn came_back(scene: &Scene) -> bool {
    scene.is_granted()
        && scene.circumstances.known
        && !scene.start.is_recovering()
        && !scene.circumstances.by_holder
}

pub(super) fn survey(history: &AuditRecords, policy: &Arc<Policy>) -> BTreeMap<Principal, Traffic> {
    let mut tenants = BTreeMap::<Principal, Traffic>::new();
    play(history, policy, |played| {
        // The brokers' ACLs keep this client out, so it earns no rule.
        if played.scene.outcome != Some(Outcome::Refused) {
            let principal = played.scene.client.principal.clone();
            tenants.entry(principal).or_default().add(&played);
        }
    });
    tenants
}

impl Traffic {
    fn add(&mut self, played: &Played<'_>) {
        let Scene { client, start, .. } = played.scene;
        self.starts += 1;
        self.over_budget |=
            (played.objection).is_some_and(|it| matches!(it.reason, Reason::ProducerIdRate(_)));
        if !played.scene.circumstances.known {
            let minute = self.minutes.entry(played.time.as_secs() / 60).or_default();
            *minute.entry(client.source).or_default() += 1;
        }
        if let Some(id) = &start.id {
            *self.ids.entry(id.clone()).or_default() |= came_back(played.scene);
        }
        self.frameworks.add(played.scene);
    }

    /// The new producer ids of its busiest two minutes, if it was over budget only because many
    /// instances started together.
    pub fn restart_size(&self) -> Option<u32> {
        let mut by_source = self.minutes.values().flat_map(HashMap::values);
        let is_restart = self.over_budget && by_source.all(|count| *count <= MAX_STARTUP_IDS);
        let total = |minute: u64| (self.minutes.get(&minute)).map_or(0, |it| it.values().sum());
        let pairs = self.minutes.keys().map(|it| total(*it) + total(it + 1));
        pairs.max().filter(|_| is_restart)
    }

    /// Ids that look random, and are not. A pod keeps its name when its container restarts, and
    /// loses it at the next deploy.
    pub fn stable_ids(&self) -> impl Iterator<Item = &str> {
        let ids = self.ids.iter().filter(|(_, came_back)| **came_back);
        ids.map(|(id, _)| id.as_str()).filter(|id| {
            !self.frameworks.claims(id)
                && shape::random_part(id).is_some_and(|part| part.kind != shape::POD_SUFFIX)
        })
    }
}
