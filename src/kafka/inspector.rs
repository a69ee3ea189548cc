//! Compares what partitions have open with what coordinators know.
//!
//! A listing leaves out, in silence, the ids that a login may not describe and those whose
//! coordinator is away. A healthy transaction would then look as if it hung, so both are ruled out.

use std::collections::BTreeSet;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::{HostPort, Partition, ProducerId};
use fencepost_core::hygiene::{Account, Blockage};
use kafka_protocol::ResponseError;

use super::partitions::Placement;
use super::{Client, ClientError, Connector, LISTING_TIMEOUT};

pub const COORDINATORS_TOPIC: &str = "__transaction_state";

#[derive(Debug, thiserror::Error)]
pub enum InspectionError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("there is no partition {0}")]
    NoSuchPartition(Partition),
    #[error("{0} has no leader")]
    NoLeader(Partition),
    #[error("cannot read {0}, which takes {1}: {2}")]
    Unreadable(String, &'static str, ClientError),
    #[error("a transaction coordinator moved meanwhile")]
    CoordinatorMoved,
    #[error(
        "the login may not describe every transactional id, so a healthy transaction could look as \
        if it hung: give it Describe on the TransactionalId `*`"
    )]
    HiddenIds,
}

/// Between two looks at what seems to hang, for a coordinator that is only now taking over.
pub const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Inspector {
    pub connector: Arc<Connector>,
}

impl Inspector {
    /// What is open on one partition, the oldest first.
    pub async fn blockages(&self, partition: &Partition) -> Result<Vec<Blockage>, InspectionError> {
        open_on(&mut self.leader(partition).await?, partition).await
    }

    /// Those of one partition's that no coordinator claims, and that are still open after that. With
    /// the coordinators' accounts of all of them.
    pub async fn hanging_among(
        &self,
        partition: &Partition,
        open: &[Blockage],
    ) -> Result<(Vec<Blockage>, Vec<Account>), InspectionError> {
        let accounts = self.accounts(open).await?;
        let still_open = self.blockages(partition).await?;
        let stays = |it: &Blockage| still_open.iter().any(|other| other.key() == it.key());
        let hanging = open
            .iter()
            .filter(|it| !it.is_claimed(&accounts) && stays(it));
        let hanging: Vec<_> = hanging.cloned().collect();
        if !hanging.is_empty() {
            self.check_sight(true).await?;
        }
        Ok((hanging, accounts))
    }

    /// All that any coordinator knows of these transactions' producer ids.
    pub(super) async fn accounts(
        &self,
        open: &[Blockage],
    ) -> Result<Vec<Account>, InspectionError> {
        let producers: BTreeSet<_> = open.iter().map(|it| it.producer.id).collect();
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
        let accounts = self.ask_each(leaders, &Vec::from_iter(producers)).await?;
        if self.coordinators().await? != before {
            return Err(InspectionError::CoordinatorMoved);
        }
        Ok(accounts)
    }

    /// Only for an operator's command. False, with nothing written, if it is no longer as it was.
    /// The last look and the marker follow each other on one connection, to leave a write least time.
    pub async fn write_abort_marker(&self, hanging: &Blockage) -> Result<bool, InspectionError> {
        let mut leader = self.leader(&hanging.partition).await?;
        let accounts = self.accounts(slice::from_ref(hanging)).await?;
        if hanging.is_claimed(&accounts)
            || !open_on(&mut leader, &hanging.partition)
                .await?
                .contains(hanging)
        {
            return Ok(false);
        }
        leader.write_abort_marker(hanging).await?;
        Ok(true)
    }

    async fn ask_each(
        &self,
        brokers: impl IntoIterator<Item = HostPort>,
        producers: &[ProducerId],
    ) -> Result<Vec<Account>, ClientError> {
        let mut accounts = Vec::new();
        for address in brokers {
            let mut broker = self.connector.connect(address).await?;
            let ids = broker
                .transactional_ids(&[], producers, LISTING_TIMEOUT)
                .await?;
            accounts.extend(broker.accounts(&ids).await?);
        }
        Ok(accounts)
    }

    /// None on a cluster that has never had a transactional id, or keeps them elsewhere.
    pub(super) async fn coordinators(&self) -> Result<Vec<Placement>, InspectionError> {
        let placements = self.placements(COORDINATORS_TOPIC).await;
        placements.map_err(|error| unreadable(COORDINATORS_TOPIC, "Describe on that topic", error))
    }

    async fn leader(&self, partition: &Partition) -> Result<Client, InspectionError> {
        let placements = self.placements(&partition.topic).await;
        let placements =
            placements.map_err(|error| unreadable(partition, "Read on the topic", error))?;
        let placement = placements.into_iter().find(|it| it.partition == *partition);
        let placement =
            placement.ok_or_else(|| InspectionError::NoSuchPartition(partition.clone()))?;
        let leader = placement
            .leader
            .ok_or(InspectionError::NoLeader(placement.partition))?;
        Ok(self.connector.connect(leader).await?)
    }

    pub(super) async fn placements(&self, topic: &str) -> Result<Vec<Placement>, ClientError> {
        match self.connector.any().await?.placements(Some(topic)).await {
            Err(ClientError::Broker(_, ResponseError::UnknownTopicOrPartition, _)) => {
                Ok(Vec::new())
            }
            answer => answer,
        }
    }
}

async fn open_on(
    leader: &mut Client,
    partition: &Partition,
) -> Result<Vec<Blockage>, InspectionError> {
    let answer = leader.producers(slice::from_ref(partition)).await?.pop();
    let (_, found) = answer.ok_or_else(|| leader.not_kafka())?;
    let found = found.map_err(|error| unreadable(partition, "Read on the topic", error))?;
    let mut open = found.open;
    open.sort_by_key(|it| it.start_offset);
    Ok(open)
}

pub(super) fn unreadable(
    what: impl ToString,
    right: &'static str,
    error: ClientError,
) -> InspectionError {
    match error.is_denial() {
        true => InspectionError::Unreadable(what.to_string(), right, error),
        false => error.into(),
    }
}
