//! The log: one line for each event, on standard error.

use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};

use crate::config::{Format, Level};

/// Lines wait here for a slow reader. Past this they are dropped and counted, and traffic goes on.
const QUEUED_LINES: usize = 16_384;

/// Writes out the queued lines when it is dropped.
pub struct Log {
    pub dropped: ErrorCounter,
    _writer: WorkerGuard,
}

impl Log {
    pub fn start(format: Format, level: Level) -> Self {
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
        Self {
            dropped,
            _writer: guard,
        }
    }
}
