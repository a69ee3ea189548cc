//! The real way to one id's coordinator, for the steps of an abort.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep_until;

use super::{Client, ClientError, Connector};
use crate::clock::Clock;
use crate::domain::{Producer, TransactionalId};
use crate::hygiene::{Coordinator, Description, Method, Moment, Receipt, Trouble, TroubleKind};

pub struct Line {
    connector: Arc<Connector>,
    id: TransactionalId,
    clock: Clock,
    /// Bounds the connections of all the lines that share it.
    turns: Arc<Semaphore>,
    connection: Option<(Client, Option<OwnedSemaphorePermit>)>,
}

impl From<ClientError> for Trouble {
    fn from(error: ClientError) -> Self {
        let kind = match error {
            _ if error.is_denial() => TroubleKind::Denied,
            ClientError::Unsupported(..) => TroubleKind::Unsupported,
            ClientError::Broker(..) => TroubleKind::Rejected,
            _ => TroubleKind::Unanswered,
        };
        let cause = error.to_string();
        Self { kind, cause }
    }
}

impl Line {
    pub fn new(
        connector: Arc<Connector>,
        id: TransactionalId,
        clock: Clock,
        turns: Arc<Semaphore>,
    ) -> Self {
        Self {
            connector,
            id,
            clock,
            turns,
            connection: None,
        }
    }

    fn client(&mut self) -> Result<(&mut Client, &TransactionalId), Trouble> {
        let (client, _) = self.connection.as_mut().ok_or_else(|| Trouble {
            kind: TroubleKind::Rejected,
            cause: "there is no connection to the coordinator".to_owned(),
        })?;
        Ok((client, &self.id))
    }
}

impl Coordinator for Line {
    fn now(&self) -> Moment {
        self.clock.now()
    }

    async fn sleep_until(&mut self, until: Moment) {
        self.connection = None;
        sleep_until(self.clock.instant(until)).await;
    }

    async fn connect(&mut self) -> Result<i16, Trouble> {
        let turn = match self.connection.take() {
            Some((_, turn)) => turn,
            None => Arc::clone(&self.turns).acquire_owned().await.ok(),
        };
        let client = self.connector.coordinator(&self.id).await?;
        let level = client.finalized_level("transaction.version");
        self.connection = Some((client, turn));
        Ok(level)
    }

    async fn describe(&mut self) -> Result<Description, Trouble> {
        let (client, id) = self.client()?;
        Ok(client.describe(id).await?)
    }

    async fn abort(
        &mut self,
        method: Method,
        producer: Producer,
        timeout_ms: i32,
    ) -> Result<Receipt, Trouble> {
        let (client, id) = self.client()?;
        Ok(client.abort(method, id, producer, timeout_ms).await?)
    }
}
