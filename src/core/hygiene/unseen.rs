//! Checks that a producer is not at work where the proxy cannot see it, as through a second proxy that
//! shares no state topic.
//!
//! A client sends all of its writes for one broker on one connection. So if the proxy has that connection,
//! it sees them all. For any other broker the cluster is asked twice, a whole threshold apart.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::holder::Holder;
use super::{Blockage, Coordinator, Description, Ledger, Moment, Obstacle, Suspect};
use crate::base::NodeId;
use crate::policy::Trigger;

/// The brokers to which a producer's connections through the proxy lead.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    /// Those to which it sends records.
    pub records: Vec<NodeId>,
    /// Those to which it sends offsets.
    pub offsets: Vec<NodeId>,
}

/// What the cluster last said of a transaction's parts that the proxy cannot see.
#[derive(Debug, Default)]
pub(super) struct Samples {
    /// When its coordinator says that it opened.
    opening: Option<Sample>,
    /// What the leaders have of its writes.
    writes: Option<Sample>,
}

#[derive(Clone, Copy, Debug)]
struct Sample {
    digest: u64,
    /// The cluster has said the same since then.
    since: Moment,
}

impl Samples {
    /// The trigger's clock starts no earlier than this.
    pub fn since(&self, trigger: Trigger) -> Moment {
        let sample = match trigger {
            Trigger::Disconnected => None,
            Trigger::Open => self.opening,
            Trigger::Silent | Trigger::NoWrites => self.writes,
        };
        sample.map_or(Moment::START, |sample| sample.since)
    }
}

impl Holder {
    /// A connection that has closed does not count, since it may have been opened again elsewhere.
    fn routes(&self) -> Routes {
        let links = || self.links.iter().filter(|link| link.closed().is_none());
        Routes {
            records: links()
                .filter_map(|link| link.records_to.get().copied())
                .collect(),
            offsets: links()
                .filter_map(|link| link.offsets_to.get().copied())
                .collect(),
        }
    }
}

impl Ledger {
    /// Passes only if the trigger is also met by what the cluster has seen of the `described` transaction.
    pub(super) async fn check_unseen(
        &self,
        suspect: &Suspect,
        described: &Description,
        coordinator: &mut impl Coordinator,
    ) -> Result<(), Obstacle> {
        let seen = self.update(&suspect.id, |record| {
            let holder = record.holder_if(suspect.producer)?;
            Some((holder.routes(), holder.was_seen_at_coordinator()))
        });
        let (routes, sees_ends) = seen.flatten().ok_or(Obstacle::EvidenceGone)?;
        let writes = match suspect.terms.trigger {
            Trigger::Disconnected => return Ok(()),
            Trigger::Open if sees_ends => return Ok(()),
            // What seems one long transaction may be many short ones, which end elsewhere.
            Trigger::Open => Vec::new(),
            trigger @ (Trigger::Silent | Trigger::NoWrites) => {
                match coordinator.writes_beyond(&routes, described).await {
                    Ok(writes) if !writes.is_empty() => writes,
                    // A heartbeat that has stopped is evidence by itself, and a lack of writes is not.
                    Err(trouble) if trigger == Trigger::NoWrites => {
                        return Err(Obstacle::WritesUnknown(trouble));
                    }
                    Ok(_) | Err(_) => return Ok(()),
                }
            }
        };
        let digest = digest(described, &writes);
        self.compare_unseen(suspect, digest, coordinator.now())
    }

    /// Unless the cluster has said the same for the whole threshold, the trigger's clock starts again.
    fn compare_unseen(&self, suspect: &Suspect, digest: u64, now: Moment) -> Result<(), Obstacle> {
        let mut result = Err(Obstacle::EvidenceGone);
        self.if_it_stands(suspect, now, |record| {
            let Some(open) = record.transaction_mut() else {
                return;
            };
            let sample = match suspect.terms.trigger {
                Trigger::Open => &mut open.samples.opening,
                _ => &mut open.samples.writes,
            };
            match *sample {
                // The trigger's clock began no earlier than the sample.
                Some(before) if before.digest == digest => result = Ok(()),
                before => {
                    *sample = Some(Sample { digest, since: now });
                    if before.is_some_and(|before| before.since >= suspect.since) {
                        result = Err(Obstacle::WritesElsewhere);
                    }
                }
            }
        })?;
        result
    }
}

fn digest(described: &Description, writes: &[Blockage]) -> u64 {
    let mut hasher = DefaultHasher::new();
    described.start_time_ms.hash(&mut hasher);
    for write in writes {
        (write.key(), write.last_sequence, write.last_timestamp_ms).hash(&mut hasher);
    }
    hasher.finish()
}
