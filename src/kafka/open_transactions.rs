//! What is open in the cluster, and what that holds back. It is for a person who is waiting, so a
//! broker that fails leaves a gap that is named, and the rest is still told.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::{HostPort, Partition, TransactionalId};
use fencepost_core::hygiene::{Account, Blockage, Description};
use tokio::task::JoinSet;

use super::partitions::{PARTITIONS_PER_REQUEST, by_leader};
use super::{Client, ClientError, Inspector};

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
    pub open: Vec<Blockage>,
    /// The high watermark.
    pub end: i64,
}

impl Inspector {
    /// Each broker has `limit` for its listing.
    pub async fn open_transactions(
        &self,
        limit: Duration,
    ) -> Result<Partial<Vec<Account>>, ClientError> {
        let ask = |mut broker: Client, limit: Duration| async move {
            let ids = broker.transactional_ids(&OPEN_STATES, &[], limit).await?;
            broker.own_accounts(&ids).await
        };
        let listing = self.ask_all(self.every_broker(limit).await?, ask);
        let (mut listing, gaps) = tokio::join!(listing, self.gaps_in_ids());
        listing.found.retain(|(_, it)| it.is_open());
        listing.gaps.extend(gaps);
        Ok(listing)
    }

    /// Of those whose coordinator answers. Each broker is asked of all, which spares a lookup for each.
    pub async fn describe_all(&self, ids: &[TransactionalId]) -> Result<Vec<Account>, ClientError> {
        let ask = |mut broker: Client, ids: Arc<[TransactionalId]>| async move {
            broker.own_accounts(&ids).await
        };
        let brokers = self.every_broker(Arc::from(ids)).await?;
        Ok(self.ask_all(brokers, ask).await.found)
    }

    pub async fn describe(&self, id: &TransactionalId) -> Result<Description, ClientError> {
        // On a new cluster, to look for a coordinator would create the coordinators' topic.
        if self.coordinators().await.is_ok_and(|it| it.is_empty()) {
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
        let topics = partitions.iter().map(|it| &*it.topic).collect();
        let placements = self.connector.any().await?.placements_of(&topics).await?;
        let wanted = placements
            .into_iter()
            .filter(|it| partitions.contains(&it.partition));
        let led = by_leader(wanted.filter_map(|it| Some((it.leader?, it.partition))));
        let Partial { found, mut gaps } = self.ask_all(led, backlogs).await;
        let missing = partitions.len().saturating_sub(found.len());
        if missing > 0 && gaps.is_empty() {
            gaps.push(format!(
                "{missing} of the partitions could not be read: each needs a leader, and the \
                login needs Read on its topic"
            ));
        }
        let found = found.into_iter().collect();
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

    /// All at once.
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
                Err(error) => (answers.gaps).push(format!("a broker's part is missing: {error}")),
            }
        }
        // Sorting makes one trouble read the same each time.
        answers.gaps.sort();
        answers
    }
}

async fn backlogs(
    mut leader: Client,
    partitions: Vec<Partition>,
) -> Result<Vec<(Partition, Backlog)>, ClientError> {
    let mut backlogs = Vec::new();
    for some in partitions.chunks(PARTITIONS_PER_REQUEST) {
        let (producers, ends) = (leader.producers(some).await?, leader.ends(some).await?);
        backlogs.extend(producers.into_iter().filter_map(|(partition, producers)| {
            let (open, end) = (producers.ok()?.open, *ends.get(&partition)?);
            Some((partition, Backlog { open, end }))
        }));
    }
    Ok(backlogs)
}
