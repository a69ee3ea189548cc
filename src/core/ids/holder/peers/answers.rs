//! What a replica answers when it is asked about a holder, and what the asker makes of all the
//! answers.
//!
//! A transaction opens on the replica that relays its first write, and ends on the one that relays
//! its EndTxn. So only the answers together say whether one is open.

use super::Answers;
use crate::abort::{Decided, Description};
use crate::base::{Moment, Producer, TransactionalId, is_default, sparse};
use crate::ids::TakeoverHistory;
use crate::ids::holder::{FencingCause, Holder, Origin, Transaction};
use crate::liveness::{GuessedEpoch, Observation};
use crate::policy::{AbortTerms, ActivePolicy};

sparse! {
    /// These field names are keys in the state topic.
    pub struct Answer {
        /// The latest producer id and epoch that the replica has seen.
        producer: Producer,
        ;
        seen: Observation,
        transaction: Option<TransactionSeen>,
        /// What the replica has decided of the transaction that opened at that time.
        decided: Option<(Moment, Decided)>,
        last_end: Option<TxnEnd>,
        /// The first end since the asker began a dry run.
        first_end: Option<TxnEnd>,
        after_end: Option<Producer>,
        /// The replica has relayed a write with that producer id and epoch.
        has_written: bool,
        /// When a request that may have ended the transaction last restarted the triggers' clocks.
        restart: Moment,
        /// When the replica last had trouble that may have touched the holder.
        trouble: Moment,
        /// The holder's family behaves like an engine that commits late.
        commits_late: bool,
        /// An InitProducerId is with the broker, or is about to be tried again.
        is_starting: bool,
        takeovers: Option<TakeoverHistory>,
        /// The replica's own policy. Only a lock is answered with this.
        terms: Option<AbortTerms>,
        /// The policy under which `transaction` opened, if that was another.
        opening_terms: Option<AbortTerms>,
    }

    #[derive(Copy)]
    pub struct TransactionSeen {
        opened: Moment,
        touched: Moment,
        ;
        is_confirmed: bool,
    }

    /// An EndTxn that the broker has accepted.
    #[derive(Copy)]
    pub struct TxnEnd {
        producer: Producer,
        at: Moment,
        commit: bool,
        ;
    }
}

impl Holder {
    /// Fills in what the holder itself knows. `with_terms` adds this replica's policy.
    pub(in crate::ids) fn answer(&self, seen: Observation, with_terms: bool) -> Answer {
        let open = (self.transaction()).filter(|open| !open.is_over && open.origin == Origin::Own);
        let terms = with_terms.then(|| self.rule.abort_terms());
        let opening_terms = (open.filter(|_| with_terms))
            .map(|open| open.rule.abort_terms())
            .filter(|opening| Some(opening) != terms.as_ref());
        Answer {
            producer: self.producer,
            seen,
            transaction: open.map(|open| TransactionSeen {
                opened: open.opened_at,
                touched: open.touched_at,
                is_confirmed: open.is_confirmed,
            }),
            decided: (self.transaction())
                .filter(|open| !is_default(open.abort().decided()))
                .map(|open| (open.opened_at, open.abort().decided().clone())),
            last_end: self.own_end,
            first_end: self.peers().and_then(|peers| peers.first_end?),
            after_end: self.after_end,
            has_written: self.wrote_as == Some(self.producer),
            restart: self.last_restart,
            trouble: Moment::START,
            commits_late: false,
            is_starting: false,
            takeovers: None,
            terms,
            opening_terms,
        }
    }

    /// Takes the other replicas' answers to a question. `None` is from a replica that does not know
    /// the holder, and so cannot have watched it.
    pub(in crate::ids) fn take_answers(
        &mut self,
        id: &TransactionalId,
        policy: &ActivePolicy,
        answers: &[Option<Answer>],
        (asked_at, are_complete): (Moment, bool),
        now: Moment,
    ) {
        let producer_id = self.producer.id;
        let known =
            || (answers.iter().flatten()).filter(|answer| answer.producer.id == producer_id);
        let mut merged = Answers {
            asked_at,
            received_at: now,
            are_complete,
            seen: None,
            restarted_at: Moment::START,
            troubled_at: Moment::START,
            is_starting: false,
        };
        if known().count() < answers.len() {
            merged.troubled_at = now;
            self.publish_again();
        }
        for answer in known() {
            self.catch_up_with(answer.producer);
            match &mut merged.seen {
                Some(seen) => seen.merge(&answer.seen),
                none => *none = Some(answer.seen.clone()),
            }
            merged.troubled_at = merged.troubled_at.max(answer.trouble);
            merged.is_starting |= answer.is_starting;
            merged.restarted_at = merged.restarted_at.max(answer.restart);
        }
        if let Some(end) = known()
            .filter_map(|answer| answer.last_end)
            .max_by_key(|end| end.at)
        {
            self.note_end_elsewhere(end);
        }
        for answer in known()
            .filter(|answer| answer.producer == self.producer)
            .collect::<Vec<_>>()
        {
            self.after_end = answer
                .after_end
                .filter(|after| *after == self.producer)
                .or(self.after_end);
            if let Some(open) = answer.transaction {
                self.borrow_transaction(id, policy, open);
            }
            let knows_epoch = answer.has_written
                || answer.transaction.is_some()
                || answer.after_end == Some(self.producer);
            if let Some(open) = self.transaction.as_mut().filter(|_| knows_epoch) {
                open.confirm_epoch();
            }
        }
        let (producer, ended_at) = (self.producer, self.ended_in_epoch_at());
        if let Some(open) = &mut self.transaction {
            let of_epoch = known().filter(|answer| answer.producer == producer);
            for (opened_at, decided) in of_epoch.filter_map(|answer| answer.decided.as_ref()) {
                if Some(*opened_at) >= ended_at {
                    open.abort_mut().merge(decided);
                }
            }
            open.restarted_at = open.restarted_at.max(merged.restarted_at);
            for answer in known() {
                // A replica is not told when its transaction ends through another.
                let is_open = answer.transaction.map(|seen| seen.touched) >= ended_at;
                let opening_terms = answer.opening_terms.iter().filter(|_| is_open);
                (answer.terms.iter().chain(opening_terms))
                    .for_each(|terms| open.rule.weaken_to(terms));
            }
        }
        if let Some(peers) = &mut self.peers {
            peers.set_answers(merged);
        }
    }

    /// Takes the transaction that another replica asks about, so that this replica asks in its turn
    /// if it sees later signs of life, and those stop.
    pub fn note_suspected(
        &mut self,
        id: &TransactionalId,
        policy: &ActivePolicy,
        producer: Producer,
        opened: Moment,
    ) {
        self.catch_up_with(producer);
        if producer == self.producer && self.transaction.is_none() {
            self.borrow_transaction(
                id,
                policy,
                TransactionSeen {
                    opened,
                    touched: opened,
                    // Only an epoch that each end raises shows that this is still the same transaction.
                    is_confirmed: self.liveness.facts().raises_epochs,
                },
            );
        }
    }

    /// Whether an asker may never be told of the open transaction, because no replica's answer has it.
    /// The asker has vouched for the transaction of `asked_of`, or for none.
    pub fn knows_more(&self, asked_of: Option<Producer>) -> bool {
        let is_behind = asked_of.is_some_and(|producer| producer != self.producer);
        let is_described = |open: &Transaction| open.described_at != Moment::START;
        is_behind && !self.has_own_transaction()
            || self.transaction().is_some_and(is_described)
                && (self.peers()).is_some_and(|peers| !peers.duties.was_answered_for())
    }

    /// Takes the coordinator's word for an open transaction, which only a lost replica may have seen.
    /// That replica `had_holder` if the holder was connected to it until a moment ago.
    pub fn adopt_transaction(
        &mut self,
        id: &TransactionalId,
        policy: &ActivePolicy,
        description: &Description,
        (heard_at, had_holder): (Moment, bool),
        now: Moment,
    ) {
        let Some(producer) = description.producer.filter(|_| description.is_ongoing()) else {
            self.transaction.take_if(|open| open.origin != Origin::Own);
            return;
        };
        let is_plausible = had_holder
            && self.liveness.facts().raises_epochs
            && self.fenced_by().is_none()
            && self.guess().is_none_or(|earlier| earlier.is_plausible);
        if self.catch_up_with(producer) {
            self.liveness.note_guess(GuessedEpoch {
                producer,
                is_plausible,
            });
        }
        let guess = self.guess();
        let start_time_ms = Some(description.start_time_ms);
        let is_known = |open: &Transaction| {
            !open.is_over
                && (open.origin == Origin::Own
                    || open.start_time_ms == start_time_ms && !open.is_borrowed())
        };
        let is_known = self.transaction().is_some_and(is_known);
        // Before protocol v2, the transaction that this replica has relayed may have ended elsewhere.
        let may_be_later = self.has_own_transaction() && !self.liveness.facts().raises_epochs;
        if producer != self.producer || is_known && !may_be_later {
            return;
        }
        // No earlier question has been about this transaction.
        if let Some(peers) = &mut self.peers {
            peers.duties.forget_asker();
        }
        if let Some(open) = self.transaction.as_mut().filter(|_| is_known) {
            open.described_at = now;
            return;
        }
        // The replica may only be missing, and that restarts no clocks.
        let borrowed = self
            .transaction()
            .filter(|open| open.is_borrowed() && !open.is_over);
        let times = borrowed.map_or((now, heard_at, Moment::START), |open| {
            (open.opened_at, open.touched_at, open.restarted_at)
        });
        let open = self.open_transaction(id, policy, now);
        (open.opened_at, open.touched_at, open.restarted_at) = times;
        open.described_at = now;
        (open.origin, open.start_time_ms) = (
            Origin::Described {
                is_guess: guess.is_some(),
                is_plausible: guess.is_some_and(|guess| guess.is_plausible),
            },
            start_time_ms,
        );
    }

    /// Gives `None` unless the holder's present epoch began as a guess.
    fn guess(&self) -> Option<GuessedEpoch> {
        (self.liveness.facts().guess).filter(|guess| guess.producer == self.producer)
    }

    /// Whether the holder may have been given this later epoch through another replica.
    pub fn may_have_moved_on_to(&self, producer: Producer) -> bool {
        self.peers.is_some() && self.is_behind(producer)
    }

    fn is_behind(&self, producer: Producer) -> bool {
        producer.id == self.producer.id && producer.epoch > self.producer.epoch
    }

    /// Moves on to a later epoch that the holder has been given through another replica. Gives false
    /// if `producer` has no later one.
    pub fn catch_up_with(&mut self, producer: Producer) -> bool {
        let is_later = self.is_behind(producer);
        if is_later {
            self.advance(producer);
        }
        is_later
    }

    /// Before protocol v2 an end leaves the epoch as it was, so only the time says what it has ended.
    fn note_end_elsewhere(&mut self, end: TxnEnd) {
        if end.at <= self.ended_here_at() {
            return;
        }
        self.last_end = Some(end);
        let is_ended = |opened_at| end.producer == self.producer && opened_at < end.at;
        let Some(ended) = self.transaction.take_if(|open| is_ended(open.opened_at)) else {
            return;
        };
        (self.fenced_by).take_if(|cause| {
            matches!(
                **cause,
                FencingCause::Unexplained | FencingCause::TimedOut { .. }
            )
        });
        self.opens = self.opens.wrapping_add(1);
        self.transaction = ended
            .into_next(end.at, &self.rule, self.opens)
            .map(Box::new);
    }

    fn ended_in_epoch_at(&self) -> Option<Moment> {
        (self.last_end)
            .filter(|end| end.producer == self.producer)
            .map(|end| end.at)
    }

    fn borrow_transaction(
        &mut self,
        id: &TransactionalId,
        policy: &ActivePolicy,
        seen: TransactionSeen,
    ) {
        let ended_at = self.ended_in_epoch_at();
        let opened_at = match ended_at {
            Some(at) if seen.touched < at => return,
            Some(at) if seen.opened < at => seen.touched,
            _ => seen.opened,
        };
        if self.fenced_by() == Some(&FencingCause::Aborted) {
            return;
        }
        if self.transaction.is_none() {
            self.open_transaction(id, policy, opened_at).origin = Origin::Borrowed;
        }
        let Some(open) = &mut self.transaction else {
            return;
        };
        // After an end in the same epoch, the earlier opening may be that of the ended transaction. But
        // the time of a description is no opening at all.
        let is_described = open.opened_at == open.described_at;
        open.opened_at = match ended_at.filter(|_| !is_described) {
            Some(_) => open.opened_at.max(opened_at),
            None => open.opened_at.min(opened_at),
        };
        if is_described && open.origin != Origin::Own {
            open.touched_at = open.touched_at.min(seen.touched);
        }
        if seen.touched > open.touched_at {
            (open.is_over, open.start_time_ms) = (false, None);
        }
        open.touched_at = open.touched_at.max(seen.touched);
        open.is_confirmed |= seen.is_confirmed;
    }
}
