//! Finds a producer's rule, with the preset of the framework that its requests show.

use std::sync::Arc;
use std::time::Duration;

use crate::base::{Identity, Library, LruTable, TransactionalId};
use crate::liveness::ClientConnection;
use crate::policy::{ActivePolicy, Framework, MatchedRule, Recognition};
use crate::shape;

#[derive(Debug)]
pub struct Recogniser {
    policy: Arc<ActivePolicy>,
    /// What has shown each principal's prefix to be Flink's. A job's new producer looks like any
    /// other Java producer.
    flink_jobs: LruTable<u64, Recognition, 20_000>,
}

impl Recogniser {
    pub fn new(policy: Arc<ActivePolicy>) -> Self {
        let flink_jobs = LruTable::default();
        Self { policy, flink_jobs }
    }

    /// Recognises a producer that is running.
    pub fn matched_rule(
        &self,
        client: &Identity,
        id: &TransactionalId,
        timeout: Option<Duration>,
    ) -> MatchedRule {
        let matched = self.policy.matched_rule(client, Some(id));
        matched.recognising(self.recognise(client, id, timeout))
    }

    /// Recognises a producer as it starts. A Flink job with a `client.id` of its own shows only by
    /// starting a second producer on a connection.
    pub fn recognise_start(
        &self,
        connection: &ClientConnection,
        id: &TransactionalId,
        timeout: Option<Duration>,
        is_recovering: bool,
    ) -> Option<Recognition> {
        let client = connection.identity();
        let recognition = self.recognise(client, id, timeout);
        if recognition.is_some()
            || is_recovering
            || connection.library() != Library::Java
            || !connection.has_had_producer()
            || shape::is_admin_client(&client.client_id)
        {
            return recognition;
        }
        self.note_flink_job(client, id, Recognition::FlinkReuse)
    }

    /// Gives `None` if `id` does not have Flink's form.
    pub fn note_flink_job(
        &self,
        client: &Identity,
        id: &TransactionalId,
        recognition: Recognition,
    ) -> Option<Recognition> {
        let job = self.job(client, id)?;
        self.flink_jobs.lock().put(job, recognition);
        Some(recognition)
    }

    fn recognise(
        &self,
        client: &Identity,
        id: &TransactionalId,
        timeout: Option<Duration>,
    ) -> Option<Recognition> {
        match shape::recognise(id.as_str(), &client.client_id, timeout) {
            Some(found) if found.framework() == Framework::Flink => {
                self.note_flink_job(client, id, found)
            }
            Some(found) => Some(found),
            None => {
                let job = self.job(client, id)?;
                self.flink_jobs.lock().get(&job).copied()
            }
        }
    }

    fn job(&self, client: &Identity, id: &TransactionalId) -> Option<u64> {
        let (prefix, ..) = shape::split_flink_id(id.as_str())?;
        Some(self.flink_jobs.digest((&client.principal, prefix)))
    }
}
