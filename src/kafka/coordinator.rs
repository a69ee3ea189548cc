//! The real implementation of the core's `Coordinator` trait, which carries out the steps of an
//! abort.

use std::sync::Arc;

use fencepost_core::abort::{
    AbortMethod, AbortResponse, Coordinator, CoordinatorError, CoordinatorErrorKind, Description,
    PartitionTransaction, Routes,
};
use fencepost_core::base::{Moment, NodeId, Producer, TransactionalId};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep_until;

use super::acl::{DESCRIBE, READ, WRITE};
use super::partitions::{Placement, by_leader};
use super::{Acl, Client, ClientError, Connector};
use crate::clock::Clock;

pub struct CoordinatorClient {
    connector: Arc<Connector>,
    id: TransactionalId,
    clock: Clock,
    /// Bounds the open connections of all the clients that share it.
    permits: Arc<Semaphore>,
    /// Thousands of these may wait for a permit. So this is boxed, as is the work that follows the wait.
    connection: Option<(Box<Client>, Option<OwnedSemaphorePermit>)>,
}

impl From<ClientError> for CoordinatorError {
    fn from(error: ClientError) -> Self {
        let kind = match error {
            ClientError::LockedOut(_) => CoordinatorErrorKind::LockedOut,
            _ if error.is_denial() => CoordinatorErrorKind::Denied,
            ClientError::Unsupported(..) => CoordinatorErrorKind::Unsupported,
            ClientError::Broker(..) => CoordinatorErrorKind::Rejected,
            _ => CoordinatorErrorKind::Unanswered,
        };
        let cause = error.to_string();
        Self { kind, cause }
    }
}

impl CoordinatorClient {
    pub fn new(
        connector: Arc<Connector>,
        id: TransactionalId,
        clock: Clock,
        permits: Arc<Semaphore>,
    ) -> Self {
        Self {
            connector,
            id,
            clock,
            permits,
            connection: None,
        }
    }

    /// Closes any open connection, and returns its permit. With no connection, it waits for a
    /// permit.
    async fn take_permit(&mut self) -> Option<OwnedSemaphorePermit> {
        match self.connection.take() {
            Some((_, permit)) => permit,
            None => Arc::clone(&self.permits).acquire_owned().await.ok(),
        }
    }

    async fn ask_leaders(
        &self,
        routes: &Routes,
        described: &Description,
    ) -> Result<Vec<PartitionTransaction>, CoordinatorError> {
        let topics = described
            .partitions
            .iter()
            .map(|partition| &*partition.topic)
            .collect();
        let placements = self.connector.any().await?.placements_of(&topics).await?;
        let mut unseen = Vec::new();
        for placement in placements {
            let Placement {
                partition, leader, ..
            } = placement;
            if described.partitions.binary_search(&partition).is_err() {
                continue;
            }
            let leader = leader.ok_or_else(|| CoordinatorError {
                kind: CoordinatorErrorKind::Rejected,
                cause: format!("{partition} has no leader"),
            })?;
            let seen = match partition.holds_offsets() {
                true => &routes.offsets,
                false => &routes.records,
            };
            let is_leader =
                |node: &NodeId| self.connector.topology.address_of(*node).as_ref() == Some(&leader);
            if !seen.iter().any(is_leader) {
                unseen.push((leader, partition));
            }
        }
        let mut writes = Vec::new();
        for (leader, partitions) in by_leader(unseen) {
            let mut leader = self.connector.connect(leader).await?;
            for (partition, found) in leader.producers(&partitions).await? {
                let acl = Acl::on_topics(READ, [&partition.topic]);
                let found = found.map_err(self.connector.needs(acl))?;
                let is_its_own = |open: &PartitionTransaction| {
                    Some(open.producer.id) == described.producer.map(|producer| producer.id)
                };
                writes.extend(found.open.into_iter().filter(is_its_own));
            }
        }
        Ok(writes)
    }

    fn client(&mut self) -> Result<(&mut Client, &TransactionalId), CoordinatorError> {
        let (client, _) = self.connection.as_mut().ok_or_else(|| CoordinatorError {
            kind: CoordinatorErrorKind::Rejected,
            cause: "there is no connection to the coordinator".to_owned(),
        })?;
        Ok((client, &self.id))
    }
}

impl Coordinator for CoordinatorClient {
    fn now(&self) -> Moment {
        self.clock.now()
    }

    async fn sleep_until(&mut self, until: Moment) {
        sleep_until(self.clock.instant(until)).await;
    }

    async fn connect(&mut self) -> Result<Option<AbortMethod>, CoordinatorError> {
        let permit = self.take_permit().await;
        let client = Box::new(Box::pin(self.connector.coordinator(&self.id)).await?);
        let method = AbortMethod::at(client.finalized_level("transaction.version"));
        let fences = self.connector.fences(&client);
        self.connection = Some((client, permit));
        Ok(fences.then_some(method))
    }

    fn disconnect(&mut self) {
        self.connection = None;
    }

    async fn writes_beyond(
        &mut self,
        routes: &Routes,
        described: &Description,
    ) -> Result<Vec<PartitionTransaction>, CoordinatorError> {
        // A coordinator leaves out the partitions whose topics the login may not describe.
        if described.partitions.is_empty() {
            let lack = self.connector.lacks(&Acl::on_topics(DESCRIBE, ["*"]));
            return Err(ClientError::Lacks(lack).into());
        }
        let _permit = self.take_permit().await;
        Box::pin(self.ask_leaders(routes, described)).await
    }

    async fn describe(&mut self) -> Result<Description, CoordinatorError> {
        let (client, id) = self.client()?;
        Ok(Box::pin(client.describe(id)).await?)
    }

    async fn abort(
        &mut self,
        method: AbortMethod,
        producer: Producer,
        timeout_ms: i32,
    ) -> Result<AbortResponse, CoordinatorError> {
        let (client, id) = self.client()?;
        let sent = Box::pin(client.abort(method, id, producer, timeout_ms)).await;
        Ok(sent.map_err(self.connector.needs(Acl::on_id(WRITE, self.id.as_str())))?)
    }
}
