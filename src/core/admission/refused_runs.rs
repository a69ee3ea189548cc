//! What a Java client does after it is refused.
//!
//! A Spring listener takes a refusal for a failure of the record, and tries again with the next
//! number at the end of its id. After ten failures it skips the record. That loses nothing as long
//! as it commits nothing, because a restart goes back to the last commit. So once a listener may
//! have skipped a record, it must stay refused until it restarts, whatever the policy then says.

use std::collections::VecDeque;
use std::ops::Range;

use crate::base::{Identity, LruTable, TransactionalId};
use crate::shape::{self, RandomPart};

/// Spring's default. It is counted by the numbers, since other replicas see some of the refusals.
const FAILURES_BEFORE_SKIP: u32 = 10;
/// Spring counts from 0. A replica may miss the first few numbers.
const FIRST_NUMBERS: Range<u32> = 0..16;
/// The threads of one listener ask for their numbers a little out of order.
const KEPT_NUMBERS: usize = 32;

/// The last numbers that were refused, for each principal, source and prefix.
#[derive(Debug, Default)]
pub(super) struct RefusedRuns(LruTable<u64, Run, 10_000>);

#[derive(Debug)]
struct Run {
    numbers: VecDeque<u32>,
    has_begun_as_spring: bool,
}

/// A start whose id ends in a number.
#[derive(Clone, Copy, Debug)]
pub(super) struct Attempt {
    run: u64,
    number: u32,
}

/// How an attempt follows on the client's refusals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sequel {
    Unrelated,
    /// The client asks again for the one id that it was refused, which Spring would not.
    SameId,
    /// The client has gone on from number to number for long enough to have skipped a record.
    MayHaveSkipped,
}

impl Run {
    /// Whether `number` comes from a process that has started counting again.
    fn is_restarted_by(&self, number: u32) -> bool {
        self.numbers.contains(&number) || self.numbers.iter().all(|refused| number < *refused)
    }
}

impl RefusedRuns {
    /// The digits at the end of one of the id's `random_parts` are not the counter's.
    pub fn attempt(
        &self,
        client: &Identity,
        id: &TransactionalId,
        random_parts: &[RandomPart],
    ) -> Option<Attempt> {
        let id = id.as_str();
        let (name, _) = shape::split_counter(id);
        let ends = random_parts.iter().map(|part| part.range.end);
        let (prefix, counter) = id.split_at(ends.fold(name.len(), usize::max));
        Some(Attempt {
            number: counter.parse().ok()?,
            run: self.0.digest((&client.principal, client.source, prefix)),
        })
    }

    pub fn sequel(&self, Attempt { run, number }: Attempt) -> Sequel {
        let runs = self.0.lock();
        let Some(run) = runs.peek(&run) else {
            return Sequel::Unrelated;
        };
        if run.numbers == [number] {
            return Sequel::SameId;
        }
        let span = (run.numbers.iter().max()).zip(run.numbers.iter().min());
        let is_long = span.is_some_and(|(last, first)| last - first >= FAILURES_BEFORE_SKIP - 1);
        match is_long && run.has_begun_as_spring && !run.is_restarted_by(number) {
            true => Sequel::MayHaveSkipped,
            false => Sequel::Unrelated,
        }
    }

    pub fn note_refusal(&self, Attempt { run, number }: Attempt) {
        let mut runs = self.0.lock();
        let ongoing = runs.pop(&run).filter(|run| !run.is_restarted_by(number));
        let mut ongoing = ongoing.unwrap_or_else(|| Run {
            numbers: VecDeque::new(),
            has_begun_as_spring: FIRST_NUMBERS.contains(&number),
        });
        ongoing.numbers.truncate(KEPT_NUMBERS - 1);
        ongoing.numbers.push_front(number);
        runs.put(run, ongoing);
    }

    pub fn note_grant(&self, attempt: Attempt) {
        self.0.lock().pop(&attempt.run);
    }
}
