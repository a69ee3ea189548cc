//! An entry's dealings with the other replicas: reports, answers, and the lock for an abort.

use std::time::Duration;

use super::{EpochSource, IdEntry};
use crate::abort::AbortProgress;
use crate::base::{Moment, TransactionalId};
use crate::ids::holder::Succession;
use crate::ids::takeovers::longest_pause;
use crate::ids::{Answer, Answers, HolderNews, HolderReport, PeerView, TakeoverHistory};
use crate::liveness::{ClientTable, StallClock};
use crate::peers::ReplicaId;
use crate::policy::ActivePolicy;

/// How long an id is delayed for a replica that never sends its release. It covers the wait for the
/// answers, a request's timeout, and the wait for an abort that got no response.
const LOCK_TIMEOUT: Duration = Duration::from_secs(20);

impl IdEntry {
    /// Gives `None` for a proxy that runs alone, or if there is no holder.
    pub fn peers(&self) -> Option<&PeerView> {
        self.holder()?.peers()
    }

    pub fn peers_mut(&mut self) -> Option<&mut PeerView> {
        self.holder_mut()?.peers_mut()
    }

    pub fn answers(&self) -> Option<&Answers> {
        self.peers()?.answers()
    }

    pub fn has_answers_since(&self, asked_at: Moment) -> bool {
        (self.answers()).is_some_and(|answers| answers.asked_at >= asked_at)
    }

    pub fn drop_old_answers(&mut self, now: Moment) {
        if self.abort == AbortProgress::Idle
            && let Some(peers) = self.peers_mut()
        {
            peers.drop_old_answers(now);
        }
    }

    /// Gives what the other replicas have yet to hear, or with `for_joiner`, all that is known.
    pub fn publish(
        &mut self,
        id: &TransactionalId,
        policy: &ActivePolicy,
        own: ReplicaId,
        for_joiner: bool,
        now: Moment,
    ) -> Option<HolderNews> {
        let holder = self.holder.as_mut()?;
        // The rule's threshold says what counts as a heartbeat.
        holder.renew_rule(id, policy);
        holder.publish(id, self.takeovers.as_deref(), own, for_joiner, now)
    }

    /// Takes the report of the replica `from`. Gives true if it has made a new holder.
    pub fn learn(
        &mut self,
        policy: &ActivePolicy,
        clients: &ClientTable,
        from: ReplicaId,
        report: &HolderReport,
        is_joining: bool,
        now: Moment,
    ) -> bool {
        self.note_use(now);
        let succession = self.holder().map(|holder| holder.succession(report));
        if succession == Some(Succession::Predecessor) {
            return false;
        }
        let is_new = succession != Some(Succession::SameProcess);
        let has_news = !is_new
            && !self
                .holder()
                .is_some_and(|holder| holder.is_published(self.takeovers()));
        let was_known = !is_new
            && (self.holder()).is_some_and(|it| {
                report.started_as.is_none() || it.started_as() == report.started_as
            });
        if is_new {
            let HolderReport { id, client, .. } = report;
            let origin = (report.started_as).map_or(EpochSource::Running, |_| EpochSource::Started);
            let (lease, rule) = (
                clients.lease(client.clone()),
                policy.matched_rule(client, Some(id)),
            );
            self.replace_holder(id, report.producer, origin, lease, rule, report.since);
        }
        self.holder
            .iter_mut()
            .for_each(|holder| holder.learn(report));
        self.learn_takeovers(report.takeovers.as_ref(), now);
        let Some(holder) = &mut self.holder else {
            return false;
        };
        if !has_news {
            holder.note_published(self.takeovers.as_deref());
        }
        if !was_known {
            holder.liveness_mut().note_start_heard(report.since, now);
        }
        if let Some(peers) = holder.peers_mut() {
            for (by, sighting) in &report.seen_by {
                if *by == from || Some(*by) != self.replica && (is_new || is_joining) {
                    peers.note_sighting(*by, *sighting);
                }
            }
        }
        is_new
    }

    /// What this replica has seen itself. `with_terms` adds its policy.
    pub fn answer(
        &self,
        id: &TransactionalId,
        stalls: &StallClock,
        with_terms: bool,
        now: Moment,
    ) -> Option<Answer> {
        let holder = self.holder()?;
        let seen = self.observe_locally(id, stalls, now)?.into_observation();
        let takeovers = self.takeovers();
        Some(Answer {
            trouble: match stalls.is_stalled(now) {
                true => now,
                false => stalls.last_trouble_for(holder.identity().source).0,
            },
            is_starting: self.in_flight.open_inits().next().is_some()
                || takeovers.is_some_and(|takeovers| takeovers.awaits_retry(now)),
            takeovers: takeovers.cloned(),
            ..holder.answer(seen, with_terms)
        })
    }

    /// Takes the answers to a question: when it was asked, and whether all replicas have answered.
    pub fn take_answers(
        &mut self,
        id: &TransactionalId,
        policy: &ActivePolicy,
        answers: &[Option<Answer>],
        question: (Moment, bool),
        now: Moment,
    ) {
        for answer in answers.iter().flatten() {
            self.learn_takeovers(answer.takeovers.as_ref(), now);
            for (dry_run, end) in
                (self.dry_runs.iter_mut()).filter_map(|dry_run| Some((dry_run, answer.first_end?)))
            {
                dry_run.note_end_elsewhere(end.at, end.commit);
            }
        }
        if let Some(holder) = self.holder_mut() {
            holder.take_answers(id, policy, answers, question, now);
        }
    }

    fn learn_takeovers(&mut self, theirs: Option<&TakeoverHistory>, now: Moment) {
        if let Some((theirs, holder)) = theirs.zip(self.holder()) {
            let (held_since, pause) = (holder.since(), longest_pause(&holder.rule().rule));
            self.takeovers_mut().merge(theirs, held_since, pause, now);
        }
    }

    /// Notes that a replica's run is over. Gives true if it had had a connection of the holder. Every
    /// replica notes that for itself, so it is not published.
    pub fn note_run_over(&mut self, replica: ReplicaId, served_at: Moment, now: Moment) -> bool {
        let (Some(holder), takeovers) = (&mut self.holder, self.takeovers.as_deref()) else {
            return false;
        };
        let was_published = holder.is_published(takeovers);
        let was_there = holder.note_run_over(replica, served_at, now);
        if was_published {
            holder.note_published(takeovers);
        }
        was_there
    }

    /// The replica that is aborting the holder's transaction, which may be this one.
    pub fn locked_by(&self, now: Moment) -> Option<ReplicaId> {
        let (owner, until) = self.lock.as_deref()?;
        (now < *until).then_some(*owner)
    }

    /// Delays the id's InitProducerId, because a replica is about to abort.
    pub fn lock(&mut self, owner: ReplicaId, now: Moment) {
        self.lock = Some(Box::new((owner, now + LOCK_TIMEOUT)));
        self.note_abort_target();
    }

    /// Drops a lock that one of `owners` took by `taken_by`.
    pub fn drop_old_lock(&mut self, owners: &[ReplicaId], taken_by: Moment) {
        (self.lock).take_if(|lock| owners.contains(&lock.0) && lock.1 <= taken_by + LOCK_TIMEOUT);
    }

    /// Gives false if that replica had no lock.
    pub fn unlock(&mut self, owner: ReplicaId) -> bool {
        self.lock.take_if(|lock| lock.0 == owner).is_some()
    }
}
