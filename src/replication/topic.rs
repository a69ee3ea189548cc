//! The jobs that write, read and check the state topic, on connections of their own.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fencepost_core::base::Moment;
use fencepost_core::wire::batches::{Batch, batches};
use parking_lot::MutexGuard;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use super::exchange::Extent;
use super::{Group, Replicas, Round};
use crate::kafka::{StateTopic, TopicError};
use crate::observe::{Concern, Time};
use crate::supervisor::Jobs;

/// How long an urgent update may wait, which is also the least time between two records.
pub const TICK: Duration = Duration::from_millis(25);
const REVIEW_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// The pause after a broker refuses a request, since each refusal is a line in its log.
const REFUSED_INTERVAL: Duration = Duration::from_secs(5);
/// How often the topic's settings are checked. Otherwise a bad change would show only when the next
/// replica failed to start.
const CHECK_INTERVAL: Duration = Duration::from_secs(15);

impl Replicas {
    /// Starts the jobs that write, read and check the topic. `concerns` returns this replica's own
    /// concerns, which the others display.
    pub fn start(
        self: &Arc<Self>,
        jobs: &Jobs,
        concerns: impl Fn() -> Vec<Concern> + Send + Sync + 'static,
    ) {
        let [writer, reader, reviewer, checker] = [(); 4].map(|()| Arc::clone(self));
        jobs.spawn("writing to the state topic", async move {
            let mut unsent = None;
            loop {
                let ended = writer.write(&mut unsent, &concerns).await;
                writer.recover(ended).await;
            }
        });
        jobs.spawn("reading the state topic", async move {
            loop {
                reader.recover(reader.read().await).await;
            }
        });
        jobs.spawn("following the replicas", async move {
            loop {
                reviewer.review();
                sleep(REVIEW_INTERVAL).await;
            }
        });
        jobs.spawn("checking the state topic", async move {
            loop {
                sleep(CHECK_INTERVAL).await;
                // Other failures are ignored here, because the writer meets and reports them.
                if let Err(TopicError::Unfit(why)) = checker.prepare().await {
                    checker
                        .events
                        .state_topic_unfit(&checker.settings.topic, &why);
                }
            }
        });
    }

    async fn prepare(&self) -> Result<(), TopicError> {
        let check = StateTopic::prepare(&self.connector, &self.settings.topic).await?;
        self.events
            .state_topic_checked(&self.settings.topic, &check);
        Ok(())
    }

    /// Writes records on one connection, until that fails or expires. A record that may not have
    /// been appended stays in `unsent`.
    async fn write(
        &self,
        unsent: &mut Option<Bytes>,
        concerns: &impl Fn() -> Vec<Concern>,
    ) -> Result<(), TopicError> {
        let name = &self.settings.topic;
        let must_join = || self.group.lock().must_join(self.now());
        let joins = must_join();
        if joins {
            self.prepare().await?;
        }
        let mut topic = StateTopic::open(&self.connector, name).await?;
        if joins {
            let log = topic.offsets().await?;
            self.group.lock().join(log, self.now());
            *unsent = None;
        }
        while topic.is_fresh() && !must_join() {
            if unsent.is_none() {
                *unsent = block_in_place(|| self.next_record(concerns)).map(Bytes::from);
            }
            if let Some(record) = unsent.clone() {
                let bytes = record.len();
                topic.append(record, Time::now().millis() as i64).await?;
                self.events.state_record("written", bytes);
                *unsent = None;
            }
            topic.wait_out_throttle().await?;
            sleep(TICK).await;
        }
        Ok(())
    }

    /// Builds the next record. The id table is walked with the group unlocked.
    fn next_record(&self, concerns: &impl Fn() -> Vec<Concern>) -> Option<Vec<u8>> {
        let due = self.group.lock().due(self.now());
        let round = due.and_then(|extent| {
            if extent > Extent::Urgent {
                let oldest = self.core.inspector().oldest_open_since();
                self.group.lock().about.oldest_open_ms =
                    oldest.map(|at| self.now().since(at).as_millis() as u64);
            }
            let notes = self.notes.export(extent, concerns);
            let exchange = Arc::clone(self.group.lock().exchange());
            Round::gather(&exchange, &notes, extent, self.now())
        });
        self.group.lock().write(round, self.now())
    }

    /// Reads records on one connection, until that fails or expires, or this replica joins again.
    async fn read(&self) -> Result<(), TopicError> {
        let Some((joined_at, _)) = self.group.lock().position() else {
            return Ok(());
        };
        let mut topic = StateTopic::open(&self.connector, &self.settings.topic).await?;
        while topic.is_fresh()
            && let Some((_, offset)) = self
                .lock_if_same_join(joined_at)
                .and_then(|group| group.position())
        {
            let bytes = topic.fetch(offset).await?;
            block_in_place(|| {
                batches(&bytes).try_for_each(|batch| self.apply_batch(batch, joined_at))
            });
            topic.wait_out_throttle().await?;
        }
        Ok(())
    }

    /// Locks the group. Returns `None` if this replica has joined again since `joined_at`.
    fn lock_if_same_join(&self, joined_at: Moment) -> Option<MutexGuard<'_, Group>> {
        Some(self.group.lock())
            .filter(|group| group.position().is_some_and(|(at, _)| at == joined_at))
    }

    fn apply_batch(&self, batch: Batch<'_>, joined_at: Moment) -> Option<()> {
        for (offset, value) in batch.values.iter().flatten() {
            self.events.state_record("read", value.len());
            let notes = self
                .lock_if_same_join(joined_at)?
                .read(*offset, value, self.now());
            notes.into_iter().for_each(|note| self.notes.apply(note));
        }
        let fault = batch.values.err().map(|error| error.to_string());
        self.lock_if_same_join(joined_at)?
            .read_to(batch.next_offset, fault, self.now());
        self.changed.notify_waiters();
        Some(())
    }

    async fn recover(&self, ended: Result<(), TopicError>) {
        let Err(error) = ended else {
            return sleep(TICK).await;
        };
        let is_refused = error.is_refusal();
        *self.failure.lock() = Some((Instant::now(), error));
        self.changed.notify_waiters();
        sleep(if is_refused {
            REFUSED_INTERVAL
        } else {
            RETRY_INTERVAL
        })
        .await;
    }
}
