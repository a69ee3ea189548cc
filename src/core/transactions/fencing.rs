//! Why a producer was fenced, and what to tell one that has survived an abort.
//!
//! A Java producer that is alive after the proxy has aborted its transaction must roll back and
//! retry, or stop. The broker's own error does not always lead to that. Spring skips the rest of
//! its poll when it hears that it is fenced, and Kafka Streams stops when it hears anything else.

use std::sync::Arc;

use crate::abort::{DescribeResult, Description};
use crate::base::{ClientReaction, Library, Moment, Producer, TransactionalId};
use crate::ids::{Committer, FencingCause, IdFamilies, IdTable};
use crate::liveness::ClientConnection;
use crate::peers::Peers;
use crate::policy::{ActivePolicy, Mode};
use crate::shape;

#[derive(Debug)]
pub struct Fencing {
    policy: Arc<ActivePolicy>,
    ids: Arc<IdTable>,
    families: Arc<IdFamilies>,
    peers: Arc<Peers>,
}

impl Fencing {
    pub(crate) fn new(
        policy: Arc<ActivePolicy>,
        ids: Arc<IdTable>,
        families: Arc<IdFamilies>,
        peers: Arc<Peers>,
    ) -> Self {
        Self {
            policy,
            ids,
            families,
            peers,
        }
    }

    /// Says why a broker has just given `producer` a fencing error. Gives `None` if that producer
    /// has itself moved on to a later epoch.
    pub(crate) fn cause(
        &self,
        connection: &ClientConnection,
        id: &TransactionalId,
        producer: Producer,
        now: Moment,
    ) -> Option<FencingCause> {
        let cause = self.ids.update(id, |entry| {
            let is_being_aborted = entry.is_being_aborted(now);
            let Some(holder) = entry.holder_mut() else {
                return Some(FencingCause::Unseen);
            };
            let current = holder.producer();
            let cause = if current == producer && is_being_aborted {
                Some(FencingCause::Aborted)
            } else if current == producer {
                Some(holder.note_fenced(now))
            } else if current.id == producer.id && current.epoch < producer.epoch {
                Some(FencingCause::Unexplained)
            } else if holder.liveness().has_connection(connection) {
                None
            } else {
                let (by, at) = (holder.identity().clone(), holder.since());
                Some(FencingCause::Takeover { by, at })
            };
            if let Some(FencingCause::Takeover { .. }) = cause {
                entry.takeovers_mut().note_fight(now);
            }
            cause
        });
        cause.unwrap_or(Some(FencingCause::Unseen))
    }

    /// Decides what the application of a fenced `producer` is to be made to do. Gives `None` if the
    /// coordinator must first be asked.
    pub(crate) fn reaction(
        &self,
        connection: &ClientConnection,
        id: &TransactionalId,
        producer: Producer,
        described: &DescribeResult,
        now: Moment,
    ) -> Option<ClientReaction> {
        let Some(cause) = self.cause(connection, id, producer, now) else {
            return Some(ClientReaction::None);
        };
        let client = connection.identity();
        let matched = self.policy.matched_rule(client, Some(id));
        if connection.library() != Library::Java || matched.commits_late() {
            return Some(ClientReaction::None);
        }
        let enforces = self.policy.admission_mode(&matched.rule, client) == Mode::Enforce;
        let (mut committer, mut opened_at) =
            (self.families.committer_of_client(id, connection), None);
        let (mut was_target, mut was_clamped) = (false, enforces && matched.clamps());
        self.ids.update(id, |entry| {
            let Some(holder) = entry.holder_if(producer) else {
                return;
            };
            committer = self.families.committer_of_holder(id, holder);
            was_target = holder.was_abort_target();
            if holder.liveness().facts().init_seen {
                was_clamped = holder.clamped_from().is_some();
            }
            opened_at = holder.transaction().map(|open| open.opened_at());
        });
        let is_own_doing = match (&cause, described) {
            (FencingCause::Takeover { .. }, _) => false,
            (FencingCause::Aborted, _) => true,
            _ if was_target => true,
            (FencingCause::TimedOut { .. }, _) => was_clamped,
            // The abort may have been by hand, or from before a restart of the proxy.
            (FencingCause::Unexplained | FencingCause::Unseen, DescribeResult::NotAsked) => {
                return None;
            }
            (_, DescribeResult::Described(description)) => description.shows_abort_of(producer),
            (_, DescribeResult::Unavailable) => {
                was_clamped || enforces && !matched.thresholds().is_empty()
            }
        };
        if !is_own_doing {
            return Some(ClientReaction::None);
        }
        // A clamped producer keeps its timeout, so only a new producer can get past a record that
        // is always slow.
        let has_timed_out_again = matches!(cause, FencingCause::TimedOut { .. })
            && opened_at.is_some_and(|at| self.families.may_be_retry(client, id, at));
        self.note_survivor(connection, id, producer, now);
        Some(if shape::streams_thread(&client.client_id).is_some() {
            ClientReaction::Fence
        } else if has_timed_out_again || committer == Committer::MaybeLate {
            // A restored Flink job passes over this error, and would fail again and again on an
            // abortable one.
            ClientReaction::Restart
        } else {
            ClientReaction::Abort
        })
    }

    /// Takes the coordinator's description of an id, which was asked for at `asked_at`. Only so
    /// does the proxy learn of a transaction that a direct client or a person has ended.
    pub fn reconcile(
        &self,
        id: &TransactionalId,
        description: &Description,
        asked_at: Moment,
        now: Moment,
    ) {
        self.ids.update(id, |entry| {
            let is_changing = entry.is_being_aborted(now) || entry.in_flight().has_end_txn();
            if let Some(holder) = entry.holder_mut().filter(|_| !is_changing) {
                holder.reconcile(description, asked_at, now);
            }
        });
    }

    /// The other replicas are told too, because the application's next try may start through one of
    /// them.
    fn note_survivor(
        &self,
        connection: &ClientConnection,
        id: &TransactionalId,
        producer: Producer,
        now: Moment,
    ) {
        self.families.note_survivor(connection.identity(), id, now);
        self.ids.update(id, |entry| {
            if let Some(holder) = entry.holder_if(producer) {
                holder.note_survived(now);
            }
        });
        self.peers.publish_soon(id);
    }
}
