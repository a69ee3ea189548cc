//! Compares the transactions that partitions have open with those that coordinators know.
//!
//! A listing silently leaves out the ids that the login may not describe, and those whose
//! coordinator is unavailable. A healthy transaction would then look as if it hung, so both cases
//! are ruled out first.

use std::collections::BTreeSet;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::abort::{DescribedId, PartitionTransaction};
use fencepost_core::base::{HostPort, Partition, ProducerId};
use kafka_protocol::ResponseError;

use super::acl::{ALTER, DESCRIBE, READ};
use super::partitions::Placement;
use super::{Acl, Client, ClientError, Connector, LISTING_TIMEOUT};

pub const COORDINATORS_TOPIC: &str = "__transaction_state";

#[derive(Debug, thiserror::Error)]
pub enum InspectionError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("there is no partition {0}")]
    NoSuchPartition(Partition),
    #[error("{0} has no leader")]
    NoLeader(Partition),
    #[error("a transaction coordinator moved meanwhile")]
    CoordinatorMoved,
    /// The words name the ACL that is missing.
    #[error(
        "the login may not describe every transactional id, so a healthy transaction could look as \
        if it hung: {0}"
    )]
    HiddenIds(String),
    #[error("{0}")]
    MayNotAlter(String),
}

/// The pause before a transaction that seems to hang is checked again. It gives a new coordinator
/// time to load.
pub const RECHECK_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Inspector {
    pub connector: Arc<Connector>,
}

impl Inspector {
    /// Returns the transactions that are open on one partition, oldest first.
    pub async fn open_on_partition(
        &self,
        partition: &Partition,
    ) -> Result<Vec<PartitionTransaction>, InspectionError> {
        self.open_on(&mut self.leader(partition).await?, partition)
            .await
    }

    /// Returns those of `open` that no coordinator claims, and that are still open after the
    /// coordinators were asked. It also returns the coordinators' descriptions of all of them.
    pub async fn hanging_among(
        &self,
        partition: &Partition,
        open: &[PartitionTransaction],
    ) -> Result<(Vec<PartitionTransaction>, Vec<DescribedId>), InspectionError> {
        let descriptions = self.describe_producer_ids(open).await?;
        let still_open = self.open_on_partition(partition).await?;
        let stays = |transaction: &PartitionTransaction| {
            still_open
                .iter()
                .any(|other| other.key() == transaction.key())
        };
        let hanging = open
            .iter()
            .filter(|transaction| !transaction.is_claimed(&descriptions) && stays(transaction));
        let hanging: Vec<_> = hanging.cloned().collect();
        if !hanging.is_empty() {
            self.check_id_visibility(true).await?;
        }
        Ok((hanging, descriptions))
    }

    /// Returns everything that any coordinator knows about these transactions' producer ids.
    pub(super) async fn describe_producer_ids(
        &self,
        open: &[PartitionTransaction],
    ) -> Result<Vec<DescribedId>, InspectionError> {
        let producers: BTreeSet<_> = open
            .iter()
            .map(|transaction| transaction.producer.id)
            .collect();
        let before = self.coordinators().await?;
        let mut leaders = Vec::new();
        for placement in &before {
            let absent = || InspectionError::NoLeader(placement.partition.clone());
            let leader = placement.leader.clone().ok_or_else(absent)?;
            if !leaders.contains(&leader) {
                leaders.push(leader);
            }
        }
        if before.is_empty() {
            let brokers = self.connector.brokers().await?;
            leaders.extend(brokers.into_iter().map(|(_, address)| address));
        }
        let descriptions = self.ask_each(leaders, &Vec::from_iter(producers)).await?;
        if self.coordinators().await? != before {
            return Err(InspectionError::CoordinatorMoved);
        }
        Ok(descriptions)
    }

    /// Writes an abort marker, which only an operator's command may do. Returns false and writes
    /// nothing if the transaction has changed.
    ///
    /// The last check and the marker use one connection, to leave the least time for a write
    /// between them.
    pub async fn write_abort_marker(
        &self,
        hanging: &PartitionTransaction,
    ) -> Result<bool, InspectionError> {
        let mut leader = self.leader(&hanging.partition).await?;
        let descriptions = self.describe_producer_ids(slice::from_ref(hanging)).await?;
        if hanging.is_claimed(&descriptions)
            || !self
                .open_on(&mut leader, &hanging.partition)
                .await?
                .contains(hanging)
        {
            return Ok(false);
        }
        match leader.write_abort_marker(hanging).await {
            Err(error) if error.is_denial() => Err(InspectionError::MayNotAlter(
                self.connector.lacks(&Acl::on_cluster(ALTER)),
            )),
            written => Ok(written.map(|()| true)?),
        }
    }

    async fn ask_each(
        &self,
        brokers: impl IntoIterator<Item = HostPort>,
        producers: &[ProducerId],
    ) -> Result<Vec<DescribedId>, ClientError> {
        let mut descriptions = Vec::new();
        for address in brokers {
            let mut broker = self.connector.connect(address).await?;
            let ids = broker
                .transactional_ids(&[], producers, LISTING_TIMEOUT)
                .await?;
            descriptions.extend(broker.describe_many(&ids).await?);
        }
        Ok(descriptions)
    }

    /// Returns the partitions of `__transaction_state`. There are none if the cluster has never had
    /// a transactional id, or keeps them elsewhere.
    pub(super) async fn coordinators(&self) -> Result<Vec<Placement>, InspectionError> {
        Ok(self.placements(COORDINATORS_TOPIC).await?)
    }

    async fn leader(&self, partition: &Partition) -> Result<Client, InspectionError> {
        let placements = self.placements_for(READ, &partition.topic).await?;
        let placement = placements
            .into_iter()
            .find(|placement| placement.partition == *partition);
        let placement =
            placement.ok_or_else(|| InspectionError::NoSuchPartition(partition.clone()))?;
        let leader = placement
            .leader
            .ok_or(InspectionError::NoLeader(placement.partition))?;
        Ok(self.connector.connect(leader).await?)
    }

    pub(super) async fn placements(&self, topic: &str) -> Result<Vec<Placement>, ClientError> {
        self.placements_for(DESCRIBE, topic).await
    }

    /// A denial names `operations`, which the caller will need on the topic.
    async fn placements_for(
        &self,
        operations: &'static [&'static str],
        topic: &str,
    ) -> Result<Vec<Placement>, ClientError> {
        match self.connector.any().await?.placements(Some(topic)).await {
            Err(ClientError::Broker(_, ResponseError::UnknownTopicOrPartition, _)) => {
                Ok(Vec::new())
            }
            answer => answer.map_err(self.connector.needs(Acl::on_topics(operations, [topic]))),
        }
    }

    async fn open_on(
        &self,
        leader: &mut Client,
        partition: &Partition,
    ) -> Result<Vec<PartitionTransaction>, InspectionError> {
        let answer = leader.producers(slice::from_ref(partition)).await?.pop();
        let (_, found) = answer.ok_or_else(|| leader.not_kafka())?;
        let acl = Acl::on_topics(READ, [&partition.topic]);
        let mut open = found.map_err(self.connector.needs(acl))?.open;
        open.sort_by_key(|transaction| transaction.start_offset);
        Ok(open)
    }
}
