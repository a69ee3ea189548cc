//! A model of one id's coordinator and its partitions. tests/kafka/facts.rs shows the same traps on
//! a real broker.

use std::collections::BTreeSet;
use std::time::Duration;

use fencepost_core::base::{Moment, Outcome, Producer};
use fencepost_core::hygiene::Description;

use crate::time::ms;

/// A transaction as its application means it: which process's, and which of its own.
pub type Unit = (usize, u32);

#[derive(Clone, Copy, Debug)]
pub enum Request {
    /// With the epoch that the sender has, if any.
    Init(Option<i16>, i32),
    /// Adds a partition, and writes the record with this number to it.
    Write(i16, Unit, u32),
    End {
        epoch: i16,
        /// What its sender takes it to commit, and how many records that has.
        commit: Option<(Unit, u32)>,
        /// Version 5, and not 3.
        bumps: bool,
    },
}

pub struct Transaction {
    /// That of its first record.
    pub unit: Unit,
    pub opened_at: Moment,
    records: BTreeSet<(Unit, u32)>,
}

#[derive(Default)]
pub struct Broker {
    pub open: Option<Transaction>,
    /// Until then it answers that it is not the coordinator.
    pub away_until: Moment,
    /// Until then requests wait.
    pub stalled_until: Moment,
    /// The first commit that was not of one whole unit.
    pub torn: Option<String>,
    pub timeout_ms: i32,
    epoch: i16,
    /// One that a retry may still give.
    last_epoch: Option<i16>,
    started_at: Moment,
    /// Whether the last transaction was committed, and when its markers are written.
    ended: Option<(bool, Moment)>,
    committed: BTreeSet<Unit>,
}

pub fn producer(epoch: i16) -> Producer {
    Producer::new(7, epoch).unwrap()
}

impl Broker {
    /// `markers` is how long they take, should this end a transaction.
    pub fn answer(&mut self, request: Request, markers: Duration, now: Moment) -> Outcome {
        if now < self.away_until {
            return Outcome::Failed;
        }
        if self.is_ending(now) {
            return Outcome::Busy;
        }
        let done_at = now + markers;
        match request {
            Request::Init(current, timeout_ms) => self.init(current, timeout_ms, done_at),
            Request::Write(epoch, ..) if epoch != self.epoch => Outcome::Refused,
            Request::Write(_, unit, number) => {
                let open = self.open.get_or_insert_with(|| Transaction {
                    unit,
                    opened_at: now,
                    records: BTreeSet::new(),
                });
                open.records.insert((unit, number));
                self.started_at = open.opened_at;
                Outcome::Accepted(None)
            }
            Request::End {
                epoch,
                commit,
                bumps,
            } => self.end(epoch, commit, bumps, now, done_at),
        }
    }

    /// Its own timeout.
    pub fn sweep(&mut self, now: Moment) {
        let timeout = ms(self.timeout_ms as u64);
        if (self.open.as_ref()).is_some_and(|open| now.since(open.opened_at) > timeout) {
            self.fence(now);
        }
    }

    pub fn describe(&self, now: Moment) -> Option<Description> {
        let state = match (self.ended, self.is_ending(now)) {
            _ if self.open.is_some() => "Ongoing",
            (None, _) => "Empty",
            (Some((true, _)), true) => "PrepareCommit",
            (Some((true, _)), false) => "CompleteCommit",
            (Some((false, _)), true) => "PrepareAbort",
            (Some((false, _)), false) => "CompleteAbort",
        };
        (now >= self.away_until).then(|| Description {
            state: state.into(),
            producer: Some(producer(self.epoch)),
            start_time_ms: self.started_at.since(Moment::START).as_millis() as i64,
            timeout_ms: self.timeout_ms,
            partitions: Vec::new(),
        })
    }

    fn is_ending(&self, now: Moment) -> bool {
        self.ended.is_some_and(|(_, done_at)| now < done_at)
    }

    fn init(&mut self, current: Option<i16>, timeout_ms: i32, done_at: Moment) -> Outcome {
        // With a transaction open, the epoch is not looked at.
        if self.open.is_some() {
            self.fence(done_at);
            return Outcome::Busy;
        }
        if current.is_none_or(|epoch| epoch == self.epoch) {
            (self.epoch, self.last_epoch) = (self.epoch + 1, current);
        } else if current != self.last_epoch {
            return Outcome::Refused;
        }
        (self.ended, self.timeout_ms) = (None, timeout_ms);
        Outcome::Accepted(Some(producer(self.epoch)))
    }

    fn fence(&mut self, done_at: Moment) {
        (self.open, self.ended) = (None, Some((false, done_at)));
        (self.epoch, self.last_epoch) = (self.epoch + 1, None);
    }

    fn end(
        &mut self,
        epoch: i16,
        commit: Option<(Unit, u32)>,
        bumps: bool,
        now: Moment,
        done_at: Moment,
    ) -> Outcome {
        let ended_so = self.open.is_none() && self.ended.is_some_and(|it| it.0 == commit.is_some());
        let is_retry = ended_so && epoch + i16::from(bumps) == self.epoch;
        let is_empty_abort = bumps && commit.is_none();
        if !is_retry {
            if epoch != self.epoch || self.open.is_none() && !is_empty_abort {
                return Outcome::Refused;
            }
            match (self.open.take(), commit) {
                (Some(open), Some((unit, count))) => self.commit(&open, unit, count),
                (Some(_), None) => {}
                (None, _) => self.started_at = now,
            }
            self.ended = Some((commit.is_some(), done_at));
            if bumps {
                (self.epoch, self.last_epoch) = (epoch + 1, Some(epoch));
            }
        }
        if let Some((unit, _)) = commit.filter(|(unit, _)| !self.committed.contains(unit)) {
            self.torn = Some(format!("{unit:?} is said to be committed, and is absent"));
        }
        Outcome::Accepted(bumps.then(|| producer(self.epoch)))
    }

    fn commit(&mut self, open: &Transaction, unit: Unit, count: u32) {
        let whole = (0..count).map(|number| (unit, number));
        if !open.records.iter().copied().eq(whole) {
            let records = &open.records;
            self.torn = Some(format!("of {count} records, {records:?} were committed"));
        }
        self.committed.insert(unit);
    }
}
