//! The log: one line for each event, on standard error.

mod events;

use std::hash::Hash;

use tracing::warn;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};

use super::RepeatFilter;
use crate::config::{Format, Level};

/// How many lines can wait for a slow reader. Further lines are dropped and counted, so that
/// traffic goes on.
const QUEUED_LINES: usize = 16_384;

/// The state of the log. Lines are written with the `tracing` macros. Code that can write the same
/// line many times a second asks here first.
pub struct Log {
    dropped: ErrorCounter,
    failures: RepeatFilter,
    /// Lines about producers have a filter of their own, so that they cannot crowd out failures.
    producers: RepeatFilter,
}

impl Log {
    /// Installs the process's logger. Dropping the guard writes out the lines that are still
    /// queued.
    pub fn start(format: Format, level: Level) -> (Self, WorkerGuard) {
        let (writer, guard) = NonBlockingBuilder::default()
            .buffered_lines_limit(QUEUED_LINES)
            .lossy(true)
            .finish(std::io::stderr());
        let dropped = writer.error_counter();
        let lines = tracing_subscriber::fmt()
            .with_writer(writer)
            .with_max_level(match level {
                Level::Error => tracing::Level::ERROR,
                Level::Warn => tracing::Level::WARN,
                Level::Info => tracing::Level::INFO,
                Level::Debug => tracing::Level::DEBUG,
                Level::Trace => tracing::Level::TRACE,
            })
            .with_target(false);
        match format {
            Format::Text => lines.init(),
            Format::Json => lines.json().flatten_event(true).init(),
        }
        let log = Self {
            dropped,
            failures: RepeatFilter::default(),
            producers: RepeatFilter::default(),
        };
        (log, guard)
    }

    /// Returns whether to log a failure. Failures with the same `key` are logged once in ten
    /// seconds.
    pub fn allows_failure(&self, key: impl Hash) -> bool {
        self.failures.is_due(key)
    }

    /// Returns whether to log a line about a producer. Lines with the same `key` are logged once in
    /// ten seconds.
    pub fn allows_producer_line(&self, key: impl Hash) -> bool {
        self.producers.is_due(key)
    }

    /// Logs that the key of `[limits]` has been reached, and what follows from that.
    pub fn limit_reached(&self, key: &'static str, limit: usize, consequence: &str) {
        if self.allows_failure(key) {
            let fix = format!("raise limits.{key}");
            warn!(event = "limit_reached", key, limit, fix, "{consequence}");
        }
    }

    /// Returns how many lines were lost because standard error was read too slowly.
    pub fn dropped_lines(&self) -> u64 {
        self.dropped.dropped_lines() as u64
    }
}
