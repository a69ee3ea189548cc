//! What an operator sees: the log, the audit log, the metrics and the admin port.
//!
//! Text that a client chose goes into a log line only as a string field, which both formats
//! escape, and never into a metric. docs/operating.md lists every event and metric.

mod aborts;
pub mod admin;
pub mod audit;
mod grounds;
pub mod log;
mod metrics;
mod policy;
mod repeats;
mod security;
mod start;
mod traffic;
mod verdicts;

use std::borrow::Cow;

pub use aborts::Ending;
use audit::Audit;
pub use grounds::Grounds;
use metrics::Metrics;
use repeats::Repeats;
pub use security::Rejection;
pub use start::announce;
pub use traffic::Side;

use crate::policy::PolicyHash;

/// Longer text from a client is cut in the log, so that a flood of lines stays small.
const MAX_SHOWN_BYTES: usize = 300;

#[derive(Default)]
pub struct Reporter {
    metrics: Metrics,
    repeats: Repeats,
    /// Apart from the others, so that starts over budget cannot crowd out failures.
    storms: Repeats,
    audit: Option<Audit>,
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

/// With an escape for each character that would break a line, or steer a terminal.
pub fn printable(text: &str) -> String {
    const PLAIN: [char; 3] = ['"', '\'', '\\'];
    let escape = |piece: &str| {
        let body = piece.trim_end_matches(PLAIN);
        format!("{}{}", body.escape_debug(), &piece[body.len()..])
    };
    text.split_inclusive(PLAIN).map(escape).collect()
}

pub fn shown(text: &str) -> Cow<'_, str> {
    match text.char_indices().find(|(at, _)| *at >= MAX_SHOWN_BYTES) {
        Some((at, _)) => format!("{}...", &text[..at]).into(),
        None => text.into(),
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
