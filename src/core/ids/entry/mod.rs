//! All that is known of one transactional id.

mod peers;

use std::sync::Arc;
use std::time::Duration;

use super::takeovers::{TakeoverHistory, is_same_instance};
use super::{ContestedHolder, Holder, Transaction};
use crate::abort::{AbortCandidate, AbortProgress, DryRun, TransactionKey, TriggerTerms};
use crate::base::{Identity, Moment, Producer, TransactionalId};
use crate::liveness::{
    ClientConnection, ClientLease, InFlightRequests, ObservedProducer, StallClock,
};
use crate::peers::ReplicaId;
use crate::policy::MatchedRule;

#[derive(Debug, Default)]
pub struct IdEntry {
    /// The cluster has the id, so an InitProducerId for it makes no new producer id.
    is_known: bool,
    last_used: Moment,
    holder: Option<Box<Holder>>,
    /// Counts the id's holders.
    generation: u32,
    takeovers: Option<Box<TakeoverHistory>>,
    in_flight: InFlightRequests,
    abort: AbortProgress,
    /// How many people wait to abort the transaction. A rule's abort gives way to them.
    manual_aborts: u16,
    /// The replica that is about to abort, and until when its lock lasts.
    lock: Option<Box<(ReplicaId, Moment)>>,
    /// The aborts that observe mode has reported, until it is known what became of their
    /// transactions.
    dry_runs: Vec<DryRun>,
    /// Counts the times that the id has been put on the sweep's list. Only the last counts.
    watches: u32,
    is_watched: bool,
    /// The replica that has the entry, if it is in a group.
    replica: Option<ReplicaId>,
}

/// How a producer has come by its producer id and epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EpochSource {
    /// A new producer has just been given them by InitProducerId.
    Started,
    /// A running producer has used them, or has been given them in a recovery.
    Running,
}

impl IdEntry {
    /// `last_used` is given for an id that the cluster is known to have.
    pub(super) fn new(last_used: Option<Moment>, replica: Option<ReplicaId>) -> Self {
        Self {
            replica,
            is_known: last_used.is_some(),
            last_used: last_used.unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn is_known(&self) -> bool {
        self.is_known
    }

    pub(super) fn last_used(&self) -> Moment {
        self.last_used
    }

    pub(super) fn note_use(&mut self, now: Moment) {
        (self.is_known, self.last_used) = (true, now);
    }

    pub fn holder(&self) -> Option<&Holder> {
        self.holder.as_deref()
    }

    pub fn holder_mut(&mut self) -> Option<&mut Holder> {
        self.holder.as_deref_mut()
    }

    /// The holder's own connections and signs of life, as this replica has seen them.
    pub fn observe_own_signs(&self, stalls: &StallClock, now: Moment) -> Option<ObservedProducer> {
        let (liveness, in_group) = (self.holder()?.liveness(), self.replica.is_some());
        Some(liveness.observe(&self.in_flight, stalls, in_group, now))
    }

    /// All that this replica has seen of the holder.
    fn observe_locally(
        &self,
        id: &TransactionalId,
        stalls: &StallClock,
        now: Moment,
    ) -> Option<ObservedProducer> {
        let mut observed = self.observe_own_signs(stalls, now)?;
        (self.holder()?.liveness()).observe_returns(&mut observed, id, stalls, now);
        Some(observed)
    }

    /// The holder as this replica has seen it, and any others that have lately been asked.
    pub fn observe(
        &self,
        id: &TransactionalId,
        stalls: &StallClock,
        now: Moment,
    ) -> Option<ObservedProducer> {
        let mut observed = self.observe_locally(id, stalls, now)?;
        if let Some(seen) = self.answers().and_then(|answers| answers.seen.as_ref()) {
            observed.merge(seen);
        }
        Some(observed)
    }

    /// The holder as `challenger` finds it, if it is connected. `ttl` is the challenger's
    /// `holder_ttl`.
    pub fn contested_holder(
        &self,
        id: &TransactionalId,
        challenger: &ClientConnection,
        ttl: Duration,
        stalls: &StallClock,
        now: Moment,
    ) -> Option<ContestedHolder> {
        let holder = self.holder()?;
        if self.answers().is_none() && holder.liveness().any_open_connection().is_none() {
            return None;
        }
        let is_fought_over = (self.takeovers()).is_some_and(|history| history.is_fought_over(now));
        holder.contested_by(
            id,
            &self.observe(id, stalls, now)?,
            challenger,
            ttl,
            is_fought_over,
            now,
        )
    }

    /// Gives the holder only if it has this producer id and epoch.
    pub fn holder_if(&mut self, producer: Producer) -> Option<&mut Holder> {
        self.holder_mut()
            .filter(|holder| holder.producer() == producer)
    }

    pub fn transaction(&self) -> Option<&Transaction> {
        self.holder()?.transaction()
    }

    pub fn transaction_mut(&mut self) -> Option<&mut Transaction> {
        self.holder_mut()?.transaction_mut()
    }

    /// When the holder's transaction opened, unless the coordinator has said that it is over.
    pub fn opened_at(&self) -> Option<Moment> {
        self.transaction()
            .filter(|open| !open.is_over())
            .map(Transaction::opened_at)
    }

    /// That time, unless the transaction is another replica's to count.
    pub fn counted_since(&self) -> Option<Moment> {
        self.opened_at()
            .filter(|_| self.transaction().is_some_and(|open| !open.is_borrowed()))
    }

    pub fn in_flight(&self) -> &InFlightRequests {
        &self.in_flight
    }

    pub fn in_flight_mut(&mut self) -> &mut InFlightRequests {
        &mut self.in_flight
    }

    pub fn takeovers(&self) -> Option<&TakeoverHistory> {
        self.takeovers.as_deref()
    }

    /// Begins a takeover history if the id has none.
    pub fn takeovers_mut(&mut self) -> &mut TakeoverHistory {
        self.takeovers.get_or_insert_default()
    }

    /// Makes `producer` the holder, now that the broker has accepted it on `connection`. Gives
    /// `None` if a later epoch is already known, because responses on different connections
    /// come in any order.
    pub fn install(
        &mut self,
        id: &TransactionalId,
        producer: Producer,
        origin: EpochSource,
        connection: &ClientConnection,
        rule: impl FnOnce() -> MatchedRule,
        now: Moment,
    ) -> Option<&mut Holder> {
        self.note_use(now);
        if let Some(holder) = self
            .holder_mut()
            .filter(|holder| holder.producer().id == producer.id)
        {
            if holder.producer().epoch > producer.epoch {
                return None;
            }
            if holder.producer() == producer {
                return self.holder_mut();
            }
            // In a group, the holder may have been given its new epoch through another replica.
            let is_ahead_of_peers = origin == EpochSource::Running
                && holder.peers().is_some()
                && holder.identity() == connection.identity();
            // A holder that only has a new epoch keeps its other connections.
            if is_ahead_of_peers || holder.liveness().has_connection(connection) {
                holder.advance(producer);
                return self.holder_mut();
            }
        }
        let client = connection.client().clone();
        let holder = self.replace_holder(id, producer, origin, client, rule(), now);
        if origin == EpochSource::Started {
            holder.note_started();
        }
        Some(holder)
    }

    fn replace_holder(
        &mut self,
        id: &TransactionalId,
        producer: Producer,
        origin: EpochSource,
        client: ClientLease,
        rule: MatchedRule,
        now: Moment,
    ) -> &mut Holder {
        let mut former = self.holder.take();
        let first_seen = self.note_succession(former.as_deref(), client.identity());
        let mut holder = Holder::new(
            id,
            producer,
            client,
            rule,
            first_seen.unwrap_or(now),
            self.replica.is_some(),
            now,
        );
        if let (Some(former), EpochSource::Started) = (&mut former, origin) {
            holder.liveness_mut().succeed(former.liveness_mut());
        }
        self.generation = self.generation.wrapping_add(1);
        // The sweep may be waiting on a connection of the old holder.
        self.wake();
        self.holder.insert(Box::new(holder))
    }

    /// Gives when the instance of `successor` first held the id, if it has held it before.
    fn note_succession(&mut self, former: Option<&Holder>, successor: &Identity) -> Option<Moment> {
        if let Some(takeovers) = &mut self.takeovers {
            takeovers.note_new_holder();
        }
        if let Some(former) = former {
            if is_same_instance(former.identity(), successor) {
                return Some(former.first_seen());
            }
            self.takeovers_mut()
                .note_former_holder(former.identity(), former.first_seen());
        }
        self.takeovers()?.first_seen(successor)
    }

    /// Whether the entry says more than that the cluster has the id.
    pub(super) fn is_worth_keeping(&self) -> bool {
        self.holder.is_some() || self.lock.is_some() || self.is_busy()
    }

    /// Whether the entry can be evicted. The only risk in that is that a later transaction is not
    /// aborted.
    pub(super) fn is_idle(&self, now: Moment) -> bool {
        !self.is_busy()
            && self.locked_by(now).is_none()
            && !self.holder().is_some_and(|holder| holder.is_in_use(now))
    }

    fn is_busy(&self) -> bool {
        self.needs_watch()
            || !self.in_flight.is_empty()
            || self.abort != AbortProgress::Idle
            || self.has_manual_abort()
    }
}

/// The entry's part in the sweep and in aborts.
impl IdEntry {
    fn needs_watch(&self) -> bool {
        let is_relied_on = (self.peers().zip(self.replica))
            .is_some_and(|(peers, own)| peers.duties.is_relied_on(own));
        self.transaction().is_some() || !self.dry_runs.is_empty() || is_relied_on
    }

    /// Has the next sweep look at the entry, however long it meant to pass it over.
    pub fn wake(&mut self) {
        self.is_watched = false;
    }

    /// Gives the number to put on the sweep's list, if the entry needs a watch and has none.
    pub(super) fn start_watch(&mut self) -> Option<u32> {
        if self.is_watched || !self.needs_watch() {
            return None;
        }
        (self.is_watched, self.watches) = (true, self.watches.wrapping_add(1));
        Some(self.watches)
    }

    pub fn is_watched_as(&self, number: u32) -> bool {
        self.is_watched && self.watches == number
    }

    /// Gives false if the sweep is to take the id off its list.
    pub fn renew_watch(&mut self) -> bool {
        self.is_watched = self.needs_watch();
        self.is_watched
    }

    pub fn transaction_key(&self) -> Option<TransactionKey> {
        Some(TransactionKey {
            generation: self.generation,
            serial: self.transaction()?.serial(),
        })
    }

    /// The holder's open transaction as a candidate, whose trigger's clock started at `since`.
    pub fn candidate(
        &self,
        id: &TransactionalId,
        terms: TriggerTerms,
        since: Moment,
        now: Moment,
    ) -> Option<AbortCandidate> {
        let holder = self.holder()?;
        Some(AbortCandidate {
            id: id.clone(),
            producer: holder.producer(),
            client: holder.identity().clone(),
            rule: Arc::clone(&holder.rule().rule),
            policy: holder.rule().policy,
            terms,
            since,
            is_host_lost: false,
            key: self.transaction_key()?,
            opened_at: self.transaction()?.opened_at(),
            raised_at: now,
        })
    }

    /// Gives the holder only while it has the candidate's transaction open, and that may still be
    /// aborted.
    pub fn holder_of(&mut self, candidate: &AbortCandidate) -> Option<&mut Holder> {
        let is_same = self.transaction_key() == Some(candidate.key);
        let may_be_aborted = !self.transaction()?.abort().is_left_alone();
        self.holder_if(candidate.producer)
            .filter(|_| is_same && may_be_aborted)
    }

    pub fn abort_progress(&self) -> AbortProgress {
        self.abort
    }

    pub fn set_abort_progress(&mut self, progress: AbortProgress) {
        self.abort = progress;
        if progress == AbortProgress::Sending {
            self.note_abort_target();
        }
    }

    pub fn begin_manual_abort(&mut self) {
        self.manual_aborts = self.manual_aborts.saturating_add(1);
    }

    pub fn end_manual_abort(&mut self) {
        self.manual_aborts = self.manual_aborts.saturating_sub(1);
    }

    pub fn has_manual_abort(&self) -> bool {
        self.manual_aborts > 0
    }

    /// Whether an abort by this replica or by another may be on its way to the coordinator.
    pub fn is_being_aborted(&self, now: Moment) -> bool {
        self.abort == AbortProgress::Sending || self.locked_by(now).is_some()
    }

    fn note_abort_target(&mut self) {
        if let Some(holder) = self.holder_mut() {
            holder.note_abort_target();
        }
    }

    /// Notes that some replica has aborted this producer's transaction. Nobody can now learn what would have
    /// become of it, so its dry runs have no result.
    pub fn note_aborted(&mut self, producer: Producer) {
        if let Some(holder) = self.holder_if(producer) {
            holder.note_aborted();
            self.dry_runs.retain(|dry_run| dry_run.end().is_some());
        }
    }

    pub fn has_dry_runs(&self) -> bool {
        !self.dry_runs.is_empty()
    }

    pub fn dry_runs_mut(&mut self) -> &mut Vec<DryRun> {
        &mut self.dry_runs
    }
}
