//! The words for each event: why it happened, and what to change. The log, the admin API, the
//! commands and a client's own error all use these.

mod aborts;
mod findings;
mod late;
mod producers;
mod recognition;
mod skips;
mod violations;

pub use aborts::{UNFENCED_FIX, manual_outcome, overtaken, unfenced};
pub(crate) use aborts::{abort, dry_run, manual_abort};
pub use findings::finding;
pub(crate) use late::late_request;
pub use producers::{expired, fencing_cause};
pub(crate) use producers::{started, takeover};
pub use recognition::Recognised;
use serde::Serialize;
pub(crate) use skips::timeout_not_lowered;
pub use skips::{NO_FENCING, NO_FENCING_FIX};
pub use violations::ViolationAdvice;

#[derive(Clone, Debug, Default, Serialize)]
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
