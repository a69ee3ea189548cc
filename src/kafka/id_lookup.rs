//! Asks the cluster about a transactional id, for a client that is waiting.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::abort::Description;
use fencepost_core::base::TransactionalId;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, timeout};

use super::{ClientError, Connector};

const TIMEOUT: Duration = Duration::from_secs(2);
/// librdkafka can give up on a lookup after not much more, and would then ask again for ever.
const SLOW: Duration = Duration::from_millis(800);
const MAX_QUESTIONS: usize = 8;
/// After a failure that the next id would meet too.
const PAUSE: Duration = Duration::from_secs(10);

pub struct IdLookup {
    connector: Arc<Connector>,
    turns: Arc<Semaphore>,
    paused_until: Mutex<Option<Instant>>,
}

impl IdLookup {
    pub fn new(connector: Arc<Connector>) -> Self {
        Self {
            connector,
            turns: Arc::new(Semaphore::new(MAX_QUESTIONS)),
            paused_until: Mutex::default(),
        }
    }

    /// Gives `None` if the coordinator cannot be asked in time.
    pub async fn describe(self: Arc<Self>, id: TransactionalId) -> Option<Description> {
        let began = Instant::now();
        let asking = async {
            let turn = Arc::clone(&self.turns).acquire_owned().await.ok()?;
            if self
                .paused_until
                .lock()
                .is_some_and(|until| Instant::now() < until)
            {
                return None;
            }
            // In a task of its own, which learns how it ended even if the client has left.
            let (sender, answer) = oneshot::channel();
            tokio::spawn(async move {
                let question = async { self.connector.coordinator(&id).await?.describe(&id).await };
                let answer = timeout(TIMEOUT, question).await;
                let failed = !matches!(
                    answer,
                    Ok(Ok(_) | Err(ClientError::Broker(..) | ClientError::Lacks(_)))
                );
                let unheard = sender.send(answer.ok().and_then(Result::ok)).is_err();
                if failed || unheard && began.elapsed() > SLOW {
                    *self.paused_until.lock() = Some(Instant::now() + PAUSE);
                }
                drop(turn);
            });
            answer.await.ok()?
        };
        timeout(TIMEOUT, asking).await.ok()?
    }
}
