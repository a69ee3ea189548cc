//! The group of replicas as the admin API shows it.

use std::sync::Arc;

use fencepost_core::base::Moment;
use serde::{Deserialize, Serialize};

use super::group::Replica;
use super::member::State;
use crate::observe::{Time, truncated};

pub struct GroupStatus {
    pub topic: Arc<str>,
    pub aborts_paused: bool,
    /// This replica comes first.
    pub replicas: Vec<ReplicaStatus>,
}

/// One replica. These field names are keys in the admin API.
#[derive(Serialize, Deserialize)]
pub struct ReplicaStatus {
    pub name: String,
    pub state: String,
    /// The eldest replica is the one that gives a joining replica the holders.
    pub eldest: bool,
    pub last_heard: Time,
    pub version: Option<String>,
    pub policy_hash: Option<String>,
    pub connections: Option<usize>,
    pub started_at: Option<Time>,
}

impl ReplicaStatus {
    pub(super) fn new(member: &Replica, now: Moment) -> Self {
        let about = member.about.as_ref();
        let is_present = member.state != State::Missing;
        Self {
            name: truncated(&member.name).into_owned(),
            state: member.state.name().to_owned(),
            eldest: member.is_eldest,
            last_heard: Time::of(member.heard_at, now),
            version: about.map(|about| about.release.clone()),
            policy_hash: about.map(|about| about.policy.clone()),
            connections: about.filter(|_| is_present).map(|about| about.connections),
            started_at: member.started_at.map(|at| Time::of(at, now)),
        }
    }
}
