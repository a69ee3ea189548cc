//! Finds the traffic that is healthy, and needs a rule to get through.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use crate::domain::{Outcome, Principal, TransactionalId};
use crate::hygiene::{Reason, Scene, shape};
use crate::policy::{Policy, Preset, literal};
use crate::report::audit::History;
use crate::review::playback::{Played, play};

/// A source that takes more new producer ids than this in a minute is not just starting up.
const MAX_STARTUP_IDS: u32 = 20;
/// Flink starts a producer for each subtask at each checkpoint.
const MIN_CHECKPOINTS: u32 = 5;

/// One principal's traffic.
#[derive(Default)]
pub(super) struct Tenant {
    pub starts: u64,
    pub ids: BTreeMap<TransactionalId, Usage>,
    /// New producer ids in each minute of the log, by source.
    minutes: HashMap<u64, HashMap<IpAddr, u32>>,
    over_budget: bool,
}

pub(super) struct Usage {
    framework: Option<(&'static str, Preset)>,
    starts: u32,
    came_back: bool,
}

/// Whether a producer began anew with an id that the cluster had already.
pub(super) fn came_back(scene: &Scene) -> bool {
    let granted = matches!(scene.outcome, Some(Outcome::Accepted(_)));
    granted && scene.circumstances.known && !scene.start.recovering
}

pub(super) fn survey(history: &History, policy: &Arc<Policy>) -> BTreeMap<Principal, Tenant> {
    let mut tenants = BTreeMap::<Principal, Tenant>::new();
    play(history, policy, |played| {
        // The brokers' ACLs keep this client out, so it earns no rule.
        if played.scene.outcome != Some(Outcome::Refused) {
            let principal = played.scene.client.principal.clone();
            tenants.entry(principal).or_default().add(&played);
        }
    });
    tenants
}

impl Tenant {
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
            let usage = self.ids.entry(id.clone()).or_insert_with(|| Usage {
                framework: shape::framework(id.as_str(), &client.client_id),
                starts: 0,
                came_back: false,
            });
            usage.starts = usage.starts.saturating_add(1);
            usage.came_back |= came_back(played.scene);
        }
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

    /// Patterns for the ids of each framework that it seems to run.
    pub fn frameworks(&self) -> BTreeMap<(&'static str, Preset), BTreeSet<String>> {
        let mut frameworks = BTreeMap::<_, BTreeSet<_>>::new();
        let jobs = self.flink_jobs();
        for (id, usage) in &self.ids {
            let (id, Some(framework)) = (id.as_str(), usage.framework) else {
                continue;
            };
            let prefix = |prefix: &str| format!("{}-*", literal(prefix));
            let pattern = match (shape::streams_application(id), shape::flink_parts(id)) {
                (Some(name), _) => shape::random_part(name).is_none().then(|| prefix(name)),
                (_, Some((job, ..))) if framework.1 == Preset::Flink => {
                    jobs.contains(job).then(|| prefix(job))
                }
                _ => Some(shape::stem(id)),
            };
            if let Some(pattern) = pattern {
                frameworks.entry(framework).or_default().insert(pattern);
            }
        }
        frameworks
    }

    /// Ids that look random, and are not. A pod keeps its name when its container restarts, and
    /// loses it at the next deploy.
    pub fn stable_ids(&self) -> impl Iterator<Item = &str> {
        let ids = self.ids.iter().filter(|(_, usage)| usage.came_back);
        ids.map(|(id, _)| id.as_str()).filter(|id| {
            shape::streams_application(id).is_none()
                && shape::random_part(id).is_some_and(|part| part.kind != shape::POD_SUFFIX)
        })
    }

    /// People end ids in two numbers too. Flink has a subtask 0, whose second number counts up.
    fn flink_jobs(&self) -> BTreeSet<&str> {
        let mut jobs = BTreeMap::<&str, (BTreeSet<u64>, u32)>::new();
        for (id, usage) in &self.ids {
            if let Some((job, 0, checkpoint)) = shape::flink_parts(id.as_str()) {
                let (checkpoints, starts) = jobs.entry(job).or_default();
                checkpoints.insert(checkpoint);
                *starts = starts.saturating_add(usage.starts);
            }
        }
        jobs.retain(|_, (checkpoints, starts)| {
            let counts_up = checkpoints.iter().any(|it| checkpoints.contains(&(it + 1)));
            counts_up && *starts >= MIN_CHECKPOINTS
        });
        jobs.into_keys().collect()
    }
}
