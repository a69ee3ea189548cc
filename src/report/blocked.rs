//! Events about open transactions that the proxy knows of only from the cluster.

use tracing::{debug, info, warn};

use super::{Reporter, Severity, listed, shown, timestamp};
use crate::domain::Partition;
use crate::hygiene::{Account, Blockage, Hanging};
use crate::sync::lock;

const MAX_HANGING: usize = 10_000;

impl Reporter {
    /// `named` are the oldest of `total`.
    pub fn found_open(&self, named: &[Account], total: usize) {
        self.set_found_open(named.len());
        for (id, description) in named {
            info!(
                event = "found_open",
                transactional_id = &*shown(id.as_str()),
                producer_id = description.producer.map(|it| it.id.0),
                epoch = description.producer.map(|it| it.epoch.0),
                opened_at = timestamp(description.start_time_ms),
                timeout_ms = description.timeout_ms,
                partitions = listed(&description.partitions),
                "a transaction was open before the proxy started, and is left alone unless its \
                producer writes through it or through another replica"
            );
        }
        info!(
            event = "surveyed",
            open = total,
            "listed the cluster's open transactions"
        );
    }

    pub fn set_found_open(&self, count: usize) {
        self.metrics.found_open.set(count as i64);
    }

    /// Each is logged once.
    pub fn hanging(&self, (blockage, id): Hanging) {
        let known = &mut *lock(&self.hanging);
        if known.len() >= MAX_HANGING || known.contains_key(&blockage.key()) {
            return;
        }
        known.insert(blockage.key(), (blockage.clone(), id.clone()));
        self.metrics.hanging.set(known.len() as i64);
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
        let known = &mut *lock(&self.hanging);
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
        self.metrics.hanging.set(known.len() as i64);
    }

    /// As of the last pass.
    pub(super) fn known_hanging(&self) -> Vec<Hanging> {
        lock(&self.hanging).values().cloned().collect()
    }

    /// `why` is the reason for the first partition that was skipped.
    pub fn scanned(&self, partitions: usize, skipped: usize, why: Option<String>, is_news: bool) {
        let metrics = &self.metrics;
        metrics.scanned_partitions.set(partitions as i64);
        metrics.skipped_partitions.set(skipped as i64);
        metrics.scans.get_or_create(&[("outcome", "done")]).inc();
        self.clear("scan_failed");
        let message = "looked for hanging transactions, in every topic that it may read";
        match is_news {
            true => info!(event = "scanned", partitions, skipped, why, "{message}"),
            false => debug!(event = "scanned", partitions, skipped, why, "{message}"),
        }
    }

    pub fn scan_failed(&self, why: &str, is_news: bool) {
        let scans = &self.metrics.scans;
        scans.get_or_create(&[("outcome", "failed")]).inc();
        let message = "cannot look for hanging transactions";
        let fix = "mend that: each pass tries again, unless the [scan] interval is \"off\"";
        self.raise(
            Severity::Notice,
            "scan_failed",
            format!("{message}: {why}"),
            fix,
        );
        if is_news {
            warn!(event = "scan_failed", why, "{message}");
        }
    }
}

/// What ends it, if it hangs.
pub fn abort_command(blockage: &Blockage) -> String {
    let (Partition { topic, index }, id) = (&blockage.partition, blockage.producer.id.0);
    format!("fencepost abort --topic {topic} --partition {index} --producer-id {id}")
}
