//! The core's side of a group of replicas: what it publishes, and what it makes of questions and
//! answers. `src/replication/` has the protocol that carries those.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::abort::Description;
use crate::admission::Admission;
pub use crate::admission::{BucketBalance, TokensSpent};
use crate::base::{Moment, Producer, TransactionalId};
pub use crate::ids::{Answer, HolderNews, HolderReport, SightingReport};
use crate::ids::{IdEntry, IdFamilies, IdTable, LockOutcome};
pub use crate::late::Handover;
use crate::late::LateRequests;
use crate::liveness::{ClientTable, StallClock};
use crate::peers::{Membership, Outbox, Peers, Purpose, Question, Release, ReplicaId};
use crate::policy::{ActivePolicy, Mode, Trigger};
use crate::stragglers::{Pacer, watchable};

/// A replica counts as missing after three seconds, and its holders are then described at once.
const PROMPT: Duration = Duration::from_secs(6);

#[derive(Debug)]
pub struct Replicator {
    pub(crate) own: ReplicaId,
    pub(crate) policy: Arc<ActivePolicy>,
    pub(crate) ids: Arc<IdTable>,
    pub(crate) families: Arc<IdFamilies>,
    pub(crate) clients: Arc<ClientTable>,
    pub(crate) stalls: Arc<StallClock>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) late_requests: Arc<LateRequests>,
    pub(crate) pacer: Arc<Pacer>,
    pub(crate) peers: Arc<Peers>,
    /// Some holder may have yet to be described after the loss of a replica.
    pub(crate) has_undescribed: AtomicBool,
}

/// This replica's response to another's question.
#[derive(Debug, Default)]
pub struct Reply {
    /// The triggers for which this replica takes over the watch.
    pub watches: Vec<Trigger>,
    /// The holder that it watches.
    pub started_as: Option<Producer>,
    /// With the watches, nothing is left that the asker suspects, so there is no answer besides.
    pub settles: bool,
    /// This is also `None` if this replica does not know the holder.
    pub answer: Option<Answer>,
    /// This is the whole reply to a replica that asks for a turn.
    pub handover: Option<Handover>,
}

/// The answers to one of this replica's questions, from every replica that is heard.
#[derive(Debug, Default)]
pub struct Tally {
    pub answers: Vec<Option<Answer>>,
    pub handovers: Vec<(ReplicaId, Handover)>,
    /// No replica is missing.
    pub is_complete: bool,
    /// Some replica has not granted the lock.
    pub is_refused: bool,
}

/// What is published unasked.
impl Replicator {
    pub fn own(&self) -> ReplicaId {
        self.own
    }

    pub fn set_membership(&self, membership: Membership, now: Moment) {
        self.peers.set_membership(membership, now);
    }

    pub fn take_outbox(&self) -> Outbox {
        self.peers.take_outbox()
    }

    /// Gives what the other replicas have yet to hear of one id.
    pub fn publish(&self, id: &TransactionalId, now: Moment) -> Option<HolderNews> {
        (self.ids).update(id, |entry| {
            entry.publish(id, &self.policy, self.own, false, now)
        })?
    }

    /// Does that for every id, and so is for a thread that may block. `for_joiner` gives every holder.
    pub fn publish_all(&self, for_joiner: bool, now: Moment, mut send: impl FnMut(HolderNews)) {
        self.ids.update_all(|id, entry| {
            (entry.publish(id, &self.policy, self.own, for_joiner, now))
                .into_iter()
                .for_each(&mut send);
        });
    }

    /// The tokens that have been spent since the last call.
    pub fn publish_spent(&self) -> Vec<TokensSpent> {
        self.admission.budgets().take_spent()
    }

    /// Each bucket that is not full, for a replica that has missed what was spent.
    pub fn publish_balances(&self, now: Moment) -> Vec<BucketBalance> {
        self.admission.budgets().balances(now)
    }

    /// A replica that `is_joining` also takes what the report says of third replicas.
    pub fn learn_holder(
        &self,
        from: ReplicaId,
        report: &HolderReport,
        is_joining: bool,
        now: Moment,
    ) {
        let HolderReport { id, client, .. } = report;
        let is_new = self.ids.upsert(id, |entry| {
            entry.wake();
            entry.learn(&self.policy, &self.clients, from, report, is_joining, now)
        });
        if is_new {
            self.families.note_init(client, id, report.since);
            self.admission.note_remote_start(client, id);
        }
        if report.is_proven {
            self.families.note_proof(client, id);
        }
        if report.survived != Moment::START {
            self.families.note_survivor(client, id, report.survived);
        }
    }

    pub fn learn_sighting(&self, from: ReplicaId, report: &SightingReport) {
        (self.ids).update(&report.id, |entry| {
            entry
                .holder_mut()
                .map(|holder| holder.learn_sighting(from, report))
        });
    }

    pub fn learn_spent(&self, spent: &TokensSpent, now: Moment) {
        (self.admission.budgets()).apply_spent(&self.policy.get(), spent, now);
    }

    pub fn learn_balance(&self, balance: &BucketBalance, now: Moment) {
        (self.admission.budgets()).apply_balance(&self.policy.get(), balance, now);
    }
}

/// Questions and answers. The `note_` methods are called in the order of the state topic, for this
/// replica's own messages too.
impl Replicator {
    /// Gives false for a lock that is not granted.
    pub fn note_question(
        &self,
        asker: ReplicaId,
        id: &TransactionalId,
        purpose: &Purpose,
        now: Moment,
    ) -> bool {
        if let Purpose::Turn(asked) = purpose {
            (self.late_requests).note_question(asker == self.own, id, asked, now);
            return true;
        }
        let note = |entry: &mut IdEntry| {
            match purpose {
                Purpose::Look | Purpose::Turn(_) => {}
                Purpose::Suspect { triggers, open } => {
                    if let Some((producer, opened_at)) = open.filter(|_| asker != self.own) {
                        (entry.holder_mut()?).note_suspected(id, &self.policy, producer, opened_at);
                    }
                    // This replica answers for nothing until it has the answers.
                    let asked_of = open.map(|(producer, _)| producer);
                    let answers_for = if asker == self.own || entry.holder()?.knows_more(asked_of) {
                        Moment::START
                    } else {
                        now
                    };
                    entry
                        .peers_mut()?
                        .duties
                        .note_question(asker, triggers, answers_for);
                    entry.wake();
                }
                Purpose::Lock {
                    mode: Mode::Observe,
                    ..
                } => entry.peers_mut()?.first_end = Some(None),
                Purpose::Lock {
                    producer,
                    is_by_hand,
                    ..
                } => {
                    match entry.locked_by(now) {
                        Some(owner) if owner != asker => return Some(false),
                        Some(_) => {}
                        None if !is_by_hand && !self.pacer.count_lock(now) => return Some(false),
                        None => {}
                    }
                    if let Some(holder) = entry.holder_mut() {
                        holder.catch_up_with(*producer);
                    }
                    entry.lock(asker, now);
                }
            }
            Some(true)
        };
        // A replica that joins may be told of a lock before it is told of the holder.
        self.ids.upsert(id, note).unwrap_or(true)
    }

    pub fn reply(&self, id: &TransactionalId, purpose: &Purpose, now: Moment) -> Reply {
        if let Purpose::Turn(asked) = purpose {
            let handover = self.late_requests.hand_over(id, asked, now);
            return Reply {
                handover,
                ..Reply::default()
            };
        }
        let reply = |entry: &mut IdEntry| {
            entry.holder_mut()?.renew_rule(id, &self.policy);
            let (holder, mut reply) = (entry.holder()?, Reply::default());
            if let Purpose::Suspect { triggers, .. } = purpose {
                reply.watches =
                    watchable(holder, &entry.observe_own_signs(&self.stalls, now)?, now);
                reply.started_as = holder.started_as().filter(|_| !reply.watches.is_empty());
                reply.settles = triggers
                    .iter()
                    .all(|trigger| reply.watches.contains(trigger));
            }
            if !reply.settles {
                let with_terms = matches!(purpose, Purpose::Lock { .. });
                reply.answer = Some(Answer {
                    commits_late: self.families.commits_late(holder.identity(), id),
                    ..entry.answer(id, &self.stalls, with_terms, now)?
                });
            }
            Some(reply)
        };
        self.ids.update(id, reply).flatten().unwrap_or_default()
    }

    /// A watch is for the holder that `started_as` that, and not for its successor.
    pub fn note_watch(
        &self,
        watcher: ReplicaId,
        id: &TransactionalId,
        started_as: Option<Producer>,
        triggers: &[Trigger],
        settles: bool,
    ) {
        self.ids.update(id, |entry| {
            entry.wake();
            let holder = entry.holder_mut()?;
            if (holder.started_as().zip(started_as)).is_some_and(|(own, watched)| own != watched) {
                return None;
            }
            (holder.peers_mut()).map(|peers| peers.duties.note_watch(watcher, triggers, settles))
        });
    }

    /// Ends one of this replica's questions. There is no tally if a watch has settled it, or if it
    /// has timed out.
    pub fn conclude(&self, question: Question, tally: Option<Tally>, now: Moment) {
        let Question { id, asked_at, .. } = &question;
        if let Purpose::Turn(asked) = &question.purpose {
            let answers = (tally.as_ref()).map(|tally| (&*tally.handovers, tally.is_complete));
            return (self.late_requests).conclude(id, (asked, *asked_at), answers, now);
        }
        self.ids.update(id, |entry| {
            entry.wake();
            if let Some(tally) = &tally {
                entry.take_answers(
                    id,
                    &self.policy,
                    &tally.answers,
                    (*asked_at, tally.is_complete),
                    now,
                );
                if tally
                    .answers
                    .iter()
                    .flatten()
                    .any(|answer| answer.commits_late)
                {
                    self.families
                        .note_commits_late(entry.holder()?.identity(), id);
                }
            }
            let (peers, complete) = (entry.peers_mut()?, tally.filter(|tally| tally.is_complete));
            match question.purpose {
                Purpose::Look | Purpose::Turn(_) => {}
                Purpose::Suspect { .. } => peers
                    .duties
                    .end_question(self.own, complete.map(|_| *asked_at)),
                Purpose::Lock { .. } => {
                    let outcome = match complete {
                        Some(tally) if tally.is_refused => LockOutcome::Refused,
                        Some(_) => LockOutcome::Granted,
                        None => LockOutcome::Unanswered,
                    };
                    peers.lock = Some((*asked_at, outcome));
                }
            }
            Some(())
        });
    }

    pub fn note_release(&self, owner: ReplicaId, Release { id, aborted }: &Release, now: Moment) {
        let was_locked = self.ids.update(id, |entry| {
            if let Some(producer) = aborted {
                entry.note_aborted(*producer);
            }
            entry.unlock(owner)
        });
        match aborted {
            Some(_) if owner != self.own => self.pacer.note_remote_abort(now),
            None if was_locked == Some(true) => self.pacer.uncount_lock(),
            _ => {}
        }
    }
}

/// Changes in the group. All but `describe` walk the table, and so are for a thread that may block.
impl Replicator {
    /// Notes that this replica joins, perhaps after it has missed records. What it has spent in the
    /// meantime is dropped. Added to the others' spending, a budget that was local for an hour would
    /// admit nobody for two.
    pub fn rejoin(&self) {
        self.publish_spent();
        self.ids.update_all(|_, entry| {
            entry.wake();
            if let Some(holder) = entry.holder_mut() {
                holder.begin_anew();
            }
        });
    }

    /// Notes that these replicas have each sent their locks again since this replica joined at
    /// `joined_at`. It may have missed the release of any older lock of theirs.
    pub fn note_caught_up(&self, told_by: &[ReplicaId], joined_at: Moment) {
        (self.ids).update_all(|_, entry| entry.drop_old_lock(told_by, joined_at));
    }

    /// Notes that this replica has had clients while it did not know every holder, and so may not have
    /// known their heartbeats for what they were.
    pub fn note_late_catch_up(&self, now: Moment) {
        self.stalls.note_refused_connection(now);
    }

    /// Notes that a replica has joined again, and has forgotten what it was to do.
    pub fn note_rejoined(&self, replica: ReplicaId) {
        self.ids.update_all(|_, entry| relieve(entry, replica));
    }

    /// Notes that a replica has not been heard since `heard_at`. One that `may_have_had_any` holder has
    /// ended before it could say which it had.
    pub fn note_unheard(&self, replica: ReplicaId, heard_at: Moment, may_have_had_any: bool) {
        self.ids.update_all(|_, entry| {
            // The replica may have taken over the transaction of one that was lost before.
            let has_lost_one = (entry.holder())
                .is_some_and(|holder| holder.liveness().facts().lost_replica.is_some());
            if let Some(peers) = entry.peers_mut() {
                peers.note_unheard(replica, heard_at, may_have_had_any || has_lost_one);
            }
        });
        self.has_undescribed.store(true, Ordering::Release);
    }

    /// Notes that a replica's run is over, and all that it had seen is lost. It was last known to
    /// serve at `served_at`, and may have had clients to the end unless it was `idle_since` some time.
    pub fn note_run_over(
        &self,
        replica: ReplicaId,
        served_at: Moment,
        idle_since: Option<Moment>,
        now: Moment,
    ) {
        self.stalls.note_run_over(served_at, idle_since, now);
        self.ids.update_all(|_, entry| {
            relieve(entry, replica);
            if entry.note_run_over(replica, served_at, now) {
                entry.wake();
            }
        });
    }

    /// The ids in which only a lost replica may have known of an open transaction, if this replica is to
    /// describe them.
    pub fn undescribed_ids(&self) -> Vec<TransactionalId> {
        if !self.peers.membership().describes_losses
            || !self.has_undescribed.swap(false, Ordering::AcqRel)
        {
            return Vec::new();
        }
        let ids =
            (self.ids).filter_map(|id, entry| entry.peers()?.undescribed_since.map(|_| id.clone()));
        let ids = Vec::from_iter(ids);
        self.has_undescribed
            .fetch_or(!ids.is_empty(), Ordering::AcqRel);
        ids
    }

    /// Takes the coordinator's description of one of [`Self::undescribed_ids`].
    pub fn describe(&self, id: &TransactionalId, description: &Description, now: Moment) {
        self.ids.update(id, |entry| {
            let peers = entry.peers_mut()?;
            let heard_at = peers.undescribed_since.take()?;
            let had_holder = peers.was_connected_then && now.since(heard_at) < PROMPT;
            let loss = (heard_at, had_holder);
            (entry.holder_mut()?).adopt_transaction(id, &self.policy, description, loss, now);
            entry.wake();
            Some(())
        });
    }
}

fn relieve(entry: &mut IdEntry, replica: ReplicaId) {
    if entry
        .peers_mut()
        .is_some_and(|peers| peers.duties.relieve(replica))
    {
        entry.wake();
    }
}
