//! How much the scan for hanging transactions has seen, and so how far its count can be trusted.

use tracing::{debug, info, warn};

use super::{Count, Reporter, Severity};
use crate::kafka::PassReport;

#[derive(Clone, Default)]
pub enum ScanState {
    Off,
    #[default]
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
    /// Says why hanging transactions may have been missed, if they may.
    pub fn gap(&self) -> Option<String> {
        Some(match self {
            Self::Off => "the [scan] interval is \"off\"".to_owned(),
            Self::AwaitingFirstPass => "the scan has not finished its first pass".to_owned(),
            Self::LockedOut => "the proxy has no login".to_owned(),
            Self::Failed(why) => why.clone(),
            Self::Done { gaps, .. } if gaps.is_empty() => return None,
            Self::Done { gaps, .. } => gaps.join("; "),
        })
    }
}

impl Reporter {
    pub fn scan_state(&self) -> ScanState {
        self.scan.lock().clone()
    }

    /// Gives the gap of the state before.
    pub fn set_scan_state(&self, state: ScanState) -> Option<String> {
        self.clear("scan_failed");
        self.clear("scan_incomplete");
        std::mem::replace(&mut *self.scan.lock(), state).gap()
    }

    /// Says what an answer that lists open transactions may lack, since the hanging ones are a part of it.
    pub fn scan_gap(&self) -> Option<String> {
        let gap = self.scan_state().gap()?;
        Some(format!("hanging transactions may be missing: {gap}"))
    }

    pub fn scan_locked_out(&self) {
        self.set_scan_state(ScanState::LockedOut);
    }

    /// A pass that went as the last one did is logged at debug level.
    pub fn scanned(&self, pass: &PassReport) {
        let (read, skipped) = (pass.total - pass.skipped.len(), pass.partitions_skipped());
        let gaps = pass.gaps();
        let state = ScanState::Done {
            read,
            skipped,
            gaps,
        };
        let why = state.gap();
        let is_news = self.set_scan_state(state) != why;
        self.metrics
            .scans
            .get_or_create(&[("outcome", "done")])
            .inc();
        let (event, partitions, skipped) = ("scanned", read, skipped.known());
        let Some(why) = why else {
            let message = "looked for hanging transactions in every partition";
            return match is_news {
                true => info!(event, partitions, skipped, "{message}"),
                false => debug!(event, partitions, skipped, "{message}"),
            };
        };
        let message = "the scan may miss hanging transactions";
        let fix = "grant the proxy's login each right that is named, or mend the partitions. To do \
            without the scan, set the [scan] interval to \"off\"";
        self.raise(
            Severity::Warning,
            "scan_incomplete",
            format!("{message}: {why}"),
            fix,
        );
        match is_news {
            true => warn!(event, partitions, skipped, why, fix, "{message}"),
            false => debug!(event, partitions, skipped, why, fix, "{message}"),
        }
    }

    pub fn scan_failed(&self, why: String) {
        let before = self.set_scan_state(ScanState::Failed(why.clone()));
        self.metrics
            .scans
            .get_or_create(&[("outcome", "failed")])
            .inc();
        let message = "cannot look for hanging transactions";
        let fix = "mend that: each pass tries again, unless the [scan] interval is \"off\"";
        self.raise(
            Severity::Notice,
            "scan_failed",
            format!("{message}: {why}"),
            fix,
        );
        if before.as_ref() != Some(&why) {
            warn!(event = "scan_failed", why, "{message}");
        }
    }
}
