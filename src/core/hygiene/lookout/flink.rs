//! Follows ids of the form `prefix-subtask-checkpoint`, by each one's first write. A restored job
//! also starts ids only to abort them, and those say nothing of who is at work.
//!
//! Spring's and Connect's ids can have that form too. But only Flink gives a producer that is still
//! connected its next id, so that one connection carries several first writes.

use std::net::IpAddr;
use std::sync::{Arc, Weak};

use super::{Finding, LruTable};
use crate::base::{Identity, Principal, TransactionalId};
use crate::hygiene::{Caller, Link, shape};
use crate::policy::{MatchedRule, Preset};

/// One job's numbers lie this near each other, whether they count checkpoints or slots of a pool.
const MAX_STEP: u64 = 64;
/// A failover takes one turn, and a second failover another.
const TURNS: u32 = 3;
/// A subtask has a few producers, and each a connection to each broker.
const MAX_LINKS: usize = 16;

#[derive(Default)]
pub struct Subtasks(LruTable<u64, Subtask, 20_000>);

#[derive(Default)]
struct Subtask {
    last: Option<Job>,
    before: Option<Job>,
    /// How often those two have taken turns, each while the other was connected.
    turns: u32,
    /// Of its latest first writes, until one has come twice.
    links: Vec<Weak<Link>>,
    is_flink: bool,
}

struct Job {
    client: Identity,
    number: u64,
    link: Weak<Link>,
}

impl Job {
    fn host(&self) -> (&Principal, IpAddr) {
        (&self.client.principal, self.client.source)
    }

    fn continues(&self, earlier: &Self) -> bool {
        self.host() == earlier.host() && self.number.abs_diff(earlier.number) <= MAX_STEP
    }

    fn is_connected(&self) -> bool {
        self.link.upgrade().is_some_and(|it| it.closed().is_none())
    }
}

impl Subtasks {
    /// `ruling` is asked for only if the id has such a shape.
    pub fn first_write(
        &self,
        caller: &Caller,
        id: &TransactionalId,
        ruling: impl FnOnce() -> MatchedRule,
    ) -> Option<Finding> {
        let client = caller.identity();
        let (engine, Preset::Flink) = shape::framework(id.as_str(), &client.client_id)? else {
            return None;
        };
        if let Some((prefix, subtask, number)) = shape::flink_parts(id.as_str()) {
            let mut subtasks = self.0.lock();
            let key = self.0.digest((prefix, subtask));
            let subtask = subtasks.get_or_insert_mut(key, Subtask::default);
            let (client, link) = (client.clone(), Arc::downgrade(&caller.link));
            subtask.follow(Job {
                client,
                number,
                link,
            });
            subtask.is_flink.then_some(())?;
            if let Some(other) = subtask.before.as_ref().filter(|_| subtask.turns >= TURNS) {
                let (prefix, other) = (prefix.to_owned(), other.client.clone());
                subtask.turns = 0;
                return Some(Finding::SharedSinkPrefix { prefix, other });
            }
        }
        let ruling = ruling();
        let is_declared = ruling.commits_late() || ruling.rule.preset.is_some();
        (!is_declared).then_some(Finding::UndeclaredFlink { engine })
    }
}

impl Subtask {
    fn follow(&mut self, job: Job) {
        self.is_flink |= self.links.iter().any(|link| link.ptr_eq(&job.link));
        self.links
            .truncate(if self.is_flink { 0 } else { MAX_LINKS - 1 });
        self.links.insert(0, job.link.clone());
        let last = self.last.take();
        if !last.as_ref().is_some_and(|last| job.continues(last)) {
            let returns = |it: &Job| job.continues(it) && job.number != it.number;
            let takes_turn = self.before.as_ref().is_some_and(returns)
                && last.as_ref().is_some_and(Job::is_connected);
            self.turns = if takes_turn { self.turns + 1 } else { 0 };
            self.before = last;
        }
        self.last = Some(job);
    }
}
