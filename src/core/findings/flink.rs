//! `undeclared_flink` and `shared_sink_prefix`: ids of the form `prefix-subtask-checkpoint`.
//!
//! Only an id's first write counts. A restored job also initialises ids just to abort them, and
//! those say nothing about which job is at work.
//!
//! Spring's and Connect's ids can have that form too. But only Flink gives a producer that is still
//! connected its next id, so that one connection carries several first writes.

use std::net::IpAddr;
use std::sync::{Arc, Weak};

use super::Finding;
use crate::base::{Identity, LruTable, Principal, TransactionalId};
use crate::liveness::{ClientConnection, ConnectionState};
use crate::policy::{MatchedRule, Preset};
use crate::shape;

/// One job's numbers lie this near each other, whether they count checkpoints or slots of a pool.
const MAX_STEP: u64 = 64;
/// A failover takes one turn, and a second failover another.
const TURNS: u32 = 3;
/// A subtask has a few producers, and each has a connection to each broker.
const MAX_CONNECTIONS: usize = 16;

#[derive(Debug, Default)]
pub struct Subtasks(LruTable<u64, Subtask, 20_000>);

#[derive(Debug, Default)]
struct Subtask {
    /// The last two jobs that wrote as this subtask.
    last: Option<Job>,
    before: Option<Job>,
    /// How often those two jobs have taken turns, each while the other was connected.
    turns: u32,
    /// The connections of the subtask's latest first writes, until one of them has come twice.
    connections: Vec<Weak<ConnectionState>>,
    is_flink: bool,
}

#[derive(Debug)]
struct Job {
    client: Identity,
    number: u64,
    connection: Weak<ConnectionState>,
}

impl Job {
    fn host(&self) -> (&Principal, IpAddr) {
        (&self.client.principal, self.client.source)
    }

    fn continues(&self, earlier: &Self) -> bool {
        self.host() == earlier.host() && self.number.abs_diff(earlier.number) <= MAX_STEP
    }

    fn is_connected(&self) -> bool {
        self.connection
            .upgrade()
            .is_some_and(|connection| connection.is_open())
    }
}

impl Subtasks {
    /// `matched` gives the client's rule. It is called only for an id that looks like Flink's.
    pub fn note_first_write(
        &self,
        connection: &ClientConnection,
        id: &TransactionalId,
        matched: impl FnOnce() -> MatchedRule,
    ) -> Option<Finding> {
        let client = connection.identity();
        let (engine, Preset::Flink) = shape::framework(id.as_str(), &client.client_id)? else {
            return None;
        };
        if let Some((prefix, subtask, number)) = shape::flink_parts(id.as_str()) {
            let mut subtasks = self.0.lock();
            let key = self.0.digest((prefix, subtask));
            let subtask = subtasks.get_or_insert_mut(key, Subtask::default);
            let (client, connection) = (client.clone(), Arc::downgrade(connection.state()));
            subtask.follow(Job {
                client,
                number,
                connection,
            });
            if !subtask.is_flink {
                return None;
            }
            if let Some(other) = subtask.before.as_ref().filter(|_| subtask.turns >= TURNS) {
                let (prefix, other) = (prefix.to_owned(), other.client.clone());
                subtask.turns = 0;
                return Some(Finding::SharedSinkPrefix { prefix, other });
            }
        }
        (!matched().has_preset()).then_some(Finding::UndeclaredFlink { engine })
    }
}

impl Subtask {
    fn follow(&mut self, job: Job) {
        self.is_flink |= self
            .connections
            .iter()
            .any(|connection| connection.ptr_eq(&job.connection));
        self.connections.truncate(if self.is_flink {
            0
        } else {
            MAX_CONNECTIONS - 1
        });
        self.connections.insert(0, job.connection.clone());
        let last = self.last.take();
        if !last.as_ref().is_some_and(|last| job.continues(last)) {
            let returns = |earlier: &Job| job.continues(earlier) && job.number != earlier.number;
            let takes_turn = self.before.as_ref().is_some_and(returns)
                && last.as_ref().is_some_and(Job::is_connected);
            self.turns = if takes_turn { self.turns + 1 } else { 0 };
            self.before = last;
        }
        self.last = Some(job);
    }
}
