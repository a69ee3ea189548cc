//! Keeps the policy in force the same as its files, while those hold a valid one.

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fencepost_core::hygiene::Ledger;
use fencepost_core::policy::{Date, Policy, Source};
use parking_lot::Mutex;
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::policy_events::PolicyEvents;
use crate::config::{Limits, Settings, read_toml_files};
use crate::observe::Observers;

/// Contents and not times are compared, since a swapped link or `cp -p` changes no time.
const INTERVAL: Duration = Duration::from_secs(1);

pub struct Reloader {
    /// `None` for the built-in policy.
    path: Option<PathBuf>,
    limits: Limits,
    ledger: Arc<Ledger>,
    events: PolicyEvents,
    /// What the files held at the last look, and whether that has been acted on.
    last: Option<(Result<Vec<Source>, String>, bool)>,
    rejected: bool,
    /// When the policy's warnings were last given.
    warned_on: Option<Date>,
}

impl Reloader {
    /// Reports the ledger's policy as the first.
    pub fn new(settings: &Settings, ledger: Arc<Ledger>, observers: Arc<Observers>) -> Self {
        let events = PolicyEvents::new(observers, settings);
        events.policy_loaded(&ledger.policy());
        let mut reloader = Self {
            path: settings.policy.clone(),
            limits: settings.limits,
            ledger,
            events,
            last: None,
            rejected: false,
            warned_on: None,
        };
        reloader.warn();
        reloader
    }

    pub async fn run(self, mut hangup: Signal) {
        let reloader = Arc::new(Mutex::new(self));
        loop {
            let asked = timeout(INTERVAL, hangup.recv()).await.is_ok();
            let shared = Arc::clone(&reloader);
            let look = spawn_blocking(move || {
                let mut reloader = shared.lock();
                reloader.look(asked);
                reloader.warn();
            });
            // Whatever a file did to this look, its revert must still be taken up.
            if let Err(panic) = look.await {
                reloader.lock().reject(None, &panic.to_string());
            }
        }
    }

    /// Unless `asked`, it acts only on what two looks in a row agree on: an editor or `git pull`
    /// passes through states that are valid, and that nobody meant.
    fn look(&mut self, asked: bool) {
        let Some(path) = &self.path else { return };
        let reading = read_toml_files(path, &self.limits).map_err(|error| error.to_string());
        let steady = self.last.take().filter(|(last, _)| *last == reading);
        let done = steady.as_ref().is_some_and(|(_, done)| *done);
        let due = asked || steady.is_some() && !done;
        if due {
            self.take_up(&reading, asked);
        }
        self.last = Some((reading, done || due));
    }

    fn take_up(&mut self, reading: &Result<Vec<Source>, String>, asked: bool) {
        let compile =
            |sources: &[Source]| Policy::compile_within(sources, self.limits.max_policy_rules);
        let policy = match reading.as_deref().map(compile) {
            Err(why) => return self.reject(None, why),
            Ok(Err(error)) => return self.reject(Some(&error.location()), &error.cause),
            Ok(Ok(policy)) => Arc::new(policy),
        };
        let was_rejected = mem::take(&mut self.rejected);
        let changed = policy.hash != self.ledger.policy().hash;
        // Even with the same hash, since its lines may have moved.
        self.ledger.set_policy(Arc::clone(&policy));
        if changed {
            self.events.policy_loaded(&policy);
            self.warned_on = None;
        } else if asked || was_rejected {
            self.events.policy_unchanged(policy.hash);
        }
    }

    fn reject(&mut self, at: Option<&str>, why: &str) {
        self.rejected = true;
        self.events
            .policy_rejected(at, why, self.ledger.policy().hash);
    }

    /// Gives all the warnings of a new policy, and those of expired exceptions again each day.
    fn warn(&mut self) {
        let today = Date::from(SystemTime::now());
        let before = self.warned_on.replace(today.clone());
        if before.as_ref() != Some(&today) {
            let policy = self.ledger.policy();
            self.events
                .policy_warnings(policy.warnings(today), before.is_none());
        }
    }
}
