//! The admin API's objects. These field names are its keys, and also those of the commands'
//! `--json` output.

use std::sync::Arc;

use fencepost_core::base::Moment;
use fencepost_core::ids::Committer;
use fencepost_core::inspector::HolderView;
use fencepost_core::policy::Mode;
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
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub time: Time,
    pub started_at: Time,
    pub ready: bool,
    pub bootstrap: String,
    pub connections: usize,
    /// If the count is not complete, it is a lower bound, and a lower bound of zero is `None`.
    pub open_transactions: Option<usize>,
    pub open_transactions_complete: bool,
    pub hanging_transactions: Option<usize>,
    pub hanging_transactions_complete: bool,
    pub brokers: Vec<Broker>,
    pub policy: PolicyState,
    pub overrides: Vec<Override>,
    pub attention: Vec<Concern>,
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
    pub transactional_id: Option<String>,
    /// The coordinator's name for the state, or [`Self::HANGING`] or [`Self::UNCONFIRMED`].
    pub state: String,
    pub producer_id: i64,
    pub epoch: i16,
    pub opened_at: Time,
    pub timeout_ms: Option<u64>,
    pub holder: Option<Holder>,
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
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BlockedPartition {
    pub topic: Arc<str>,
    pub partition: i32,
    pub start_offset: Option<i64>,
    pub held_back: Option<i64>,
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
}

impl Holder {
    pub(super) fn new(holder: &HolderView, now: Moment) -> Self {
        Self {
            who: ClientInfo::new(&holder.client, &holder.rule),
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
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Why {
    pub time: Time,
    pub transactional_id: String,
    pub summary: Summary,
    pub holder: Option<Holder>,
    pub coordinator: Option<CoordinatorState>,
    /// The id's history, newest first.
    pub story: Vec<Arc<HistoryEntry>>,
    pub gaps: Vec<String>,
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
