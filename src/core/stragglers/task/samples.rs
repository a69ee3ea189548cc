//! Asks the cluster about a producer's work that may not pass the proxy, and compares the answers over time.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{AbortTask, Attempt, RECHECK, RETRY_INTERVAL};
use crate::abort::{
    AbortCandidate, AbortOutcome, Coordinator, Description, PartitionTransaction, SkipReason,
    reconnect_and_describe,
};
use crate::event::Event;
use crate::policy::Trigger;

const SAMPLE_ATTEMPTS: usize = 3;

impl<C: Coordinator, E: FnMut(Event)> Attempt<'_, C, E> {
    /// Takes a first sample of the transaction's writes, and aborts nothing. If this keeps failing, the
    /// first sample is taken when the threshold passes.
    pub(super) async fn sample_writes(&mut self) -> AbortOutcome {
        for attempt in 1..=SAMPLE_ATTEMPTS {
            let Some(description) = self.describe_in_time().await else {
                break;
            };
            if self.try_to_sample(&description).await || attempt == SAMPLE_ATTEMPTS {
                break;
            }
            self.sleep(RECHECK).await;
        }
        SkipReason::EvidenceGone.into()
    }

    /// Waits for a coordinator that is unavailable, but leaves time for the attempt at the threshold.
    async fn describe_in_time(&mut self) -> Option<Description> {
        let AbortCandidate { terms, since, .. } = self.task.candidate;
        loop {
            if let Ok(description) = reconnect_and_describe(self.coordinator).await {
                return Some(description);
            }
            if self.now() + RETRY_INTERVAL >= terms.candidate_from(since) {
                return None;
            }
            self.sleep(RETRY_INTERVAL).await;
            self.check_evidence().ok()?;
        }
    }

    /// Gives false if a leader did not answer.
    async fn try_to_sample(&mut self, description: &Description) -> bool {
        if description.check(self.task.candidate.producer).is_err() {
            return true;
        }
        let checked = self.check_unseen_work(description).await;
        !matches!(checked, Err(SkipReason::WritesUnknown(_)))
    }

    /// Checks that the producer is not at work where the proxy cannot see it, as through a second
    /// proxy that shares no state topic.
    ///
    /// A client sends all of its writes for one broker on one connection, so the proxy sees them
    /// all if it has that connection. Any other broker must give the same answer twice, a whole
    /// threshold apart.
    pub(super) async fn check_unseen_work(
        &mut self,
        described: &Description,
    ) -> Result<(), SkipReason> {
        let AbortTask {
            candidate,
            ids,
            triggers,
            ..
        } = self.task;
        let seen = ids.update(&candidate.id, |entry| {
            let facts = entry.holder_if(candidate.producer)?.liveness().facts();
            let observed = triggers.observe(&candidate.id, entry, self.now())?;
            Some((observed.routes(), facts.was_seen_at_coordinator()))
        });
        let (routes, sees_end_txn) = seen.flatten().ok_or(SkipReason::EvidenceGone)?;
        let trigger = candidate.terms.trigger;
        let writes = match trigger {
            Trigger::Disconnected => return Ok(()),
            Trigger::Open if sees_end_txn => return Ok(()),
            // What seems one long transaction may be many short ones, which end elsewhere.
            Trigger::Open => Vec::new(),
            Trigger::Silent | Trigger::NoWrites => {
                match self.coordinator.writes_beyond(&routes, described).await {
                    Ok(writes) if writes.is_empty() => return Ok(()),
                    writes => writes.map_err(SkipReason::WritesUnknown)?,
                }
            }
        };
        let (digest, now) = (digest(described, &writes), self.now());
        self.task.if_still_met(now, |entry| {
            let state = entry
                .transaction_mut()
                .ok_or(SkipReason::EvidenceGone)?
                .abort_mut();
            let last_sample = state.unchanged_since(trigger);
            // A new sample restarts the trigger's clock. So if this sample equals the last, the
            // cluster has seen no write for a whole threshold. A first sample only starts the wait.
            match state.note_sample(trigger, digest, now) {
                true => Ok(()),
                false if last_sample >= Some(candidate.since) => Err(SkipReason::WritesElsewhere),
                false => Err(SkipReason::EvidenceGone),
            }
        })?
    }
}

/// A digest that changes when the producer opens another transaction, or writes in this one.
fn digest(described: &Description, writes: &[PartitionTransaction]) -> u64 {
    let mut hasher = DefaultHasher::new();
    described.start_time_ms.hash(&mut hasher);
    for write in writes {
        (write.key(), write.last_sequence, write.last_timestamp_ms).hash(&mut hasher);
    }
    hasher.finish()
}
