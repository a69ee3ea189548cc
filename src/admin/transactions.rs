//! `/v1/transactions`: who is blocking which consumers, and by how much.

use std::collections::HashMap;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use fencepost_core::abort::Description;
use fencepost_core::base::{Principal, parse_topic};
use serde::Deserialize;

use super::cluster::ClusterQueries;
use super::model::{AgeGroup, BlockedPartition, Page, Transaction, Transactions};
use super::open::{MAX_PARTITIONS, millis};
use super::paging::Paging;
use super::{AdminState, ApiError, Caller, Reply, SafeJson};
use crate::kafka::{ConsumedPartitions, consumed_by_group, consumed_from_topic};
use crate::observe::{Time, count, truncated};

const AGES_MS: [u64; 5] = [1_000, 10_000, 60_000, 300_000, 900_000];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    topic: Option<String>,
    group: Option<String>,
    principal: Option<String>,
    id: Option<String>,
    #[serde(default)]
    blocking: bool,
    #[serde(default)]
    fresh: bool,
    limit: Option<usize>,
    after: Option<String>,
}

pub(super) async fn transactions(
    State(admin): AdminState,
    Extension(caller): Extension<Caller>,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Reply<Transactions> {
    let Filter {
        topic,
        group,
        principal,
        id,
        blocking,
        fresh,
        limit,
        after,
    } = filter?.0;
    let is_for_consumers = topic.is_some() || group.is_some();
    let consumed = admin.cluster.consumed(&caller, topic, group).await?;
    // A listing loads every broker, so a team's token cannot force one.
    if fresh && caller.sees_all() {
        admin.snapshots.note_change();
    }
    let (snapshot, time) = (admin.snapshots.get().await?, Time::now());
    let mut gaps = snapshot.gaps.clone();
    let mut filtered = Vec::new();
    let mut open: Vec<_> = match consumed {
        None => snapshot.transactions.iter().collect(),
        Some(consumed) => {
            filtered.extend(
                snapshot
                    .transactions
                    .iter()
                    .filter_map(|transaction| transaction.within(&consumed)),
            );
            if !gaps.is_empty() {
                admin.cluster.ask_leaders(&consumed, &mut filtered).await;
            }
            gaps.extend(consumed.gaps);
            filtered.iter().collect()
        }
    };
    gaps.extend(admin.hanging.scan_gap());
    gaps.extend(snapshot.doubts.iter().filter(|_| blocking).cloned());
    let principal = principal.as_deref().map(Principal::without_prefix);
    open.retain(|transaction| {
        let own_id = transaction.id.as_ref().map(|own| own.as_str());
        (transaction.blocking || !blocking)
            && principal.is_none_or(|name| transaction.principal() == Some(name))
            && id.as_deref().is_none_or(|id| own_id == Some(id))
    });
    let all = open.len();
    open.retain(|transaction| caller.may_see_transaction(transaction));
    // A team must not conclude that nothing blocks its consumers.
    let hidden = (is_for_consumers && principal.is_none() && id.is_none() && all > open.len())
        .then(|| {
            let hidden = count(all - open.len(), "transaction");
            format!("your token may not read {hidden} of other principals")
        });
    let ages = ages(&open, time);
    let page = Paging { limit, after }.page(open, |transaction| transaction.key())?;
    let mut items: Vec<_> = page.items.into_iter().cloned().collect();
    admin
        .snapshots
        .complete_holders(items.iter_mut().collect())
        .await;
    gaps.extend(
        admin
            .cluster
            .count_held_back(&mut Vec::from_iter(&mut items))
            .await,
    );
    let mut gaps = caller.gaps(gaps);
    gaps.extend(hidden);
    let page = Page {
        items,
        total: page.total,
        next: page.next,
        previous: page.previous,
        skipped: page.skipped,
    };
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
    fn within(&self, consumed: &ConsumedPartitions) -> Option<Self> {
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
        caller: &Caller,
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
                    "the cluster has no group `{}` with members or offsets, in a topic that the proxy may \
                    describe",
                    truncated(&name)
                );
                (
                    self.ask(consumed_by_group(self.inspector(), &name)).await,
                    absent,
                )
            }
        };
        let failed = |cause| ApiError(StatusCode::BAD_GATEWAY, caller.gaps(vec![cause]).concat());
        match consumed.map_err(failed)? {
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
