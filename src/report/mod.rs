//! What an operator sees: the log, the audit log, the metrics and the admin port.
//!
//! Text that a client chose goes into a log line only as a string field, which both formats
//! escape, and never into a metric. docs/operating.md lists every event and metric.

mod aborts;
pub mod admin;
mod admin_port;
pub mod audit;
mod blocked;
mod doubts;
mod grounds;
mod limits;
pub mod log;
mod metrics;
mod policy;
mod repeats;
mod security;
mod start;
mod text;
mod traffic;
mod verdicts;

use std::sync::Mutex;

pub use aborts::overtaken;
pub use admin_port::AdminPort;
use audit::Audit;
pub use blocked::timestamp;
pub use grounds::Grounds;
pub use limits::Overrun;
use metrics::Metrics;
use repeats::Repeats;
pub use security::Rejection;
pub use start::announce;
pub use text::{listed, printable, printable_json, shown};
pub use traffic::Side;

use crate::hygiene::Census;
use crate::policy::PolicyHash;

#[derive(Default)]
pub struct Reporter {
    metrics: Metrics,
    repeats: Repeats,
    /// Apart from the others, so that starts over budget cannot crowd out failures.
    storms: Repeats,
    audit: Option<Audit>,
    last_census: Mutex<Census>,
}

impl Reporter {
    pub fn new(audit: Option<Audit>) -> Self {
        Self {
            audit,
            ..Self::default()
        }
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
            transactional_id = $id.map(|id| $crate::report::shown(id.as_str())).as_deref(),
            principal = &*$crate::report::shown($client.principal.name()),
            source = %$client.source,
            client_id = &*$crate::report::shown(&$client.client_id),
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
