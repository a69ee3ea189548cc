//! Shares an answer that is costly to compute among all the callers who want it.
//!
//! An answer is kept for nine times as long as it took, up to ten seconds. So the work takes at
//! most a tenth of the time, unless one answer takes over a second. The work finishes even if its
//! caller hangs up. A general cache would cancel it, and the next caller would start again.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinError;
use tokio::time::{Instant, sleep_until};

const MAX_LIFETIME: Duration = Duration::from_secs(10);

struct Cached<T> {
    answer: Arc<T>,
    expires_at: Instant,
}

pub(super) struct SingleFlight<T>(Arc<Mutex<Option<Cached<T>>>>);

impl<T> Default for SingleFlight<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Send + Sync + 'static> SingleFlight<T> {
    /// Returns the cached answer if it is fresh and `is_valid` accepts it. Otherwise it runs
    /// `work`.
    pub async fn get(
        &self,
        is_valid: impl Fn(&T) -> bool,
        work: impl Future<Output = Result<T, JoinError>> + Send + 'static,
    ) -> Result<Arc<T>, JoinError> {
        let mut last = Arc::clone(&self.0).lock_owned().await;
        if let Some(cached) = &*last
            && Instant::now() < cached.expires_at
            && is_valid(&cached.answer)
        {
            return Ok(Arc::clone(&cached.answer));
        }
        let slot = Arc::clone(&self.0);
        let working = async move {
            let began = Instant::now();
            let answer = Arc::new(work.await?);
            let expires_at = Instant::now() + MAX_LIFETIME.min(began.elapsed() * 9);
            *last = Some(Cached {
                answer: Arc::clone(&answer),
                expires_at,
            });
            // An answer may be large, so it is freed when it expires, and not at the next request.
            tokio::spawn(async move {
                sleep_until(expires_at).await;
                slot.lock()
                    .await
                    .take_if(|cached| cached.expires_at <= Instant::now());
            });
            Ok(answer)
        };
        tokio::spawn(working).await?
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::Relaxed;

    use tokio::sync::oneshot;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn callers_who_hang_up_start_no_more_work_and_the_next_gets_its_answer() {
        static STARTS: AtomicU32 = AtomicU32::new(0);
        let (flight, (finish, finished)) = (SingleFlight::default(), oneshot::channel::<()>());
        let mut finished = Some(finished);
        let mut ask = |is_valid: bool| {
            let finished = finished.take();
            let work = async move {
                let number = STARTS.fetch_add(1, Relaxed);
                if let Some(finished) = finished {
                    finished.await.unwrap();
                }
                Ok(number)
            };
            flight.get(move |_| is_valid, work)
        };
        for _ in 0..10 {
            timeout(Duration::from_millis(20), ask(true))
                .await
                .unwrap_err();
        }
        finish.send(()).unwrap();

        assert_eq!(*ask(true).await.unwrap(), 0);
        assert_eq!(*ask(false).await.unwrap(), 1);
    }
}
