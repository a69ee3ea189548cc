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
    /// This is `None` for a replica that is known only from the others' records.
    pub about: Option<About>,
    pub started_at: Option<Moment>,
    pub concerns: Vec<Concern>,
}

impl View {
    /// Returns each value that a setting has, with the names of the replicas that have it. Missing
    /// replicas are left out, and so are those that do not say.
    pub fn values_of(&self, setting: fn(&About) -> &str) -> Vec<(&str, Vec<&str>)> {
        let mut values = BTreeMap::<_, Vec<_>>::new();
        for replica in self
            .replicas
            .iter()
            .filter(|replica| replica.state != State::Missing)
        {
            if let Some(value) = replica
                .about
                .as_ref()
                .map(setting)
                .filter(|value| !value.is_empty())
            {
                values.entry(value).or_default().push(&*replica.name);
            }
        }
        values.into_iter().collect()
    }
}

impl Group {
    pub fn view(&self, now: Moment) -> View {
        let eldest = self.eldest(now);
        let mut replicas = vec![Replica {
            name: Arc::clone(&self.about.name),
            state: self.own_state(now),
            is_eldest: eldest == Some(self.own),
            heard_at: now,
            about: Some(self.about.clone()),
            started_at: Some(Moment::LAUNCH),
            concerns: Vec::new(),
        }];
        replicas.extend(self.members.iter().map(|(id, member)| Replica {
            name: Arc::clone(&member.about.name),
            state: member.state(now),
            is_eldest: eldest == Some(*id),
            heard_at: member.heard_at,
            about: member.offsets.map(|_| member.about.clone()),
            started_at: member.launch(),
            concerns: member.concerns.clone(),
        }));
        replicas[1..].sort_by(|a, b| a.name.cmp(&b.name));
        View {
            replicas,
            pause: self.pause(now),
            is_starting: now.since(Moment::LAUNCH) < MISSING_AFTER,
        }
    }

    /// A replica that has caught up can answer at once. But it asks nothing until every live member
    /// has written, even one that the records before the join did not show.
    fn own_state(&self, now: Moment) -> State {
        let has_listened =
            (self.position()).is_some_and(|(joined_at, _)| now.since(joined_at) >= MISSING_AFTER);
        State::from(self.phase(now)).max(if has_listened {
            State::Serving
        } else {
            State::Joining
        })
    }

    /// Returns the most serious reason to pause aborts, if there is one.
    pub(super) fn pause(&self, now: Moment) -> Option<PauseReason> {
        if !self.is_current(now) {
            return Some(PauseReason::Stale);
        }
        let others = self
            .members
            .values()
            .map(|member| (member.state(now), &member.about.name));
        let all = others.chain([(self.own_state(now), &self.about.name)]);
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
        let unaware = self
            .members
            .values()
            .filter(|member| member.read <= at || member.state == State::Unreadable);
        Some(
            unaware
                .map(|member| Arc::clone(&member.about.name))
                .collect(),
        )
    }
}
