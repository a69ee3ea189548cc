//! Asks the cluster whether it has ever seen a transactional id.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::{ClientError, Connector};
use crate::domain::TransactionalId;
use crate::sync::lock;

/// A client's lookup waits meanwhile.
const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_QUESTIONS: usize = 8;
/// After a failure that the next id would meet too. A client whose lookup timed out gets through.
const PAUSE: Duration = Duration::from_secs(10);

pub struct Registry {
    connector: Arc<Connector>,
    questions: Semaphore,
    paused_until: Mutex<Option<Instant>>,
}

impl Registry {
    pub fn new(connector: Arc<Connector>) -> Self {
        Self {
            connector,
            questions: Semaphore::new(MAX_QUESTIONS),
            paused_until: Mutex::default(),
        }
    }

    /// `None` if that cannot be found out promptly.
    pub async fn has(&self, id: &TransactionalId) -> Option<bool> {
        let paused = lock(&self.paused_until).is_some_and(|until| Instant::now() < until);
        let _turn = self.questions.try_acquire().ok().filter(|_| !paused)?;
        // Set first, since the client may give up, and this with it, before the timeout.
        let mut pause = Pause(Some(&self.paused_until));
        let question = async { self.connector.coordinator(id).await?.knows(id).await };
        let answer = timeout(TIMEOUT, question).await;
        if matches!(answer, Ok(Ok(_) | Err(ClientError::Broker(..)))) {
            pause.0 = None;
        }
        answer.ok()?.ok()
    }
}

/// Begins a pause when it is dropped, unless it was emptied.
struct Pause<'a>(Option<&'a Mutex<Option<Instant>>>);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        if let Some(until) = self.0 {
            *lock(until) = Some(Instant::now() + PAUSE);
        }
    }
}
