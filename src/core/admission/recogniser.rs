//! Finds a producer's rule, with the preset of the framework that its requests show.

use std::sync::Arc;
use std::time::Duration;

use super::InitRequest;
use crate::base::{Identity, Library, LruTable, Principal, TransactionalId};
use crate::ids::Holder;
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
    pub fn matched_rule(&self, client: &Identity, id: &TransactionalId) -> MatchedRule {
        let matched = self.policy.matched_rule(client, Some(id));
        matched.recognising(self.recognise(client, id, None))
    }

    /// Says what has shown a holder to be a framework's, unless its rule insists on declarations.
    pub fn recognise_holder(&self, id: &TransactionalId, holder: &Holder) -> Option<Recognition> {
        let (matched, found) = (holder.rule(), self.recognise(holder.identity(), id, None));
        (found.filter(|_| matched.rule.detect_frameworks)).or(matched.recognition)
    }

    /// Recognises a producer as it starts.
    pub fn recognise_start(
        &self,
        connection: &ClientConnection,
        id: &TransactionalId,
        request: &InitRequest,
        holder: Option<&Holder>,
    ) -> Option<Recognition> {
        let (client, library) = (connection.identity(), connection.library());
        let timeout = request
            .timeout
            .filter(|_| library.may_resume_transactions());
        if let Some(recognition) = self.recognise(client, id, timeout) {
            return Some(recognition);
        }
        // A worker's own `client.id`, which MirrorMaker always has, replaces its admin client's.
        if holder.is_some_and(|holder| is_connects(holder, id, &client.principal)) {
            return Some(Recognition::ConnectFencing);
        }
        // A Flink job with a `client.id` of its own shows only by a second start on a connection.
        let has_started_again = library == Library::Java
            && connection.has_had_producer()
            && !request.is_recovering()
            && !shape::is_admin_client(&client.client_id);
        match has_started_again {
            true => self.note_flink_job(client, id, Recognition::FlinkReuse),
            false => None,
        }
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

/// Whether the holder is a part of this principal's Connect cluster.
fn is_connects(holder: &Holder, id: &TransactionalId, principal: &Principal) -> bool {
    let by_client_id = || shape::recognise(id.as_str(), &holder.identity().client_id, None);
    holder.identity().principal == *principal
        && (holder.rule().recognition.or_else(by_client_id))
            .is_some_and(|found| found.framework() == Framework::KafkaConnect)
}
