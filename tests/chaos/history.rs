//! What a run writes down: what clients asked and were told, and what was done to them.
//!
//! Times are milliseconds of the machine's clock, which brokers and replicas share.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::schedule::Fault;

pub const HISTORY: &str = "history.jsonl";
/// The topic, as read from the brokers at the end.
pub const LOG: &str = "topic.jsonl";

pub fn replica_log(replica: usize) -> String {
    format!("replica-{replica}.jsonl")
}

pub type Millis = u64;

pub fn now() -> Millis {
    millis(SystemTime::now())
}

pub fn millis(time: SystemTime) -> Millis {
    time.duration_since(UNIX_EPOCH).unwrap().as_millis() as Millis
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    pub from: Millis,
    pub to: Millis,
}

impl Span {
    pub fn since(from: Millis) -> Self {
        Self { from, to: now() }
    }

    pub fn meets(self, other: Self) -> bool {
        self.from <= other.to && other.from <= self.to
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub seed: u64,
    pub transaction_version: u8,
    pub proxied: bool,
}

impl Setup {
    pub fn name(self) -> String {
        let route = if self.proxied { "proxied" } else { "direct" };
        format!(
            "seed-{}-version-{}-{route}",
            self.seed, self.transaction_version
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Commit,
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Committed,
    /// No commit was asked for.
    Aborted,
    /// A commit was asked for, and not confirmed.
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transaction {
    pub producer: String,
    /// It rises with each of the producer's transactions.
    pub number: u64,
    pub span: Span,
    /// Every value that was given to the library, in order. No two in a run are the same.
    pub values: Vec<String>,
    pub asked: Option<(End, Millis)>,
    pub outcome: Outcome,
    pub error: Option<String>,
}

/// A copy's value ends in this and the value that it was made from.
pub const COPY_OF: char = '<';

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seen {
    pub partition: i32,
    pub offset: i64,
    pub value: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Setup(Setup),
    /// From when a producer gave up its last instance until a new one was initialised.
    Start {
        producer: String,
        span: Span,
    },
    Transaction(Transaction),
    Read {
        reader: String,
        records: Vec<Seen>,
    },
    /// Until it was healed.
    Fault {
        fault: Fault,
        span: Span,
    },
    /// The machine kept the harness itself from running.
    Stall {
        span: Span,
    },
}

pub struct History(Mutex<File>);

impl History {
    pub fn create(folder: &Path) -> Self {
        Self(Mutex::new(File::create(folder.join(HISTORY)).unwrap()))
    }

    pub fn add(&self, event: &Event) {
        let line = line(event);
        self.0.lock().unwrap().write_all(line.as_bytes()).unwrap();
    }
}

fn line(item: &impl Serialize) -> String {
    serde_json::to_string(item).unwrap() + "\n"
}

pub fn save<T: Serialize>(file: &Path, items: &[T]) {
    fs::write(file, items.iter().map(line).collect::<String>()).unwrap();
}

pub fn read(file: &Path) -> String {
    let text = fs::read_to_string(file);
    text.unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display()))
}

pub fn load<T: DeserializeOwned>(file: &Path) -> Vec<T> {
    let parse = |line: &str| serde_json::from_str(line).expect(line);
    read(file).lines().map(parse).collect()
}
