//! Lists every open transaction, by joining what the coordinators know with the holders that the
//! proxy knows.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Core;
use fencepost_core::abort::{DescribedId, Description, HangingTransaction, PartitionTransaction};
use fencepost_core::base::{Partition, Producer, TransactionalId};
use fencepost_core::inspector::HolderView;
use tokio::task::{JoinError, spawn_blocking};

use super::cluster::ClusterQueries;
use super::model::{BlockedPartition, Holder, Transaction};
use super::paging::Key;
use super::replicas::ask_about;
use super::single_flight::SingleFlight;
use crate::clock::Clock;
use crate::jobs::HangingTransactions;
use crate::kafka::Partial;
use crate::observe::{Time, truncated};

/// This is shorter than [`super::QUERY_TIMEOUT`], so that one slow broker does not lose the other
/// brokers' answers.
const LISTING_TIMEOUT: Duration = Duration::from_secs(10);
/// The other replicas are asked whether the producer has gone for this many of the oldest transactions
/// that have no connection.
const MAX_ASKED: usize = 200;

pub(super) struct Snapshot {
    /// The transactions, oldest first.
    pub transactions: Vec<Transaction>,
    pub gaps: Vec<String>,
}

impl Transaction {
    fn new(id: Option<&TransactionalId>, state: &str, producer: Producer, opened_at: Time) -> Self {
        Self {
            transactional_id: id.map(|id| truncated(id.as_str()).into_owned()),
            state: state.to_owned(),
            producer_id: producer.id.0,
            epoch: producer.epoch.0,
            opened_at,
            timeout_ms: None,
            holder: None,
            partitions: Vec::new(),
            held_back: None,
        }
    }

    /// Describes a transaction that only a partition's leader knows. The leader keeps the time of
    /// its last record, which stands in for when it opened.
    pub(super) fn on_leader(
        open: &PartitionTransaction,
        id: Option<&TransactionalId>,
        state: &str,
    ) -> Self {
        let written_at = Time::from_millis(open.last_timestamp_ms).unwrap_or_else(Time::now);
        Self::new(id, state, open.producer, written_at)
    }

    pub(super) fn key(&self) -> Key {
        (self.opened_at.millis(), self.producer_id.cast_unsigned())
    }
}

impl BlockedPartition {
    pub(super) fn new(partition: &Partition) -> Self {
        Self {
            topic: Arc::clone(&partition.topic),
            partition: partition.index,
            start_offset: None,
            held_back: None,
        }
    }

    pub fn place(&self) -> Partition {
        let (topic, index) = (Arc::clone(&self.topic), self.partition);
        Partition { topic, index }
    }
}

/// Builds the list of open transactions, and shares it between callers who ask at about the same
/// time.
pub(super) struct Snapshots {
    cluster: ClusterQueries,
    core: Arc<Core>,
    hanging: Arc<HangingTransactions>,
    clock: Clock,
    latest: SingleFlight<Snapshot>,
}

impl Snapshots {
    pub fn new(
        cluster: ClusterQueries,
        core: Arc<Core>,
        hanging: Arc<HangingTransactions>,
        clock: Clock,
    ) -> Self {
        Self {
            cluster,
            core,
            hanging,
            clock,
            latest: SingleFlight::default(),
        }
    }

    pub(super) async fn get(self: &Arc<Self>) -> Result<Arc<Snapshot>, JoinError> {
        let snapshots = Arc::clone(self);
        let work = async move {
            let (listing, hanging) = tokio::join!(snapshots.listing(), snapshots.still_hanging());
            let (listing, unlisted) = listing?;
            let (core, clock) = (Arc::clone(&snapshots.core), snapshots.clock);
            let mut snapshot =
                spawn_blocking(move || join(&core, clock, listing, &unlisted, hanging)).await?;
            let may_be_gone = |open: &&mut Transaction| {
                open.holder.as_ref().is_some_and(|holder| !holder.connected)
            };
            let doubtful = snapshot
                .transactions
                .iter_mut()
                .filter(may_be_gone)
                .take(MAX_ASKED);
            snapshots.complete_holders(doubtful.collect()).await;
            Ok(snapshot)
        };
        self.latest.get(|_| true, work).await
    }

    /// Adds what the other replicas have seen of these transactions' holders.
    pub(super) async fn complete_holders(&self, mut open: Vec<&mut Transaction>) {
        open.retain(|open| open.holder.is_some());
        let ids = Vec::from_iter(
            open.iter()
                .map(|open| open.transactional_id.as_deref().unwrap_or_default().into()),
        );
        ask_about(&self.core, self.clock, &ids, |place| {
            open[place].holder = holder_of(&self.core, self.clock, &ids[place], open[place]);
        })
        .await;
    }

    /// Returns the coordinators' listing, and the ids that the proxy has open but no coordinator
    /// describes. A listing silently leaves out the ids whose coordinator is unavailable.
    async fn listing(
        &self,
    ) -> Result<(Partial<Vec<DescribedId>>, Vec<TransactionalId>), JoinError> {
        let (core, began) = (Arc::clone(&self.core), self.clock.now());
        let answer = self
            .cluster
            .ask(self.cluster.inspector().open_transactions(LISTING_TIMEOUT))
            .await;
        let is_answered = answer.is_ok();
        let mut listing = answer.unwrap_or_else(|gap| Partial {
            found: Vec::new(),
            gaps: vec![gap],
        });
        let mut listed: HashSet<_> = listing.found.iter().map(|(id, _)| id.clone()).collect();
        let own = spawn_blocking(move || core.inspector().open_transactions())
            .await?
            .into_iter();
        let unlisted = own.filter(|(at, id)| *at <= began && !listed.contains(id));
        let mut unlisted: Vec<_> = unlisted.map(|(_, id)| id).collect();
        if is_answered && listing.gaps.is_empty() && !unlisted.is_empty() {
            let described = self
                .cluster
                .ask(self.cluster.inspector().describe_all(&unlisted))
                .await;
            for (id, description) in described.unwrap_or_default() {
                listed.insert(id.clone());
                if description.is_open() {
                    listing.found.push((id, description));
                }
            }
            unlisted.retain(|id| !listed.contains(id));
            let gap = "some transactions have no coordinator that answers".to_owned();
            listing.gaps.extend((!unlisted.is_empty()).then_some(gap));
        }
        Ok((listing, unlisted))
    }

    /// Returns the hanging transactions that are still open. The last scan may be a minute old, and
    /// an operator may have ended one since.
    async fn still_hanging(&self) -> Vec<HangingTransaction> {
        let mut hanging = self.hanging.list();
        let partitions = hanging
            .iter()
            .map(|(transaction, _)| transaction.partition.clone())
            .collect();
        if let Ok(Partial { found, .. }) = self
            .cluster
            .ask(self.cluster.inspector().backlogs(&partitions))
            .await
        {
            hanging.retain(|(transaction, _)| {
                let open = found
                    .get(&transaction.partition)
                    .map(|backlog| &backlog.open);
                open.is_none_or(|open| open.iter().any(|other| other.key() == transaction.key()))
            });
        }
        hanging
    }
}

fn join(
    core: &Core,
    clock: Clock,
    listing: Partial<Vec<DescribedId>>,
    unlisted: &[TransactionalId],
    mut hanging: Vec<HangingTransaction>,
) -> Snapshot {
    let Partial { found, gaps } = listing;
    let mut transactions: Vec<_> = found
        .iter()
        .filter_map(|described| listed(core, clock, described))
        .collect();
    transactions.extend(
        unlisted
            .iter()
            .filter_map(|id| unconfirmed(core, clock, id)),
    );
    hanging.sort_by_key(|(transaction, _)| transaction.producer.id);
    let by_producer = hanging.chunk_by(|a, b| a.0.producer.id == b.0.producer.id);
    transactions.extend(by_producer.map(|same| {
        let (first, id) = &same[0];
        Transaction {
            partitions: same
                .iter()
                .map(|(transaction, _)| BlockedPartition::new(&transaction.partition))
                .collect(),
            ..Transaction::on_leader(first, id.as_ref(), Transaction::HANGING)
        }
    }));
    transactions.sort_by_key(Transaction::key);
    Snapshot { transactions, gaps }
}

fn listed(core: &Core, clock: Clock, (id, description): &DescribedId) -> Option<Transaction> {
    let opened_at = Time::from_millis(description.start_time_ms).unwrap_or_else(Time::now);
    let open = Transaction::new(
        Some(id),
        &description.state,
        description.producer?,
        opened_at,
    );
    Some(Transaction {
        timeout_ms: Some(millis(description.timeout())),
        holder: holder_of(core, clock, id, &open),
        partitions: description
            .partitions
            .iter()
            .map(BlockedPartition::new)
            .collect(),
        ..open
    })
}

/// The id's holder, if the transaction is that producer's.
fn holder_of(
    core: &Core,
    clock: Clock,
    id: &TransactionalId,
    open: &Transaction,
) -> Option<Holder> {
    // The holder may have committed since, and moved on to a later epoch. An epoch later than the
    // holder's belongs to a producer that is connected directly, unless the coordinator has raised
    // it to end the transaction.
    let is_its_own = |holder: &HolderView| {
        let is_current =
            holder.producer.epoch.0 >= open.epoch || open.state != Description::ONGOING;
        holder.producer.id.0 == open.producer_id && (is_current || !holder.is_complete)
    };
    let now = clock.now();
    let holder = core.inspector().holder(id, now).filter(is_its_own)?;
    Some(Holder::new(&holder, now))
}

fn unconfirmed(core: &Core, clock: Clock, id: &TransactionalId) -> Option<Transaction> {
    let now = clock.now();
    let holder = core.inspector().holder(id, now)?;
    let opened_at = Time::of(holder.opened_at?, now);
    Some(Transaction {
        timeout_ms: holder.timeout.map(millis),
        holder: Some(Holder::new(&holder, now)),
        ..Transaction::new(
            Some(id),
            Transaction::UNCONFIRMED,
            holder.producer,
            opened_at,
        )
    })
}

pub(super) fn millis(span: Duration) -> u64 {
    span.as_millis() as u64
}
