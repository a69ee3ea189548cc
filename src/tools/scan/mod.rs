//! What `fencepost scan` finds in a cluster, with no proxy and no policy. These field names are the
//! keys of its `--json` output.
//!
//! The scan only reads. It sends one request at a time, except when it lists the open transactions.

mod ids;
mod settings;

use std::cmp::Reverse;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::abort;
use fencepost_core::abort::DescribedId;
use fencepost_core::base::{HostPort, NodeId, Partition};
pub use ids::Family;
use ids::{Families, Ids};
use serde::Serialize;
pub use settings::Setting;

use crate::kafka::{ClientError, Inspector, LISTING_TIMEOUT, PassEvent, scan_partitions};
use crate::observe::{Count, Time, abort_command, listed, truncated};

#[derive(Clone, Copy)]
pub struct Plan {
    pub partitions_per_second: NonZeroU32,
    /// A transaction counts as long from this age.
    pub longer_than: Duration,
    /// The most entries in each list.
    pub top: usize,
}

/// How far the scan has got with one of its steps.
pub struct Progress {
    pub step: &'static str,
    pub done: usize,
    pub total: usize,
}

#[derive(Serialize)]
pub struct ScanReport {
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
    /// A producer that wrote to several partitions counts once in each, as it does in a broker's
    /// memory.
    pub total: Count,
    pub partitions_read: usize,
    pub partitions_skipped: Count,
    pub most: Vec<PartitionCount>,
}

#[derive(Serialize)]
pub struct PartitionCount {
    pub topic: Arc<str>,
    pub partition: i32,
    pub producer_ids: usize,
}

#[derive(Default, Serialize)]
pub struct Transactions {
    pub complete: bool,
    pub open: Count,
    pub long_count: Count,
    pub long: Vec<LongTransaction>,
    pub hanging_complete: bool,
    pub hanging_count: Count,
    pub hanging: Vec<HangingTransaction>,
}

#[derive(Serialize)]
pub struct LongTransaction {
    pub transactional_id: String,
    pub state: String,
    pub opened_at: Time,
    pub timeout_ms: i32,
    pub partitions: String,
}

#[derive(Serialize)]
pub struct HangingTransaction {
    pub topic: Arc<str>,
    pub partition: i32,
    pub start_offset: i64,
    pub producer_id: i64,
    pub transactional_id: Option<String>,
    pub last_written_at: Option<Time>,
    pub fix: String,
}

/// Scans the cluster. It fails only if the cluster cannot be reached at all.
pub async fn scan_cluster(
    inspector: &Inspector,
    plan: Plan,
    progress: impl Fn(Progress),
) -> Result<ScanReport, ClientError> {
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
    let mut scan_report = ScanReport {
        time: Time::now(),
        brokers: brokers.len(),
        transactional_ids,
        producer_ids: ProducerIds::default(),
        transactions,
        settings: settings::read(inspector, &brokers, &mut gaps).await,
        settings_complete: gaps.len() == earlier_gaps,
        gaps,
    };
    if let Err(error) = scan_report.read_partitions(inspector, plan, progress).await {
        scan_report
            .gaps
            .push(format!("the partitions are missing: {error}"));
    }
    Ok(scan_report)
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

impl ScanReport {
    async fn read_partitions(
        &mut self,
        inspector: &Inspector,
        plan: Plan,
        progress: impl Fn(Progress),
    ) -> Result<(), ClientError> {
        let (mut counts, mut hanging, mut total) = (Vec::new(), Vec::new(), 0);
        let on_event = |event: PassEvent| {
            match event {
                PassEvent::Partitions(count) => total = count,
                PassEvent::Read(partition, ids) => counts.push((Reverse(ids.len()), partition)),
                PassEvent::Hanging(found) => hanging.push(found),
            }
            let (step, done) = ("partitions", counts.len());
            progress(Progress { step, done, total });
        };
        let report = scan_partitions(inspector, plan.partitions_per_second, on_event).await?;
        counts.sort();
        let crowded = counts
            .iter()
            .take(plan.top)
            .filter(|(count, _)| count.0 > 0);
        let gaps = report.gaps(&inspector.connector);
        let complete = gaps.is_empty();
        self.producer_ids = ProducerIds {
            complete,
            total: Count::new(counts.iter().map(|(count, _)| count.0).sum(), complete),
            partitions_read: counts.len(),
            partitions_skipped: report.partitions_skipped(),
            most: crowded
                .map(|(count, partition)| PartitionCount::new(partition, count.0))
                .collect(),
        };
        let hanging_complete = complete && report.unchecked.is_none();
        self.transactions.hanging_complete = hanging_complete;
        self.transactions.hanging_count = Count::new(hanging.len(), hanging_complete);
        self.transactions.hanging = hanging
            .iter()
            .take(plan.top)
            .map(HangingTransaction::new)
            .collect();
        self.gaps.extend(gaps);
        let unchecked = report
            .unchecked
            .map(|why| format!("cannot tell what hangs: {why}"));
        self.gaps.extend(unchecked);
        Ok(())
    }
}

impl Transactions {
    fn among(open: Vec<DescribedId>, complete: bool, plan: Plan) -> Self {
        let now = Time::now();
        let long = open.iter().filter_map(|(id, description)| {
            let opened_at = Time::from_millis(description.start_time_ms)?;
            (now.since(opened_at) >= plan.longer_than).then(|| LongTransaction {
                transactional_id: truncated(id.as_str()).into_owned(),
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
        long.sort_by_key(|transaction| transaction.opened_at);
        Self {
            complete,
            open: Count::new(open.len(), complete),
            long_count: Count::new(long.len(), complete),
            long: long.into_iter().take(plan.top).collect(),
            ..Self::default()
        }
    }
}

impl PartitionCount {
    fn new(partition: &Partition, producer_ids: usize) -> Self {
        Self {
            topic: Arc::clone(&partition.topic),
            partition: partition.index,
            producer_ids,
        }
    }
}

impl HangingTransaction {
    fn new((transaction, id): &abort::HangingTransaction) -> Self {
        Self {
            topic: Arc::clone(&transaction.partition.topic),
            partition: transaction.partition.index,
            start_offset: transaction.start_offset,
            producer_id: transaction.producer.id.0,
            transactional_id: id.as_ref().map(|id| truncated(id.as_str()).into_owned()),
            last_written_at: Time::from_millis(transaction.last_timestamp_ms),
            fix: abort_command(&transaction.partition, transaction.producer.id.0),
        }
    }
}
