//! What an operator sees: the log, the audit log, the metrics and the admin port.
//!
//! Text that a client chose goes into a log line only as a string field, which both formats
//! escape, and never into a metric. docs/operating.md lists every event, and
//! docs/monitoring.md every metric.

pub mod audit;
mod blocked;
mod concerns;
mod count;
mod decisions;
mod grounds;
mod histogram;
mod history;
mod limits;
pub mod log;
pub mod metrics;
pub mod operators;
mod policy;
mod repeats;
pub mod replicas;
pub mod scan;
mod security;
mod start;
mod text;
mod time;
mod traffic;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use audit::Audit;
pub use blocked::abort_command;
pub use concerns::{Concern, Severity};
pub use count::Count;
pub use decisions::aborts::{overtaken, unfenced};
pub use decisions::doubts::{NO_FENCING, NO_FENCING_FIX};
pub use fencepost_core::base::text::{
    count, described, listed, listed_up_to, printable, printable_json, printable_lines, shown,
};
pub use grounds::Grounds;
use history::Journal;
pub use history::{Entry, Event, Retold, Who};
pub use limits::Overrun;
use metrics::Metrics;
use repeats::Repeats;
pub use security::Rejection;
pub use start::announce;
pub use text::wrapped;
pub use time::{Time, roughly, timestamp};

use fencepost_core::base::Partition;
use fencepost_core::hygiene::{Census, Hanging};
use fencepost_core::policy::PolicyHash;

#[derive(Default)]
pub struct Reporter {
    pub metrics: Metrics,
    repeats: Repeats,
    /// Apart from the others, so that what is said of producers cannot crowd out failures.
    storms: Repeats,
    /// And these, which are for the audit log.
    reads: Repeats,
    pub audit: Option<Audit>,
    pub journal: Journal,
    concerns: Mutex<BTreeMap<&'static str, Concern>>,
    /// The last for each reason that a client was turned away.
    rejections: Mutex<BTreeMap<&'static str, (Time, Concern)>>,
    /// By [`Blockage::key`](fencepost_core::hygiene::Blockage::key).
    hanging: Mutex<BTreeMap<(Partition, i64), Hanging>>,
    scan: Mutex<scan::ScanState>,
    certificate_expiries: Mutex<BTreeMap<&'static str, Option<Time>>>,
    last_census: Mutex<Census>,
    said_of_group: Mutex<replicas::Said>,
}

impl Reporter {
    /// `replica` is its name in a group.
    pub fn new(audit: Option<Audit>, replica: Option<Arc<str>>) -> Self {
        Self {
            audit,
            journal: Journal::new(replica),
            ..Self::default()
        }
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    fn audit_event(&self, event: &'static str, policy: PolicyHash, fields: serde_json::Value) {
        if let Some(audit) = &self.audit {
            audit.event(event, policy, fields);
        }
    }
}

/// A log line about a producer. Each says who it is, the rule, why, and what to change.
macro_rules! producer_event {
    ($level:ident, $event:expr, $client:expr, $id:expr, $rule:expr, $policy:expr, $mode:expr, $explanation:expr, $($rest:tt)+) => {
        tracing::$level!(
            event = $event,
            reason = $explanation.reason,
            rule = &*$rule.name,
            mode = $mode.name(),
            transactional_id = $id.map(|id| $crate::observe::shown(id.as_str())).as_deref(),
            principal = &*$crate::observe::shown($client.principal.name()),
            source = %$client.source,
            client_id = &*$crate::observe::shown(&$client.client_id),
            why = &*$explanation.why,
            fix = &*$explanation.fix,
            owner = $rule.owner.as_deref(),
            help = $rule.help.as_deref(),
            policy_hash = %$policy,
            $($rest)+
        )
    };
}
use producer_event;

#[derive(Debug, serde::Serialize)]
pub struct Explanation {
    /// A stable name, for machines.
    pub reason: &'static str,
    pub why: String,
    pub fix: String,
}

impl Explanation {
    fn new(reason: &'static str, why: impl Into<String>, fix: impl Into<String>) -> Self {
        let (why, fix) = (why.into(), fix.into());
        Self { reason, why, fix }
    }
}
