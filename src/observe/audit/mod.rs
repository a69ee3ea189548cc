//! The audit log: one JSON line for each producer's start, straggler, and act of an operator.
//!
//! Connections only add to a bounded batch in memory, where repeats are folded. A thread of its own
//! writes that out, so no disk can hold traffic up.

mod batch;
mod file;
mod reader;
pub mod record;
#[cfg(test)]
mod tests;

use std::io;
use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, SystemTime};

use fencepost_core::base::{Moment, Outcome};
use fencepost_core::hygiene::Application;
use fencepost_core::policy::PolicyHash;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tracing::{error, info};

use batch::{Batch, Entry, Starts};
use file::LogFile;

pub use reader::{AuditReadError, AuditRecords};

/// Also how long repeats are folded for, which a replay of a rate per second needs to be short.
const INTERVAL: Duration = Duration::from_secs(1);
/// How long a start or a stop waits for the disk.
const PATIENCE: Duration = Duration::from_secs(2);

/// The audit log. The default one has no file, and discards what it is given.
#[derive(Default)]
pub struct AuditLog {
    writer: Option<Writer>,
}

/// The handle to the thread that writes the file.
struct Writer {
    shared: Arc<Shared>,
    /// Asks the thread to write now. It answers by dropping what it is sent.
    flush: Sender<Sender<()>>,
}

#[derive(Default)]
struct Shared {
    batch: Mutex<Batch>,
    dropped: AtomicU64,
}

impl AuditLog {
    /// Fails if the file cannot be opened. One that is slow to open is not waited for.
    pub fn open(path: &Path) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let ((flush, flushes), (opened, opening)) = (mpsc::channel(), mpsc::channel());
        let (mut file, theirs) = (LogFile::new(path), Arc::clone(&shared));
        thread::Builder::new().name("audit".into()).spawn(move || {
            let _ = opened.send(file.open().map(drop));
            write_batches(file, &theirs, &flushes);
        })?;
        opening.recv_timeout(PATIENCE).unwrap_or(Ok(()))?;
        Ok(Self {
            writer: Some(Writer { shared, flush }),
        })
    }

    pub fn start(&self, application: &Application, outcome: Option<Outcome>, now: Moment) {
        self.add(|| {
            let arrived = SystemTime::now() - now.since(application.arrived_at());
            Entry::Starts(Starts::new(application, outcome, arrived))
        });
    }

    /// `fields` is an object.
    pub fn event(&self, event: &'static str, policy: PolicyHash, fields: Value) {
        self.add(|| Entry::event(event, policy, fields));
    }

    /// Events that are not in the file, for a full batch or a failed write.
    pub fn dropped(&self) -> u64 {
        self.writer
            .as_ref()
            .map_or(0, |writer| writer.shared.dropped.load(Relaxed))
    }

    /// Writes what is waiting, unless the disk is too slow.
    pub fn flush(&self) {
        let (done, waiting) = mpsc::channel();
        if let Some(writer) = &self.writer
            && writer.flush.send(done).is_ok()
        {
            let _ = waiting.recv_timeout(PATIENCE);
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
    // How many of the dropped events the file knows of.
    let (mut confessed, mut fault, mut policy) = (0, None, PolicyHash::default());
    loop {
        let request = flushes.recv_timeout(INTERVAL);
        let mut entries = mem::take(&mut *shared.batch.lock()).into_entries();
        policy = entries.last().map_or(policy, Entry::policy);
        let missing = shared.dropped.load(Relaxed) - confessed;
        if missing > 0 {
            let notice = Entry::event(record::DROPPED, policy, json!({"count": missing}));
            entries.insert(0, notice);
        }
        if !entries.is_empty() {
            let (written, error) = file.append(entries.iter().map(Entry::line));
            confessed += if written > 0 { missing } else { 0 };
            let lost = entries.iter().skip(written.max(usize::from(missing > 0)));
            let lost = lost.map(Entry::count).sum();
            shared.dropped.fetch_add(lost, Relaxed);
            note_fault(&mut fault, error.map(|error| error.to_string()));
        }
        if matches!(request, Err(RecvTimeoutError::Disconnected)) {
            return;
        }
    }
}

fn note_fault(before: &mut Option<String>, now: Option<String>) {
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
