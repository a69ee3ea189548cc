//! What has lately happened to each producer, for `fencepost why` and the admin API.
//!
//! Repeats are folded into their latest. Each kind has a table of its own, so that a storm of starts
//! or refusals does not push an abort out.

mod replication;

use std::cmp::Reverse;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fencepost_core::base::{Identity, LruTable, TransactionalId};
use fencepost_core::hygiene::shape;
use fencepost_core::policy::{Mode, Rule};
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{Explanation, Time, shown};

pub use replication::Retold;

/// A finding that goes on is logged again after this long.
const REMINDER: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    Start,
    Takeover,
    Fenced,
    Refusal,
    Delay,
    Clamp,
    Abort,
    Spared,
    Finding,
}

impl Event {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A client, and the rule that applies to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Who {
    pub principal: String,
    pub source: IpAddr,
    pub client_id: String,
    pub rule: Arc<str>,
    pub owner: Option<Arc<str>>,
    pub help: Option<Arc<str>>,
}

impl Who {
    pub fn new(client: &Identity, rule: &Rule) -> Self {
        Self {
            principal: shown(client.principal.name()).into_owned(),
            source: client.source,
            client_id: shown(&client.client_id).into_owned(),
            rule: Arc::clone(&rule.name),
            owner: rule.owner.clone(),
            help: rule.help.clone(),
        }
    }
}

/// Its field names are those of the admin API.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub time: Time,
    pub first_time: Time,
    pub count: u64,
    pub event: Event,
    pub reason: String,
    /// Of an abort.
    pub outcome: Option<String>,
    pub mode: Mode,
    pub transactional_id: Option<String>,
    /// If it stands for all the ids with this stem.
    pub stem: Option<String>,
    #[serde(flatten)]
    pub who: Who,
    pub why: String,
    pub fix: String,
    /// The one of a group that it happened on.
    pub replica: Option<Arc<str>>,
    #[serde(skip)]
    is_heard: bool,
    /// Rises with each that is added or repeated.
    #[serde(skip)]
    pub sequence: u64,
    /// Of the whole id, which may have been cut short.
    #[serde(skip)]
    digest: u64,
    #[serde(skip)]
    logged_at: Option<Time>,
}

impl Entry {
    /// What happened, in a word or three.
    pub fn title(&self) -> &'static str {
        let is_observed = self.mode == Mode::Observe;
        match (self.event, self.outcome.as_deref()) {
            (Event::Refusal, _) if is_observed => "would refuse",
            (Event::Delay, _) if is_observed => "would delay",
            (Event::Clamp, _) if is_observed => "would clamp",
            (Event::Abort, _) if is_observed => "would abort",
            (Event::Refusal, _) => "refused",
            (Event::Delay, _) => "delayed",
            (Event::Clamp, _) => "clamped",
            (Event::Abort, Some("aborted")) => "aborted",
            (Event::Abort, _) => "tried to abort",
            (Event::Spared, _) => "left open",
            (event, _) => event.name(),
        }
    }
}

#[derive(Default)]
pub struct History {
    /// Its name, in a group.
    replica: Option<Arc<str>>,
    /// The `sequence` up to which the others have been told.
    told: AtomicU64,
    starts: LruTable<u64, Arc<Entry>, 10_000>,
    verdicts: LruTable<u64, Arc<Entry>, 5_000>,
    troubles: LruTable<u64, Arc<Entry>, 5_000>,
    findings: LruTable<u64, Arc<Entry>, 2_000>,
    sequence: AtomicU64,
}

impl History {
    pub fn new(replica: Option<Arc<str>>) -> Self {
        Self {
            replica,
            ..Self::default()
        }
    }

    pub(super) fn entry(
        &self,
        (event, mode): (Event, Mode),
        id: Option<&TransactionalId>,
        who: Who,
        words: &Explanation,
    ) -> Entry {
        let time = Time::now();
        Entry {
            time,
            first_time: time,
            count: 1,
            event,
            reason: words.reason.to_owned(),
            outcome: None,
            mode,
            transactional_id: id.map(|id| shown(id.as_str()).into_owned()),
            stem: None,
            who,
            why: words.why.clone(),
            fix: words.fix.clone(),
            replica: self.replica.clone(),
            is_heard: false,
            sequence: 0,
            digest: self.starts.digest(id.map(TransactionalId::as_str)),
            logged_at: None,
        }
    }

    /// True if it is the first of its kind, and then once in each [`REMINDER`].
    pub(super) fn add(&self, entry: Entry) -> bool {
        let subject = entry.stem.is_none().then_some(entry.digest);
        match entry.event {
            Event::Start => {
                let client = self.starts.digest(&entry.who.client_id);
                self.fold(&self.starts, entry, (subject, client))
            }
            Event::Refusal | Event::Delay | Event::Clamp => {
                self.fold(&self.verdicts, entry, subject)
            }
            Event::Finding => {
                let client = (entry.stem.is_none()).then(|| shape::stem(&entry.who.client_id));
                self.fold(&self.findings, entry, client)
            }
            _ => self.fold(&self.troubles, entry, subject),
        }
    }

    /// One finding stands for a host's like ids, or like client ids.
    pub(super) fn add_finding(&self, mut entry: Entry) -> bool {
        entry.stem = entry.transactional_id.as_deref().map(shape::stem);
        self.add(entry)
    }

    fn fold<const N: usize>(
        &self,
        table: &LruTable<u64, Arc<Entry>, N>,
        mut entry: Entry,
        about: impl Hash,
    ) -> bool {
        let Entry { who, replica, .. } = &entry;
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
            Some(known) if entry.is_heard && !entry.is_later_than(known) => return false,
            Some(earlier) if !entry.is_heard => {
                (entry.first_time, entry.count) =
                    (earlier.first_time, earlier.count.saturating_add(1));
                entry.logged_at = (earlier.logged_at).filter(|at| entry.time.since(*at) < REMINDER);
            }
            _ => {}
        }
        let is_news = entry.logged_at.is_none();
        entry.logged_at.get_or_insert(entry.time);
        entry.sequence = self.sequence.fetch_add(1, Relaxed);
        entries.put(key, Arc::new(entry));
        is_news
    }

    /// The newest first, as in all that follow. An id with nothing of its own may be one of many
    /// that a budget holds back, which are one entry.
    pub fn story(&self, id: &TransactionalId) -> Vec<Arc<Entry>> {
        // Another replica tells a long id as it is shown.
        let digests = [id.as_str(), &shown(id.as_str())].map(|it| self.starts.digest(Some(it)));
        let is_its_own = |it: &Entry| it.digest == digests[usize::from(it.is_heard)];
        let mut entries = copy(&self.starts, is_its_own);
        entries.extend(copy(&self.verdicts, is_its_own));
        entries.extend(copy(&self.troubles, is_its_own));
        entries.extend(copy(&self.findings, is_its_own));
        if entries.is_empty() {
            let stem = shown(&shape::stem(id.as_str())).into_owned();
            entries = copy(&self.verdicts, |it| it.stem.as_ref() == Some(&stem));
        }
        newest_first(entries)
    }

    /// Refusals, delays, clamps and aborts.
    pub fn verdicts(&self) -> Vec<Arc<Entry>> {
        let mut entries = copy(&self.verdicts, |_| true);
        entries.extend(copy(&self.troubles, |it| it.event == Event::Abort));
        newest_first(entries)
    }

    pub fn findings(&self) -> Vec<Arc<Entry>> {
        newest_first(copy(&self.findings, |_| true))
    }
}

fn copy<const N: usize>(
    table: &LruTable<u64, Arc<Entry>, N>,
    keep: impl Fn(&Entry) -> bool,
) -> Vec<Arc<Entry>> {
    let entries = table.lock();
    let kept = entries.iter().filter(|(_, entry)| keep(entry));
    kept.map(|(_, entry)| Arc::clone(entry)).collect()
}

fn newest_first(mut entries: Vec<Arc<Entry>>) -> Vec<Arc<Entry>> {
    entries.sort_unstable_by_key(|entry| Reverse((entry.time.millis(), entry.sequence)));
    entries
}
