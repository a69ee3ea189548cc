//! `/v1/transactions`: who is blocking which consumers, and by how much.

use std::collections::{BTreeSet, HashMap};

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use fencepost_core::abort::Description;
use fencepost_core::base::parse_topic;
use serde::Deserialize;

use super::cluster::ClusterQueries;
use super::model::{AgeGroup, BlockedPartition, Page, Transaction, Transactions};
use super::paging::Paging;
use super::snapshot::millis;
use super::{AdminState, ApiError, Reply, SafeJson};
use crate::kafka::{ConsumedPartitions, consumed_by_group, consumed_from_topic};
use crate::observe::{Time, truncated};

/// The most partitions whose offsets are read for one page. Further partitions are listed without
/// offsets.
const MAX_PARTITIONS: usize = 5_000;
const AGES_MS: [u64; 5] = [1_000, 10_000, 60_000, 300_000, 900_000];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    topic: Option<String>,
    group: Option<String>,
    limit: Option<usize>,
    after: Option<String>,
}

pub(super) async fn transactions(
    State(admin): AdminState,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Reply<Transactions> {
    let Filter {
        topic,
        group,
        limit,
        after,
    } = filter?.0;
    let consumed = admin.cluster.consumed(topic, group).await?;
    let (snapshot, time) = (admin.snapshots.get().await?, Time::now());
    let mut gaps = snapshot.gaps.clone();
    let mut filtered = Vec::new();
    let open: Vec<_> = match consumed {
        None => snapshot.transactions.iter().collect(),
        Some(consumed) => {
            filtered.extend(
                snapshot
                    .transactions
                    .iter()
                    .filter_map(|transaction| transaction.blocking(&consumed)),
            );
            if !gaps.is_empty() {
                admin.cluster.ask_leaders(&consumed, &mut filtered).await;
            }
            gaps.extend(consumed.gaps);
            filtered.iter().collect()
        }
    };
    gaps.extend(admin.hanging.scan_gap());
    let ages = ages(&open, time);
    let Page { items, total, next } =
        Paging { limit, after }.page(open, |transaction| transaction.key())?;
    let mut items: Vec<_> = items.into_iter().cloned().collect();
    admin
        .snapshots
        .complete_holders(items.iter_mut().collect())
        .await;
    gaps.extend(admin.cluster.count_held_back(&mut items).await);
    let page = Page { items, total, next };
    Ok(SafeJson(Transactions {
        time,
        page,
        ages,
        gaps,
    }))
}

impl Transaction {
    /// Returns this transaction with only the partitions that block these consumers, or `None` if
    /// none does. A transaction whose partitions are unknown may block them, and is kept.
    fn blocking(&self, consumed: &ConsumedPartitions) -> Option<Self> {
        let is_read = |partition: &&BlockedPartition| {
            consumed.topics.contains(&*partition.topic)
                || consumed.pending_in == Some(partition.place())
        };
        let partitions: Vec<_> = self.partitions.iter().filter(is_read).cloned().collect();
        // A transaction that is ending lists only the partitions that still lack its marker, so an
        // empty list is exact.
        let is_unknown = self.partitions.is_empty() && !Description::is_ending(&self.state);
        (is_unknown || !partitions.is_empty()).then(|| Self {
            partitions,
            ..self.clone()
        })
    }
}

impl ClusterQueries {
    /// Looks up the topic or group to filter by. An unknown name is an error, so that a misspelling
    /// does not look like a name that nothing blocks.
    async fn consumed(
        &self,
        topic: Option<String>,
        group: Option<String>,
    ) -> Result<Option<ConsumedPartitions>, ApiError> {
        let (consumed, absent) = match (topic, group) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => return Err(ApiError::bad("give `topic` or `group`, not both")),
            (Some(name), None) => {
                parse_topic(&name).map_err(ApiError::bad)?;
                let absent = format!("the cluster has no topic `{name}`");
                (
                    self.ask(consumed_from_topic(self.inspector(), &name)).await,
                    absent,
                )
            }
            (None, Some(name)) if name.is_empty() || name.len() > i16::MAX as usize => {
                return Err(ApiError::bad("a group's name has from 1 to 32767 bytes"));
            }
            (None, Some(name)) => {
                let absent = format!(
                    "the cluster has no group `{}` with members or committed offsets, in a topic \
                    that the proxy may describe",
                    truncated(&name)
                );
                (
                    self.ask(consumed_by_group(self.inspector(), &name)).await,
                    absent,
                )
            }
        };
        match consumed.map_err(|cause| ApiError(StatusCode::BAD_GATEWAY, cause))? {
            consumed if consumed.topics.is_empty() => Err(ApiError(StatusCode::NOT_FOUND, absent)),
            consumed => Ok(Some(consumed)),
        }
    }

    /// Adds what the partitions' leaders have open to `known`. It is for when the coordinators'
    /// listing is incomplete.
    async fn ask_leaders(&self, consumed: &ConsumedPartitions, known: &mut Vec<Transaction>) {
        let partitions = consumed.partitions.iter().take(MAX_PARTITIONS).cloned();
        let Ok(backlogs) = self
            .ask(self.inspector().backlogs(&partitions.collect()))
            .await
        else {
            return;
        };
        let places = known.iter().enumerate();
        let mut places: HashMap<_, _> = places
            .map(|(at, transaction)| (transaction.producer_id, at))
            .collect();
        for open in backlogs.found.values().flat_map(|backlog| &backlog.open) {
            let at = *places.entry(open.producer.id.0).or_insert_with(|| {
                known.push(Transaction::on_leader(open, None, Transaction::UNCONFIRMED));
                known.len() - 1
            });
            let partitions = &mut known[at].partitions;
            if !partitions
                .iter()
                .any(|blocked| blocked.place() == open.partition)
            {
                partitions.push(BlockedPartition::new(&open.partition));
            }
        }
        if backlogs.found.len() == consumed.partitions.len() {
            known.retain(|transaction| !transaction.partitions.is_empty());
        }
        known.sort_by_key(Transaction::key);
    }

    /// Fills in how many offsets each transaction holds back. Returns what could not be read.
    async fn count_held_back(&self, transactions: &mut [Transaction]) -> Vec<String> {
        let (mut partitions, mut gaps) = (BTreeSet::new(), Vec::new());
        for blocked in transactions
            .iter()
            .flat_map(|transaction| &transaction.partitions)
        {
            if partitions.len() == MAX_PARTITIONS {
                gaps.push(format!(
                    "only the first {MAX_PARTITIONS} partitions were read"
                ));
                break;
            }
            partitions.insert(blocked.place());
        }
        let is_blind = |transaction: &Transaction| {
            transaction.state == Description::ONGOING && transaction.partitions.is_empty()
        };
        if transactions.iter().any(is_blind) {
            let gap = "some transactions' partitions are hidden: the login needs Describe on their topics";
            gaps.push(gap.to_owned());
        }
        if partitions.is_empty() {
            return gaps;
        }
        let backlogs = match self.ask(self.inspector().backlogs(&partitions)).await {
            Ok(backlogs) => backlogs,
            Err(gap) => return [gaps, vec![gap]].concat(),
        };
        for transaction in transactions {
            for blocked in &mut transaction.partitions {
                let Some(backlog) = backlogs.found.get(&blocked.place()) else {
                    continue;
                };
                let own = backlog
                    .open
                    .iter()
                    .find(|open| open.producer.id.0 == transaction.producer_id);
                blocked.start_offset = own.map(|open| open.start_offset);
                blocked.held_back =
                    Some(own.map_or(0, |open| (backlog.end - open.start_offset).max(0)));
            }
            let counts = transaction
                .partitions
                .iter()
                .filter_map(|blocked| blocked.held_back);
            let is_whole = counts.clone().count() == transaction.partitions.len();
            transaction.held_back = counts
                .reduce(i64::saturating_add)
                .filter(|sum| is_whole || *sum > 0);
        }
        [gaps, backlogs.gaps].concat()
    }
}

fn ages(transactions: &[&Transaction], now: Time) -> Vec<AgeGroup> {
    let bounds = AGES_MS.map(Some).into_iter().chain([None]);
    let mut groups = Vec::from_iter(bounds.map(|under_ms| AgeGroup { under_ms, count: 0 }));
    for transaction in transactions {
        let age = millis(now.since(transaction.opened_at));
        groups[AGES_MS.partition_point(|bound| *bound <= age)].count += 1;
    }
    groups
}
