//! The holder of a transactional id: the producer that last started or wrote with it.

mod fencing;
mod peers;
mod standing;
mod transaction;

use std::mem;
use std::time::Duration;

pub use fencing::FencingCause;
pub(super) use peers::Succession;
use peers::TxnEnd;
pub use peers::{Answer, Answers, HolderNews, HolderReport, LockOutcome, PeerView, SightingReport};
pub use standing::{ContestedHolder, Standing};
use transaction::Origin;
pub use transaction::Transaction;

use crate::base::{
    Epoch, Identity, Membership, Moment, Producer, ProducerId, TransactionalId, TxnOperation,
};
use crate::liveness::{ClientConnection, ClientLease, ProducerLiveness};
use crate::policy::{ActivePolicy, MatchedRule};

#[derive(Debug)]
pub struct Holder {
    producer: Producer,
    rule: MatchedRule,
    liveness: ProducerLiveness,
    transaction: Option<Box<Transaction>>,
    /// When this producer became the holder.
    since: Moment,
    /// When this principal and source were first seen with the id.
    first_seen: Moment,
    /// `transaction.timeout.ms`, if InitProducerId or the coordinator has shown it. Two-phase has
    /// none.
    timeout: Option<Duration>,
    /// The timeout that the producer asked for, if the proxy lowered it.
    clamped_from: Option<Duration>,
    /// What the producer's first InitProducerId was given, if that was seen. It tells a restart
    /// from a new epoch.
    started_as: Option<Producer>,
    /// The producer id that the holder had before its epochs last ran out.
    former_producer_id: Option<ProducerId>,
    /// The producer id and epoch of the last write that a broker accepted.
    wrote_as: Option<Producer>,
    /// The producer id and epoch that the last EndTxn left. InitProducerId always changes them.
    after_end: Option<Producer>,
    /// The producer id and epoch at which an abort was last aimed. Even a late abort may have
    /// fenced them.
    targeted_as: Option<Producer>,
    /// The producer's requests have proved that it commits for itself.
    is_proven: bool,
    membership: Membership,
    /// The standing that a replayed audit record gives the holder.
    staged_standing: Option<Standing>,
    /// The id looks random, and was admitted because older ids share its random parts.
    has_fixed_name: bool,
    /// A broker has accepted a write since the producer started.
    has_written: bool,
    /// The producer's last end of a transaction that this replica knows of.
    last_end: Option<TxnEnd>,
    /// Its last end of one through this replica.
    own_end: Option<TxnEnd>,
    /// How many transactions the producer has opened in all.
    opens: u32,
    /// When a request through this replica last restarted the triggers' clocks.
    last_restart: Moment,
    /// When this replica last replaced a fencing error for the producer, as the survivor of an
    /// abort.
    survived_at: Moment,
    /// What has fenced the producer. `Aborted` also keeps a late report from opening the
    /// transaction again.
    fenced_by: Option<Box<FencingCause>>,
    /// This is `None` for a proxy that runs alone.
    peers: Option<Box<PeerView>>,
}

/// An InitProducerId that the broker has granted.
pub struct GrantedInit<'a> {
    pub connection: &'a ClientConnection,
    pub sent_at: Moment,
    pub is_recovery: bool,
    /// The timeout that the broker was asked for.
    pub timeout: Option<Duration>,
    pub clamped_from: Option<Duration>,
    pub has_fixed_name: bool,
}

impl Holder {
    pub(super) fn new(
        id: &TransactionalId,
        producer: Producer,
        client: ClientLease,
        rule: MatchedRule,
        first_seen: Moment,
        in_group: bool,
        now: Moment,
    ) -> Self {
        Self {
            producer,
            rule,
            liveness: ProducerLiveness::new(id, client),
            transaction: None,
            since: now,
            first_seen,
            timeout: None,
            clamped_from: None,
            started_as: None,
            former_producer_id: None,
            wrote_as: None,
            after_end: None,
            targeted_as: None,
            is_proven: false,
            membership: Membership::None,
            staged_standing: None,
            has_fixed_name: false,
            has_written: false,
            last_end: None,
            own_end: None,
            opens: 0,
            last_restart: Moment::START,
            survived_at: Moment::START,
            fenced_by: None,
            peers: in_group.then(Box::default),
        }
    }

    pub fn producer(&self) -> Producer {
        self.producer
    }

    pub fn started_as(&self) -> Option<Producer> {
        self.started_as
    }

    pub fn identity(&self) -> &Identity {
        self.liveness.identity()
    }

    /// The rule as of the last [`Holder::renew_rule`].
    pub fn rule(&self) -> &MatchedRule {
        &self.rule
    }

    /// Matches the holder's rule again, if the policy has been replaced.
    pub fn renew_rule(&mut self, id: &TransactionalId, policy: &ActivePolicy) {
        if policy.is_outdated(&self.rule) {
            let rule = policy.matched_rule(self.identity(), Some(id));
            // The next question was planned for the old thresholds.
            if let Some(peers) =
                (self.peers.as_mut()).filter(|_| rule.thresholds() != self.rule.thresholds())
            {
                peers.duties.forget_asker();
            }
            self.rule = rule;
        }
    }

    pub fn liveness(&self) -> &ProducerLiveness {
        &self.liveness
    }

    pub fn liveness_mut(&mut self) -> &mut ProducerLiveness {
        &mut self.liveness
    }

    pub fn peers(&self) -> Option<&PeerView> {
        self.peers.as_deref()
    }

    pub fn peers_mut(&mut self) -> Option<&mut PeerView> {
        self.peers.as_deref_mut()
    }

    /// Whether another replica has lately said that it has a connection of the holder.
    pub fn is_connected_elsewhere(&self) -> bool {
        self.peers().is_some_and(PeerView::is_connected_elsewhere)
    }

    /// Whether the holder has a connection through any replica.
    pub fn is_connected(&self) -> bool {
        self.liveness.is_connected() || self.is_connected_elsewhere()
    }

    pub fn ended_here_at(&self) -> Moment {
        self.own_end.map_or(Moment::START, |end| end.at)
    }

    pub fn transaction(&self) -> Option<&Transaction> {
        self.transaction.as_deref()
    }

    /// Whether this replica has relayed a request of the open transaction.
    pub fn has_own_transaction(&self) -> bool {
        self.transaction()
            .is_some_and(|open| open.origin == Origin::Own)
    }

    pub fn transaction_mut(&mut self) -> Option<&mut Transaction> {
        self.transaction.as_deref_mut()
    }

    pub fn since(&self) -> Moment {
        self.since
    }

    pub fn first_seen(&self) -> Moment {
        self.first_seen
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Takes the timeout from the coordinator's description.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = Some(timeout);
    }

    pub fn clamped_from(&self) -> Option<Duration> {
        self.clamped_from
    }

    pub fn has_fixed_name(&self) -> bool {
        self.has_fixed_name
    }

    /// Whether no producer is known to have started with the id before this one.
    pub fn is_first_of_its_id(&self) -> bool {
        self.started_as.is_none_or(|start| start.epoch == Epoch(0))
    }

    pub(super) fn is_in_use(&self, now: Moment) -> bool {
        // The other replicas keep a holder for as long as they take it to be connected here.
        self.liveness.is_in_use(self.rule.rule.holder_ttl, now)
            || (self.peers()).is_some_and(|peers| {
                peers.is_published_as_connected || peers.is_connected_elsewhere()
            })
    }

    /// Whether another producer has had the id since `claimed`, which has the holder's producer id.
    /// A producer that lost the response with its new epoch is behind too, but nobody has then
    /// written with that epoch.
    pub fn has_succeeded(&self, claimed: Producer) -> bool {
        let open = self.transaction.as_ref().map(|_| self.producer);
        let mut later = [self.started_as, self.wrote_as, open].into_iter().flatten();
        later.any(|own| own.id == claimed.id && own.epoch > claimed.epoch)
    }

    /// Whether the producer has ended a transaction since `since`, or has sent a request that may
    /// have.
    pub fn may_have_ended_since(&self, since: Moment) -> bool {
        let answers = self.peers().and_then(PeerView::answers);
        self.last_restart > since
            || answers.is_some_and(|answers| answers.restarted_at > since)
            || self.last_end.is_some_and(|end| end.at > since)
    }

    /// Whether the producer has shown that no other process will commit its transactions.
    pub(super) fn has_proof(&self) -> bool {
        // In a group, its EndTxn and its next write may have passed different replicas.
        let has_gone_on = self.transaction.is_some() && self.after_end == Some(self.producer);
        self.is_proven || has_gone_on || !self.liveness.library().may_resume_transactions()
    }

    pub fn is_proven(&self) -> bool {
        self.is_proven
    }

    /// Takes an accepted request as proof that the producer commits for itself, if the request is
    /// such proof: it commits offsets, or it follows an EndTxn with no InitProducerId between.
    /// `raises_epoch` says that the request is an EndTxn of protocol v2.
    pub fn note_proof(&mut self, operation: TxnOperation, raises_epoch: bool) {
        let has_gone_on = self.after_end == Some(self.producer);
        self.is_proven |= match operation {
            TxnOperation::Offsets => true,
            TxnOperation::Write => has_gone_on,
            // Flink may send a second EndTxn, with no transaction open. Under v2 the broker accepts no
            // such commit, so the writes need not have passed this replica.
            TxnOperation::End { commit } => {
                has_gone_on && (self.transaction.is_some() || commit && raises_epoch)
            }
        };
    }

    pub(super) fn note_started(&mut self) {
        self.started_as = Some(self.producer);
    }

    pub fn note_init(&mut self, init: GrantedInit<'_>) {
        self.has_written &= init.is_recovery;
        self.has_fixed_name |= init.has_fixed_name;
        (self.timeout, self.clamped_from) = (init.timeout, init.clamped_from);
        self.liveness.note_init(init.connection, init.sent_at);
    }

    /// Notes that a broker has accepted a write. Gives true for the first write since the producer
    /// started.
    pub fn note_accepted_write(&mut self, producer: Producer) -> bool {
        (self.wrote_as, self.fenced_by) = (Some(producer), None);
        self.transaction_mut()
            .into_iter()
            .for_each(Transaction::confirm_epoch);
        !mem::replace(&mut self.has_written, true)
    }

    /// Notes the response to a write, which opens a transaction if none is open. Even a write that
    /// timed out may have opened one. `confirms` says that the broker has accepted it as a part
    /// of the open transaction.
    pub fn touch_transaction(
        &mut self,
        id: &TransactionalId,
        policy: &ActivePolicy,
        confirms: bool,
        now: Moment,
    ) {
        let is_new = self.transaction.is_none();
        let transaction = match &mut self.transaction {
            Some(open) => open,
            None => self.open_transaction(id, policy, now),
        };
        (transaction.touched_at, transaction.is_over) = (now, false);
        (transaction.origin, transaction.start_time_ms) = (Origin::Own, None);
        if !transaction.is_confirmed {
            transaction.is_confirmed = confirms;
            if !is_new {
                self.restart_clocks(now);
            }
        }
    }

    fn open_transaction(
        &mut self,
        id: &TransactionalId,
        policy: &ActivePolicy,
        now: Moment,
    ) -> &mut Transaction {
        self.renew_rule(id, policy);
        self.opens = self.opens.wrapping_add(1);
        self.transaction.insert(Box::new(Transaction::new(
            self.rule.clone(),
            self.opens,
            now,
        )))
    }

    /// Notes an accepted EndTxn, after which the producer goes on as `next`. Gives when the
    /// transaction had opened, if one was open.
    pub fn end_transaction(&mut self, next: Producer, commit: bool, now: Moment) -> Option<Moment> {
        let opened_at = self.transaction().map(Transaction::opened_at);
        let end = TxnEnd {
            producer: self.producer,
            at: now,
            commit,
        };
        if let Some(first) = self.peers_mut().and_then(|peers| peers.first_end.as_mut()) {
            first.get_or_insert(end);
        }
        self.advance(next);
        (self.after_end, self.last_end, self.own_end) = (Some(next), Some(end), Some(end));
        self.liveness.note_end(next != end.producer);
        opened_at
    }

    /// Moves on to a new epoch, or past an EndTxn in the same epoch. No transaction outlives
    /// either.
    pub(super) fn advance(&mut self, producer: Producer) {
        if producer.id != self.producer.id {
            self.former_producer_id = Some(self.producer.id);
        }
        self.producer = producer;
        (self.transaction, self.fenced_by) = (None, None);
    }

    /// Restarts the triggers' clocks on every replica. This is for a request that may have ended
    /// the transaction, or is the first to show that the transaction exists.
    pub fn restart_clocks(&mut self, now: Moment) {
        self.last_restart = now;
        if let Some(transaction) = &mut self.transaction {
            transaction.restart_clocks(now);
        }
    }
}
