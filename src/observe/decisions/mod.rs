//! Reports the decisions of the core.

pub mod aborts;
pub mod doubts;
mod findings;
mod holders;
mod verdicts;

use std::sync::Arc;

use crate::observe::Observers;

/// Passes each decision of the core to the log, the metrics, the audit log and the history.
pub struct Decisions {
    observers: Arc<Observers>,
}

impl Decisions {
    pub fn new(observers: Arc<Observers>) -> Self {
        Self { observers }
    }
}
