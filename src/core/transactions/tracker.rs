//! Opens and ends each holder's transaction as the broker answers its requests.

use std::sync::Arc;
use std::time::Duration;

use super::FastPath;
use crate::base::{Membership, Moment, Producer, RequestOutcome, TransactionalId, TxnOperation};
use crate::ids::{EpochSource, Holder, IdEntry, IdFamilies, IdTable};
use crate::liveness::{ClientConnection, ProducerActivity};
use crate::policy::{ActivePolicy, Trigger};

#[derive(Debug)]
pub struct TxnTracker {
    policy: Arc<ActivePolicy>,
    ids: Arc<IdTable>,
    families: Arc<IdFamilies>,
}

/// A request inside a transaction that is with the broker. The id's entry counts it until the
/// response.
#[derive(Debug)]
#[must_use]
pub struct InFlightTxnRequest {
    id: TransactionalId,
    producer: Producer,
    operation: TxnOperation,
    /// What a TxnOffsetCommit shows of its producer, if the broker accepts it.
    membership: Membership,
    /// A request to the coordinator has opened the transaction before this one.
    was_opened_at_coordinator: bool,
    connection: ClientConnection,
    sent_at: Moment,
    /// The holder's activity, if the request came from the holder or may have.
    activity: Option<Arc<ProducerActivity>>,
    is_from_holder: bool,
}

/// What a response has changed.
#[derive(Debug, Default)]
pub struct TxnEffects {
    /// An accepted write opens the fast path for the Produce requests that follow.
    pub fast_path: Option<FastPath>,
    pub event: Option<TxnEvent>,
    /// After an accepted write, the `abort_silent_after` of its producer.
    pub silent_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TxnEvent {
    /// A broker has accepted the first write since the producer started.
    FirstWrite,
    Ended {
        commit: bool,
        open_for: Duration,
    },
}

impl InFlightTxnRequest {
    pub fn id(&self) -> &TransactionalId {
        &self.id
    }

    pub fn producer(&self) -> Producer {
        self.producer
    }

    pub fn operation(&self) -> TxnOperation {
        self.operation
    }

    /// Notes that the request commits these partitions' offsets with its group's generation.
    pub fn note_member_commit(&mut self, partitions: &[i32]) {
        self.membership = Membership::of(&self.id, partitions);
    }

    pub fn note_opened_at_coordinator(&mut self) {
        self.was_opened_at_coordinator = true;
    }

    /// Whether the broker has accepted this producer id and epoch before.
    pub fn is_from_holder(&self) -> bool {
        self.is_from_holder
    }
}

impl TxnTracker {
    pub fn new(policy: Arc<ActivePolicy>, ids: Arc<IdTable>, families: Arc<IdFamilies>) -> Self {
        Self {
            policy,
            ids,
            families,
        }
    }

    pub fn begin(
        &self,
        connection: &ClientConnection,
        id: TransactionalId,
        producer: Producer,
        operation: TxnOperation,
        now: Moment,
    ) -> InFlightTxnRequest {
        let mut is_from_holder = false;
        let activity = self.ids.update(&id, |entry| {
            let holder = entry.holder()?;
            is_from_holder = holder.producer() == producer;
            if !is_from_holder && !holder.may_have_moved_on_to(producer) {
                return None;
            }
            let activity = Arc::clone(holder.liveness().activity());
            activity.begin_request(now);
            entry
                .in_flight_mut()
                .begin_txn_request(connection.state(), operation);
            Some(activity)
        });
        InFlightTxnRequest {
            id,
            producer,
            operation,
            membership: Membership::None,
            was_opened_at_coordinator: false,
            connection: connection.clone(),
            sent_at: now,
            activity: activity.flatten(),
            is_from_holder,
        }
    }

    pub fn on_response(
        &self,
        request: InFlightTxnRequest,
        outcome: RequestOutcome,
        throttle: Duration,
        now: Moment,
    ) -> TxnEffects {
        let (mut effects, is_tracked) = self.ids.try_upsert(&request.id, |entry| {
            if let Some(activity) = &request.activity {
                activity.end_request(throttle, now);
                entry
                    .in_flight_mut()
                    .end_txn_request(request.connection.state(), request.operation);
            }
            self.note_response(entry, &request, outcome, throttle, now)
                .unwrap_or_default()
        });
        // A full table keeps no entry, and each further write must try for one again.
        effects.fast_path.take_if(|_| !is_tracked);
        effects
    }

    fn note_response(
        &self,
        entry: &mut IdEntry,
        request: &InFlightTxnRequest,
        outcome: RequestOutcome,
        throttle: Duration,
        now: Moment,
    ) -> Option<TxnEffects> {
        let InFlightTxnRequest { id, connection, .. } = request;
        let holder = match outcome {
            RequestOutcome::Refused => return None,
            RequestOutcome::Accepted(_) => {
                let rule = || self.policy.matched_rule(connection.identity(), Some(id));
                entry.install(
                    id,
                    request.producer,
                    EpochSource::Running,
                    connection,
                    rule,
                    now,
                )?
            }
            _ => entry.holder_if(request.producer)?,
        };
        let is_accepted = matches!(outcome, RequestOutcome::Accepted(_));
        // A write that a later request has overtaken may belong to a transaction that has ended.
        let confirms = is_accepted && request.sent_at >= holder.liveness().last_work();
        if is_accepted && (confirms || request.operation != TxnOperation::Write) {
            let raises_epoch =
                matches!(outcome, RequestOutcome::Accepted(Some(next)) if next != request.producer);
            self.note_proof(id, holder, request.operation, raises_epoch);
            holder.note_membership(request.membership);
        }
        holder
            .liveness()
            .activity()
            .note_outcome(outcome, request.sent_at, now);
        holder.liveness_mut().add_connection(connection);
        connection.state().note_epoch(request.producer.epoch);
        match (request.operation, outcome) {
            (TxnOperation::End { commit }, RequestOutcome::Accepted(next)) => {
                let (key, next) = (entry.transaction_key(), next.unwrap_or(request.producer));
                let opened_at = entry.holder_mut()?.end_transaction(next, commit, now)?;
                for dry_run in entry.dry_runs_mut() {
                    dry_run.note_end(key?, commit);
                }
                let open_for = now.since(opened_at);
                Some(TxnEffects {
                    event: Some(TxnEvent::Ended { commit, open_for }),
                    ..TxnEffects::default()
                })
            }
            (TxnOperation::End { .. }, _) => {
                // The transaction may have ended all the same, and the next write is then in a
                // younger one.
                holder.restart_clocks(now);
                None
            }
            (TxnOperation::Write | TxnOperation::Offsets, _) => {
                // In a group, such a transaction is left to the replica that will see its end.
                let is_elsewhere = request.was_opened_at_coordinator
                    && holder.peers().is_some()
                    && !holder.has_own_transaction();
                if !is_elsewhere {
                    holder.touch_transaction(id, &self.policy, confirms, now);
                }
                is_accepted.then(|| note_accepted_write(holder, request, throttle, now))
            }
        }
    }

    /// Takes an accepted request as a sign of who commits the producer's transactions.
    fn note_proof(
        &self,
        id: &TransactionalId,
        holder: &mut Holder,
        operation: TxnOperation,
        raises_epoch: bool,
    ) {
        if holder.is_proven() {
            return;
        }
        holder.note_proof(operation, raises_epoch);
        if holder.is_proven() {
            self.families.note_proof(holder.identity(), id);
        } else if operation == (TxnOperation::End { commit: true })
            && (holder.transaction().is_some() || raises_epoch)
        {
            self.families.note_commit(
                holder.identity(),
                id,
                holder.liveness().last_work().max(holder.since()),
            );
        }
    }
}

fn note_accepted_write(
    holder: &mut Holder,
    request: &InFlightTxnRequest,
    throttle: Duration,
    now: Moment,
) -> TxnEffects {
    let is_first = holder.note_accepted_write(request.producer);
    let activity = Arc::clone(holder.liveness().activity());
    // A request that has only now made its producer the holder was not counted as it was sent.
    if !request.is_from_holder() {
        activity.begin_request(request.sent_at);
        activity.end_request(throttle, now);
    }
    TxnEffects {
        fast_path: Some(FastPath::new(
            request.id.clone(),
            request.producer,
            activity,
        )),
        event: is_first.then_some(TxnEvent::FirstWrite),
        silent_after: holder.rule().thresholds()[Trigger::Silent],
    }
}
