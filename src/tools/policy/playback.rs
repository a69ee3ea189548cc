//! Puts each start of an audit log through a policy, in the order that they came.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::TransactionalId;
use fencepost_core::hygiene::{Objection, Rehearsal, Scene, Take};
use fencepost_core::policy::{Policy, Rule};

use crate::observe::Grounds;
use crate::observe::audit::AuditRecords;
use crate::observe::audit::record::StartRecord;

pub(super) struct Played<'a> {
    pub record: &'a StartRecord,
    pub scene: &'a Scene,
    /// Since the log's first start.
    pub time: Duration,
    /// How often the proxy had started by then.
    life: usize,
    pub rule: &'a Rule,
    pub objection: Option<&'a Objection>,
    /// What it was fenced from, before it went on with this id.
    pub lost_id: Option<&'a TransactionalId>,
}

impl Played<'_> {
    pub fn grounds(&self) -> Option<Grounds> {
        let Scene { client, start, .. } = self.scene;
        Some(Grounds::of(
            self.objection?,
            self.rule,
            client,
            start.id.as_ref(),
        ))
    }
}

/// A proxy with one policy, which forgets what the recorded one did whenever that restarted.
pub(super) struct StandIn {
    policy: Arc<Policy>,
    rehearsal: Rehearsal,
    life: usize,
}

impl StandIn {
    pub fn new(policy: &Arc<Policy>) -> Self {
        Self {
            policy: Arc::clone(policy),
            rehearsal: Rehearsal::new(Arc::clone(policy)),
            life: 0,
        }
    }

    /// Judges a start that another has judged.
    pub fn follow(&mut self, played: &Played<'_>) -> Take {
        self.play(played.scene, played.time, played.life)
    }

    fn play(&mut self, scene: &Scene, time: Duration, life: usize) -> Take {
        if mem::replace(&mut self.life, life) != life {
            self.rehearsal = Rehearsal::new(Arc::clone(&self.policy));
        }
        self.rehearsal.play(scene, time)
    }
}

pub(super) fn play(history: &AuditRecords, policy: &Arc<Policy>, mut each: impl FnMut(Played<'_>)) {
    let starts = &history.starts;
    let time_of = |record: usize, repeat: u32| {
        let (first, StartRecord { repeats, .. }) = starts.get(record)?;
        let first = first.duration_since(starts.first()?.0).ok()?;
        (repeat < repeats.count).then(|| Reverse((first + repeats.offset(repeat), record, repeat)))
    };
    let mut proxy = StandIn::new(policy);
    // The next record, and the next repeat of each that has begun.
    let mut due = BinaryHeap::from_iter(time_of(0, 0));
    while let Some(Reverse((time, index, repeat))) = due.pop() {
        due.extend(time_of(index + 1, 0).filter(|_| repeat == 0));
        due.extend(time_of(index, repeat + 1));
        let record = &starts[index].1;
        let scene = record.scene();
        let life = (history.restarts).partition_point(|at| *at <= starts[0].0 + time);
        let take = proxy.play(&scene, time, life);
        each(Played {
            record,
            scene: &scene,
            time,
            life,
            rule: &take.ruling.rule,
            objection: take.objection.as_ref(),
            lost_id: take.lost_id.as_ref(),
        });
    }
}
