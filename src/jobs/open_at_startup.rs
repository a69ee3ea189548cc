//! Reports the transactions that were open when the proxy started. Their producers may be connected
//! directly, so the ledger hears of one only when it writes through the proxy, or another replica tells of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::hygiene::{Account, Ledger};
use tokio::time::{Instant, sleep};

use super::backoff::Backoff;
use crate::kafka::{Inspector, LISTING_TIMEOUT, Partial};
use crate::observe::{Count, Reporter, Time};

/// The oldest are named and followed. The others wait for a later listing.
const MAX_FOLLOWED: usize = 1_000;
const INTERVAL: Duration = Duration::from_secs(5);

struct Leftovers {
    inspector: Inspector,
    ledger: Arc<Ledger>,
    reporter: Arc<Reporter>,
    began: Time,
    followed: Vec<Account>,
    /// What the last listing lacked. It is `None` before the first.
    gaps: Option<Vec<String>>,
}

/// Returns once it has seen all of them, and they have ended.
pub async fn follow_leftovers(inspector: Inspector, ledger: Arc<Ledger>, reporter: Arc<Reporter>) {
    let mut leftovers = Leftovers {
        inspector,
        ledger,
        reporter: Arc::clone(&reporter),
        began: Time::now(),
        followed: Vec::new(),
        gaps: None,
    };
    let (mut backoff, mut next_listing) = (Backoff::default(), Some(Instant::now()));
    while next_listing.is_some() || !leftovers.followed.is_empty() {
        super::await_login(&reporter).await;
        leftovers.forget_ended().await;
        if next_listing.is_some_and(|due| due <= Instant::now()) {
            let is_complete = leftovers.list().await;
            next_listing = (!is_complete).then(|| Instant::now() + backoff.next_pause());
        }
        reporter.set_found_open(Count::new(leftovers.followed.len(), next_listing.is_none()));
        sleep(INTERVAL).await;
    }
}

impl Leftovers {
    /// Gives true if every one of them is now followed.
    async fn list(&mut self) -> bool {
        let is_late = Time::now().since(self.began) >= INTERVAL;
        let listing = self.inspector.open_transactions(LISTING_TIMEOUT).await;
        let Partial { mut found, gaps } = listing.unwrap_or_else(|error| Partial {
            found: Vec::new(),
            gaps: vec![error.to_string()],
        });
        let followed: HashSet<_> = self.followed.iter().map(|(id, _)| id).collect();
        found.retain(|account @ (id, description)| {
            // The broker's clock may differ from ours, so only a late listing goes by it.
            let is_newer =
                is_late && Time::from_millis(description.start_time_ms) > Some(self.began);
            description.is_ongoing()
                && !is_newer
                && !followed.contains(id)
                && !self.was_told_of(account)
        });
        found.sort_by_key(|(_, description)| description.start_time_ms);
        let total = followed.len() + found.len();
        found.truncate(MAX_FOLLOWED - followed.len());
        let is_complete = gaps.is_empty() && total <= MAX_FOLLOWED;
        // Whoever reads the log line finds the metric already set.
        let reporter = &self.reporter;
        reporter.set_found_open(Count::new(total.min(MAX_FOLLOWED), is_complete));
        found
            .iter()
            .for_each(|account| reporter.found_open(account));
        if self.gaps.as_ref() != Some(&gaps) {
            reporter.surveyed(total, &gaps);
        }
        self.followed.extend(found);
        self.gaps = Some(gaps);
        is_complete
    }

    /// What other replicas have told of counts as any other open transaction does.
    fn was_told_of(&self, (id, description): &Account) -> bool {
        let holding = self.ledger.holding(id, Moment::LAUNCH);
        let told = holding.filter(|holding| holding.since < Moment::LAUNCH);
        told.is_some_and(|told| {
            description
                .producer
                .is_some_and(|own| own.id == told.producer.id)
        })
    }

    /// A transaction whose coordinator does not answer may still be open, so it is kept.
    async fn forget_ended(&mut self) {
        if self.followed.is_empty() {
            return;
        }
        let ids: Vec<_> = self.followed.iter().map(|(id, _)| id.clone()).collect();
        let described = self.inspector.describe_all(&ids).await.unwrap_or_default();
        let described: HashMap<_, _> = described.into_iter().collect();
        self.followed.retain(|(id, before)| {
            (described.get(id))
                .is_none_or(|now| now.is_ongoing() && now.start_time_ms == before.start_time_ms)
        });
    }
}
