//! Asks the cluster for a caller of the admin API, who is waiting for the answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::kafka::{ClientError, Connector, Inspector};
use crate::observe::Observers;

/// The timeout for each query to the cluster. A frozen broker can use up five seconds of it twice.
pub const QUERY_TIMEOUT: Duration = Duration::from_secs(12);

#[derive(Clone)]
pub(super) struct ClusterQueries {
    inspector: Inspector,
    observers: Arc<Observers>,
}

impl ClusterQueries {
    pub fn new(connector: Arc<Connector>, observers: Arc<Observers>) -> Self {
        Self {
            inspector: Inspector { connector },
            observers,
        }
    }

    pub fn inspector(&self) -> &Inspector {
        &self.inspector
    }

    /// Runs a query with a timeout, and words any failure for an operator. It fails at once if the
    /// proxy is locked out.
    pub async fn ask<T>(
        &self,
        question: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, String> {
        let cause = if self.observers.health.is_locked_out() {
            "the proxy has no login that the brokers accept".to_owned()
        } else {
            match timeout(QUERY_TIMEOUT, question).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) => error.to_string(),
                Err(_) => self
                    .inspector
                    .connector
                    .throttles
                    .explain(format!("no answer came within {QUERY_TIMEOUT:?}")),
            }
        };
        Err(format!("cannot ask the cluster: {cause}"))
    }
}
