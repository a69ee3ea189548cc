//! What an operator sees: the log, the metrics, the audit log, the history and the proxy's health.
//!
//! Text that a client chose goes into a log line only as a string field, which both formats escape,
//! and never into a metric. docs/reference/events.md lists every event.

pub mod audit;
mod count;
mod decisions;
mod grounds;
mod health;
mod history;
mod log;
pub mod metrics;
mod repeats;
mod text;
mod time;

pub use audit::AuditLog;
pub use count::Count;
pub use decisions::Decisions;
pub use decisions::aborts::{overtaken, unfenced};
pub use decisions::doubts::{NO_FENCING, NO_FENCING_FIX};
pub use fencepost_core::base::text::{
    count, described, listed, listed_up_to, printable, printable_json, printable_lines, shown,
};
pub use grounds::Grounds;
pub use health::{Concern, Health, Severity};
pub use history::{ClientInfo, History, HistoryEntry, HistoryEvent, ReplicatedEntry};
pub use log::Log;
pub use metrics::Metrics;
pub use repeats::RepeatFilter;
pub use text::{abort_command, wrapped};
pub use time::{Time, roughly, timestamp};

/// The five places that an event can go. Each owns its state, and none of them calls another.
pub struct Observers {
    pub log: Log,
    pub metrics: Metrics,
    pub audit: AuditLog,
    pub history: History,
    pub health: Health,
}

/// Writes a log line about a producer. Every such line names the client and its rule, and says why
/// it happened and what to change.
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
    /// A stable name for scripts and alerts to match on.
    pub reason: &'static str,
    pub why: String,
    pub fix: String,
}

impl Explanation {
    pub fn new(reason: &'static str, why: impl Into<String>, fix: impl Into<String>) -> Self {
        let (why, fix) = (why.into(), fix.into());
        Self { reason, why, fix }
    }
}
