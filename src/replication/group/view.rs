//! The group's state as operators and the metrics see it.

use std::collections::BTreeMap;
use std::sync::Arc;

use fencepost_core::base::Moment;

use super::Group;
use crate::observe::Concern;
use crate::replication::member::{MISSING_AFTER, State};
use crate::replication::record::About;

/// Why aborts are paused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PauseReason {
    /// This replica is not reading its own records back.
    Stale,
    /// The named replica, which may be this one, is not serving.
    Replica(Arc<str>, State),
}

pub struct View {
    /// This replica comes first.
    pub replicas: Vec<Replica>,
    pub pause: Option<PauseReason>,
    /// This replica started so recently that it cannot have joined yet.
    pub is_starting: bool,
}

pub struct Replica {
    pub name: Arc<str>,
    pub state: State,
    pub is_eldest: bool,
    pub heard_at: Moment,
    /// The replica's description of itself, and when that was read.
    pub about: Option<(About, Moment)>,
    pub concerns: Vec<Concern>,
}

impl View {
    /// Returns each policy hash in use, with the names of the replicas that have it. Missing
    /// replicas are left out.
    pub fn policies(&self) -> Vec<(&str, Vec<&str>)> {
        let mut policies = BTreeMap::<_, Vec<_>>::new();
        for replica in self
            .replicas
            .iter()
            .filter(|replica| replica.state != State::Missing)
        {
            if let Some((about, _)) = &replica.about {
                policies
                    .entry(&*about.policy)
                    .or_default()
                    .push(&*replica.name);
            }
        }
        policies.into_iter().collect()
    }
}

impl Group {
    pub fn view(&self, now: Moment) -> View {
        let eldest = self.eldest(now);
        let own = self.about_at(now);
        let mut replicas = vec![Replica {
            name: Arc::clone(&own.name),
            state: self.phase(now).into(),
            is_eldest: eldest == Some(self.own),
            heard_at: now,
            about: Some((own, now)),
            concerns: Vec::new(),
        }];
        replicas.extend(self.members.iter().map(|(id, member)| Replica {
            name: Arc::clone(&member.name),
            state: member.state(now),
            is_eldest: eldest == Some(*id),
            heard_at: member.heard_at,
            about: member.about.clone(),
            concerns: member.concerns.clone(),
        }));
        replicas[1..].sort_by(|a, b| a.name.cmp(&b.name));
        View {
            replicas,
            pause: self.pause(now),
            is_starting: now.since(Moment::LAUNCH) < MISSING_AFTER,
        }
    }

    /// Returns the most serious reason to pause aborts, if there is one.
    pub(super) fn pause(&self, now: Moment) -> Option<PauseReason> {
        if !self.is_current(now) {
            return Some(PauseReason::Stale);
        }
        let others = self
            .members
            .values()
            .map(|member| (member.state(now), &member.name));
        let all = others.chain([(self.phase(now).into(), &self.about.name)]);
        let (state, name) = all.max()?;
        (state != State::Serving).then(|| PauseReason::Replica(Arc::clone(name), state))
    }

    /// Returns the replicas that are not known to have read an override that was set when this
    /// replica had read to `position`. Returns `None` until the override has been written.
    pub fn unaware_of_override(&self, position: i64) -> Option<Vec<Arc<str>>> {
        let at = self
            .progress
            .as_ref()?
            .override_at
            .filter(|at| *at >= position)?;
        let unaware = self.members.values().filter(|member| member.read <= at);
        Some(unaware.map(|member| Arc::clone(&member.name)).collect())
    }
}
