//! Puts each start of an audit log through a policy, in the order that they came.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

use crate::domain::TransactionalId;
use crate::hygiene::{Objection, Rehearsal, Scene};
use crate::policy::{Policy, Rule};
use crate::report::Grounds;
use crate::report::audit::History;
use crate::report::audit::record::StartRecord;

pub(super) struct Played<'a> {
    pub record: &'a StartRecord,
    pub scene: &'a Scene,
    /// Since the log's first start.
    pub time: Duration,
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

pub(super) fn play(history: &History, policy: &Arc<Policy>, mut each: impl FnMut(Played<'_>)) {
    let starts = &history.starts;
    let time_of = |record: usize, repeat: u32| {
        let (first, StartRecord { repeats, .. }) = starts.get(record)?;
        let first = first.duration_since(starts.first()?.0).ok()?;
        (repeat < repeats.count).then(|| Reverse((first + repeats.offset(repeat), record, repeat)))
    };
    let mut rehearsal = Rehearsal::new(Arc::clone(policy));
    // The next record, and the next repeat of each that has begun.
    let mut due = BinaryHeap::from_iter(time_of(0, 0));
    while let Some(Reverse((time, index, repeat))) = due.pop() {
        due.extend(time_of(index + 1, 0).filter(|_| repeat == 0));
        due.extend(time_of(index, repeat + 1));
        let record = &starts[index].1;
        let scene = record.scene();
        let take = rehearsal.play(&scene, time);
        each(Played {
            record,
            scene: &scene,
            time,
            rule: &take.ruling.rule,
            objection: take.objection.as_ref(),
            lost_id: take.lost_id.as_ref(),
        });
    }
}
