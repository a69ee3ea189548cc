//! The audit log: one JSON line for each InitProducerId, each straggler and each action of an
//! operator.
//!
//! Connections only add to a bounded batch in memory, where repeats are folded. A separate thread
//! writes the batch out, so a slow disk cannot delay traffic.

mod batch;
mod events;
mod file;
mod reader;
pub mod record;
mod starts;
#[cfg(test)]
mod tests;
mod texts;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{io, mem, thread};

use batch::{Batch, Entry};
use fencepost_core::policy::PolicyHash;
use file::LogFile;
use parking_lot::Mutex;
pub use reader::{AuditReadError, AuditRecords, RecordedFinding};
use serde_json::{Value, json};
pub use starts::{Start, Starts};
use tracing::{error, info};

/// How often the batch is written, and so how long repeats are folded for. It must be short, so
/// that `policy replay` can check a rate per second.
const INTERVAL: Duration = Duration::from_secs(1);
/// How long the proxy waits for the disk when it starts or stops.
const DISK_TIMEOUT: Duration = Duration::from_secs(2);

/// The audit log. The default one has no file, and discards what it is given.
#[derive(Default)]
pub struct AuditLog {
    writer: Option<Writer>,
}

/// The handle to the thread that writes the file.
struct Writer {
    shared: Arc<Shared>,
    /// Asks the thread to write now. The thread confirms by dropping the sender that it receives.
    flush: Sender<Sender<()>>,
}

#[derive(Default)]
struct Shared {
    batch: Mutex<Batch>,
    dropped: AtomicU64,
}

impl AuditLog {
    /// Opens the file and starts the writer thread. If opening takes longer than [`DISK_TIMEOUT`],
    /// this returns without waiting for the result.
    pub fn open(path: &Path) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let ((flush, flushes), (opened, opening)) = (mpsc::channel(), mpsc::channel());
        let (mut file, for_thread) = (LogFile::new(path), Arc::clone(&shared));
        thread::Builder::new().name("audit".into()).spawn(move || {
            let _ = opened.send(file.open().map(drop));
            write_batches(file, &for_thread, &flushes);
        })?;
        opening.recv_timeout(DISK_TIMEOUT).unwrap_or(Ok(()))?;
        Ok(Self {
            writer: Some(Writer { shared, flush }),
        })
    }

    /// Records an event. `fields` must be a JSON object.
    pub fn event(&self, event: &'static str, policy: PolicyHash, fields: Value) {
        self.add(|| Entry::event(event, policy, fields));
    }

    /// Returns how many events were lost to a full batch or a failed write.
    pub fn dropped(&self) -> u64 {
        self.writer
            .as_ref()
            .map_or(0, |writer| writer.shared.dropped.load(Relaxed))
    }

    /// Writes out the waiting records, and waits at most [`DISK_TIMEOUT`] for that.
    pub fn flush(&self) {
        let (done, waiting) = mpsc::channel();
        if let Some(writer) = &self.writer
            && writer.flush.send(done).is_ok()
        {
            let _ = waiting.recv_timeout(DISK_TIMEOUT);
        }
    }

    fn add(&self, entry: impl FnOnce() -> Entry) {
        let Some(Writer { shared, .. }) = &self.writer else {
            return;
        };
        let entry = entry();
        if !shared.batch.lock().add(entry) {
            shared.dropped.fetch_add(1, Relaxed);
        }
    }
}

fn write_batches(mut file: LogFile, shared: &Shared, flushes: &Receiver<Sender<()>>) {
    // `reported_drops` counts the dropped events that a `dropped` line in the file already accounts
    // for.
    let (mut reported_drops, mut fault, mut policy) = (0, None, PolicyHash::default());
    loop {
        let request = flushes.recv_timeout(INTERVAL);
        let mut entries = mem::take(&mut *shared.batch.lock()).into_entries();
        policy = entries.last().map_or(policy, Entry::policy);
        let missing = shared.dropped.load(Relaxed) - reported_drops;
        if missing > 0 {
            let notice = Entry::event(record::DROPPED, policy, json!({"count": missing}));
            entries.insert(0, notice);
        }
        if !entries.is_empty() {
            let (written, error) = file.append(entries.iter().map(Entry::line));
            reported_drops += if written > 0 { missing } else { 0 };
            let lost = entries.iter().skip(written.max(usize::from(missing > 0)));
            let lost = lost.map(Entry::count).sum();
            shared.dropped.fetch_add(lost, Relaxed);
            log_write_error(&mut fault, error.map(|error| error.to_string()));
        }
        if matches!(request, Err(RecvTimeoutError::Disconnected)) {
            return;
        }
    }
}

fn log_write_error(before: &mut Option<String>, now: Option<String>) {
    match &now {
        _ if now == *before => {}
        Some(why) => error!(
            event = "audit_failed",
            why, "cannot write the audit log: its records are dropped and counted"
        ),
        None => info!(event = "audit_resumed", "the audit log is written again"),
    }
    *before = now;
}
