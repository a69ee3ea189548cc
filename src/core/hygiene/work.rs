//! Follows the requests inside a transaction. None of them is ever refused or delayed.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::holder::{Transaction, Vitals, remove_link};
use super::record::Record;
use super::{Caller, Ledger, Moment, hindsight};
use crate::base::{Outcome, Producer, TransactionalId, TxnOperation};

/// One request that is with the broker. Each must end in [`Ledger::finish_work`].
#[derive(Debug)]
pub struct Effort {
    pub id: TransactionalId,
    pub producer: Producer,
    pub step: TxnOperation,
    caller: Caller,
    sent_at: Moment,
    /// If it came from the holder, and so is counted in its record.
    vitals: Option<Arc<Vitals>>,
}

/// Lets a connection note a producer's further Produce requests without the ledger, and so without
/// a lock. They can open no transaction: under protocol v2 each has a new epoch, and before v2 each
/// begins with AddPartitionsToTxn.
#[derive(Debug)]
pub struct Writer {
    pub id: TransactionalId,
    producer: Producer,
    vitals: Arc<Vitals>,
}

/// One such request that is with the broker. Each must end in [`Write::end`].
#[derive(Debug)]
pub struct Write {
    pub producer: Producer,
    vitals: Arc<Vitals>,
    sent_at: Moment,
}

/// What came of an [`Effort`].
#[derive(Debug)]
pub struct Progress {
    /// Earned by an accepted write.
    pub writer: Option<Writer>,
    pub milestone: Option<Milestone>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// Since the producer's start.
    FirstWrite,
    Ended {
        commit: bool,
        open_for: Duration,
    },
}

impl Writer {
    /// `None` unless it is of the same producer and epoch.
    pub fn write(&self, id: &[u8], producer: Producer, now: Moment) -> Option<Write> {
        (self.producer == producer && self.id.as_str().as_bytes() == id).then(|| {
            self.vitals.writes.begin(now);
            Write {
                producer,
                vitals: Arc::clone(&self.vitals),
                sent_at: now,
            }
        })
    }
}

impl Write {
    pub fn end(self, outcome: Outcome, throttle: Duration, now: Moment) {
        self.vitals.note(outcome, self.sent_at, now);
        self.vitals.writes.end(throttle, now);
    }
}

impl Vitals {
    fn note(&self, outcome: Outcome, sent_at: Moment, now: Moment) {
        match outcome {
            Outcome::Accepted(_) => self.last_work.advance(sent_at),
            Outcome::Failed | Outcome::Unanswered => self.last_failure.advance(now),
            Outcome::Busy | Outcome::Refused => {}
        }
    }
}

impl Effort {
    /// Whether the broker has accepted this producer and epoch before.
    pub fn is_the_holders(&self) -> bool {
        self.vitals.is_some()
    }

    fn is_end(&self) -> bool {
        matches!(self.step, TxnOperation::End { .. })
    }
}

impl Ledger {
    pub fn begin_work(
        &self,
        caller: &Caller,
        id: TransactionalId,
        producer: Producer,
        step: TxnOperation,
        now: Moment,
    ) -> Effort {
        caller.wrote();
        let mut effort = Effort {
            id,
            producer,
            step,
            caller: caller.clone(),
            sent_at: now,
            vitals: None,
        };
        let vitals = self.update(&effort.id, |record| {
            let vitals = Arc::clone(&record.holder_if(producer)?.vitals);
            vitals.writes.begin(now);
            record.working.push(Arc::clone(&caller.link));
            record.ending += u32::from(effort.is_end());
            Some(vitals)
        });
        effort.vitals = vitals.flatten();
        effort
    }

    /// Takes the broker's answer.
    pub fn finish_work(
        &self,
        effort: Effort,
        outcome: Outcome,
        throttle: Duration,
        now: Moment,
    ) -> Progress {
        let mut milestone = None;
        let vitals = self.upsert(&effort.id, |record| {
            if let Some(vitals) = &effort.vitals {
                vitals.writes.end(throttle, now);
                remove_link(&mut record.working, &effort.caller.link);
                record.ending -= u32::from(effort.is_end());
            }
            let vitals = self.note_work(record, &effort, outcome, &mut milestone, now)?;
            if effort.vitals.is_none() {
                vitals.writes.begin(effort.sent_at);
                vitals.writes.end(throttle, now);
            }
            Some(vitals)
        });
        // A full table keeps no record, and further writes must try for one again.
        let vitals = vitals.filter(|vitals| Arc::strong_count(vitals) > 1);
        let writer = vitals.map(|vitals| Writer {
            id: effort.id,
            producer: effort.producer,
            vitals,
        });
        Progress { writer, milestone }
    }

    fn note_work(
        &self,
        record: &mut Record,
        effort: &Effort,
        outcome: Outcome,
        milestone: &mut Option<Milestone>,
        now: Moment,
    ) -> Option<Arc<Vitals>> {
        let Effort { id, caller, .. } = effort;
        let holder = match (outcome, effort.step) {
            (Outcome::Refused, _) => return None,
            (Outcome::Accepted(_), _) => {
                let ruling = || self.ruling(caller.identity(), Some(id));
                record.install(id, (effort.producer, false), caller, ruling, now)?
            }
            _ => record.holder_if(effort.producer)?,
        };
        let accepted = matches!(outcome, Outcome::Accepted(_));
        // One that was overtaken may belong to a transaction that has ended.
        let confirms = accepted && effort.sent_at >= holder.vitals.last_work.own();
        if accepted && (confirms || effort.step != TxnOperation::Write) {
            self.note_proof(id, holder, effort.step);
        }
        holder.vitals.note(outcome, effort.sent_at, now);
        holder.bind(&caller.link);
        match (effort.step, outcome) {
            (TxnOperation::End { commit }, Outcome::Accepted(next)) => {
                let ended = holder.transaction.as_ref().map(|it| it.opened_at);
                holder.advance(next.unwrap_or(effort.producer));
                holder.after_end = Some(holder.producer);
                // It has now shown its connection to its coordinator.
                (holder.end_seen, holder.last_end) = (true, Some((now, commit)));
                let (opened_at, open_for) = (ended?, now.since(ended?));
                hindsight::note_end(&mut record.observations, opened_at, commit);
                *milestone = Some(Milestone::Ended { commit, open_for });
                return None;
            }
            // It may have ended, and then the next write is in a younger one.
            (TxnOperation::End { .. }, _) => holder.restart_clocks(now),
            // Even a write that timed out may have opened one.
            (TxnOperation::Write | TxnOperation::Offsets, _) => {
                if accepted {
                    let is_first = !mem::replace(&mut holder.has_written, true);
                    *milestone = is_first.then_some(Milestone::FirstWrite);
                    (holder.wrote_as, holder.loss) = (Some(effort.producer), None);
                }
                if holder.transaction.is_none() {
                    self.renew_ruling(id, holder);
                }
                let is_new = holder.transaction.is_none();
                let open = || Transaction::new(holder.ruling.clone(), now);
                let transaction = holder.transaction.get_or_insert_with(open);
                (transaction.touched_at, transaction.is_over) = (now, false);
                if !transaction.confirmed {
                    transaction.confirmed = confirms;
                    // Another replica may have seen it open long before this one saw a write in it.
                    if !is_new || holder.ends > 0 {
                        holder.restart_clocks(now);
                    }
                }
            }
        }
        accepted.then(|| Arc::clone(&holder.vitals))
    }
}
