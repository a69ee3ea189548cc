//! Puts each InitProducerId of an audit log through a policy, in the order in which they came.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::admission::{InitRecord, Violation};
use fencepost_core::base::TransactionalId;
use fencepost_core::policy::{Policy, Rule};
use fencepost_core::replay::{Replay, Replayed};

use crate::observe::ViolationAdvice;
use crate::observe::audit::AuditRecords;
use crate::observe::audit::record::StartRecord;

pub(super) struct Played<'a> {
    pub record: &'a StartRecord,
    pub init: &'a InitRecord,
    /// The time since the log's first InitProducerId.
    pub time: Duration,
    /// How many times the proxy had restarted by then.
    run: usize,
    pub rule: &'a Rule,
    pub violation: Option<&'a Violation>,
    /// The id from which the producer was fenced, before it went on with this one.
    pub lost_id: Option<&'a TransactionalId>,
}

impl Played<'_> {
    pub fn advice(&self) -> Option<ViolationAdvice> {
        let InitRecord {
            client, request, ..
        } = self.init;
        Some(ViolationAdvice::of(
            self.violation?,
            self.rule,
            client,
            request.id.as_ref(),
        ))
    }
}

/// A proxy with one policy, which forgets its tables whenever the recorded proxy restarted.
pub(super) struct ReplayedProxy {
    policy: Arc<Policy>,
    replay: Replay,
    run: usize,
}

impl ReplayedProxy {
    pub fn new(policy: &Arc<Policy>) -> Self {
        Self {
            policy: Arc::clone(policy),
            replay: Replay::new(Arc::clone(policy)),
            run: 0,
        }
    }

    /// Replays a request that has been replayed under another policy.
    pub fn follow(&mut self, played: &Played<'_>) -> Replayed {
        self.play(played.init, played.time, played.run)
    }

    fn play(&mut self, init: &InitRecord, time: Duration, run: usize) -> Replayed {
        if mem::replace(&mut self.run, run) != run {
            self.replay = Replay::new(Arc::clone(&self.policy));
        }
        self.replay.play(init, time)
    }
}

pub(super) fn play(history: &AuditRecords, policy: &Arc<Policy>, mut each: impl FnMut(Played<'_>)) {
    let starts = &history.starts;
    let time_of = |record: usize, repeat: u32| {
        let (first, StartRecord { repeats, .. }) = starts.get(record)?;
        let first = first.duration_since(starts.first()?.0).ok()?;
        (repeat < repeats.count).then(|| Reverse((first + repeats.offset(repeat), record, repeat)))
    };
    let mut proxy = ReplayedProxy::new(policy);
    // The next record, and the next repeat of each that has begun.
    let mut due = BinaryHeap::from_iter(time_of(0, 0));
    while let Some(Reverse((time, index, repeat))) = due.pop() {
        due.extend(time_of(index + 1, 0).filter(|_| repeat == 0));
        due.extend(time_of(index, repeat + 1));
        let record = &starts[index].1;
        let init = record.init();
        let run = (history.restarts).partition_point(|at| *at <= starts[0].0 + time);
        let replayed = proxy.play(&init, time, run);
        each(Played {
            record,
            init: &init,
            time,
            run,
            rule: &replayed.matched.rule,
            violation: replayed.violation.as_ref(),
            lost_id: replayed.lost_id.as_ref(),
        });
    }
}
