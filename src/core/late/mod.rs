//! Keeps a producer's requests in the order in which it sent them, across its connections.
//!
//! Under transaction protocol v1, one epoch serves for many transactions, and no request names its
//! transaction. So a request that a client has given up can arrive late, and end or join the next one
//! (KAFKA-17754). Three rules prevent that:
//!
//! 1. A request that may be older than the producer's last is not forwarded (`route.rs`).
//! 2. A transaction does not begin while a request of an earlier one is unanswered (`unanswered.rs`).
//! 3. If that answer never comes, the producer must take a new epoch (`order.rs`).
//!
//! In a group, one replica at a time has the *turn* to forward a producer's requests. Another asks
//! for the turn, and is told what those rules need.

mod order;
mod route;
mod unanswered;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dashmap::{DashMap, Entry};
use order::ANSWER_WAIT;
pub use order::Handover;
pub(crate) use order::{Arrival, ProducerOrder, Verdict};
use parking_lot::Mutex;

use crate::base::{Moment, NodeId, Slots, TransactionalId, shards_for, shrink};
use crate::liveness::StallClock;
use crate::peers::{Peers, ReplicaId, Sender, TurnRequest};
use crate::wire::Api;

/// Linux gives up a connection whose bytes have gone unacknowledged for about this long.
const FORGET_AFTER: Duration = Duration::from_secs(16 * 60);
/// That time, while the table is nearly full.
const FORGET_SOON_AFTER: Duration = Duration::from_secs(60);

/// What the proxy has done about a request that may be late, or in observe mode would have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LateRequest {
    pub api: Api,
    pub reason: LateReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LateReason {
    /// The request was stopped, because it may be older than the producer's last.
    OldConnection,
    /// The request was dropped, because its client closed the connection while it was held.
    GivenUp,
    /// The request was held, because an earlier one is still with a broker.
    EarlierUnanswered,
    /// The request was refused, because an earlier one will never be answered.
    NeedsNewEpoch,
    /// The request was forwarded, though another replica may know a reason to stop it.
    ReplicaUnheard,
}

/// Tells one client connection from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ConnectionId(u64);

/// The order of each producer that speaks protocol v1.
#[derive(Debug)]
pub struct LateRequests {
    producers: DashMap<(TransactionalId, Sender), Arc<ProducerOrder>>,
    slots: Slots,
    connections: AtomicU64,
    surroundings: Arc<Surroundings>,
}

/// What each producer's order depends on, besides its own requests.
#[derive(Debug)]
struct Surroundings {
    peers: Arc<Peers>,
    stalls: Arc<StallClock>,
    /// When each of the cluster's nodes last refused a connection.
    refusals: Mutex<HashMap<NodeId, Moment>>,
}

impl LateRequests {
    pub(crate) fn new(limit: usize, peers: Arc<Peers>, stalls: Arc<StallClock>) -> Self {
        Self {
            producers: DashMap::with_shard_amount(shards_for(limit)),
            slots: Slots::new(limit),
            connections: AtomicU64::new(0),
            surroundings: Arc::new(Surroundings {
                peers,
                stalls,
                refusals: Mutex::default(),
            }),
        }
    }

    /// Notes that nothing listens at a node's address. The process that had the node's earlier
    /// connections has then ended, and their requests with it.
    pub fn note_refusal(&self, node: NodeId, now: Moment) {
        self.surroundings.refusals.lock().insert(node, now);
    }

    pub(crate) fn new_connection_id(&self) -> ConnectionId {
        ConnectionId(self.connections.fetch_add(1, Ordering::Relaxed))
    }

    /// Gives `None` if the table is full. `granted_at` is when this replica relayed the response that
    /// gave the producer its epoch, if it did.
    pub(crate) fn order_of(
        &self,
        id: &TransactionalId,
        sender: &Sender,
        granted_at: Option<Moment>,
    ) -> Option<Arc<ProducerOrder>> {
        match self.producers.entry((id.clone(), sender.clone())) {
            Entry::Occupied(place) => Some(Arc::clone(place.get())),
            Entry::Vacant(place) => self.slots.claim(id.slots()).then(|| {
                let surroundings = Arc::clone(&self.surroundings);
                let order = ProducerOrder::new(place.key().clone(), surroundings, granted_at);
                Arc::clone(&place.insert(Arc::new(order)))
            }),
        }
    }

    /// Visits every producer, so call it only every few seconds.
    pub(crate) fn evict(&self, now: Moment) {
        let is_crowded = self.slots.used() > self.slots.limit() / 10 * 9;
        let kept_for = match is_crowded {
            true => FORGET_SOON_AFTER,
            false => FORGET_AFTER,
        };
        self.producers.retain(|(id, _), order| {
            let is_kept = Arc::strong_count(order) > 1 || order.was_used_since(now - kept_for);
            if !is_kept {
                self.slots.release(id.slots());
            }
            is_kept
        });
        shrink(&self.producers);
    }

    pub(crate) fn overflows(&self) -> u64 {
        self.slots.overflows()
    }
}

/// The other replicas' side.
impl LateRequests {
    /// Takes a replica's question in the order of the state topic, this replica's own too.
    pub(crate) fn note_question(
        &self,
        is_own: bool,
        id: &TransactionalId,
        asked: &TurnRequest,
        now: Moment,
    ) {
        if let Some(order) = self.order_of(id, &asked.sender, None) {
            order.note_question(is_own, asked, now);
        }
    }

    /// Gives `None` if this replica has nothing to tell.
    pub(crate) fn hand_over(
        &self,
        id: &TransactionalId,
        asked: &TurnRequest,
        now: Moment,
    ) -> Option<Handover> {
        (self.order_of(id, &asked.sender, None)?).hand_over(asked.claim?, now)
    }

    /// Ends this replica's question, with each answer and whether all replicas have given one. There
    /// are no answers if the question has timed out.
    pub(crate) fn conclude(
        &self,
        id: &TransactionalId,
        (asked, asked_at): (&TurnRequest, Moment),
        answers: Option<(&[(ReplicaId, Handover)], bool)>,
        now: Moment,
    ) {
        if let Some((order, claim)) = self.order_of(id, &asked.sender, None).zip(asked.claim) {
            order.conclude(claim, asked_at, answers, now);
        }
    }
}
