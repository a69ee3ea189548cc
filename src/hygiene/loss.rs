//! Why a producer was fenced. A broker's error never says. Nothing here bears on a verdict.

use std::time::Duration;

use super::abort::TWO_PHASE_TIMEOUT_MS;
use super::record::Holder;
use super::{Application, Caller, Description, Ledger, Moment};
use crate::domain::{Identity, Outcome, Producer, TransactionalId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loss {
    Takeover {
        by: Identity,
        at: Moment,
    },
    /// By the proxy.
    Aborted,
    TimedOut {
        opened_at: Moment,
        timeout: Duration,
    },
    /// By something that did not pass through the proxy.
    Unexplained,
}

/// A start that has fenced a connected holder.
#[derive(Debug, PartialEq, Eq)]
pub struct Takeover {
    pub from: Identity,
    pub in_transaction: bool,
}

impl Holder {
    /// The broker's clock for a transaction starts before the proxy's, by the time that a write takes.
    pub(super) fn timed_out(&self, now: Moment) -> Option<Loss> {
        let (opened_at, timeout) = (self.transaction.as_ref()?.opened_at, self.timeout?);
        let slack = Duration::from_secs(1).min(timeout / 10);
        (now.since(opened_at) + slack >= timeout).then_some(Loss::TimedOut { opened_at, timeout })
    }

    /// Its transaction has ended, and not by its own request. The first cause stays.
    pub(super) fn note_loss(&mut self, now: Moment) -> Loss {
        let cause = self.timed_out(now).unwrap_or(Loss::Unexplained);
        Loss::clone(self.loss.get_or_insert_with(|| Box::new(cause)))
    }
}

impl Ledger {
    /// For the broker's answer to a start, before [`Ledger::conclude`]. A holder is taken over once,
    /// though the broker may have its challenger ask several times.
    pub fn takeover(
        &self,
        application: &Application,
        outcome: Outcome,
        now: Moment,
    ) -> Option<Takeover> {
        let Application { caller, start, .. } = application;
        let fences = matches!(outcome, Outcome::Accepted(_) | Outcome::Busy) && !start.recovering;
        self.update(start.id.as_ref().filter(|_| fences)?, |record| {
            let holder = record.holder.as_deref_mut()?;
            if holder.loss.is_some() || holder.has_link(&caller.link) {
                return None;
            }
            let by = caller.identity().clone();
            holder.loss = Some(Box::new(Loss::Takeover { by, at: now }));
            holder.is_connected().then(|| Takeover {
                from: holder.identity().clone(),
                in_transaction: holder.transaction.is_some(),
            })
        })?
    }

    /// Why the broker has just turned `producer` away. `None` if it has moved on to a later epoch itself.
    pub fn loss(
        &self,
        caller: &Caller,
        id: &TransactionalId,
        producer: Producer,
        now: Moment,
    ) -> Option<Loss> {
        let known = self.update(id, |record| {
            let holder = record.holder.as_deref_mut()?;
            let (own, theirs) = (holder.producer, producer);
            Some(match () {
                () if own == theirs && record.aborting => Some(Loss::Aborted),
                () if own == theirs => Some(holder.note_loss(now)),
                () if holder.has_link(&caller.link) => None,
                () if own.id == theirs.id && own.epoch < theirs.epoch => return None,
                () => Some(Loss::Takeover {
                    by: holder.identity().clone(),
                    at: holder.since,
                }),
            })
        });
        known.flatten().unwrap_or(Some(Loss::Unexplained))
    }

    /// Takes a coordinator's word on the transaction that opened at `opened_at`. It is the only
    /// way to hear of one that a direct client or a person has ended.
    pub fn checked(
        &self,
        id: &TransactionalId,
        opened_at: Moment,
        description: &Description,
        now: Moment,
    ) {
        self.update(id, |record| {
            if record.aborting || record.ending > 0 || record.transaction()?.opened_at != opened_at
            {
                return None;
            }
            let holder = record.holder.as_deref_mut()?;
            if !description.is_open() || description.producer != Some(holder.producer) {
                holder.note_loss(now);
            } else if description.timeout_ms != TWO_PHASE_TIMEOUT_MS {
                holder.timeout = Some(description.timeout());
            }
            Some(())
        });
    }
}
