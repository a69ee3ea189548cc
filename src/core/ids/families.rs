//! What is remembered of one application across its transactional ids.
//!
//! A family is the ids of one principal that differ only in the number at their end. Spring goes on
//! with the next number after an error, and an engine that commits late takes a new number at each
//! checkpoint.

use std::ops::Range;
use std::time::Duration;

use super::{Committer, Holder};
use crate::base::{Identity, LruTable, Moment, TransactionalId};
use crate::liveness::ClientConnection;
use crate::shape;

/// The default of `max.poll.interval.ms`, within which a consumer must have got back to the record.
const RETRY_WINDOW: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub struct IdFamilies {
    checkpoints: LruTable<u64, Checkpoints, 20_000>,
    /// From when a producer of the family learned that it had been aborted, until its retries
    /// should be over.
    retries: LruTable<u64, Range<Moment>, 20_000>,
}

#[derive(Debug, Default)]
struct Checkpoints {
    last_init: Moment,
    commits_late: bool,
}

impl IdFamilies {
    pub fn committer_of_holder(&self, id: &TransactionalId, holder: &Holder) -> Committer {
        self.committer(holder.identity(), id, holder.has_proof())
    }

    /// Judges a client that is not the id's holder, and so has only its library to show.
    pub fn committer_of_client(
        &self,
        id: &TransactionalId,
        client: &ClientConnection,
    ) -> Committer {
        self.committer(
            client.identity(),
            id,
            !client.library().may_resume_transactions(),
        )
    }

    fn committer(&self, client: &Identity, id: &TransactionalId, has_proof: bool) -> Committer {
        if has_proof && !shape::always_commits_late(id.as_str()) {
            return Committer::Itself;
        }
        match self.commits_late(client, id) {
            true => Committer::MaybeLate,
            false => Committer::by_id(id),
        }
    }

    /// Whether one of the family has behaved like an engine that commits late.
    pub fn commits_late(&self, client: &Identity, id: &TransactionalId) -> bool {
        let (key, table) = (self.key(client, id), self.checkpoints.lock());
        table.peek(&key).is_some_and(|family| family.commits_late)
    }

    /// Notes that another replica has seen such behaviour.
    pub fn note_commits_late(&self, client: &Identity, id: &TransactionalId) {
        let (key, mut table) = (self.key(client, id), self.checkpoints.lock());
        table
            .get_or_insert_mut(key, Checkpoints::default)
            .commits_late = true;
    }

    /// Notes an InitProducerId of a producer that has no proof.
    pub fn note_init(&self, client: &Identity, id: &TransactionalId, now: Moment) {
        let (key, mut table) = (self.key(client, id), self.checkpoints.lock());
        let family = table.get_or_insert_mut(key, Checkpoints::default);
        family.last_init = family.last_init.max(now);
    }

    /// Notes a commit by a producer that has no proof. SeaTunnel and Flink's old sink stop writing
    /// at a checkpoint, initialise their next id, and only then commit. Their ids can look like
    /// anyone's.
    pub fn note_commit(&self, client: &Identity, id: &TransactionalId, last_write: Moment) {
        if let Some(family) = self.checkpoints.lock().get_mut(&self.key(client, id)) {
            family.commits_late |= family.last_init > last_write;
        }
    }

    /// Notes that one of the family has proved that it commits for itself. Any earlier sign of
    /// committing late was then chance.
    pub fn note_proof(&self, client: &Identity, id: &TransactionalId) {
        self.checkpoints.lock().pop(&self.key(client, id));
    }

    /// Notes that a producer was alive to be told that the proxy had aborted its transaction.
    pub fn note_survivor(&self, client: &Identity, id: &TransactionalId, now: Moment) {
        let (key, mut table) = (self.key(client, id), self.retries.lock());
        let ongoing = table.peek(&key).filter(|retries| now < retries.end);
        let before = ongoing.cloned().unwrap_or(now..now);
        table.put(key, before.start..before.end.max(now + RETRY_WINDOW));
    }

    /// Whether work that began at `began` may be a survivor's second try. Spring skips a record
    /// that has failed ten times, so a record that is always slow must be let through.
    pub fn may_be_retry(&self, client: &Identity, id: &TransactionalId, began: Moment) -> bool {
        let (key, table) = (self.key(client, id), self.retries.lock());
        table
            .peek(&key)
            .is_some_and(|retries| retries.contains(&began))
    }

    fn key(&self, client: &Identity, id: &TransactionalId) -> u64 {
        let (prefix, _) = shape::split_counter(id.as_str());
        self.checkpoints.digest((&client.principal, prefix))
    }
}
