//! The proxy's own condition: whether it is ready, whether it can log in, and what is wrong with
//! it.
//!
//! `/readyz` and `fencepost status` read it. Each change of readiness or login is also logged here.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fencepost_core::Event;
use fencepost_core::abort::AbortOutcome;
use fencepost_core::base::HostPort;
use fencepost_core::explain::{UNFENCED_FIX, unfenced};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tracing::{info, warn};

use super::{Time, listed_up_to, truncated};

const RECENT_REJECTIONS: Duration = Duration::from_secs(60);

/// The variants are ordered from worst to mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Clients are being harmed.
    Critical,
    Warning,
    Notice,
}

/// A problem that needs an operator's attention. These field names are keys in the admin API.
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

#[derive(Default)]
pub struct Health {
    /// This is `fencepost watch`, which can do nothing without a login.
    is_watching: bool,
    is_ready: AtomicBool,
    /// This is true while the brokers accept no login of the proxy's own.
    is_locked_out: watch::Sender<bool>,
    /// The concerns that last until they are cleared, by their reason.
    concerns: Mutex<BTreeMap<&'static str, Concern>>,
    /// The last client that was turned away for each reason. These expire by themselves.
    rejections: Mutex<BTreeMap<&'static str, (Time, Concern)>>,
}

impl Health {
    pub fn new(is_watching: bool) -> Self {
        Self {
            is_watching,
            ..Self::default()
        }
    }

    /// Raises a concern if an abort did not fence its producer. No other event changes the proxy's
    /// health.
    pub(super) fn handle(&self, event: &Event) {
        let (id, outcome) = match event {
            Event::Abort(report) => (Some(&report.candidate.id), &report.outcome),
            Event::ManualAbort(report) => (report.id.as_ref(), &report.outcome),
            _ => return,
        };
        if let (Some(id), AbortOutcome::Unfenced { method, state }) = (id, outcome) {
            let (id, what) = (truncated(id.as_str()), unfenced(*method, state));
            let why = format!("at {}, with the id `{id}`, {what}", Time::now());
            self.raise(Severity::Critical, "abort_unfenced", why, UNFENCED_FIX);
        }
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    /// `bootstrap` is `None` for `fencepost watch`, which has no clients.
    pub fn set_ready(&self, bootstrap: Option<&HostPort>) {
        if !self.is_ready.swap(true, Ordering::Relaxed) {
            self.clear("cluster_unreachable");
            match bootstrap {
                Some(bootstrap) => info!(event = "ready", %bootstrap, "ready for clients"),
                None => info!(event = "ready", "watching the cluster"),
            }
        }
    }

    pub fn set_cluster_unreachable(&self, why: &str) {
        self.is_ready.store(false, Ordering::Relaxed);
        let fix = "check the brokers, --upstream, and the network between them and the proxy";
        self.raise(
            Severity::Critical,
            "cluster_unreachable",
            why.to_owned(),
            fix,
        );
        warn!(
            event = "cluster_unreachable",
            why, "waiting for the cluster"
        );
    }

    pub fn set_stopping(&self, connections: usize) {
        self.is_ready.store(false, Ordering::Relaxed);
        info!(event = "stopping", connections, "no longer ready");
    }

    pub fn is_locked_out(&self) -> bool {
        *self.is_locked_out.borrow()
    }

    pub fn set_locked_out(&self, why: &str) {
        self.is_locked_out.send_replace(true);
        let fix =
            "give the proxy a login that the brokers accept, in [login] or with --command-config";
        let (severity, message) = if self.is_watching {
            self.is_ready.store(false, Ordering::Relaxed);
            (
                Severity::Critical,
                "the watcher sees nothing of the cluster",
            )
        } else {
            let message = "clients are relayed and their starts are checked, but the proxy cannot abort \
                transactions, list existing ids or tell a client why its id is refused, and learns of \
                brokers only from clients' traffic";
            (Severity::Warning, message)
        };
        self.raise(severity, "locked_out", format!("{why}: {message}"), fix);
        warn!(event = "locked_out", why, fix, "{message}");
    }

    pub fn set_logged_in(&self) {
        if self.is_locked_out.send_replace(false) {
            self.clear("locked_out");
            info!(
                event = "let_in",
                "the brokers now accept the proxy's own login"
            );
        }
    }

    /// Waits while the proxy is locked out. Background jobs call this before they connect, because
    /// each failed login is a line in a broker's log.
    pub async fn wait_for_login(&self) {
        let mut changes = self.is_locked_out.subscribe();
        // The wait cannot fail, because `self` holds the sender.
        let _ = changes.wait_for(|is_locked_out| !is_locked_out).await;
    }

    /// Adds a concern, which replaces any other with the same reason.
    pub fn raise(&self, severity: Severity, reason: &'static str, why: String, fix: &str) {
        self.concerns
            .lock()
            .insert(reason, Concern::new(severity, reason, why, fix));
    }

    /// Raises one concern for a list of faults, or clears it if the list is empty. `words` gets the
    /// first few faults, and returns the concern's text.
    pub fn raise_while(
        &self,
        faults: &[String],
        severity: Severity,
        reason: &'static str,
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
        all.extend(rejections.values().map(|(_, concern)| concern.clone()));
        all
    }

    /// Adds a concern about a client that was turned away. It is listed for one minute.
    pub fn note_rejection(&self, reason: &'static str, concern: Concern) {
        self.rejections
            .lock()
            .insert(reason, (Time::now(), concern));
    }
}
