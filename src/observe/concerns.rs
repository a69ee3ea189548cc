//! The proxy's own troubles, for as long as each lasts. `fencepost status` lists them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Reporter, Time, listed_up_to};

const RECENT_REJECTIONS: Duration = Duration::from_secs(60);

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Clients are being harmed.
    Critical,
    Warning,
    Notice,
}

/// Its field names are those of the admin API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Concern {
    pub severity: Severity,
    pub reason: String,
    pub why: String,
    pub fix: String,
}

impl Concern {
    pub fn new(
        severity: Severity,
        reason: &str,
        why: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            severity,
            reason: reason.to_owned(),
            why: why.into(),
            fix: fix.into(),
        }
    }
}

impl Reporter {
    /// In place of any with the same reason.
    pub fn raise(&self, severity: Severity, reason: &'static str, why: String, fix: &str) {
        self.concerns
            .lock()
            .insert(reason, Concern::new(severity, reason, why, fix));
    }

    /// For faults of one kind that come and go apart. It names the first few of those that last.
    pub fn raise_while(
        &self,
        faults: &[String],
        (severity, reason): (Severity, &'static str),
        words: impl FnOnce(String) -> String,
        fix: &str,
    ) {
        match faults {
            [] => self.clear(reason),
            _ => self.raise(severity, reason, words(listed_up_to(3, faults)), fix),
        }
    }

    pub fn clear(&self, reason: &'static str) {
        self.concerns.lock().remove(reason);
    }

    pub fn concerns(&self) -> Vec<Concern> {
        let mut all: Vec<_> = self.concerns.lock().values().cloned().collect();
        let rejections = &mut *self.rejections.lock();
        rejections.retain(|_, (at, _)| Time::now().since(*at) < RECENT_REJECTIONS);
        all.extend(rejections.values().map(|(_, it)| it.clone()));
        all
    }
}
