//! What has recently happened to each producer, for `fencepost why` and the admin API.
//!
//! Repeats of an entry are folded into the latest one. Each kind of entry has its own table, so
//! that a flood of starts or refusals does not evict an abort.

mod events;
mod replication;

use std::cmp::Reverse;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fencepost_core::base::{Identity, LruTable, TransactionalId};
use fencepost_core::policy::{Mode, Rule};
use fencepost_core::shape;
pub use replication::ReplicatedEntry;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{Explanation, Time, truncated};

/// A finding that persists is logged again after this long.
const REMINDER: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HistoryEvent {
    Start,
    Takeover,
    Fenced,
    Refusal,
    Delay,
    Clamp,
    LateRequest,
    Abort,
    Spared,
    Finding,
}

impl HistoryEvent {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A client, and the rule that applies to it. The first three fields are `None` for a client that the proxy
/// has not seen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientInfo {
    pub principal: Option<String>,
    pub source: Option<IpAddr>,
    pub client_id: Option<String>,
    pub rule: Arc<str>,
    pub owner: Option<Arc<str>>,
    pub help: Option<Arc<str>>,
}

impl ClientInfo {
    pub fn new(client: Option<&Identity>, rule: &Rule) -> Self {
        Self {
            principal: client.map(|client| truncated(client.principal.name()).into_owned()),
            source: client.map(|client| client.source),
            client_id: client.map(|client| truncated(&client.client_id).into_owned()),
            rule: Arc::clone(&rule.name),
            owner: rule.owner.clone(),
            help: rule.help.clone(),
        }
    }

    /// Returns words such as "payments at 10.0.3.17".
    pub fn name(&self) -> String {
        match self.principal.as_ref().zip(self.source) {
            Some((principal, source)) => format!("{principal} at {source}"),
            None => "a client that the proxy has not seen".to_owned(),
        }
    }

    pub fn client_id_stem(&self) -> Option<String> {
        self.client_id.as_deref().map(shape::stem)
    }
}

/// One thing that happened to a producer. These field names are keys in the admin API.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub time: Time,
    pub first_time: Time,
    pub count: u64,
    pub event: HistoryEvent,
    pub reason: String,
    /// The outcome, if the entry is about an abort.
    pub outcome: Option<String>,
    pub mode: Mode,
    pub transactional_id: Option<String>,
    /// This is set if the entry stands for all the ids that have this stem.
    pub stem: Option<String>,
    #[serde(flatten)]
    pub who: ClientInfo,
    pub why: String,
    pub fix: String,
    /// The replica on which it happened, if the proxy is one of a group.
    pub replica: Option<Arc<str>>,
    #[serde(skip)]
    is_from_peer: bool,
    /// Increases each time that any entry is added or repeated.
    #[serde(skip)]
    pub sequence: u64,
    /// The hash of the whole id. `transactional_id` cannot be used to look it up, because it may
    /// be truncated.
    #[serde(skip)]
    digest: u64,
    #[serde(skip)]
    logged_at: Option<Time>,
}

impl HistoryEntry {
    /// Returns what happened in a few words, such as "would refuse".
    pub fn title(&self) -> &'static str {
        let is_observed = self.mode == Mode::Observe;
        match (self.event, self.outcome.as_deref()) {
            (HistoryEvent::Refusal, _) if is_observed => "would refuse",
            (HistoryEvent::Delay, _) if is_observed => "would delay",
            (HistoryEvent::Clamp, _) if is_observed => "would clamp",
            (HistoryEvent::Abort, _) if is_observed => "would abort",
            (HistoryEvent::Refusal, _) => "refused",
            (HistoryEvent::Delay, _) => "delayed",
            (HistoryEvent::Clamp, _) => "clamped",
            (HistoryEvent::Abort, Some("aborted")) => "aborted",
            (HistoryEvent::Abort, _) => "tried to abort",
            (HistoryEvent::LateRequest, _) => match (&*self.reason, is_observed) {
                ("replica_unheard", _) => "passed unchecked",
                ("earlier_unanswered", false) => "held a request",
                ("earlier_unanswered", true) => "would hold a request",
                (_, false) => "stopped a request",
                (_, true) => "would stop a request",
            },
            (HistoryEvent::Spared, _) => "left open",
            (event, _) => event.name(),
        }
    }
}

#[derive(Default)]
pub struct History {
    /// This proxy's name, if it is one of a group of replicas.
    replica: Option<Arc<str>>,
    /// Entries with a lower `sequence` have been exported to the other replicas.
    exported_until: AtomicU64,
    starts: LruTable<u64, Arc<HistoryEntry>, 10_000>,
    verdicts: LruTable<u64, Arc<HistoryEntry>, 5_000>,
    incidents: LruTable<u64, Arc<HistoryEntry>, 5_000>,
    findings: LruTable<u64, Arc<HistoryEntry>, 2_000>,
    sequence: AtomicU64,
}

impl History {
    pub fn new(replica: Option<Arc<str>>) -> Self {
        Self {
            replica,
            ..Self::default()
        }
    }

    fn entry(
        &self,
        event: HistoryEvent,
        mode: Mode,
        id: Option<&TransactionalId>,
        who: ClientInfo,
        explanation: &Explanation,
    ) -> HistoryEntry {
        let time = Time::now();
        HistoryEntry {
            time,
            first_time: time,
            count: 1,
            event,
            reason: explanation.reason.to_owned(),
            outcome: None,
            mode,
            transactional_id: id.map(|id| truncated(id.as_str()).into_owned()),
            stem: None,
            who,
            why: explanation.why.clone(),
            fix: explanation.fix.clone(),
            replica: self.replica.clone(),
            is_from_peer: false,
            sequence: 0,
            digest: self.starts.digest(id.map(TransactionalId::as_str)),
            logged_at: None,
        }
    }

    /// Adds an entry. Returns whether to log it, which is true for the first of its kind and then
    /// once in each [`REMINDER`].
    fn add(&self, entry: HistoryEntry) -> bool {
        let subject = entry.stem.is_none().then_some(entry.digest);
        match entry.event {
            HistoryEvent::Start => {
                let client = self.starts.digest(&entry.who.client_id);
                self.fold(&self.starts, entry, (subject, client))
            }
            HistoryEvent::Refusal
            | HistoryEvent::Delay
            | HistoryEvent::Clamp
            | HistoryEvent::LateRequest => {
                let has_no_id = entry.transactional_id.is_none();
                let client = has_no_id.then(|| entry.who.client_id_stem());
                self.fold(&self.verdicts, entry, (subject, client))
            }
            HistoryEvent::Finding => {
                let client = entry.stem.is_none().then(|| entry.who.client_id_stem());
                self.fold(&self.findings, entry, client)
            }
            _ => self.fold(&self.incidents, entry, subject),
        }
    }

    fn fold<const N: usize>(
        &self,
        table: &LruTable<u64, Arc<HistoryEntry>, N>,
        mut entry: HistoryEntry,
        about: impl Hash,
    ) -> bool {
        let HistoryEntry { who, replica, .. } = &entry;
        let what = (entry.event, &entry.reason, &entry.outcome, entry.mode);
        let key = table.digest((
            what,
            &entry.stem,
            about,
            &who.principal,
            who.source,
            replica,
        ));
        let mut entries = table.lock();
        match entries.peek(&key) {
            Some(known) if entry.is_from_peer && !entry.is_later_than(known) => return false,
            Some(earlier) if !entry.is_from_peer => {
                (entry.first_time, entry.count) =
                    (earlier.first_time, earlier.count.saturating_add(1));
                entry.logged_at = earlier
                    .logged_at
                    .filter(|at| entry.time.since(*at) < REMINDER);
            }
            _ => {}
        }
        let should_log = entry.logged_at.is_none();
        entry.logged_at.get_or_insert(entry.time);
        entry.sequence = self.sequence.fetch_add(1, Relaxed);
        entries.put(key, Arc::new(entry));
        should_log
    }

    /// Returns the entries about an id, newest first. If there are none, it returns the entries of
    /// the id's stem, because the ids that a budget delays share one entry.
    pub fn entries_for(&self, id: &TransactionalId) -> Vec<Arc<HistoryEntry>> {
        // An entry from another replica has only the truncated form of a long id.
        let digests =
            [id.as_str(), &truncated(id.as_str())].map(|text| self.starts.digest(Some(text)));
        let is_its_own =
            |entry: &HistoryEntry| entry.digest == digests[usize::from(entry.is_from_peer)];
        let mut entries = copy(&self.starts, is_its_own);
        entries.extend(copy(&self.verdicts, is_its_own));
        entries.extend(copy(&self.incidents, is_its_own));
        let stem = Some(truncated(&shape::stem(id.as_str())).into_owned());
        // A finding names only the last of a host's ids that share a stem.
        let clients = Vec::from_iter(entries.iter().map(|entry| entry.who.name()));
        entries.extend(copy(&self.findings, |entry| {
            is_its_own(entry) || entry.stem == stem && clients.contains(&entry.who.name())
        }));
        if entries.is_empty() {
            entries = copy(&self.verdicts, |entry| entry.stem == stem);
        }
        newest_first(entries)
    }

    /// Returns the entries of every kind that `keep` accepts, newest first.
    pub fn find(&self, keep: impl Fn(&HistoryEntry) -> bool) -> Vec<Arc<HistoryEntry>> {
        // The tables are copied first, so that no relay thread waits for `keep`.
        let mut entries = copy(&self.starts, |_| true);
        entries.extend(copy(&self.verdicts, |_| true));
        entries.extend(copy(&self.incidents, |_| true));
        entries.extend(copy(&self.findings, |_| true));
        entries.retain(|entry| keep(entry));
        newest_first(entries)
    }

    /// Returns the refusals, delays, clamps and aborts, newest first.
    pub fn verdicts(&self) -> Vec<Arc<HistoryEntry>> {
        let mut entries = copy(&self.verdicts, |_| true);
        entries.extend(copy(&self.incidents, |entry| {
            entry.event == HistoryEvent::Abort
        }));
        newest_first(entries)
    }

    pub fn findings(&self) -> Vec<Arc<HistoryEntry>> {
        newest_first(copy(&self.findings, |_| true))
    }
}

fn copy<const N: usize>(
    table: &LruTable<u64, Arc<HistoryEntry>, N>,
    keep: impl Fn(&HistoryEntry) -> bool,
) -> Vec<Arc<HistoryEntry>> {
    let entries = table.lock();
    let kept = entries.iter().filter(|(_, entry)| keep(entry));
    kept.map(|(_, entry)| Arc::clone(entry)).collect()
}

fn newest_first(mut entries: Vec<Arc<HistoryEntry>>) -> Vec<Arc<HistoryEntry>> {
    entries.sort_unstable_by_key(|entry| Reverse((entry.time.millis(), entry.sequence)));
    entries
}
