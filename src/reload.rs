//! Keeps the policy in force the same as its files, while those hold a valid one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::config::read_toml_files;
use crate::hygiene::Ledger;
use crate::policy::{Date, Policy, Source};
use crate::report::Reporter;

/// Contents and not times are compared, since a swapped link or `cp -p` changes no time.
const INTERVAL: Duration = Duration::from_secs(1);

pub struct Reloader {
    /// `None` for the built-in policy.
    path: Option<PathBuf>,
    ledger: Arc<Ledger>,
    reporter: Arc<Reporter>,
    behind_balancer: bool,
    /// What the files held at the last look, and whether that has been acted on.
    last: Option<(Result<Vec<Source>, String>, bool)>,
    rejected: bool,
    /// When the policy's warnings were last given.
    warned_on: Option<Date>,
}

impl Reloader {
    /// Reports the ledger's policy as the first.
    pub fn new(
        path: Option<PathBuf>,
        ledger: Arc<Ledger>,
        reporter: Arc<Reporter>,
        behind_balancer: bool,
    ) -> Self {
        reporter.policy_loaded(&ledger.policy(), behind_balancer);
        let mut reloader = Self {
            path,
            ledger,
            reporter,
            behind_balancer,
            last: None,
            rejected: false,
            warned_on: None,
        };
        reloader.warn();
        reloader
    }

    pub async fn run(mut self, mut hangup: Signal) {
        loop {
            let asked = timeout(INTERVAL, hangup.recv()).await.is_ok();
            let look = spawn_blocking(move || {
                self.look(asked);
                self.warn();
                self
            });
            let Ok(reloader) = look.await else { return };
            self = reloader;
        }
    }

    /// Unless `asked`, it acts only on what two looks in a row agree on: an editor or `git pull`
    /// passes through states that are valid, and that nobody meant.
    fn look(&mut self, asked: bool) {
        let Some(path) = &self.path else { return };
        let reading = read_toml_files(path).map_err(|error| error.to_string());
        let steady = self.last.take().filter(|(last, _)| *last == reading);
        let done = steady.as_ref().is_some_and(|(_, done)| *done);
        let due = asked || steady.is_some() && !done;
        if due {
            self.take_up(&reading, asked);
        }
        self.last = Some((reading, done || due));
    }

    fn take_up(&mut self, reading: &Result<Vec<Source>, String>, asked: bool) {
        let (reporter, in_force) = (&self.reporter, self.ledger.policy().hash);
        let compiled = reading.as_deref().map(Policy::compile);
        let rejected = !matches!(compiled, Ok(Ok(_)));
        match compiled {
            Err(why) => reporter.policy_rejected(None, why, in_force),
            Ok(Err(error)) => {
                reporter.policy_rejected(Some(&error.location()), &error.cause, in_force);
            }
            Ok(Ok(policy)) if policy.hash != in_force => {
                let policy = Arc::new(policy);
                self.ledger.set_policy(Arc::clone(&policy));
                reporter.policy_loaded(&policy, self.behind_balancer);
                self.warned_on = None;
            }
            Ok(Ok(_)) if asked || self.rejected => reporter.policy_unchanged(in_force),
            Ok(Ok(_)) => {}
        }
        self.rejected = rejected;
    }

    /// Gives all the warnings of a new policy, and those of expired exceptions again each day.
    fn warn(&mut self) {
        let today = Date::from(SystemTime::now());
        let before = self.warned_on.replace(today.clone());
        if before.as_ref() != Some(&today) {
            let policy = self.ledger.policy();
            (self.reporter).policy_warnings(policy.warnings(today), before.is_none());
        }
    }
}
