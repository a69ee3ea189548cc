//! Scans the cluster for hanging transactions at an interval. It reports them, and never aborts
//! one.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::sleep;

use super::backoff::Backoff;
use super::{HangingTransactions, IdGrowth};
use crate::config::Scan;
use crate::kafka::{
    ClientError, InspectionError, Inspector, PassEvent, PassReport, scan_partitions,
};
use crate::observe::Observers;

pub async fn scan_for_hanging(
    inspector: Inspector,
    hanging: Arc<HangingTransactions>,
    growth: Option<Arc<IdGrowth>>,
    observers: Arc<Observers>,
    pace: Scan,
) {
    let mut backoff = Backoff::default();
    while let Some(mut interval) = pace.interval {
        if observers.health.is_locked_out() {
            hanging.scan_locked_out();
            observers.health.wait_for_login().await;
        }
        match scan(&inspector, &hanging, growth.as_deref(), pace).await {
            Ok(report) => {
                backoff = Backoff::default();
                hanging.scanned(&report, report.gaps(&inspector.connector));
            }
            Err(error) => {
                // The broker may still be working on the listing, so the next pass waits longer.
                if let InspectionError::Client(ClientError::Timeout(..)) = error {
                    interval += backoff.next_pause();
                }
                hanging.scan_failed(error.to_string());
            }
        }
        sleep(interval).await;
    }
}

async fn scan(
    inspector: &Inspector,
    hanging: &HangingTransactions,
    growth: Option<&IdGrowth>,
    pace: Scan,
) -> Result<PassReport, InspectionError> {
    if let Some(growth) = growth {
        growth.list_ids(&inspector.connector).await?;
    }
    let on_event = |event: PassEvent| match (event, growth) {
        (PassEvent::Hanging(found), _) => hanging.add(found),
        (PassEvent::Read(partition, ids), Some(growth)) => {
            growth.note_partition(&partition.topic, &ids)
        }
        _ => {}
    };
    let mut report = scan_partitions(inspector, pace.partitions_per_second, on_event).await?;
    growth.inspect(|growth| growth.end_pass());
    report.unchecked.take().map_or(Ok(()), Err)?;
    // A transaction has not ended just because an ACL now hides its topic.
    let (known, mut hidden) = (hanging.list(), BTreeSet::new());
    if !known.is_empty() && !report.unlisted.is_empty() {
        let topics = known
            .iter()
            .map(|(open, _)| &*open.partition.topic)
            .collect();
        hidden = inspector
            .connector
            .any()
            .await?
            .denied_topics(&topics)
            .await?;
    }
    hanging.retain(|open| {
        report.hanging.contains(&open.key())
            || report.skipped.contains_key(&open.partition)
            || hidden.contains(&*open.partition.topic)
    });
    Ok(report)
}
