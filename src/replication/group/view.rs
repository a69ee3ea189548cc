//! The group as people and the metrics are shown it.

use std::collections::BTreeMap;
use std::sync::Arc;

use fencepost_core::base::Moment;

use super::Group;
use crate::observe::Concern;
use crate::replication::member::{SILENCE, State};
use crate::replication::record::About;

/// Why nothing is aborted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pause {
    /// This replica does not read its own records back.
    Stale,
    /// One is not serving, which may be this one.
    Replica(Arc<str>, State),
}

pub struct View {
    /// This one comes first.
    pub replicas: Vec<Replica>,
    pub pause: Option<Pause>,
    /// This one has yet to have had the time to join.
    pub is_starting: bool,
}

pub struct Replica {
    pub name: Arc<str>,
    pub state: State,
    pub is_eldest: bool,
    pub heard_at: Moment,
    /// With when it was said.
    pub about: Option<(About, Moment)>,
    pub concerns: Vec<Concern>,
}

impl View {
    /// Each policy's hash that a replica in touch has, and their names.
    pub fn policies(&self) -> Vec<(&str, Vec<&str>)> {
        let mut policies = BTreeMap::<_, Vec<_>>::new();
        for replica in self.replicas.iter().filter(|it| it.state != State::Missing) {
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
            is_starting: now.since(Moment::LAUNCH) < SILENCE,
        }
    }

    /// The gravest reason.
    pub(super) fn pause(&self, now: Moment) -> Option<Pause> {
        if !self.is_current(now) {
            return Some(Pause::Stale);
        }
        let others = self.members.values().map(|it| (it.state(now), &it.name));
        let all = others.chain([(self.phase(now).into(), &self.about.name)]);
        let (state, name) = all.max()?;
        (state != State::Serving).then(|| Pause::Replica(Arc::clone(name), state))
    }

    /// Those that are not known to have read an override that was given when this replica had read to
    /// `position`. `None` until it has been written.
    pub fn unaware_of_override(&self, position: i64) -> Option<Vec<Arc<str>>> {
        let at = self
            .stay
            .as_ref()?
            .override_at
            .filter(|at| *at >= position)?;
        let unaware = self.members.values().filter(|it| it.read <= at);
        Some(unaware.map(|it| Arc::clone(&it.name)).collect())
    }
}
