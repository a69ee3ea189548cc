//! Asks the partitions' leaders what each transaction holds back.

use std::collections::BTreeSet;

use fencepost_core::abort::Description;

use crate::admin::cluster::ClusterQueries;
use crate::admin::model::Transaction;
use crate::kafka::Acl;
use crate::kafka::acl::DESCRIBE;

/// The most partitions whose offsets are read at once. Further partitions are listed without offsets.
pub const MAX_PARTITIONS: usize = 5_000;

impl ClusterQueries {
    /// Fills in how many offsets each transaction holds back. Returns what could not be read.
    pub async fn count_held_back(&self, transactions: &mut [&mut Transaction]) -> Vec<String> {
        let (mut partitions, mut gaps) = (BTreeSet::new(), Vec::new());
        for blocked in transactions
            .iter()
            .flat_map(|transaction| &transaction.partitions)
        {
            if partitions.len() == MAX_PARTITIONS {
                gaps.push(format!(
                    "only the first {MAX_PARTITIONS} partitions were read"
                ));
                break;
            }
            partitions.insert(blocked.place());
        }
        let is_blind = |transaction: &&mut Transaction| {
            transaction.state == Description::ONGOING && transaction.partitions.is_empty()
        };
        if transactions.iter().any(is_blind) {
            let lack = (self.inspector().connector).lacks(&Acl::on_topics(DESCRIBE, ["*"]));
            gaps.push(format!("some transactions' partitions are hidden: {lack}"));
        }
        if partitions.is_empty() {
            return gaps;
        }
        let backlogs = match self.ask(self.inspector().backlogs(&partitions)).await {
            Ok(backlogs) => backlogs,
            Err(gap) => return [gaps, vec![gap]].concat(),
        };
        for transaction in transactions {
            for blocked in &mut transaction.partitions {
                let Some(backlog) = backlogs.found.get(&blocked.place()) else {
                    continue;
                };
                let own = backlog
                    .open
                    .iter()
                    .find(|open| open.producer.id.0 == transaction.producer_id);
                blocked.start_offset = own.map(|open| open.start_offset);
                blocked.last_write = own.map(|open| (open.last_sequence, open.last_timestamp_ms));
                blocked.held_back =
                    Some(own.map_or(0, |open| (backlog.end - open.start_offset).max(0)));
            }
            let counts = transaction
                .partitions
                .iter()
                .filter_map(|blocked| blocked.held_back);
            let is_whole = counts.clone().count() == transaction.partitions.len();
            transaction.held_back = counts
                .reduce(i64::saturating_add)
                .filter(|sum| is_whole || *sum > 0);
        }
        [gaps, backlogs.gaps].concat()
    }
}
