//! Asks the coordinators what no one replica knows: which transactions are open.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use super::Replicas;
use crate::kafka::{Inspector, LISTING_TIMEOUT, Partial};
use crate::supervisor::Jobs;

const LOSS_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const COUNT_INTERVAL: Duration = Duration::from_secs(15);
/// A listing walks all of a broker's ids, so the pause after one is this many times as long.
const COUNT_PAUSE: u32 = 50;

impl Replicas {
    /// Starts the jobs that need the cluster.
    pub fn follow_cluster(self: &Arc<Self>, jobs: &Jobs, inspector: Inspector) {
        jobs.spawn(
            "the transactions of lost replicas",
            Arc::clone(self).describe_lost(inspector.clone()),
        );
        jobs.spawn(
            "counting open transactions",
            Arc::clone(self).count_open(inspector),
        );
    }

    /// How many of the holders had a transaction open at the last count.
    pub fn open_transactions(&self) -> usize {
        self.open_transactions.load(Ordering::Relaxed)
    }

    /// Finds the transactions that only a lost replica had seen open.
    async fn describe_lost(self: Arc<Self>, inspector: Inspector) {
        let mut pause = LOSS_INTERVAL;
        loop {
            sleep(pause).await;
            self.observers.health.wait_for_login().await;
            let ids = block_in_place(|| self.replicator.undescribed_ids());
            if ids.is_empty() {
                pause = LOSS_INTERVAL;
                continue;
            }
            // Errors are ignored here, because discovery reports a cluster that cannot be reached.
            let described = inspector.describe_all(&ids).await.unwrap_or_default();
            block_in_place(|| {
                (described.iter()).for_each(|(id, description)| {
                    self.replicator.describe(id, description, self.now())
                })
            });
            pause = if described.is_empty() {
                LONGEST_RETRY.min(pause * 2)
            } else {
                LOSS_INTERVAL
            };
        }
    }

    /// The last count stands while a broker does not answer.
    async fn count_open(self: Arc<Self>, inspector: Inspector) {
        let mut took = Duration::ZERO;
        loop {
            sleep(COUNT_INTERVAL.max(took * COUNT_PAUSE)).await;
            self.observers.health.wait_for_login().await;
            let began = Instant::now();
            if let Ok(Partial { found, gaps }) = inspector.open_ids(LISTING_TIMEOUT).await
                && gaps.is_empty()
            {
                took = began.elapsed();
                let holders = self.core.inspector();
                let count =
                    block_in_place(|| found.iter().filter(|id| holders.has_holder(id)).count());
                self.open_transactions.store(count, Ordering::Relaxed);
            }
        }
    }
}
