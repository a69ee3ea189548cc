//! Reports the transactions that were open when the proxy started.
//!
//! Their producers may be connected directly to the brokers. The core therefore learns of one only
//! when it writes through this proxy or another replica.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Core;
use fencepost_core::abort::DescribedId;
use fencepost_core::base::Moment;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::backoff::Backoff;
use crate::kafka::{Inspector, LISTING_TIMEOUT, Partial};
use crate::observe::{Count, Observers, Time, listed, timestamp, truncated};

/// How many of the oldest transactions are logged and followed. The others wait for a later
/// listing.
const MAX_FOLLOWED: usize = 1_000;
const INTERVAL: Duration = Duration::from_secs(5);

struct OpenAtStartup {
    inspector: Inspector,
    core: Arc<Core>,
    observers: Arc<Observers>,
    began: Time,
    followed: Vec<DescribedId>,
    /// What the last listing may have missed. It is `None` before the first listing.
    gaps: Option<Vec<String>>,
}

/// Follows the transactions that were open at startup. Returns once all of them have been found and
/// have ended.
pub async fn follow_open_at_startup(
    inspector: Inspector,
    core: Arc<Core>,
    observers: Arc<Observers>,
) {
    let mut open = OpenAtStartup {
        inspector,
        core,
        observers: Arc::clone(&observers),
        began: Time::now(),
        followed: Vec::new(),
        gaps: None,
    };
    let (mut backoff, mut next_listing) = (Backoff::default(), Some(Instant::now()));
    while next_listing.is_some() || !open.followed.is_empty() {
        observers.health.wait_for_login().await;
        open.forget_ended().await;
        if next_listing.is_some_and(|due| due <= Instant::now()) {
            let is_complete = open.list().await;
            next_listing = (!is_complete).then(|| Instant::now() + backoff.next_pause());
        }
        observers
            .metrics
            .set_open_at_startup(Count::new(open.followed.len(), next_listing.is_none()));
        sleep(INTERVAL).await;
    }
}

impl OpenAtStartup {
    /// Lists the open transactions. Returns true if every one from before startup is now followed.
    async fn list(&mut self) -> bool {
        let is_late = Time::now().since(self.began) >= INTERVAL;
        let listing = self.inspector.open_transactions(LISTING_TIMEOUT).await;
        let Partial { mut found, gaps } = listing.unwrap_or_else(|error| Partial {
            found: Vec::new(),
            gaps: vec![error.to_string()],
        });
        let followed: HashSet<_> = self.followed.iter().map(|(id, _)| id).collect();
        found.retain(|described @ (id, description)| {
            // The broker's clock may differ from ours, so start times are compared only if the
            // listing comes late.
            let is_newer =
                is_late && Time::from_millis(description.start_time_ms) > Some(self.began);
            description.is_ongoing()
                && !is_newer
                && !followed.contains(id)
                && !self.is_known_from_replica(described)
        });
        found.sort_by_key(|(_, description)| description.start_time_ms);
        let total = followed.len() + found.len();
        found.truncate(MAX_FOLLOWED - followed.len());
        let is_complete = gaps.is_empty() && total <= MAX_FOLLOWED;
        // The metric is set first, so that anyone who sees the log line finds it up to date.
        self.observers
            .metrics
            .set_open_at_startup(Count::new(total.min(MAX_FOLLOWED), is_complete));
        found.iter().for_each(log_found_open);
        if self.gaps.as_ref() != Some(&gaps) {
            log_listing(total, &gaps);
        }
        self.followed.extend(found);
        self.gaps = Some(gaps);
        is_complete
    }

    /// Returns whether another replica has reported this transaction. If so, it is tracked like any
    /// other open transaction.
    fn is_known_from_replica(&self, (id, description): &DescribedId) -> bool {
        let holder = self.core.inspector().holder(id, Moment::LAUNCH);
        let replicated = holder.filter(|holder| holder.since < Moment::LAUNCH);
        replicated.is_some_and(|holder| {
            description
                .producer
                .is_some_and(|own| own.id == holder.producer.id)
        })
    }

    /// Stops following the transactions that have ended. One whose coordinator does not answer may
    /// still be open, so it is kept.
    async fn forget_ended(&mut self) {
        if self.followed.is_empty() {
            return;
        }
        let ids: Vec<_> = self.followed.iter().map(|(id, _)| id.clone()).collect();
        let described = self.inspector.describe_all(&ids).await.unwrap_or_default();
        let described: HashMap<_, _> = described.into_iter().collect();
        self.followed.retain(|(id, before)| {
            described
                .get(id)
                .is_none_or(|now| now.is_ongoing() && now.start_time_ms == before.start_time_ms)
        });
    }
}

fn log_found_open((id, description): &DescribedId) {
    let partitions = &description.partitions;
    info!(
        event = "found_open",
        transactional_id = &*truncated(id.as_str()),
        producer_id = description.producer.map(|producer| producer.id.0),
        epoch = description.producer.map(|producer| producer.epoch.0),
        opened_at = timestamp(description.start_time_ms),
        timeout_ms = description.timeout_ms,
        partitions = (!partitions.is_empty()).then(|| listed(partitions)),
        "a transaction was open before the proxy started, and is left alone unless its \
            producer writes through it or through another replica"
    );
}

/// Logs the result of a listing. `gaps` says what the listing may have missed.
fn log_listing(seen: usize, gaps: &[String]) {
    let (event, open) = ("surveyed", Count::new(seen, gaps.is_empty()).known());
    match gaps {
        [] => info!(event, open, "listed the cluster's open transactions"),
        _ => {
            let message = "cannot list all of the cluster's open transactions, and will try again";
            warn!(event, open, why = gaps.join("; "), "{message}");
        }
    }
}
