//! What `fencepost scan` finds in a cluster, with no proxy and no policy. It only reads, one request
//! at a time but for the open transactions. These field names are the keys of its `--json`.

mod ids;
mod settings;

use std::cmp::Reverse;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

pub use ids::Family;
use ids::{Families, Ids};
use serde::Serialize;
pub use settings::Setting;

use crate::kafka::{ClientError, Inspector, LISTING_TIMEOUT, PassEvent};
use crate::observe::{Count, Time, abort_command, listed, shown};
use fencepost_core::base::{HostPort, NodeId, Partition};
use fencepost_core::hygiene::{Account, Hanging};

#[derive(Clone, Copy)]
pub struct Plan {
    pub partitions_per_second: NonZeroU32,
    /// A transaction is long from this age.
    pub longer_than: Duration,
    /// Of each list.
    pub top: usize,
}

/// How far it has got with one of its steps.
pub struct Progress {
    pub step: &'static str,
    pub done: usize,
    pub total: usize,
}

#[derive(Serialize)]
pub struct Assessment {
    pub time: Time,
    pub brokers: usize,
    pub transactional_ids: Ids,
    pub producer_ids: ProducerIds,
    pub transactions: Transactions,
    pub settings: Vec<Setting>,
    pub settings_complete: bool,
    /// What ACLs hid, or a failure left out.
    pub gaps: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct ProducerIds {
    pub complete: bool,
    /// One that wrote to several partitions counts in each, as it does in a broker's memory.
    pub total: Count,
    pub partitions_read: usize,
    pub partitions_skipped: Count,
    pub most: Vec<Crowded>,
}

#[derive(Serialize)]
pub struct Crowded {
    pub topic: Arc<str>,
    pub partition: i32,
    pub producer_ids: usize,
}

#[derive(Default, Serialize)]
pub struct Transactions {
    pub complete: bool,
    pub open: Count,
    pub long_count: Count,
    pub long: Vec<Long>,
    pub hanging_complete: bool,
    pub hanging_count: Count,
    pub hanging: Vec<Hung>,
}

#[derive(Serialize)]
pub struct Long {
    pub transactional_id: String,
    pub state: String,
    pub opened_at: Time,
    pub timeout_ms: i32,
    pub partitions: String,
}

#[derive(Serialize)]
pub struct Hung {
    pub topic: Arc<str>,
    pub partition: i32,
    pub start_offset: i64,
    pub producer_id: i64,
    pub transactional_id: Option<String>,
    pub last_written_at: Option<Time>,
    pub fix: String,
}

/// It fails only if the cluster cannot be reached at all.
pub async fn assess(
    inspector: &Inspector,
    plan: Plan,
    progress: impl Fn(Progress),
) -> Result<Assessment, ClientError> {
    let brokers = inspector.connector.brokers().await?;
    let mut gaps = inspector.gaps_in_ids().await;
    let families = list_ids(inspector, &brokers, &progress, &mut gaps).await;
    let transactional_ids = families.top(plan.top, gaps.is_empty());
    let transactions = match inspector.open_transactions(LISTING_TIMEOUT).await {
        Ok(mut open) => {
            let transactions = Transactions::among(open.found, open.gaps.is_empty(), plan);
            open.gaps.retain(|gap| !gaps.contains(gap));
            gaps.extend(open.gaps);
            transactions
        }
        Err(error) => {
            gaps.push(format!("the open transactions are missing: {error}"));
            Transactions::default()
        }
    };
    let earlier_gaps = gaps.len();
    let mut assessment = Assessment {
        time: Time::now(),
        brokers: brokers.len(),
        transactional_ids,
        producer_ids: ProducerIds::default(),
        transactions,
        settings: settings::read(inspector, &brokers, &mut gaps).await,
        settings_complete: gaps.len() == earlier_gaps,
        gaps,
    };
    if let Err(error) = assessment.read_partitions(inspector, plan, progress).await {
        (assessment.gaps).push(format!("the partitions are missing: {error}"));
    }
    Ok(assessment)
}

async fn list_ids(
    inspector: &Inspector,
    brokers: &[(NodeId, HostPort)],
    progress: &impl Fn(Progress),
    gaps: &mut Vec<String>,
) -> Families {
    let (mut families, step, total) = (Families::default(), "brokers' ids", brokers.len());
    for (done, (node, address)) in brokers.iter().enumerate() {
        progress(Progress { step, done, total });
        match inspector.connector.ids_on(address.clone()).await {
            Ok(ids) => ids.iter().for_each(|id| families.add(id)),
            Err(error) => gaps.push(format!("the ids of node {node} are missing: {error}")),
        }
    }
    families
}

impl Assessment {
    async fn read_partitions(
        &mut self,
        inspector: &Inspector,
        plan: Plan,
        progress: impl Fn(Progress),
    ) -> Result<(), ClientError> {
        let (mut counts, mut hanging, mut total) = (Vec::new(), Vec::new(), 0);
        let tell = |news: PassEvent| {
            match news {
                PassEvent::Partitions(count) => total = count,
                PassEvent::Read(partition, count) => counts.push((Reverse(count), partition)),
                PassEvent::Hanging(found) => hanging.push(found),
            }
            let (step, done) = ("partitions", counts.len());
            progress(Progress { step, done, total });
        };
        let round = inspector.pass(plan.partitions_per_second, tell).await?;
        counts.sort();
        let crowded = counts
            .iter()
            .take(plan.top)
            .filter(|(count, _)| count.0 > 0);
        let gaps = round.gaps();
        let complete = gaps.is_empty();
        self.producer_ids = ProducerIds {
            complete,
            total: Count::new(counts.iter().map(|(count, _)| count.0).sum(), complete),
            partitions_read: counts.len(),
            partitions_skipped: round.partitions_skipped(),
            most: crowded
                .map(|(count, it)| Crowded::new(it, count.0))
                .collect(),
        };
        let hanging_complete = complete && round.unchecked.is_none();
        self.transactions.hanging_complete = hanging_complete;
        self.transactions.hanging_count = Count::new(hanging.len(), hanging_complete);
        self.transactions.hanging = hanging.iter().take(plan.top).map(Hung::new).collect();
        self.gaps.extend(gaps);
        let unchecked = round
            .unchecked
            .map(|why| format!("cannot tell what hangs: {why}"));
        self.gaps.extend(unchecked);
        Ok(())
    }
}

impl Transactions {
    fn among(open: Vec<Account>, complete: bool, plan: Plan) -> Self {
        let now = Time::now();
        let long = open.iter().filter_map(|(id, description)| {
            let opened_at = Time::from_millis(description.start_time_ms)?;
            (now.since(opened_at) >= plan.longer_than).then(|| Long {
                transactional_id: shown(id.as_str()).into_owned(),
                state: description.state.clone(),
                opened_at,
                timeout_ms: description.timeout_ms,
                partitions: match &description.partitions[..] {
                    [] => "unknown".to_owned(),
                    partitions => listed(partitions),
                },
            })
        });
        let mut long: Vec<_> = long.collect();
        long.sort_by_key(|it| it.opened_at);
        Self {
            complete,
            open: Count::new(open.len(), complete),
            long_count: Count::new(long.len(), complete),
            long: long.into_iter().take(plan.top).collect(),
            ..Self::default()
        }
    }
}

impl Crowded {
    fn new(partition: &Partition, producer_ids: usize) -> Self {
        Self {
            topic: Arc::clone(&partition.topic),
            partition: partition.index,
            producer_ids,
        }
    }
}

impl Hung {
    fn new((blockage, id): &Hanging) -> Self {
        Self {
            topic: Arc::clone(&blockage.partition.topic),
            partition: blockage.partition.index,
            start_offset: blockage.start_offset,
            producer_id: blockage.producer.id.0,
            transactional_id: id.as_ref().map(|id| shown(id.as_str()).into_owned()),
            last_written_at: Time::from_millis(blockage.last_timestamp_ms),
            fix: abort_command(blockage),
        }
    }
}
