//! Puts each InitProducerId of an audit log through a policy, in the order in which they came.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use fencepost_core::admission::InitRecord;
use fencepost_core::policy::Policy;
use fencepost_core::replay::{Replay, Replayed};

use crate::observe::ViolationAdvice;
use crate::observe::audit::{AuditRecords, Start};

/// Progress is reported after this many requests.
const PROGRESS_STEP: u64 = 4_096;

/// One InitProducerId of the log.
pub(super) struct Request<'a> {
    pub start: Start<'a>,
    /// The time since the log's first InitProducerId.
    pub time: Duration,
    /// How many times the proxy had restarted by then.
    pub run: usize,
}

/// Gives the log's requests, oldest first. `advance` is told how many more have been given.
pub(super) fn requests<'a>(
    history: &'a AuditRecords,
    advance: &'a dyn Fn(u64),
) -> impl Iterator<Item = Request<'a>> {
    let starts = &history.starts;
    let (beginning, mut given) = (starts.time(0).unwrap_or(UNIX_EPOCH), 0);
    let due_at = |index: usize, repeat: u32| {
        let time = starts.time_of_repeat(index, repeat)?;
        Some(Reverse((time, index, repeat)))
    };
    // The heap has the next record, and the next repeat of each that has begun.
    let mut due = BinaryHeap::from_iter(due_at(0, 0));
    std::iter::from_fn(move || {
        let Reverse((time, index, repeat)) = due.pop()?;
        due.extend(due_at(index + 1, 0).filter(|_| repeat == 0));
        due.extend(due_at(index, repeat + 1));
        given += 1;
        if given % PROGRESS_STEP == 0 {
            advance(PROGRESS_STEP);
        }
        Some(Request {
            start: starts.get(index),
            time: time.duration_since(beginning).unwrap_or_default(),
            run: history.restarts.partition_point(|at| *at <= time),
        })
    })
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

    pub fn play(&mut self, request: &Request<'_>) -> Replayed {
        if mem::replace(&mut self.run, request.run) != request.run {
            self.replay = Replay::new(Arc::clone(&self.policy));
        }
        self.replay.play(&request.start.init, request.time)
    }
}

/// Finds the words for a request's violation, which is slow beside replaying the request.
pub(super) fn advice(init: &InitRecord, replayed: &Replayed) -> Option<ViolationAdvice> {
    Some(ViolationAdvice::of(
        replayed.violation.as_ref()?,
        &replayed.matched.rule,
        &init.client,
        init.request.id.as_ref(),
    ))
}
