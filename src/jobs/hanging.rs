//! The hanging transactions that the scan has found, and how far that list can be trusted.

use std::collections::BTreeMap;
use std::sync::Arc;

use fencepost_core::abort::{HangingTransaction, PartitionTransaction};
use fencepost_core::base::Partition;
use parking_lot::Mutex;
use tracing::{debug, info, warn};

use crate::kafka::PassReport;
use crate::observe::metrics::ScanReadings;
use crate::observe::{Count, Observers, Severity, abort_command, timestamp, truncated};

const MAX_HANGING: usize = 10_000;

enum ScanState {
    Off,

    AwaitingFirstPass,
    LockedOut,
    Failed(String),
    Done {
        read: usize,
        skipped: Count,
        gaps: Vec<String>,
    },
}

impl ScanState {
    /// Returns why hanging transactions may have been missed, or `None` if the last pass saw
    /// everything.
    fn gap(&self) -> Option<String> {
        Some(match self {
            Self::Off => "the [scan] interval is \"off\"".to_owned(),
            Self::AwaitingFirstPass => "the scan has not finished its first pass".to_owned(),
            Self::LockedOut => "the proxy has no login that the brokers accept".to_owned(),
            Self::Failed(why) => why.clone(),
            Self::Done { gaps, .. } if gaps.is_empty() => return None,
            Self::Done { gaps, .. } => gaps.join("; "),
        })
    }
}

/// The results of the background scan. The scan job writes them, and the admin API reads them.
pub struct HangingTransactions {
    observers: Arc<Observers>,
    /// The hanging transactions, by [`PartitionTransaction::key`].
    known: Mutex<BTreeMap<(Partition, i64), HangingTransaction>>,
    scan: Mutex<ScanState>,
}

impl HangingTransactions {
    pub fn new(observers: Arc<Observers>, is_scan_on: bool) -> Self {
        let scan = if is_scan_on {
            ScanState::AwaitingFirstPass
        } else {
            ScanState::Off
        };
        Self {
            observers,
            known: Mutex::default(),
            scan: Mutex::new(scan),
        }
    }

    /// Returns the transactions that were hanging at the last pass.
    pub fn list(&self) -> Vec<HangingTransaction> {
        self.known.lock().values().cloned().collect()
    }

    /// Returns a warning for an answer that lists open transactions, if hanging ones may be missing
    /// from it.
    pub fn scan_gap(&self) -> Option<String> {
        let gap = self.scan.lock().gap()?;
        Some(format!("hanging transactions may be missing: {gap}"))
    }

    pub fn readings(&self) -> ScanReadings {
        let hanging = self.known.lock().len();
        let scan = &*self.scan.lock();
        let is_blind = scan.gap().is_some();
        let (partitions_read, partitions_skipped) = match scan {
            ScanState::Done { read, skipped, .. } => (Some(*read), skipped.known()),
            _ => (None, None),
        };
        ScanReadings {
            hanging: Count::new(hanging, !is_blind).known(),
            is_blind: (!matches!(scan, ScanState::Off)).then_some(is_blind),
            partitions_read,
            partitions_skipped,
        }
    }

    /// Adds a hanging transaction, and logs it unless it is already known.
    pub(super) fn add(&self, (transaction, id): HangingTransaction) {
        let known = &mut *self.known.lock();
        if known.len() >= MAX_HANGING || known.contains_key(&transaction.key()) {
            return;
        }
        known.insert(transaction.key(), (transaction.clone(), id.clone()));
        let (partition, producer_id) = (&transaction.partition, transaction.producer.id.0);
        warn!(
            event = "hanging",
            topic = &*partition.topic,
            partition = partition.index,
            start_offset = transaction.start_offset,
            producer_id,
            epoch = transaction.producer.epoch.0,
            transactional_id = id.as_ref().map(|id| truncated(id.as_str())).as_deref(),
            last_written_at = timestamp(transaction.last_timestamp_ms),
            why = "no coordinator knows it, so no timeout will end it, and it stops read_committed \
                consumers and compaction",
            fix = abort_command(partition, producer_id),
            "a transaction hangs"
        );
    }

    pub(super) fn retain(&self, stays: impl Fn(&PartitionTransaction) -> bool) {
        let known = &mut *self.known.lock();
        known.retain(|_, (transaction, _)| {
            let hangs = stays(transaction);
            if !hangs {
                info!(
                    event = "hanging_ended",
                    topic = &*transaction.partition.topic,
                    partition = transaction.partition.index,
                    start_offset = transaction.start_offset,
                    producer_id = transaction.producer.id.0,
                    "a transaction hangs no more"
                );
            }
            hangs
        });
    }

    pub(super) fn scan_locked_out(&self) {
        self.set_scan_state(ScanState::LockedOut);
    }

    /// Records a finished pass. If its gaps are the same as the last pass's, it is logged only at
    /// debug level.
    pub(super) fn scanned(&self, pass: &PassReport, gaps: Vec<String>) {
        let (read, skipped) = (pass.total - pass.skipped.len(), pass.partitions_skipped());
        let state = ScanState::Done {
            read,
            skipped,
            gaps,
        };
        let why = state.gap();
        let has_changed = self.set_scan_state(state) != why;
        self.observers.metrics.count_scan("done");
        let (event, partitions, skipped) = ("scanned", read, skipped.known());
        let Some(why) = why else {
            let message = "looked for hanging transactions in every partition";
            return match has_changed {
                true => info!(event, partitions, skipped, "{message}"),
                false => debug!(event, partitions, skipped, "{message}"),
            };
        };
        let message = "the scan may miss hanging transactions";
        let fix = "grant the proxy's login each right that is named, or mend the partitions. To do \
            without the scan, set the [scan] interval to \"off\"";
        self.observers.health.raise(
            Severity::Warning,
            "scan_incomplete",
            format!("{message}: {why}"),
            fix,
        );
        match has_changed {
            true => warn!(event, partitions, skipped, why, fix, "{message}"),
            false => debug!(event, partitions, skipped, why, fix, "{message}"),
        }
    }

    pub(super) fn scan_failed(&self, why: String) {
        let before = self.set_scan_state(ScanState::Failed(why.clone()));
        self.observers.metrics.count_scan("failed");
        let message = "cannot look for hanging transactions";
        let fix = "mend that: each pass tries again, unless the [scan] interval is \"off\"";
        self.observers.health.raise(
            Severity::Notice,
            "scan_failed",
            format!("{message}: {why}"),
            fix,
        );
        if before.as_ref() != Some(&why) {
            warn!(event = "scan_failed", why, "{message}");
        }
    }

    /// Changes the state. Returns the gap of the previous state.
    fn set_scan_state(&self, state: ScanState) -> Option<String> {
        self.observers.health.clear("scan_failed");
        self.observers.health.clear("scan_incomplete");
        std::mem::replace(&mut *self.scan.lock(), state).gap()
    }
}
