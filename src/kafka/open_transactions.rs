//! Lists the cluster's open transactions, and what they hold back.
//!
//! A person is waiting for the answer. If a broker fails, the answer names that gap and still has
//! the other brokers' parts.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::abort::{DescribedId, Description, PartitionTransaction};
use fencepost_core::base::{HostPort, Partition, TransactionalId};
use tokio::task::JoinSet;

use super::acl::READ;
use super::partitions::{PARTITIONS_PER_REQUEST, by_leader};
use super::{Acl, Client, ClientError, Inspector};

const OPEN_STATES: [&str; 4] = [
    Description::ONGOING,
    "PrepareCommit",
    "PrepareAbort",
    "PrepareEpochFence",
];

/// An answer, and a sentence for each thing that is missing from it.
#[derive(Default)]
pub struct Partial<T> {
    pub found: T,
    pub gaps: Vec<String>,
}

pub struct Backlog {
    pub open: Vec<PartitionTransaction>,
    /// The partition's high watermark.
    pub end: i64,
}

impl Inspector {
    /// Lists the open transactions. Each broker has `limit` to answer.
    pub async fn open_transactions(
        &self,
        limit: Duration,
    ) -> Result<Partial<Vec<DescribedId>>, ClientError> {
        let ask = |mut broker: Client, limit: Duration| async move {
            let ids = broker.transactional_ids(&OPEN_STATES, &[], limit).await?;
            broker.describe_coordinated(&ids).await
        };
        let listing = self.ask_all(self.every_broker(limit).await?, ask);
        let (mut listing, gaps) = tokio::join!(listing, self.gaps_in_ids());
        listing
            .found
            .retain(|(_, description)| description.is_open());
        listing.gaps.extend(gaps);
        Ok(listing)
    }

    /// Lists the ids that have a transaction open, and no more. Each broker has `limit` to answer.
    pub async fn open_ids(
        &self,
        limit: Duration,
    ) -> Result<Partial<Vec<TransactionalId>>, ClientError> {
        let ask = |mut broker: Client, limit: Duration| async move {
            broker.transactional_ids(&OPEN_STATES, &[], limit).await
        };
        Ok(self.ask_all(self.every_broker(limit).await?, ask).await)
    }

    /// Describes the ids whose coordinator answers. Every broker is asked about all the ids, which
    /// saves a FindCoordinator for each.
    pub async fn describe_all(
        &self,
        ids: &[TransactionalId],
    ) -> Result<Vec<DescribedId>, ClientError> {
        let ask = |mut broker: Client, ids: Arc<[TransactionalId]>| async move {
            broker.describe_coordinated(&ids).await
        };
        let brokers = self.every_broker(Arc::from(ids)).await?;
        Ok(self.ask_all(brokers, ask).await.found)
    }

    pub async fn describe(&self, id: &TransactionalId) -> Result<Description, ClientError> {
        // On a new cluster, looking for a coordinator would create `__transaction_state`.
        if self
            .coordinators()
            .await
            .is_ok_and(|placements| placements.is_empty())
        {
            return Ok(Description::default());
        }
        self.connector.coordinator(id).await?.describe(id).await
    }

    pub async fn backlogs(
        &self,
        partitions: &BTreeSet<Partition>,
    ) -> Result<Partial<HashMap<Partition, Backlog>>, ClientError> {
        if partitions.is_empty() {
            return Ok(Partial::default());
        }
        let topics = partitions
            .iter()
            .map(|partition| &*partition.topic)
            .collect();
        let placements = self.connector.any().await?.placements_of(&topics).await?;
        let wanted = placements
            .into_iter()
            .filter(|placement| partitions.contains(&placement.partition));
        let led = by_leader(
            wanted.filter_map(|placement| Some((placement.leader?, placement.partition))),
        );
        let Partial { found, mut gaps } = self.ask_all(led, backlogs).await;
        let (mut backlogs, mut denied) = (HashMap::new(), BTreeSet::new());
        for (partition, backlog) in found {
            match backlog {
                Some(backlog) => drop(backlogs.insert(partition, backlog)),
                None => drop(denied.insert(partition.topic)),
            }
        }
        let missing = partitions.len().saturating_sub(backlogs.len());
        if missing > 0 && gaps.is_empty() {
            let cause = match denied.is_empty() {
                true => "each needs a leader".to_owned(),
                false => self.connector.lacks(&Acl::on_topics(READ, denied)),
            };
            gaps.push(format!(
                "{missing} of the partitions could not be read: {cause}"
            ));
        }
        let found = backlogs;
        Ok(Partial { found, gaps })
    }

    async fn every_broker<Q: Clone>(&self, question: Q) -> Result<Vec<(HostPort, Q)>, ClientError> {
        let live = || self.connector.topology.live();
        if live().is_empty() {
            self.connector.brokers().await?;
        }
        Ok(live()
            .into_iter()
            .map(|at| (at, question.clone()))
            .collect())
    }

    /// Asks all the brokers concurrently, and merges their answers.
    async fn ask_all<Q: Send + 'static, T: Send + 'static, F>(
        &self,
        questions: impl IntoIterator<Item = (HostPort, Q)>,
        ask: fn(Client, Q) -> F,
    ) -> Partial<Vec<T>>
    where
        F: Future<Output = Result<Vec<T>, ClientError>> + Send + 'static,
    {
        let mut asking = JoinSet::new();
        for (address, question) in questions {
            let connector = Arc::clone(&self.connector);
            asking.spawn(async move { ask(connector.connect(address).await?, question).await });
        }
        let mut answers = Partial::<Vec<T>>::default();
        for answer in asking.join_all().await {
            match answer {
                Ok(found) => answers.found.extend(found),
                Err(error) => answers
                    .gaps
                    .push(format!("a broker's part is missing: {error}")),
            }
        }
        // Sorting gives the same failure the same text each time.
        answers.gaps.sort();
        answers
    }
}

/// A partition that the login may not read has no backlog.
async fn backlogs(
    mut leader: Client,
    partitions: Vec<Partition>,
) -> Result<Vec<(Partition, Option<Backlog>)>, ClientError> {
    let mut backlogs = Vec::new();
    for some in partitions.chunks(PARTITIONS_PER_REQUEST) {
        let (producers, ends) = (leader.producers(some).await?, leader.ends(some).await?);
        backlogs.extend(producers.into_iter().filter_map(|(partition, producers)| {
            if producers.as_ref().is_err_and(ClientError::is_denial) {
                return Some((partition, None));
            }
            let (open, end) = (producers.ok()?.open, *ends.get(&partition)?);
            Some((partition, Some(Backlog { open, end })))
        }));
    }
    Ok(backlogs)
}
