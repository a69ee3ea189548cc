//! Exports a holder to the other replicas, and applies their reports of it.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use super::{FencingCause, Holder};
use crate::base::{Membership, Moment, TransactionalId};
use crate::peers::message::{Age, HolderUpdate};
use crate::peers::{Peer, Peers};
use crate::policy::ActivePolicy;

/// What the producer in a peer's report is to the holder that this replica knows.
pub(in crate::ids) enum Succession {
    Successor,
    /// Compares the report's epoch with this replica's. Under protocol v2 the two often differ.
    SameProcess(Ordering),
    Predecessor,
}

impl Holder {
    /// A digest of what this replica has seen of the holder. It is zero if this replica has seen
    /// nothing.
    pub(in crate::ids) fn digest(&self, now: Moment) -> u64 {
        let with_pushes = self.transaction.is_some() || self.membership == Membership::Instance;
        self.liveness
            .digest(self.last_local_restart, with_pushes, now)
    }

    /// `with_rule` adds the abort terms under which the transaction opened.
    pub(in crate::ids) fn export(
        &self,
        id: &TransactionalId,
        with_rule: bool,
        now: Moment,
    ) -> HolderUpdate {
        let age = |at| Age::of(at, now);
        let millis = |span: Duration| span.as_millis() as u64;
        let (client, open) = (self.identity().clone(), self.transaction());
        let mut update = HolderUpdate {
            started_as: self.started_as,
            proven: self.is_proven,
            membership: self.membership,
            after_end: self.after_end.filter(|_| !self.is_proven),
            timeout_ms: self.timeout.map(millis),
            clamped_from_ms: self.clamped_from.map(millis),
            taken_over: match self.fenced_by() {
                Some(FencingCause::Takeover { by, at }) => Some((by.clone(), age(*at))),
                _ => None,
            },
            ends: self.ends,
            opened: open
                .filter(|open| !open.is_over)
                .map(|open| age(open.opened_at)),
            opened_under: open
                .filter(|_| with_rule)
                .map(|open| open.rule.abort_terms()),
            left_alone: open.is_some_and(|open| open.abort().is_left_alone()),
            restarted: Age::of_last(self.last_local_restart, now),
            survived: Age::of_last(self.survived_at, now),
            ..HolderUpdate::new(
                id.clone(),
                client,
                self.producer,
                age(self.since),
                age(self.first_seen),
            )
        };
        self.liveness.export(&mut update, now);
        update
    }

    pub(in crate::ids) fn succession(&self, update: &HolderUpdate, now: Moment) -> Succession {
        let (own, reported) = (self.producer, update.producer);
        let order = match own.id == reported.id {
            true => reported.epoch.cmp(&own.epoch),
            false if Age::last(update.worked, now) > self.liveness.last_work() => Ordering::Greater,
            false => return Succession::Predecessor,
        };
        let is_same_client = update.client == *self.identity();
        let has_started_since = update.started_as.is_some_and(|start| {
            Some(start) != self.started_as && (start.id != own.id || start.epoch > own.epoch)
        });
        let is_from_before = self
            .started_as
            .is_some_and(|start| start.id == reported.id && start.epoch > reported.epoch);
        match order {
            Ordering::Greater if has_started_since || !is_same_client => Succession::Successor,
            Ordering::Less if is_from_before || !is_same_client => Succession::Predecessor,
            _ => Succession::SameProcess(order),
        }
    }

    pub(in crate::ids) fn set_first_seen(&mut self, first_seen: Moment) {
        self.first_seen = first_seen;
    }

    /// Takes a report of this same process. `order` compares the report's epoch with this
    /// replica's.
    pub(in crate::ids) fn apply(
        &mut self,
        policy: &ActivePolicy,
        peers: &Peers,
        peer: &Arc<Peer>,
        update: &HolderUpdate,
        order: Ordering,
        now: Moment,
    ) {
        self.apply_start(update, now);
        self.liveness.apply(peers, peer, update, now);
        if order == Ordering::Greater {
            self.advance(update.producer);
        }
        if order != Ordering::Less {
            self.apply_transaction(policy, update, now);
        }
        self.apply_clocks(update, now);
    }

    fn apply_start(&mut self, update: &HolderUpdate, now: Moment) {
        // A restarted producer's first write often comes before the report of its InitProducerId.
        let has_restarted =
            update
                .started_as
                .zip(self.started_as)
                .is_some_and(|(reported, own)| {
                    reported.id == self.producer.id
                        && (own.id != reported.id || own.epoch < reported.epoch)
                });
        if has_restarted {
            (self.started_as, self.since) = (None, update.since.at(now));
            self.liveness.note_remote_restart();
        }
        if self.started_as.is_none() || self.timeout.is_none() {
            self.started_as = self.started_as.or(update.started_as);
            self.timeout = update
                .timeout_ms
                .map(Duration::from_millis)
                .or(self.timeout);
            self.clamped_from = update.clamped_from_ms.map(Duration::from_millis);
        }
        self.is_proven |= update.proven;
        self.note_membership(update.membership);
        if update.after_end == Some(update.producer) {
            self.after_end = update.after_end;
        }
    }

    /// An epoch and a count of ends name one transaction, so no times are compared.
    fn apply_transaction(&mut self, policy: &ActivePolicy, update: &HolderUpdate, now: Moment) {
        if update.ends > self.ends {
            (self.ends, self.transaction) = (update.ends, None);
        }
        if let Some((by, at)) = &update.taken_over
            && matches!(self.fenced_by(), None | Some(FencingCause::Unexplained))
        {
            self.note_taken_over(by.clone(), at.at(now));
        }
        if update.ends != self.ends {
            return;
        }
        let was_aborted = self.fenced_by() == Some(&FencingCause::Aborted);
        if let Some(opened) = update
            .opened
            .filter(|_| self.transaction.is_none() && !was_aborted)
        {
            // Ends can be miscounted while a coordinator's connection moves between replicas. If
            // this is in fact a transaction that has ended, the next write through this
            // replica restarts its clocks.
            self.open_transaction(&update.id, policy, opened.at(now))
                .is_confirmed = update.ends == 0;
        }
        let Some(open) = &mut self.transaction else {
            return;
        };
        if let Some(terms) = &update.opened_under {
            open.rule.weaken_to(terms);
        }
        if update.left_alone {
            open.abort_mut().leave_alone();
        }
    }

    fn apply_clocks(&mut self, update: &HolderUpdate, now: Moment) {
        let Some(open) = &mut self.transaction else {
            return;
        };
        open.touched_at = open.touched_at.max(Age::last(update.worked, now));
        open.restarted_at = open.restarted_at.max(Age::last(update.restarted, now));
        let ended_at = Age::last(update.ended.map(|(at, _)| at), now);
        if update.ends > 0 && ended_at > open.opened_at {
            open.is_confirmed = false;
            open.restarted_at = open.restarted_at.max(ended_at);
        }
    }
}
