//! What an operator sees: the log, the metrics, the audit log, the history and the proxy's health.
//!
//! Text that a client chose goes into a log line only as a string field, which both formats escape,
//! and never into a metric. docs/reference/events.md lists every event.

pub mod audit;
mod count;
mod health;
mod history;
mod log;
pub mod metrics;
mod repeats;
mod text;
mod time;

pub use audit::AuditLog;
pub use count::Count;
use fencepost_core::Event;
use fencepost_core::base::Moment;
pub use fencepost_core::base::text::{
    count, listed, listed_up_to, plainly, printable, printable_json, printable_lines, truncated,
};
pub use fencepost_core::explain::{
    Explanation, NO_FENCING, NO_FENCING_FIX, Recognised, ViolationAdvice, manual_outcome,
};
pub use health::{Concern, Health, Severity};
pub use history::{ClientInfo, History, HistoryEntry, HistoryEvent, ReplicatedEntry};
pub use log::Log;
pub use metrics::Metrics;
pub use repeats::RepeatFilter;
pub use text::{abort_command, shell_word, wrapped};
pub use time::{Time, roughly, timestamp};

/// The five places that an event can go. Each owns its state, and none of them calls another.
pub struct Observers {
    pub log: Log,
    pub metrics: Metrics,
    pub audit: AuditLog,
    pub history: History,
    pub health: Health,
}

impl Observers {
    /// Gives one of the core's events to each observer. Each has a `handle` method that matches on
    /// it.
    pub fn handle(&self, event: &Event, now: Moment) {
        let words = event.explain(|moment| Time::of(moment, now).to_string());
        let is_first_in_a_while = self.history.handle(event, &words);
        // A finding is found again for as long as the fault lasts, and only its reminders are
        // counted.
        if let Event::Finding(subject, finding) = event {
            let key = (finding.name(), &subject.client, &subject.id);
            if !is_first_in_a_while || !self.log.allows_producer_line(key) {
                return;
            }
        }
        self.metrics.handle(event, &words);
        self.health.handle(event);
        self.audit.handle(event, &words, now);
        self.log.handle(event, &words);
    }
}
