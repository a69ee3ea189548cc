//! Follows ids of the form `prefix-subtask-checkpoint`, by each one's first write. A restored job
//! also starts ids only to abort them, and those say nothing of who is at work.

use std::net::IpAddr;
use std::sync::{Arc, Weak};

use super::{Finding, Table};
use crate::domain::{Identity, Principal, TransactionalId};
use crate::hygiene::{Caller, Link, shape};
use crate::policy::{Preset, Ruling};

/// One job's numbers lie this near each other, whether they count checkpoints or slots of a pool.
const MAX_STEP: u64 = 64;
/// A failover takes one turn, and a second failover another.
const TURNS: u32 = 3;

#[derive(Default)]
pub struct Subtasks(Table<u64, Subtask, 20_000>);

#[derive(Default)]
struct Subtask {
    last: Option<Job>,
    before: Option<Job>,
    /// How often those two have taken turns, each while the other was connected.
    turns: u32,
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
        ruling: impl FnOnce() -> Ruling,
    ) -> Option<Finding> {
        let (engine, Preset::Flink) = shape::framework(id.as_str(), "")? else {
            return None;
        };
        // People name ids `orders-1-2` too, and do not go on to `orders-1-3`.
        if let Some((prefix, subtask, number)) = shape::flink_parts(id.as_str()) {
            let job = Job {
                client: caller.identity().clone(),
                number,
                link: Arc::downgrade(&caller.link),
            };
            let mut subtasks = self.0.lock();
            let key = self.0.digest((prefix, subtask));
            let subtask = subtasks.get_or_insert_mut(key, Subtask::default);
            let counts_up = subtask.follow(job);
            if let Some(other) = subtask.before.as_ref().filter(|_| subtask.turns >= TURNS) {
                let (prefix, other) = (prefix.to_owned(), other.client.clone());
                subtask.turns = 0;
                return Some(Finding::SharedSinkPrefix { prefix, other });
            }
            counts_up.then_some(())?;
        }
        let ruling = ruling();
        let is_declared = ruling.commits_late() || ruling.rule.preset.is_some();
        (!is_declared).then_some(Finding::UndeclaredFlink { engine })
    }
}

impl Subtask {
    /// True if the job that wrote last has gone on to a later number.
    fn follow(&mut self, job: Job) -> bool {
        let last = self.last.take();
        let counts_up = match last {
            Some(last) if job.continues(&last) => job.number > last.number,
            _ => {
                let returns = |it: &Job| job.continues(it) && job.number != it.number;
                let takes_turn = self.before.as_ref().is_some_and(returns)
                    && last.as_ref().is_some_and(Job::is_connected);
                self.turns = if takes_turn { self.turns + 1 } else { 0 };
                self.before = last;
                false
            }
        };
        self.last = Some(job);
        counts_up
    }
}
