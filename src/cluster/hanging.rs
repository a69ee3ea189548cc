//! Looks for hanging transactions, pass after pass. It only reports.

use std::sync::Arc;

use tokio::time::sleep;

use super::{InspectionError, Inspector, PassEvent};
use crate::config::Scan;
use crate::report::Reporter;

/// Each pass is reported only if it went otherwise than the last.
pub async fn scan_for_hanging(inspector: Inspector, reporter: Arc<Reporter>, pace: Scan) {
    let mut last = None;
    while let Some(interval) = pace.interval {
        super::await_login(&reporter).await;
        let result = scan(&inspector, &reporter, pace).await;
        let result = result.map_err(|error| error.to_string());
        let gist = Some(result.clone().map(|(_, _, cause)| cause));
        let is_news = gist != last;
        match result {
            Ok((read, skipped, cause)) => reporter.scanned(read, skipped, cause, is_news),
            Err(why) => reporter.scan_failed(&why, is_news),
        }
        last = gist;
        sleep(interval).await;
    }
}

/// Gives how many partitions were read, how many were skipped, and why.
async fn scan(
    inspector: &Inspector,
    reporter: &Reporter,
    pace: Scan,
) -> Result<(usize, usize, Option<String>), InspectionError> {
    let tell = |news: PassEvent| {
        if let PassEvent::Hanging(hanging) = news {
            reporter.hanging(hanging);
        }
    };
    let round = inspector.pass(pace.partitions_per_second, tell).await?;
    round.unchecked.map_or(Ok(()), Err)?;
    let (hanging, skipped) = (round.hanging, round.skipped);
    reporter.keep_hanging(|it| hanging.contains(&it.key()) || skipped.contains(&it.partition));
    Ok((round.total - skipped.len(), skipped.len(), round.cause))
}
