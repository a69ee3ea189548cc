//! What is remembered of one application across its ids.
//!
//! A family is the ids of one principal that differ only in the number that they end with. Spring goes on
//! with the next number after an error, and an engine that commits late takes one at each checkpoint.

use std::ops::Range;
use std::time::Duration;

use super::Moment;
use crate::base::{Identity, LruTable, TransactionalId};

/// The default of `max.poll.interval.ms`, within which a consumer must have got back to the record.
const RETRY_WINDOW: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(super) struct Families {
    checkpoints: LruTable<u64, Checkpoints, 20_000>,
    /// From when a producer of the family found out that it had been aborted, until its retries should be over.
    retries: LruTable<u64, Range<Moment>, 20_000>,
}

#[derive(Debug, Default)]
struct Checkpoints {
    last_start: Moment,
    commits_late: bool,
}

impl Families {
    pub fn note_start(&self, client: &Identity, id: &TransactionalId, now: Moment) {
        let (key, mut table) = (self.key(client, id), self.checkpoints.lock());
        let family = table.get_or_insert_mut(key, Checkpoints::default);
        family.last_start = family.last_start.max(now);
    }

    /// A producer without proof has committed. SeaTunnel and Flink's old sink stop writing at a checkpoint,
    /// start their next id, and only then commit. Their ids can look like anyone's.
    pub fn note_commit(&self, client: &Identity, id: &TransactionalId, last_write: Moment) {
        if let Some(family) = self.checkpoints.lock().get_mut(&self.key(client, id)) {
            family.commits_late |= family.last_start > last_write;
        }
    }

    /// One of the family has proved that it commits for itself, so any such order was chance.
    pub fn note_proof(&self, client: &Identity, id: &TransactionalId) {
        self.checkpoints.lock().pop(&self.key(client, id));
    }

    pub fn commits_late(&self, client: &Identity, id: &TransactionalId) -> bool {
        let (key, table) = (self.key(client, id), self.checkpoints.lock());
        table.peek(&key).is_some_and(|family| family.commits_late)
    }

    pub fn note_survivor(&self, client: &Identity, id: &TransactionalId, now: Moment) {
        let (key, mut table) = (self.key(client, id), self.retries.lock());
        let ongoing = table.peek(&key).filter(|retries| now < retries.end);
        let before = ongoing.cloned().unwrap_or(now..now);
        table.put(key, before.start..before.end.max(now + RETRY_WINDOW));
    }

    /// Whether what began at `began` may be a survivor's second try. Spring skips a record that has
    /// failed ten times, so a record that is always slow must be let through.
    pub fn may_be_retry(&self, client: &Identity, id: &TransactionalId, began: Moment) -> bool {
        let (key, table) = (self.key(client, id), self.retries.lock());
        table
            .peek(&key)
            .is_some_and(|retries| retries.contains(&began))
    }

    fn key(&self, client: &Identity, id: &TransactionalId) -> u64 {
        let prefix = id.as_str().trim_end_matches(|c: char| c.is_ascii_digit());
        self.checkpoints.digest((&client.principal, prefix))
    }
}
