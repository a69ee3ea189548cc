//! Events about open transactions that the proxy knows of only from the cluster.

use std::time::{Duration, UNIX_EPOCH};

use tracing::{debug, info, warn};

use super::{Reporter, listed, shown};
use crate::domain::TransactionalId;
use crate::hygiene::{Account, Blockage};

/// One of Kafka's timestamps. `None` for what is no date, since a producer may send any.
pub fn timestamp(millis: i64) -> Option<String> {
    const YEAR_10000_MS: u64 = 253_402_300_800_000;
    let millis = u64::try_from(millis)
        .ok()
        .filter(|it| *it < YEAR_10000_MS)?;
    Some(humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(millis)).to_string())
}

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
                producer writes through it"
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

    pub fn hanging(&self, blockage: &Blockage, id: Option<&TransactionalId>) {
        let (partition, producer_id) = (&blockage.partition, blockage.producer.id.0);
        warn!(
            event = "hanging",
            topic = &*partition.topic,
            partition = partition.index,
            start_offset = blockage.start_offset,
            producer_id,
            epoch = blockage.producer.epoch.0,
            transactional_id = id.map(|id| shown(id.as_str())).as_deref(),
            last_written_at = timestamp(blockage.last_timestamp_ms),
            why = "no coordinator knows it, so no timeout will end it, and it stops read_committed \
                consumers and compaction",
            fix = format!(
                "fencepost abort --topic {} --partition {} --producer-id {producer_id}",
                partition.topic, partition.index
            ),
            "a transaction hangs"
        );
    }

    pub fn hanging_ended(&self, blockage: &Blockage) {
        info!(
            event = "hanging_ended",
            topic = &*blockage.partition.topic,
            partition = blockage.partition.index,
            start_offset = blockage.start_offset,
            producer_id = blockage.producer.id.0,
            "a transaction hangs no more"
        );
    }

    pub fn set_hanging(&self, count: usize) {
        self.metrics.hanging.set(count as i64);
    }

    /// `why` is the reason for the first partition that was skipped.
    pub fn scanned(&self, partitions: usize, skipped: usize, why: Option<String>, is_news: bool) {
        let metrics = &self.metrics;
        metrics.scanned_partitions.set(partitions as i64);
        metrics.skipped_partitions.set(skipped as i64);
        metrics.scans.get_or_create(&[("outcome", "done")]).inc();
        let message = "looked for hanging transactions, in every topic that it may read";
        match is_news {
            true => info!(event = "scanned", partitions, skipped, why, "{message}"),
            false => debug!(event = "scanned", partitions, skipped, why, "{message}"),
        }
    }

    pub fn scan_failed(&self, why: &str, is_news: bool) {
        let scans = &self.metrics.scans;
        scans.get_or_create(&[("outcome", "failed")]).inc();
        if is_news {
            warn!(
                event = "scan_failed",
                why, "cannot look for hanging transactions"
            );
        }
    }
}
