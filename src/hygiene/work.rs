//! Follows the requests inside a transaction. None of them is ever refused or delayed.

use std::sync::Arc;

use super::moment::Stamp;
use super::record::{Record, Transaction};
use super::straggler::{Case, Terms};
use super::{Caller, Ledger, Moment};
use crate::domain::{Outcome, Producer, Step, TransactionalId};

/// One request that is with the broker. Each must end in [`Ledger::finish_work`].
#[derive(Debug)]
pub struct Effort {
    id: TransactionalId,
    producer: Producer,
    step: Step,
    caller: Caller,
    sent_at: Moment,
    /// It is counted in its record's `working`.
    counted: bool,
}

/// Lets a connection note a producer's further Produce requests without the ledger, and so without
/// a lock. They can open no transaction: under protocol v2 each has a new epoch, and before v2 each
/// begins with AddPartitionsToTxn.
#[derive(Clone, Debug)]
pub struct Writer {
    id: TransactionalId,
    producer: Producer,
    last_work: Arc<Stamp>,
}

impl Writer {
    pub fn is(&self, id: &[u8], producer: Producer) -> bool {
        self.producer == producer && self.id.as_str().as_bytes() == id
    }

    /// Notes a write that the broker accepted.
    pub fn wrote(&self, sent_at: Moment) {
        self.last_work.advance(sent_at);
    }
}

impl Ledger {
    pub fn begin_work(
        &self,
        caller: &Caller,
        id: TransactionalId,
        producer: Producer,
        step: Step,
        now: Moment,
    ) -> Effort {
        let counted = self.update(&id, |record| {
            let by_holder = record.holder_if(producer).is_some();
            record.working += u32::from(by_holder);
            by_holder
        });
        Effort {
            id,
            producer,
            step,
            caller: caller.clone(),
            sent_at: now,
            counted: counted == Some(true),
        }
    }

    /// Takes the broker's answer. An accepted write earns a [`Writer`].
    pub fn finish_work(&self, effort: Effort, outcome: Outcome, now: Moment) -> Option<Writer> {
        let last_work = self.upsert(&effort.id, |record| {
            record.working -= u32::from(effort.counted);
            self.note_work(record, &effort, outcome, now)
        })?;
        Some(Writer {
            id: effort.id,
            producer: effort.producer,
            last_work,
        })
    }

    fn note_work(
        &self,
        record: &mut Record,
        effort: &Effort,
        outcome: Outcome,
        now: Moment,
    ) -> Option<Arc<Stamp>> {
        let Effort { caller, .. } = effort;
        let holder = match (outcome, effort.step) {
            (Outcome::Refused, _) => return None,
            (Outcome::Accepted(_), Step::Write) => {
                let ruling = || self.ruling(caller.identity(), Some(&effort.id));
                record.install(effort.producer, caller, ruling, now)?
            }
            _ => record.holder_if(effort.producer)?,
        };
        let accepted = matches!(outcome, Outcome::Accepted(_));
        if accepted {
            holder.last_work.advance(effort.sent_at);
        }
        holder.bind(&caller.link);
        match (effort.step, outcome) {
            (Step::End, Outcome::Accepted(next)) => holder.advance(next.unwrap_or(effort.producer)),
            (Step::End, _) => {}
            // Even a write that timed out may have opened one.
            (Step::Write, _) => {
                self.renew_ruling(&effort.id, holder);
                holder.transaction.get_or_insert(Transaction {
                    terms: Terms::of(&holder.ruling),
                    opened_at: now,
                    touched_at: now,
                    case: Case::default(),
                });
            }
        }
        let transaction = holder.transaction.as_mut()?;
        transaction.touched_at = now;
        accepted.then(|| Arc::clone(&holder.last_work))
    }
}
