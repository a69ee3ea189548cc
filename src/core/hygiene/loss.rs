//! Why a producer was fenced. A broker's error never says.

use std::time::Duration;

use super::abort::TWO_PHASE_TIMEOUT_MS;
use super::holder::Holder;
use super::{Application, Caller, Description, Ledger, Moment};
use crate::base::{Identity, Outcome, Producer, TransactionalId};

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
    /// The proxy has no holder for the id, as after its own restart.
    Unseen,
}

/// A start that has fenced a connected holder.
#[derive(Debug, PartialEq, Eq)]
pub struct Takeover {
    pub from: Identity,
    pub in_transaction: bool,
}

impl Holder {
    /// The broker's clock for a transaction starts before the proxy's, by the time that a write takes.
    fn timed_out(&self, now: Moment) -> Option<Loss> {
        let (opened_at, timeout) = (self.transaction.as_ref()?.opened_at, self.timeout?);
        let slack = Duration::from_secs(1).min(timeout / 10);
        (now.since(opened_at) + slack >= timeout).then_some(Loss::TimedOut { opened_at, timeout })
    }

    /// For a transaction that was not seen to end, and is no longer open.
    pub(super) fn forget_transaction(&mut self, now: Moment) {
        let is_news = self
            .transaction
            .as_ref()
            .is_some_and(|it| it.confirmed && !it.is_over);
        if is_news && self.loss.is_none() {
            self.loss = self.timed_out(now).map(Box::new);
        }
        self.transaction = None;
    }

    /// By the proxy.
    pub(super) fn note_abort(&mut self) {
        (self.transaction, self.loss) = (None, Some(Box::new(Loss::Aborted)));
    }

    /// The first cause stays.
    fn note_loss(&mut self, now: Moment) -> Loss {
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
        let fences =
            matches!(outcome, Outcome::Accepted(_) | Outcome::Busy) && !start.is_recovering();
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
            let is_aborting = record.is_aborting(now);
            let holder = record.holder.as_deref_mut()?;
            let (own, theirs) = (holder.producer, producer);
            Some(match () {
                () if own == theirs && is_aborting => Some(Loss::Aborted),
                () if own == theirs => Some(holder.note_loss(now)),
                () if holder.has_link(&caller.link) => None,
                () if own.id == theirs.id && own.epoch < theirs.epoch => Some(Loss::Unexplained),
                () => Some(Loss::Takeover {
                    by: holder.identity().clone(),
                    at: holder.since,
                }),
            })
        });
        known.flatten().unwrap_or(Some(Loss::Unseen))
    }

    /// Takes a coordinator's word on an id, as of `asked_at` or later. It is the only way to hear of a
    /// transaction that a direct client or a person has ended.
    pub fn checked(&self, id: &TransactionalId, asked_at: Moment, said: &Description, now: Moment) {
        self.update(id, |record| {
            let is_changing = record.is_aborting(now) || record.ending > 0;
            let holder = record.holder.as_deref_mut().filter(|_| !is_changing)?;
            let open = holder.transaction.as_mut();
            let open = open.filter(|it| it.touched_at <= asked_at)?;
            let is_its_own = said.producer == Some(holder.producer);
            if is_its_own && said.is_ongoing() {
                (open.is_over, holder.loss) = (false, None);
                let is_two_phase = said.timeout_ms == TWO_PHASE_TIMEOUT_MS;
                holder.timeout = (!is_two_phase).then(|| said.timeout());
                return None;
            }
            open.is_over = !said.is_open() || said.is_ongoing();
            // Under protocol v2 a commit raises the epoch by one. Its answer may have been lost.
            let was_committed = said.state.ends_with("Commit")
                && said.producer.is_some_and(|it| {
                    let raised = it.epoch.0.checked_sub(holder.producer.epoch.0);
                    it.id == holder.producer.id && matches!(raised, Some(0 | 1))
                });
            (open.confirmed && !was_committed).then(|| holder.note_loss(now))
        });
    }
}
