//! The background work without which the proxy would relay on and protect nobody.
//!
//! A job that panics may leave an id held back or a straggler unwatched. So it is not started
//! again: the proxy stops as on SIGTERM, and fails, for whatever supervises it to start a new one.

use std::sync::{Arc, OnceLock};

use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Jobs {
    panicked: Arc<OnceLock<&'static str>>,
    has_panicked: CancellationToken,
}

impl Jobs {
    pub fn spawn(
        &self,
        name: &'static str,
        job: impl Future<Output = ()> + Send + 'static,
    ) -> AbortHandle {
        let (jobs, task) = (self.clone(), tokio::spawn(job));
        let handle = task.abort_handle();
        tokio::spawn(async move {
            if task.await.is_err_and(|error| error.is_panic()) {
                jobs.panicked.get_or_init(|| name);
                jobs.has_panicked.cancel();
            }
        });
        handle
    }

    /// Waits for a job to panic.
    pub async fn failure(&self) {
        self.has_panicked.cancelled().await;
    }

    /// The name of the first job that has panicked.
    pub fn panicked(&self) -> Option<&'static str> {
        self.panicked.get().copied()
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn a_panic_is_a_failure_and_an_end_or_a_cancellation_is_not() {
        let jobs = Jobs::default();
        jobs.spawn("ends", async {});
        jobs.spawn("is cancelled", pending()).abort();
        jobs.spawn("panics", async { panic!("on purpose") });

        jobs.failure().await;

        assert_eq!(jobs.panicked(), Some("panics"));
    }
}
