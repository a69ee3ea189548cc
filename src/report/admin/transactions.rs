//! `/v1/transactions`: who is blocking which consumers, and by how much.

use std::collections::BTreeSet;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Deserialize;

use super::model::{AgeGroup, Blocked, Page, Transaction, Transactions};
use super::paging::Paging;
use super::snapshot::millis;
use super::{Admin, Answer, Refusal, Reply, Shared};
use crate::cluster::Group;
use crate::domain::parse_topic;
use crate::report::{Time, shown};

/// Of one page. Later ones are listed without their offsets.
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
    State(admin): Shared,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Reply<Transactions> {
    let Filter {
        topic,
        group,
        limit,
        after,
    } = filter?.0;
    let readers = admin.readers(topic, group).await?;
    let is_read = |it: &Blocked| {
        readers.as_ref().is_none_or(|readers| {
            readers.topics.contains(&*it.topic) || readers.pending_in == Some(it.place())
        })
    };
    let (snapshot, time) = (admin.snapshot().await?, Time::now());
    let open = snapshot.transactions.iter();
    // One whose partitions are unknown may be the cause.
    let open = open.filter(|it| it.partitions.is_empty() || it.partitions.iter().any(is_read));
    let open: Vec<_> = open.collect();
    let ages = ages(&open, time);
    let Page { items, total, next } = Paging { limit, after }.page(open, |it| it.key())?;
    let mut items: Vec<_> = items.into_iter().cloned().collect();
    (items.iter_mut()).for_each(|it| it.partitions.retain(is_read));
    let mut gaps = snapshot.gaps.clone();
    gaps.extend(readers.iter().flat_map(|it| it.gaps.clone()));
    gaps.extend(admin.count_held_back(&mut items).await);
    let page = Page { items, total, next };
    Ok(Answer(Transactions {
        time,
        page,
        ages,
        gaps,
    }))
}

impl Admin {
    /// A name that is misspelt must not look like one that nothing blocks.
    async fn readers(
        &self,
        topic: Option<String>,
        group: Option<String>,
    ) -> Result<Option<Group>, Refusal> {
        let unavailable = |cause: String, kind: &str| {
            let cause = format!("{cause}. This filter takes Describe on the {kind}");
            Refusal(StatusCode::BAD_GATEWAY, cause)
        };
        let (readers, absent) = match (topic, group) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => return Err(Refusal::bad("give `topic` or `group`, not both")),
            (Some(topic), None) => {
                parse_topic(&topic).map_err(Refusal::bad)?;
                let exists = self.ask(self.inspector.has_topic(&topic)).await;
                let absent = format!("the cluster has no topic `{topic}`");
                let topics = exists
                    .map_err(|it| unavailable(it, "topic"))?
                    .then_some(topic);
                let topics = topics.into_iter().collect();
                (
                    Group {
                        topics,
                        ..Group::default()
                    },
                    absent,
                )
            }
            (None, Some(name)) if name.is_empty() || name.len() > i16::MAX as usize => {
                return Err(Refusal::bad("a group's name has from 1 to 32767 bytes"));
            }
            (None, Some(name)) => {
                let group = self.ask(self.inspector.group(&name)).await;
                let absent = format!(
                    "the cluster has no group `{}` with members or offsets, in a topic that the \
                    proxy may describe",
                    shown(&name)
                );
                (group.map_err(|it| unavailable(it, "group"))?, absent)
            }
        };
        match readers.topics.is_empty() {
            true => Err(Refusal(StatusCode::NOT_FOUND, absent)),
            false => Ok(Some(readers)),
        }
    }

    /// Gives the gaps.
    async fn count_held_back(&self, transactions: &mut [Transaction]) -> Vec<String> {
        let (mut partitions, mut gaps) = (BTreeSet::new(), Vec::new());
        for blocked in transactions.iter().flat_map(|it| &it.partitions) {
            if partitions.len() == MAX_PARTITIONS {
                gaps.push(format!(
                    "only the first {MAX_PARTITIONS} partitions were read"
                ));
                break;
            }
            partitions.insert(blocked.place());
        }
        let is_blind = |it: &Transaction| it.state == "Ongoing" && it.partitions.is_empty();
        if transactions.iter().any(is_blind) {
            let gap = "some transactions' partitions are hidden: the login needs Describe on their topics";
            gaps.push(gap.to_owned());
        }
        if partitions.is_empty() {
            return gaps;
        }
        let backlogs = match self.ask(self.inspector.backlogs(&partitions)).await {
            Ok(backlogs) => backlogs,
            Err(gap) => return [gaps, vec![gap]].concat(),
        };
        for transaction in transactions {
            for blocked in &mut transaction.partitions {
                let Some(backlog) = backlogs.found.get(&blocked.place()) else {
                    continue;
                };
                let mut open = backlog.open.iter();
                let own = open.find(|it| it.producer.id.0 == transaction.producer_id);
                blocked.start_offset = own.map(|it| it.start_offset);
                blocked.held_back =
                    Some(own.map_or(0, |it| (backlog.end - it.start_offset).max(0)));
            }
            let counts = transaction.partitions.iter().filter_map(|it| it.held_back);
            transaction.held_back = counts.reduce(i64::saturating_add);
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
