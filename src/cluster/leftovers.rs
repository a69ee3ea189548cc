//! Reports the transactions that were open when the proxy started. Their producers may be connected
//! directly, so the ledger hears of one only when it writes through the proxy, or another replica tells of it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::{ClientError, Inspector};
use crate::hygiene::{Account, Ledger, Moment};
use crate::report::Reporter;

/// The oldest are named and followed. The others are only counted, once.
const MAX_FOLLOWED: usize = 1_000;
const INTERVAL: Duration = Duration::from_secs(5);

/// Returns once all of them have ended.
pub async fn follow_leftovers(inspector: Inspector, ledger: Arc<Ledger>, reporter: Arc<Reporter>) {
    let mut open = loop {
        super::await_login(&reporter).await;
        match inspector.ongoing(&[]).await {
            Ok(open) => break open,
            Err(ClientError::Unsupported(..)) => return,
            // Discovery reports the same trouble, as `ids_unlisted`.
            Err(_) => sleep(INTERVAL).await,
        }
    };
    // The other replicas have told of these, so they count as any other open transaction does.
    open.retain(|(id, description)| {
        let told = ledger
            .holding(id, Moment::LAUNCH)
            .filter(|it| it.since < Moment::LAUNCH);
        told.is_none_or(|it| {
            description
                .producer
                .is_none_or(|own| own.id != it.producer.id)
        })
    });
    open.sort_by_key(|(_, description)| description.start_time_ms);
    let total = open.len();
    open.truncate(MAX_FOLLOWED);
    reporter.found_open(&open, total);
    while !open.is_empty() {
        sleep(INTERVAL).await;
        super::await_login(&reporter).await;
        let producers = open.iter().filter_map(|(_, it)| Some(it.producer?.id));
        if let Ok(now) = inspector.ongoing(&Vec::from_iter(producers)).await {
            let key = |(id, it): &Account| (id.clone(), it.start_time_ms);
            let now: Vec<_> = now.iter().map(key).collect();
            open.retain(|account| now.contains(&key(account)));
            reporter.set_found_open(open.len());
        }
    }
}
