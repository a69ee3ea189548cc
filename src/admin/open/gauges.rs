//! Looks at the open transactions every few seconds, for the log and for the metrics that alerts use.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::Snapshot;
use crate::admin::Admin;
use crate::admin::model::{Flink, Transaction};
use crate::observe::metrics::Blockage;
use crate::observe::{Time, listed};

const INTERVAL: Duration = Duration::from_secs(10);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
/// A listing walks all of a broker's ids, so the pause after one is this many times as long.
const PAUSE_FACTOR: u32 = 60;
/// If many transactions begin to block at once, only this many are logged.
const MAX_LINES: usize = 100;

impl Admin {
    /// Runs for ever. In a group only the eldest replica looks, since each would find the same.
    pub async fn follow_open_transactions(self: Arc<Self>) {
        let (mut logged, mut took) = (HashSet::new(), Duration::ZERO);
        // A proxy learns of its producers as they come back to it, and a watcher has none to wait for.
        let mut is_due = self.proxy.is_none();
        loop {
            if !std::mem::take(&mut is_due) {
                sleep((took * PAUSE_FACTOR).clamp(INTERVAL, LONGEST_INTERVAL)).await;
            }
            if self
                .replicas()
                .is_some_and(|group| !group.status().replicas[0].eldest)
            {
                self.observers.metrics.set_blockages([]);
                continue;
            }
            let began = Instant::now();
            let snapshot = self.snapshots.get().await.expect("a snapshot has panicked");
            took = began.elapsed();
            self.set_gauges(&snapshot);
            let blocking = || {
                let all = snapshot.transactions.iter();
                all.filter(|open| open.blocking && open.state != Transaction::HANGING)
            };
            let new = blocking().filter(|open| !logged.contains(&open.key()));
            new.take(MAX_LINES).for_each(log_blocking);
            logged = blocking().map(Transaction::key).collect();
        }
    }

    fn set_gauges(&self, snapshot: &Snapshot) {
        let (now, mut by_rule) = (Time::now(), BTreeMap::new());
        // A zero would hide that nothing is known.
        if snapshot.gaps.is_empty() && snapshot.doubts.is_empty() {
            let default = Arc::clone(self.core.policy().get().default_rule());
            by_rule.insert(Arc::clone(&default.name), (default, Blockage::default()));
        }
        let is_excused = |open: &Transaction| {
            let is_connected = open.holder.as_ref().is_some_and(|holder| holder.connected);
            open.awaits_checkpoint(now) && (is_connected || open.flink == Some(Flink::Known))
        };
        let counted = (snapshot.transactions.iter())
            .filter(|open| open.state != Transaction::HANGING && !is_excused(open));
        for (open, rule) in counted.filter_map(|open| Some((open, open.rule.as_ref()?))) {
            let (_, blockage) = (by_rule.entry(Arc::clone(&rule.name)))
                .or_insert_with(|| (Arc::clone(rule), Blockage::default()));
            blockage.blocking += usize::from(open.blocking);
            blockage.longest = blockage.longest.max(now.since(open.opened_at));
        }
        self.observers.metrics.set_blockages(by_rule.into_values());
        if self.proxy.is_none() {
            let oldest = snapshot.transactions.first().map(|open| open.opened_at);
            *self.listed_open.lock() = (snapshot.transactions.len(), oldest);
        }
    }
}

fn log_blocking(open: &Transaction) {
    let partitions = Vec::from_iter(open.partitions.iter().map(|blocked| blocked.place()));
    warn!(
        event = "blocking",
        transactional_id = open.transactional_id,
        producer_id = open.producer_id,
        principal = open.principal(),
        rule = open.rule.as_ref().map(|rule| &*rule.name),
        owner = open.owner.as_deref(),
        partitions = (!partitions.is_empty()).then(|| listed(&partitions)),
        last_sign_of_life = open.last_sign_of_life.map(|at| at.to_string()),
        times_out_at = open.times_out_at().map(|at| at.to_string()),
        fix = "`fencepost status` gives the advice that fits",
        "a transaction blocks read_committed consumers, and its producer shows no life"
    );
}
