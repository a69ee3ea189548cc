//! Reloads the policy when its files change. If the files are not valid, the last good policy stays
//! in force.

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fencepost_core::Core;
use fencepost_core::policy::{Date, Policy, Source};
use parking_lot::Mutex;
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::policy_events::PolicyEvents;
use crate::config::{Limits, Settings, read_toml_files};
use crate::observe::Observers;

/// How often the files are read. Their contents are compared, since a swapped link or `cp -p`
/// changes no timestamp.
const INTERVAL: Duration = Duration::from_secs(1);

pub struct Reloader {
    /// The policy's file or folder. It is `None` for the built-in policy.
    path: Option<PathBuf>,
    limits: Limits,
    core: Arc<Core>,
    events: PolicyEvents,
    /// What the files held at the last check, and whether that has been acted on.
    last: Option<(Result<Vec<Source>, String>, bool)>,
    rejected: bool,
    /// The day on which the policy's warnings were last logged.
    warned_on: Option<Date>,
}

impl Reloader {
    /// Creates the reloader, and reports the policy that is in force as the first one loaded.
    pub fn new(settings: &Settings, core: Arc<Core>, observers: Arc<Observers>) -> Self {
        let events = PolicyEvents::new(observers, settings);
        events.policy_loaded(&core.policy().get());
        let mut reloader = Self {
            path: settings.policy.clone(),
            limits: settings.limits,
            core,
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
            let check = spawn_blocking(move || {
                let mut reloader = shared.lock();
                reloader.check(asked);
                reloader.warn();
            });
            // A file that makes the check panic must not stop the job, or its revert would never be
            // loaded.
            if let Err(panic) = check.await {
                reloader.lock().reject(None, &panic.to_string());
            }
        }
    }

    /// Checks the files once. Unless SIGHUP `asked` for it, a change is loaded only when two checks
    /// in a row agree, because an editor or `git pull` passes through valid states that nobody
    /// meant.
    fn check(&mut self, asked: bool) {
        let Some(path) = &self.path else { return };
        let reading = read_toml_files(path, &self.limits).map_err(|error| error.to_string());
        let steady = self.last.take().filter(|(last, _)| *last == reading);
        let done = steady.as_ref().is_some_and(|(_, done)| *done);
        let due = asked || steady.is_some() && !done;
        if due {
            self.load(&reading, asked);
        }
        self.last = Some((reading, done || due));
    }

    fn load(&mut self, reading: &Result<Vec<Source>, String>, asked: bool) {
        let compile =
            |sources: &[Source]| Policy::compile_with_limit(sources, self.limits.max_policy_rules);
        let policy = match reading.as_deref().map(compile) {
            Err(why) => return self.reject(None, why),
            Ok(Err(error)) => return self.reject(Some(&error.location()), &error.cause),
            Ok(Ok(policy)) => Arc::new(policy),
        };
        let was_rejected = mem::take(&mut self.rejected);
        let changed = policy.hash != self.core.policy().get().hash;
        // The policy is replaced even if its hash is the same, since its line numbers may have
        // changed.
        self.core.policy().set(Arc::clone(&policy));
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
            .policy_rejected(at, why, self.core.policy().get().hash);
    }

    /// Logs all the warnings of a new policy, and logs those of expired rules again each day.
    fn warn(&mut self) {
        let today = Date::from(SystemTime::now());
        let before = self.warned_on.replace(today.clone());
        if before.as_ref() != Some(&today) {
            let policy = self.core.policy().get();
            self.events
                .policy_warnings(policy.warnings(today), before.is_none());
        }
    }
}
