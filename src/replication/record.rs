//! The state topic's format, which is one JSON object in each record. docs/internals/state-topic.md
//! has the rules for changing it.

use std::sync::Arc;

use fencepost_core::findings::GrantedIds;
use fencepost_core::peers::ReplicaId;
use fencepost_core::peers::message::{Age, Message};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::observe::{Concern, ReplicatedEntry};
use crate::overrides::ReplicatedOverride;

pub const VERSION: u32 = 1;

/// The fields that every version of a record has.
#[derive(Deserialize)]
struct Envelope {
    version: u32,
    from: ReplicaId,
}

/// One record. `N` is ready-made JSON when the record is written, and [`Message`] when it is read.
#[derive(Serialize, Deserialize)]
pub struct Record<N> {
    pub version: u32,
    pub from: ReplicaId,
    /// Numbers the writer's records. A write that is retried may be appended twice.
    pub sequence: u64,
    /// This is the first record since its writer joined.
    pub hello: bool,
    pub phase: Phase,
    /// The topic's end offset when the writer joined. The replica with the lowest is the eldest.
    pub joined: i64,
    /// The next offset that the writer will read.
    pub read: i64,
    /// The writer has missed something, and asks for all the state to be sent again, at this
    /// offset or later.
    pub needs: Option<i64>,
    /// The offset that the writer had read to when it last began to send all its state. It is set
    /// once that is finished.
    #[serde(rename = "told_all")]
    pub exported_all: Option<i64>,
    /// When the writer last had a stall or a disruption, for which no producer may be blamed.
    #[serde(rename = "trouble")]
    pub disrupted: Option<Age>,
    /// The replicas that the writer waits for, and since when, so that a replica that joins waits
    /// for them too.
    pub missing: Vec<(ReplicaId, Arc<str>, Age)>,
    pub about: About,
    /// The ages in `messages` are relative to this time.
    pub gathered: Age,
    #[serde(rename = "news")]
    pub messages: Vec<N>,
    /// Each of these is a [`Note`].
    pub notes: Vec<Box<RawValue>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The replica does not have all the others' state yet.
    Joining,
    Serving,
    Stopping,
    Left,
}

/// A replica's description of itself, which is shown to operators.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct About {
    pub name: Arc<str>,
    pub release: String,
    pub policy: String,
    pub connections: usize,
    pub started: Age,
}

/// Replicated state that no verdict's evidence depends on.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Entry(Box<ReplicatedEntry>),
    Override(ReplicatedOverride),
    Granted(GrantedIds),
    /// All of the writer's own concerns, which replace its earlier ones.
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
    /// The writer, if the record is a replica's at all.
    pub from: Option<ReplicaId>,
    pub why: String,
}

pub fn read(bytes: &[u8]) -> Result<Record<Message>, Unreadable> {
    let cause = match serde_json::from_slice::<Record<Message>>(bytes) {
        Ok(record) if record.version == VERSION => return Ok(record),
        answer => answer
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default(),
    };
    let envelope = serde_json::from_slice::<Envelope>(bytes).ok();
    let why = match envelope.as_ref().map(|envelope| envelope.version) {
        None | Some(VERSION) => cause,
        Some(other) => format!("it has version {other}, and this release reads {VERSION}"),
    };
    let from = envelope.map(|envelope| envelope.from);
    Err(Unreadable { from, why })
}

pub fn text(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("every key is a string")
}
