//! Lists every open transaction, by joining what the coordinators know with the holders that the
//! proxy knows.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Core;
use fencepost_core::abort::{DescribedId, Description, HangingTransaction, PartitionTransaction};
use fencepost_core::base::{AtomicMoment, Moment, Partition, Producer, TransactionalId};
use fencepost_core::ids::Committer;
use fencepost_core::inspector::HolderView;
use tokio::task::{JoinError, spawn_blocking};

use super::life::LifeSigns;
use crate::admin::cluster::ClusterQueries;
use crate::admin::model::{BlockedPartition, Flink, Holder, Transaction};
use crate::admin::replicas::ask_about;
use crate::admin::single_flight::SingleFlight;
use crate::clock::Clock;
use crate::jobs::HangingTransactions;
use crate::kafka::Partial;
use crate::observe::{Time, truncated};

/// This is shorter than [`crate::admin::QUERY_TIMEOUT`], so that one slow broker does not lose the other
/// brokers' answers.
const LISTING_TIMEOUT: Duration = Duration::from_secs(10);
/// The other replicas are asked about this many of the oldest transactions whose producer may be dead.
const MAX_ASKED: usize = 200;
/// The partitions' leaders are asked about this many.
const MAX_SAMPLED: usize = 1_000;

pub(in crate::admin) struct Snapshot {
    /// The transactions, oldest first.
    pub transactions: Vec<Transaction>,
    pub gaps: Vec<String>,
    /// Why a transaction may be blocking, and not be marked so.
    pub doubts: Vec<String>,
    began_at: Moment,
}

impl Transaction {
    pub(super) fn new(
        id: Option<&TransactionalId>,
        state: &str,
        producer: Producer,
        opened_at: Time,
    ) -> Self {
        Self {
            transactional_id: id.map(|id| truncated(id.as_str()).into_owned()),
            id: id.cloned(),
            state: state.to_owned(),
            producer_id: producer.id.0,
            epoch: producer.epoch.0,
            opened_at,
            timeout_ms: None,
            holder: None,
            rule: None,
            owner: None,
            flink: None,
            last_sign_of_life: None,
            blocking: false,
            partitions: Vec::new(),
            held_back: None,
        }
    }

    /// Describes a transaction that only a partition's leader knows. The leader keeps the time of
    /// its last record, which stands in for when it opened.
    pub(in crate::admin) fn on_leader(
        open: &PartitionTransaction,
        id: Option<&TransactionalId>,
        state: &str,
    ) -> Self {
        let written_at = Time::from_millis(open.last_timestamp_ms).unwrap_or_else(Time::now);
        Self::new(id, state, open.producer, written_at)
    }

    /// Fills in the holder if the transaction is that producer's, and else what the id alone shows.
    fn identify(&mut self, core: &Core, now: Moment) {
        // The holder may have committed since, and moved on to a later epoch. An epoch later than the
        // holder's belongs to a producer that is connected directly, unless the coordinator has raised
        // it to end the transaction.
        let is_its_own = |holder: &HolderView| {
            let is_current =
                holder.producer.epoch.0 >= self.epoch || self.state != Description::ONGOING;
            holder.producer.id.0 == self.producer_id && (is_current || !holder.is_complete)
        };
        let (id, policy) = (self.id.as_ref(), core.policy().get());
        let holder = id
            .and_then(|id| core.inspector().holder(id, now))
            .filter(is_its_own);
        let (rule, is_flink, committer) = match &holder {
            Some(holder) => (&holder.rule, holder.is_flink, Some(holder.committer)),
            None => {
                let has_offsets =
                    (self.partitions.iter()).any(|blocked| blocked.place().holds_offsets());
                (
                    policy.rule_by_id(id),
                    id.is_some_and(|id| policy.flink_rule_for(id).is_some()),
                    id.map(|id| Committer::by_transaction(id, has_offsets)),
                )
            }
        };
        self.flink = match committer {
            _ if is_flink => Some(Flink::Known),
            Some(Committer::MaybeLate) => Some(Flink::Suspected),
            _ => None,
        };
        (self.owner, self.rule) = (rule.owner.clone(), Some(Arc::clone(rule)));
        // A hanging transaction is none of its id's present holder.
        let holder = holder.filter(|_| self.state != Self::HANGING);
        self.holder = holder.map(|holder| Holder::new(&holder, now));
        let seen_at = self.holder.as_ref().map(|holder| holder.last_sign_of_life);
        self.last_sign_of_life = self.last_sign_of_life.max(seen_at);
    }
}

impl BlockedPartition {
    pub(in crate::admin) fn new(partition: &Partition) -> Self {
        Self {
            topic: Arc::clone(&partition.topic),
            partition: partition.index,
            start_offset: None,
            held_back: None,
            last_write: None,
        }
    }

    pub fn place(&self) -> Partition {
        let (topic, index) = (Arc::clone(&self.topic), self.partition);
        Partition { topic, index }
    }
}

/// Builds the list of open transactions, and shares it between callers who ask at about the same
/// time.
pub(in crate::admin) struct Snapshots {
    cluster: ClusterQueries,
    core: Arc<Core>,
    hanging: Arc<HangingTransactions>,
    clock: Clock,
    latest: SingleFlight<Snapshot>,
    /// A snapshot from before then may list a transaction that a caller has had aborted.
    changed_at: AtomicMoment,
    life: LifeSigns,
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
            changed_at: AtomicMoment::default(),
            life: LifeSigns::default(),
        }
    }

    pub(in crate::admin) async fn get(self: &Arc<Self>) -> Result<Arc<Snapshot>, JoinError> {
        let snapshots = Arc::clone(self);
        let work = async move {
            let (core, clock) = (Arc::clone(&snapshots.core), snapshots.clock);
            let began_at = clock.now();
            let (listing, hanging) = tokio::join!(snapshots.listing(), snapshots.still_hanging());
            let (Partial { found, gaps }, unlisted) = listing?;
            let mut transactions =
                spawn_blocking(move || join(&core, clock, &found, &unlisted, hanging)).await?;
            let doubts = snapshots.find_blocking(&mut transactions).await;
            Ok(Snapshot {
                transactions,
                gaps,
                doubts,
                began_at,
            })
        };
        let is_current = |snapshot: &Snapshot| snapshot.began_at > self.changed_at.get();
        self.latest.get(is_current, work).await
    }

    /// Has the next caller get a new snapshot.
    pub fn note_change(&self) {
        self.changed_at.advance(self.clock.now());
    }

    /// Marks the transactions that block consumers. Only those whose producer may be dead are asked about.
    /// Returns what has kept any from being judged.
    async fn find_blocking(&self, all: &mut [Transaction]) -> Vec<String> {
        let mut doubtful = Vec::from_iter(all.iter_mut());
        doubtful.retain_mut(|open| self.life.is_in_doubt(open, Time::now()));
        let is_partial = |open: &&mut &mut Transaction| {
            (open.holder.as_ref()).is_some_and(|holder| !holder.is_complete)
        };
        let partial = doubtful.iter_mut().filter(is_partial).take(MAX_ASKED);
        (self.complete_holders(partial.map(|open| &mut **open).collect())).await;
        let sampled = doubtful.len().min(MAX_SAMPLED);
        let mut doubts = self.cluster.count_held_back(&mut doubtful[..sampled]).await;
        if sampled < doubtful.len() {
            doubts.push(format!(
                "only the oldest {MAX_SAMPLED} silent transactions' writes were read"
            ));
        }
        // A holder shows its life to the proxy itself.
        if (doubtful.iter()).all(|open| {
            open.holder
                .as_ref()
                .is_some_and(|holder| holder.is_complete)
        }) {
            doubts.clear();
        }
        for open in doubtful {
            self.life.decide(open, Time::now());
        }
        doubts
    }

    /// Adds what the other replicas have seen of these transactions' holders.
    pub async fn complete_holders(&self, mut open: Vec<&mut Transaction>) {
        open.retain(|open| open.holder.is_some());
        let ids = Vec::from_iter(open.iter().filter_map(|open| open.id.clone()));
        ask_about(&self.core, self.clock, &ids, |place| {
            open[place].identify(&self.core, self.clock.now());
        })
        .await;
        for holder in open.into_iter().filter_map(|open| open.holder.as_mut()) {
            holder.was_asked = true;
        }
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
    found: &[DescribedId],
    unlisted: &[TransactionalId],
    mut hanging: Vec<HangingTransaction>,
) -> Vec<Transaction> {
    // There may be 100,000, so the list neither grows nor is copied for sorting.
    let mut transactions = Vec::with_capacity(found.len() + unlisted.len() + hanging.len());
    transactions.extend(found.iter().filter_map(listed));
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
            blocking: true,
            ..Transaction::on_leader(first, id.as_ref(), Transaction::HANGING)
        }
    }));
    transactions.sort_unstable_by_key(Transaction::key);
    for transaction in &mut transactions {
        transaction.identify(core, clock.now());
    }
    transactions
}

fn listed((id, description): &DescribedId) -> Option<Transaction> {
    let opened_at = Time::from_millis(description.start_time_ms).unwrap_or_else(Time::now);
    let open = Transaction::new(
        Some(id),
        &description.state,
        description.producer?,
        opened_at,
    );
    Some(Transaction {
        timeout_ms: Some(millis(description.timeout())),
        partitions: description
            .partitions
            .iter()
            .map(BlockedPartition::new)
            .collect(),
        ..open
    })
}

fn unconfirmed(core: &Core, clock: Clock, id: &TransactionalId) -> Option<Transaction> {
    let now = clock.now();
    let holder = core.inspector().holder(id, now)?;
    let opened_at = Time::of(holder.opened_at?, now);
    Some(Transaction {
        timeout_ms: holder.timeout.map(millis),
        ..Transaction::new(
            Some(id),
            Transaction::UNCONFIRMED,
            holder.producer,
            opened_at,
        )
    })
}

pub(in crate::admin) fn millis(span: Duration) -> u64 {
    span.as_millis() as u64
}
