//! The admin API's objects. These field names are its keys, and also those of the commands'
//! `--json` output.

use std::sync::Arc;

use fencepost_core::base::{Moment, TransactionalId};
use fencepost_core::ids::Committer;
use fencepost_core::inspector::HolderView;
use fencepost_core::policy::{Mode, Rule};
use serde::{Deserialize, Serialize};

use crate::observe::{ClientInfo, Concern, Count, HistoryEntry, HistoryEvent, Recognised, Time};
use crate::overrides::{Override, ScopeKind};
use crate::replication::ReplicaStatus;

#[derive(Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The number of items on all pages together.
    pub total: usize,
    /// The value to give as `after` to get the next page.
    pub next: Option<String>,
    /// The value to give as `after` to get the page before. It is empty if that page is the first.
    pub previous: Option<String>,
    /// The number of items before this page.
    pub skipped: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub time: Time,
    pub started_at: Time,
    pub ready: bool,
    /// This is `None` for `fencepost watch`.
    pub bootstrap: Option<String>,
    pub connections: usize,
    /// If the count is not complete, it is a lower bound, and a lower bound of zero is `None`.
    pub open_transactions: Option<usize>,
    pub open_transactions_complete: bool,
    pub hanging_transactions: Option<usize>,
    pub hanging_transactions_complete: bool,
    pub brokers: Vec<Broker>,
    pub policy: PolicyState,
    pub overrides: Vec<Override>,
    pub attention: Vec<AttentionItem>,
    /// This field and the next two describe the group of replicas. The replica that answers is
    /// listed first.
    pub state_topic: Option<Arc<str>>,
    pub replicas: Vec<ReplicaStatus>,
    pub aborts_paused: bool,
}

impl Status {
    pub fn open(&self) -> Count {
        Count::new(
            self.open_transactions.unwrap_or(0),
            self.open_transactions_complete,
        )
    }

    pub fn hanging(&self) -> Count {
        Count::new(
            self.hanging_transactions.unwrap_or(0),
            self.hanging_transactions_complete,
        )
    }
}

#[derive(Serialize, Deserialize)]
pub struct AttentionItem {
    #[serde(flatten)]
    pub concern: Concern,
    /// The oldest of the transactions that the item is about.
    pub transactions: Vec<Transaction>,
    /// A command that carries the fix out.
    pub command: Option<String>,
}

impl From<Concern> for AttentionItem {
    fn from(concern: Concern) -> Self {
        Self {
            concern,
            transactions: Vec::new(),
            command: None,
        }
    }
}

/// The body of a dismissal, and of its answer.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dismissal {
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub struct Broker {
    pub node: i32,
    pub address: String,
    /// The address that clients are given for this broker.
    pub advertised: Option<String>,
    pub state: String,
}

#[derive(Serialize, Deserialize)]
pub struct PolicyState {
    pub hash: String,
    pub mode: String,
    /// The number of rules, counting `[default]`.
    pub rules: usize,
    pub enforcing_rules: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Transactions {
    pub time: Time,
    #[serde(flatten)]
    pub page: Page<Transaction>,
    /// The transactions on all pages together, counted by age.
    pub ages: Vec<AgeGroup>,
    /// What is missing from the answer, and why.
    pub gaps: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct AgeGroup {
    pub under_ms: Option<u64>,
    pub count: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Transaction {
    /// A long id is truncated here, and whole in `id`.
    pub transactional_id: Option<String>,
    #[serde(skip)]
    pub id: Option<TransactionalId>,
    /// The coordinator's name for the state, or [`Self::HANGING`] or [`Self::UNCONFIRMED`].
    pub state: String,
    pub producer_id: i64,
    pub epoch: i16,
    pub opened_at: Time,
    pub timeout_ms: Option<u64>,
    pub holder: Option<Holder>,
    /// The holder's rule, or else the one that names the id.
    #[serde(skip)]
    pub rule: Option<Arc<Rule>>,
    pub owner: Option<Arc<str>>,
    pub flink: Option<Flink>,
    /// The holder's last sign of life, or the last write that the partitions' leaders show.
    pub last_sign_of_life: Option<Time>,
    /// It holds records or offsets back, and its producer shows no life.
    pub blocking: bool,
    pub partitions: Vec<BlockedPartition>,
    /// The offsets that it holds back from consumers, summed over the partitions for which that is
    /// known.
    pub held_back: Option<i64>,
}

impl Transaction {
    pub const HANGING: &str = "Hanging";
    /// The proxy or a partition's leader has the transaction open, and no coordinator has confirmed
    /// it.
    pub const UNCONFIRMED: &str = "Unconfirmed";

    pub fn name(&self) -> String {
        let by_number = || format!("producer id {}", self.producer_id);
        self.transactional_id.clone().unwrap_or_else(by_number)
    }

    pub fn principal(&self) -> Option<&str> {
        self.holder.as_ref()?.who.principal.as_deref()
    }

    pub fn gone_since(&self) -> Option<Time> {
        self.holder.as_ref()?.gone_since
    }

    pub fn times_out_at(&self) -> Option<Time> {
        // A two-phase transaction has the largest timeout, and never times out.
        let timeout_ms = self.timeout_ms.filter(|ms| *ms < i32::MAX as u64)?;
        Time::from_millis((self.opened_at.millis() + timeout_ms).cast_signed())
    }

    /// A Flink job that is not known to have gone may be idle until its next checkpoint. But the timeout
    /// loses its data, so that excuse ends at four fifths of the timeout.
    pub fn awaits_checkpoint(&self, now: Time) -> bool {
        let is_overdue = |at: Time| at.since(now) * 4 < now.since(self.opened_at);
        self.flink.is_some()
            && self.gone_since().is_none()
            && self.state != Self::HANGING
            && !self.times_out_at().is_some_and(is_overdue)
    }

    pub(super) fn key(&self) -> (u64, u64) {
        (self.opened_at.millis(), self.producer_id.cast_unsigned())
    }
}

/// Why a producer is taken for an engine that commits after a restart, and so loses data in an abort.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flink {
    /// A rule declares it, or it has been recognised.
    Known,
    /// It looks or behaves like such an engine, and has not shown that it commits for itself.
    Suspected,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BlockedPartition {
    pub topic: Arc<str>,
    pub partition: i32,
    pub start_offset: Option<i64>,
    pub held_back: Option<i64>,
    /// The sequence number and the timestamp of the transaction's last record here.
    #[serde(skip)]
    pub last_write: Option<(i32, i64)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Holder {
    #[serde(flatten)]
    pub who: ClientInfo,
    pub software: Option<Arc<str>>,
    pub recognised: Option<Recognised>,
    pub producer_id: i64,
    pub epoch: i16,
    pub committer: Committer,
    pub since: Time,
    pub connected: bool,
    pub gone_since: Option<Time>,
    pub last_sign_of_life: Time,
    pub last_work: Time,
    /// Every replica has a part in these fields.
    #[serde(skip)]
    pub is_complete: bool,
    /// The other replicas have been asked for their part, which a missing one does not give.
    #[serde(skip)]
    pub was_asked: bool,
}

impl Holder {
    pub(super) fn new(holder: &HolderView, now: Moment) -> Self {
        Self {
            who: ClientInfo::new(Some(&holder.client), &holder.rule),
            software: holder.software.clone(),
            recognised: holder.recognition.map(Recognised::from),
            producer_id: holder.producer.id.0,
            epoch: holder.producer.epoch.0,
            committer: holder.committer,
            since: Time::of(holder.since, now),
            connected: holder.connected,
            gone_since: holder.gone_since.map(|at| Time::of(at, now)),
            last_work: Time::of(holder.last_work, now),
            last_sign_of_life: Time::of(holder.last_life, now),
            is_complete: holder.is_complete,
            was_asked: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Why {
    pub time: Time,
    /// This is `None` in the answer to a search.
    pub transactional_id: Option<String>,
    /// The first of the ids that a search has found, and how many there are.
    pub producers: Vec<FoundProducer>,
    pub producer_count: usize,
    pub summary: Summary,
    pub holder: Option<Holder>,
    pub coordinator: Option<CoordinatorState>,
    /// The id's history, newest first.
    pub story: Vec<Arc<HistoryEntry>>,
    pub gaps: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct FoundProducer {
    pub transactional_id: String,
    pub holder: Holder,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub time: Option<Time>,
    /// This field and the next two come from the history entry that the summary is based on.
    pub event: Option<HistoryEvent>,
    pub outcome: Option<String>,
    pub mode: Option<Mode>,
    pub reason: String,
    pub why: String,
    pub fix: String,
}

#[derive(Serialize, Deserialize)]
pub struct CoordinatorState {
    pub state: String,
    pub producer_id: i64,
    pub epoch: i16,
    pub timeout_ms: u64,
    /// When the id's open transaction began, if it has one.
    pub opened_at: Option<Time>,
}

#[derive(Serialize)]
pub struct TenantIds {
    pub tenant: String,
    pub total: u64,
    /// The new producer ids in each minute. The current minute is last.
    pub by_minute: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewOverride {
    pub scope: ScopeKind,
    pub name: Option<String>,
    #[serde(rename = "for")]
    pub duration: String,
    pub note: Option<String>,
    pub by: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct OverrideList {
    pub overrides: Vec<Override>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewAborts {
    pub transactions: Vec<AbortTarget>,
    /// A transaction is left alone if its producer has shown life again.
    #[serde(default)]
    pub only_blocking: bool,
    #[serde(default)]
    pub accept_data_loss: bool,
    pub note: Option<String>,
    pub by: Option<String>,
}

/// One transaction, by the fields that the list of transactions has given it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AbortTarget {
    pub producer_id: i64,
    pub opened_at: Time,
    /// A hanging transaction is ended on this one partition.
    pub topic: Option<Arc<str>>,
    pub partition: Option<i32>,
}

#[derive(Serialize, Deserialize)]
pub struct AbortResults {
    /// These are in the order of the request.
    pub items: Vec<AbortResult>,
}

#[derive(Serialize, Deserialize)]
pub struct AbortResult {
    pub producer_id: i64,
    pub outcome: String,
    /// What happened, unless the transaction was aborted.
    pub why: Option<String>,
}
