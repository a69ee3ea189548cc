//! Replication: the replicas of a group tell each other who holds each id, and ask each other what
//! they have seen, through the state topic.
//!
//! [`Replicas`] does the I/O, and no Produce or Fetch waits for it. [`Group`] is the protocol, which
//! the simulation drives too. docs/internals/state-topic.md describes the protocol.

mod events;
mod exchange;
mod group;
mod listing;
mod member;
mod notes;
mod outage;
mod record;
mod round;
mod status;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use bytes::Bytes;
use events::{GroupEvents, group_concerns};
use exchange::Extent;
use fencepost_core::Core;
use fencepost_core::base::Moment;
use fencepost_core::peers::ReplicaId;
use fencepost_core::replicator::Replicator;
use fencepost_core::wire::batches::{Batch, batches};
use group::View;
pub use group::{Group, GroupEvent, PauseReason};
pub use member::State;
use notes::NoteExchange;
use outage::Outage;
use parking_lot::{Mutex, MutexGuard};
pub use record::{About, Phase};
pub use round::Round;
pub use status::{GroupStatus, ReplicaStatus};
use tokio::sync::Notify;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout};

use crate::clock::Clock;
use crate::config::GroupSettings;
use crate::kafka::{Connector, StateTopic, TopicError};
use crate::observe::{Concern, Observers, Time, truncated};
use crate::overrides::Overrides;
use crate::relay::ConnectionRegistry;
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
/// How long to wait for the others to confirm an override, or for this replica's last record to be
/// written.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot use the topic `{0}` (--state-topic): {1}. Mend it, or name one that does not exist, which is then created. If it is only the proxy's, it can be deleted instead"
)]
pub struct UnfitTopic(Arc<str>, String);

/// The arguments of [`Replicas::new`].
pub struct Setup {
    pub settings: GroupSettings,
    /// The addresses that clients are given, in words.
    pub addresses: String,
    pub replicator: Arc<Replicator>,
    pub core: Arc<Core>,
    pub overrides: Arc<Overrides>,
    pub connections: Arc<ConnectionRegistry>,
    pub connector: Arc<Connector>,
    pub observers: Arc<Observers>,
    pub clock: Clock,
}

/// This proxy's membership in a group of replicas. Its public methods are all that the rest of the
/// proxy knows of replication.
///
/// Call [`Self::start`] and then [`Self::catch_up`] before serving clients. At shutdown, call
/// [`Self::stop`] before draining the connections, and [`Self::leave`] afterwards.
pub struct Replicas {
    settings: GroupSettings,
    core: Arc<Core>,
    connections: Arc<ConnectionRegistry>,
    clock: Clock,
    events: GroupEvents,
    /// Wakes the tasks in [`Self::wait_for`] when `group` or `failure` may have changed.
    changed: Notify,
    connector: Arc<Connector>,
    notes: NoteExchange,
    replicator: Arc<Replicator>,
    open_transactions: AtomicUsize,
    group: Mutex<Group>,
    /// When and why the topic was last unusable. It is cleared once the topic works again.
    failure: Mutex<Option<(Instant, TopicError)>>,
}

/// Identifies one run of this replica.
pub fn new_replica_id() -> ReplicaId {
    ReplicaId(RandomState::new().hash_one(()) >> 11)
}

impl Replicas {
    pub fn new(setup: Setup) -> Arc<Self> {
        let Setup {
            settings,
            addresses,
            replicator,
            core,
            overrides,
            connections,
            connector,
            observers,
            clock,
        } = setup;
        let about = About {
            name: Arc::clone(&settings.name),
            release: env!("CARGO_PKG_VERSION").to_owned(),
            policy: core.policy().get().hash.to_string(),
            addresses,
            ..About::default()
        };
        let group = Group::new(Arc::clone(&replicator), settings.gone_after, about);
        Arc::new(Self {
            notes: NoteExchange::new(Arc::clone(&observers), Arc::clone(&core), overrides, clock),
            events: GroupEvents::new(observers),
            changed: Notify::new(),
            group: Mutex::new(group),
            failure: Mutex::default(),
            open_transactions: AtomicUsize::new(0),
            replicator,
            settings,
            core,
            connections,
            clock,
            connector,
        })
    }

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

    /// Waits until this replica has the others' state, for at most `catch_up`.
    pub async fn catch_up(&self) -> Result<(), UnfitTopic> {
        let settled = || match &*self.failure.lock() {
            Some((_, TopicError::Unfit(why))) => Some(Err(why.clone())),
            Some((_, error)) if error.is_denial() => Some(Ok(false)),
            _ => self
                .group
                .lock()
                .has_caught_up(self.now())
                .then_some(Ok(true)),
        };
        let caught_up = self
            .wait_for(self.settings.catch_up, settled)
            .await
            .unwrap_or(Ok(false));
        let unfit = |why| UnfitTopic(Arc::clone(&self.settings.topic), why);
        let is_complete = caught_up.map_err(unfit)?;
        self.events
            .caught_up(is_complete, &self.view(), self.failure());
        Ok(())
    }

    pub fn status(&self) -> GroupStatus {
        let (view, now) = (self.view(), self.now());
        let replicas = view
            .replicas
            .iter()
            .map(|replica| ReplicaStatus::new(replica, now));
        GroupStatus {
            topic: Arc::clone(&self.settings.topic),
            aborts_paused: view.pause.is_some(),
            replicas: replicas.collect(),
        }
    }

    /// Returns the concerns about the group, and those of other replicas that are not among `own`.
    pub fn concerns(&self, own: &[Concern]) -> Vec<Concern> {
        group_concerns(&self.view(), self.failure(), own)
    }

    fn view(&self) -> View {
        self.group.lock().view(self.now())
    }

    fn failure(&self) -> Option<Outage> {
        let throttle = self.connector.throttles.recent().into_iter().next();
        Outage::latest(self.failure.lock().as_ref(), throttle)
    }

    /// Returns how far this replica has read. Take it before changing an override, and pass it to
    /// [`Self::await_override`].
    pub fn position(&self) -> i64 {
        self.group.lock().position().map_or(0, |(_, at)| at)
    }

    /// Waits briefly for every replica to read an override change that was made at `position`. The
    /// error names those that may not have it.
    pub async fn await_override(&self, position: i64) -> Result<(), String> {
        let unaware = || self.group.lock().unaware_of_override(position);
        self.wait_for(CONFIRM_TIMEOUT, || unaware().filter(Vec::is_empty))
            .await;
        let delay = match unaware() {
            None => "the state topic cannot be used, so no other replica has the change yet".into(),
            Some(names) if names.is_empty() => return Ok(()),
            Some(names) => format!("the change has not yet reached {}", names.join(", ")),
        };
        Err(self.connector.throttles.explain(delay))
    }

    /// Has every replica stop waiting for the missing one with this name. The error says why not.
    pub async fn dismiss(&self, name: &str) -> Result<(), String> {
        let is_missing = || {
            (self.view().replicas.iter())
                .any(|other| *other.name == *name && other.state == State::Missing)
        };
        let shown = truncated(name);
        if self.view().pause == Some(PauseReason::Stale) {
            return Err(
                "this replica cannot use the state topic, so it cannot tell who is missing"
                    .to_owned(),
            );
        }
        let dismissed = self.group.lock().dismiss(name, self.now());
        dismissed.map_err(|state| match state {
            Some(state) => format!(
                "the replica {shown} is {}, and only a missing one can be dismissed",
                state.name()
            ),
            None => format!("no replica is named {shown}: `fencepost status` lists them"),
        })?;
        let confirmed = self
            .wait_for(CONFIRM_TIMEOUT, || (!is_missing()).then_some(()))
            .await;
        confirmed.ok_or_else(|| {
            "the dismissal has not yet come back from the state topic: see `fencepost status`"
                .to_owned()
        })
    }

    /// The age of the oldest open transaction that another replica knows of.
    pub fn oldest_open_elsewhere(&self) -> Option<Duration> {
        let others = self
            .view()
            .replicas
            .into_iter()
            .skip(1)
            .filter(|other| other.state != State::Missing);
        let ages = others.filter_map(|other| other.about?.oldest_open_ms);
        ages.max().map(Duration::from_millis)
    }

    pub fn stop(&self) {
        self.group.lock().part(Phase::Stopping);
    }

    /// Tells the others that this replica has left, so that they need not wait for it.
    pub async fn leave(&self) {
        self.group.lock().part(Phase::Left);
        let is_over = |group: &Group| group.has_left() || group.must_join(self.now());
        self.wait_for(CONFIRM_TIMEOUT, || {
            is_over(&self.group.lock()).then_some(())
        })
        .await;
    }

    /// Waits until `probe` returns a value, for at most `limit`.
    async fn wait_for<T>(&self, limit: Duration, probe: impl Fn() -> Option<T>) -> Option<T> {
        let waiting = async {
            loop {
                let changed = self.changed.notified();
                match probe() {
                    Some(found) => return found,
                    None => changed.await,
                }
            }
        };
        timeout(limit, waiting).await.ok()
    }

    fn now(&self) -> Moment {
        self.clock.now()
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

    fn review(&self) {
        let mut group = self.group.lock();
        group.about.policy = self.core.policy().get().hash.to_string();
        group.about.connections = self.connections.open_connections();
        let (events, view) = (group.review(self.now()), group.view(self.now()));
        drop(group);
        if view.pause != Some(PauseReason::Stale) {
            *self.failure.lock() = None;
        }
        events
            .iter()
            .for_each(|event| self.events.group_event(event));
        self.events.group_reviewed(&view, self.failure());
        self.changed.notify_waiters();
    }
}
