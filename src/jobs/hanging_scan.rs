//! Looks for hanging transactions, pass after pass. It only reports.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::sleep;

use super::HangingTransactions;
use super::backoff::Backoff;
use crate::config::Scan;
use crate::kafka::{ClientError, InspectionError, Inspector, PassEvent, PassReport};
use crate::observe::Observers;

pub async fn scan_for_hanging(
    inspector: Inspector,
    hanging: Arc<HangingTransactions>,
    observers: Arc<Observers>,
    pace: Scan,
) {
    let mut backoff = Backoff::default();
    while let Some(mut interval) = pace.interval {
        if observers.health.is_locked_out() {
            hanging.scan_locked_out();
            observers.health.wait_for_login().await;
        }
        match scan(&inspector, &hanging, pace).await {
            Ok(round) => {
                backoff = Backoff::default();
                hanging.scanned(&round);
            }
            Err(error) => {
                // The broker may still be at work on the listing.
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
    pace: Scan,
) -> Result<PassReport, InspectionError> {
    let tell = |news: PassEvent| {
        if let PassEvent::Hanging(found) = news {
            hanging.add(found);
        }
    };
    let mut round = inspector.pass(pace.partitions_per_second, tell).await?;
    round.unchecked.take().map_or(Ok(()), Err)?;
    // A transaction has not ended just because its topic is now hidden.
    let (known, mut hidden) = (hanging.list(), BTreeSet::new());
    if !known.is_empty() && !round.unlisted.is_empty() {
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
        round.hanging.contains(&open.key())
            || round.skipped.contains_key(&open.partition)
            || hidden.contains(&*open.partition.topic)
    });
    Ok(round)
}
