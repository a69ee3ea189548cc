//! The state topic's format, which is one JSON object in each record. docs/internals/state-topic.md
//! has the rules for changing it.

use std::sync::Arc;

use fencepost_core::findings::GrantedIds;
use fencepost_core::peers::ReplicaId;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::observe::{Concern, ReplicatedEntry};
use crate::overrides::ReplicatedOverride;

pub const VERSION: u32 = 2;

/// The fields that every version has. So a replica of any version is followed until it leaves, and its
/// overrides are taken.
#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub version: u32,
    pub from: ReplicaId,
    /// Numbers the writer's records. A write that is retried may be appended twice.
    pub sequence: u64,
    pub phase: Phase,
    /// The next offset that the writer will read.
    pub read: i64,
    /// The offset that the writer had read to when it last began to send all its state. It is set
    /// once that is finished.
    pub told_all: Option<i64>,
    pub about: About,
    /// Each of these is a [`Note`].
    pub notes: Vec<Box<RawValue>>,
    /// This is a [`Body`] in this version.
    #[serde(default)]
    pub body: Option<Box<RawValue>>,
}

#[derive(Serialize, Deserialize)]
pub struct Body {
    /// This is the first record since its writer joined.
    pub hello: bool,
    /// The topic's end offset when the writer joined. The replica with the lowest is the eldest.
    pub joined: i64,
    /// The writer's clock. Each moment in the messages is a reading of that clock.
    pub uptime_us: u64,
    /// When the writer last had a client, if it has none now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_since_us: Option<u64>,
    /// The replicas that the writer waits for, and for how many milliseconds it has, so that a replica
    /// that joins waits for them too.
    pub missing: Vec<(ReplicaId, Arc<str>, u64)>,
    pub messages: Vec<Box<RawValue>>,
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

/// A replica's description of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct About {
    pub name: Arc<str>,
    pub release: String,
    pub policy: String,
    pub connections: usize,
    /// The addresses that it gives to clients.
    #[serde(default)]
    pub addresses: String,
    /// The age of the oldest open transaction that it knows of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest_open_ms: Option<u64>,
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

/// A record, as far as this release can read it.
pub struct Record {
    pub envelope: Envelope,
    /// The error says why the body cannot be read.
    pub body: Result<Body, String>,
}

/// The error has the writer, if the record is a replica's at all.
pub fn read(bytes: &[u8]) -> Result<Record, (Option<ReplicaId>, String)> {
    #[derive(Deserialize)]
    struct Writer {
        version: u32,
        from: ReplicaId,
    }
    let other_version =
        |version| format!("it has version {version}, and this release reads {VERSION}");
    let mut envelope: Envelope =
        serde_json::from_slice(bytes).map_err(|cause| match serde_json::from_slice(bytes) {
            Ok(Writer {
                version: VERSION,
                from,
            }) => (Some(from), cause.to_string()),
            Ok(Writer { version, from }) => (Some(from), other_version(version)),
            Err(_) => (None, cause.to_string()),
        })?;
    let body = match (envelope.version, envelope.body.take()) {
        (VERSION, body) => serde_json::from_str(body.as_deref().map_or("null", RawValue::get))
            .map_err(|cause| cause.to_string()),
        (version, _) => Err(other_version(version)),
    };
    Ok(Record { envelope, body })
}

/// The record that makes replicas of version 1 send their overrides: that of a stranger who joins and
/// has already left. `joined` is the topic's end offset when this replica joined.
pub fn request_to_version_1(stranger: ReplicaId, joined: i64) -> Vec<u8> {
    let request = serde_json::json!({
        "version": 1, "from": stranger, "sequence": 1, "hello": true, "phase": "left",
        "joined": joined, "read": joined, "missing": [], "gathered": 0, "news": [], "notes": [],
        "about": {"name": "an upgraded replica", "release": "", "policy": "", "connections": 0, "started": 0},
    });
    request.to_string().into()
}

pub fn text(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("every key is a string")
}
