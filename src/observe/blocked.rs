//! Events about open transactions that the proxy knows of only from the cluster.

use fencepost_core::base::Partition;
use fencepost_core::hygiene::{Account, Blockage, Hanging};
use tracing::{info, warn};

use super::{Count, Reporter, listed, shown, timestamp};

const MAX_HANGING: usize = 10_000;

impl Reporter {
    pub fn found_open(&self, (id, description): &Account) {
        let partitions = &description.partitions;
        info!(
            event = "found_open",
            transactional_id = &*shown(id.as_str()),
            producer_id = description.producer.map(|it| it.id.0),
            epoch = description.producer.map(|it| it.epoch.0),
            opened_at = timestamp(description.start_time_ms),
            timeout_ms = description.timeout_ms,
            partitions = (!partitions.is_empty()).then(|| listed(partitions)),
            "a transaction was open before the proxy started, and is left alone unless its \
            producer writes through it or through another replica"
        );
    }

    /// `gaps` says what the listing lacks.
    pub fn surveyed(&self, seen: usize, gaps: &[String]) {
        let (event, open) = ("surveyed", Count::new(seen, gaps.is_empty()).known());
        match gaps {
            [] => info!(event, open, "listed the cluster's open transactions"),
            _ => {
                let message =
                    "cannot list all of the cluster's open transactions, and will try again";
                warn!(event, open, why = gaps.join("; "), "{message}");
            }
        }
    }

    pub fn set_found_open(&self, count: Count) {
        *self.metrics.found_open.lock() = count;
    }

    /// Each is logged once.
    pub fn hanging(&self, (blockage, id): Hanging) {
        let known = &mut *self.hanging.lock();
        if known.len() >= MAX_HANGING || known.contains_key(&blockage.key()) {
            return;
        }
        known.insert(blockage.key(), (blockage.clone(), id.clone()));
        let (partition, producer_id) = (&blockage.partition, blockage.producer.id.0);
        warn!(
            event = "hanging",
            topic = &*partition.topic,
            partition = partition.index,
            start_offset = blockage.start_offset,
            producer_id,
            epoch = blockage.producer.epoch.0,
            transactional_id = id.as_ref().map(|id| shown(id.as_str())).as_deref(),
            last_written_at = timestamp(blockage.last_timestamp_ms),
            why = "no coordinator knows it, so no timeout will end it, and it stops read_committed \
                consumers and compaction",
            fix = abort_command(&blockage),
            "a transaction hangs"
        );
    }

    pub fn keep_hanging(&self, stays: impl Fn(&Blockage) -> bool) {
        let known = &mut *self.hanging.lock();
        known.retain(|_, (blockage, _)| {
            let hangs = stays(blockage);
            if !hangs {
                info!(
                    event = "hanging_ended",
                    topic = &*blockage.partition.topic,
                    partition = blockage.partition.index,
                    start_offset = blockage.start_offset,
                    producer_id = blockage.producer.id.0,
                    "a transaction hangs no more"
                );
            }
            hangs
        });
    }

    /// As of the last pass.
    pub fn known_hanging(&self) -> Vec<Hanging> {
        self.hanging.lock().values().cloned().collect()
    }

    pub fn hanging_count(&self) -> Count {
        let is_complete = self.scan_state().gap().is_none();
        Count::new(self.hanging.lock().len(), is_complete)
    }
}

/// What ends it, if it hangs.
pub fn abort_command(blockage: &Blockage) -> String {
    let (Partition { topic, index }, id) = (&blockage.partition, blockage.producer.id.0);
    format!("fencepost abort --topic {topic} --partition {index} --producer-id {id}")
}
