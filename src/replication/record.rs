//! The state topic's format: one JSON object to a record. docs/replicas.md has its rules for change.

use std::sync::Arc;

use fencepost_core::hygiene::Granted;
use fencepost_core::hygiene::sharing::Incarnation;
use fencepost_core::hygiene::sharing::news::{Age, News};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::observe::{Concern, Retold};
use crate::overrides::Change;

pub const VERSION: u32 = 1;

/// What every version has.
#[derive(Deserialize)]
struct Envelope {
    version: u32,
    from: Incarnation,
}

/// Its news is written as text that is ready, and read as [`News`].
#[derive(Serialize, Deserialize)]
pub struct Record<N> {
    pub version: u32,
    pub from: Incarnation,
    /// Counts its writer's records. A write that is tried again may land twice.
    pub sequence: u64,
    /// It is the first since its writer joined.
    pub hello: bool,
    pub phase: Phase,
    /// Where the log ended when it joined. The least is the eldest.
    pub joined: i64,
    /// The next offset that it will read.
    pub read: i64,
    /// It has missed something, and wants everything told again, from this offset or later.
    pub needs: Option<i64>,
    /// Where it had read to when it last began to tell everything. It has finished.
    pub told_all: Option<i64>,
    pub trouble: Option<Age>,
    /// Those that it waits for, and since when, so that one that joins will too.
    pub missing: Vec<(Incarnation, Arc<str>, Age)>,
    pub about: About,
    /// The ages in its news are as of then.
    pub gathered: Age,
    pub news: Vec<N>,
    /// Each is a [`Note`].
    pub notes: Vec<Box<RawValue>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// It has yet to hear all that the others know.
    Joining,
    Serving,
    Stopping,
    Left,
}

/// For people.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct About {
    pub name: Arc<str>,
    pub release: String,
    pub policy: String,
    pub connections: usize,
    pub started: Age,
}

/// What bears on no evidence.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Entry(Box<Retold>),
    Override(Change),
    Granted(Granted),
    /// All of its writer's own.
    Concerns(Vec<Concern>),
}

impl Note {
    /// Returns whether a note from the topic is an override, without building the note.
    pub fn is_override(note: &RawValue) -> bool {
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Tag {
            Override(IgnoredAny),
        }
        serde_json::from_str::<Tag>(note.get()).is_ok()
    }
}

pub struct Unreadable {
    /// If it is a replica's.
    pub from: Option<Incarnation>,
    pub why: String,
}

pub fn read(bytes: &[u8]) -> Result<Record<News>, Unreadable> {
    let cause = match serde_json::from_slice::<Record<News>>(bytes) {
        Ok(record) if record.version == VERSION => return Ok(record),
        answer => answer.err().map(|it| it.to_string()).unwrap_or_default(),
    };
    let envelope = serde_json::from_slice::<Envelope>(bytes).ok();
    let why = match envelope.as_ref().map(|it| it.version) {
        None | Some(VERSION) => cause,
        Some(other) => format!("it has version {other}, and this release reads {VERSION}"),
    };
    let from = envelope.map(|it| it.from);
    Err(Unreadable { from, why })
}

pub fn text(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("every key is a string")
}
