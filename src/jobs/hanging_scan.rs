//! Looks for hanging transactions, pass after pass. It only reports.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::sleep;

use super::backoff::Backoff;
use crate::config::Scan;
use crate::kafka::{ClientError, InspectionError, Inspector, PassEvent, PassReport};
use crate::observe::Reporter;

pub async fn scan_for_hanging(inspector: Inspector, reporter: Arc<Reporter>, pace: Scan) {
    let mut backoff = Backoff::default();
    while let Some(mut interval) = pace.interval {
        if reporter.is_locked_out() {
            reporter.scan_locked_out();
            super::await_login(&reporter).await;
        }
        match scan(&inspector, &reporter, pace).await {
            Ok(round) => {
                backoff = Backoff::default();
                reporter.scanned(&round);
            }
            Err(error) => {
                // The broker may still be at work on the listing.
                if let InspectionError::Client(ClientError::Timeout(..)) = error {
                    interval += backoff.next_pause();
                }
                reporter.scan_failed(error.to_string());
            }
        }
        sleep(interval).await;
    }
}

async fn scan(
    inspector: &Inspector,
    reporter: &Reporter,
    pace: Scan,
) -> Result<PassReport, InspectionError> {
    let tell = |news: PassEvent| {
        if let PassEvent::Hanging(hanging) = news {
            reporter.hanging(hanging);
        }
    };
    let mut round = inspector.pass(pace.partitions_per_second, tell).await?;
    round.unchecked.take().map_or(Ok(()), Err)?;
    // A transaction has not ended just because its topic is now hidden.
    let (known, mut hidden) = (reporter.known_hanging(), BTreeSet::new());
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
    reporter.keep_hanging(|open| {
        round.hanging.contains(&open.key())
            || round.skipped.contains_key(&open.partition)
            || hidden.contains(&*open.partition.topic)
    });
    Ok(round)
}
