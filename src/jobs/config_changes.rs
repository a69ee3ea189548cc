//! Reports a config that has changed since the start, since only a restart applies it.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tracing::warn;

use crate::config::{ConfigError, Revision};
use crate::observe::{Observers, Severity, listed_up_to};

const INTERVAL: Duration = Duration::from_secs(2);
const REASON: &str = "config_changed";

/// Each change is logged once, and again on SIGHUP.
pub async fn report_config_changes(
    started_with: Revision,
    observers: Arc<Observers>,
    mut hangup: Signal,
) {
    let (started_with, mut logged) = (Arc::new(started_with), String::new());
    loop {
        let was_asked = timeout(INTERVAL, hangup.recv()).await.is_ok();
        let revision = Arc::clone(&started_with);
        let Ok(changes) = spawn_blocking(move || revision.changes()).await else {
            continue;
        };
        let (why, fix) = match changes {
            Ok(changes) if changes.is_empty() => {
                observers.health.clear(REASON);
                logged.clear();
                continue;
            }
            Ok(changes) => (
                format!(
                    "the config has changed, and is not in force: {}",
                    listed_up_to(10, &changes)
                ),
                "restart fencepost to apply it, or put the old config back",
            ),
            Err(error) => (
                format!(
                    "the config has changed, and a restart would fail: {}",
                    in_a_line(&error)
                ),
                "mend it, and try it with `fencepost config check` before a restart",
            ),
        };
        if was_asked || why != logged {
            warn!(
                event = REASON,
                why, fix, "the running config is not the one on disk"
            );
            logged.clone_from(&why);
        }
        observers.health.raise(Severity::Warning, REASON, why, fix);
    }
}

fn in_a_line(error: &ConfigError) -> String {
    match error {
        ConfigError::Invalid(fault) => format!("{}: {}", fault.location(), fault.cause),
        other => other.to_string(),
    }
}
