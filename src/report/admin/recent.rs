//! Shares an answer that is costly to work out. However many ask, the work takes a tenth of the time,
//! unless one answer takes over a second.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

const LONGEST: Duration = Duration::from_secs(10);

/// With when it grows stale.
pub(super) struct Recent<T>(Mutex<Option<(Weak<T>, Instant)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Send + Sync + 'static> Recent<T> {
    /// An earlier answer serves only if it still `holds`.
    pub async fn get(&self, holds: impl Fn(&T) -> bool, work: impl Future<Output = T>) -> Arc<T> {
        let mut last = self.0.lock().await;
        let fresh = last.as_ref().filter(|(_, until)| Instant::now() < *until);
        if let Some(answer) = fresh.and_then(|(answer, _)| answer.upgrade())
            && holds(&answer)
        {
            return answer;
        }
        let began = Instant::now();
        let answer = Arc::new(work.await);
        let lifetime = LONGEST.min(began.elapsed() * 9);
        *last = Some((Arc::downgrade(&answer), Instant::now() + lifetime));
        // It may be large, so it goes when its time is up, and not at the next question.
        let kept = Arc::clone(&answer);
        tokio::spawn(async move {
            sleep(lifetime).await;
            drop(kept);
        });
        answer
    }
}
