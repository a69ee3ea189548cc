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
mod topic;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use events::{GroupEvents, group_concerns};
use fencepost_core::Core;
use fencepost_core::base::Moment;
use fencepost_core::peers::ReplicaId;
use fencepost_core::replicator::Replicator;
use group::View;
pub use group::{Group, GroupEvent, PauseReason};
pub use member::State;
use notes::NoteExchange;
use outage::Outage;
use parking_lot::Mutex;
pub use record::{About, Phase};
pub use round::Round;
pub use status::{GroupStatus, ReplicaStatus};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
pub use topic::TICK;

use crate::clock::Clock;
use crate::config::GroupSettings;
use crate::kafka::{Connector, TopicError};
use crate::observe::{Concern, Observers, truncated};
use crate::overrides::Overrides;
use crate::relay::ConnectionRegistry;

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
    observers: Arc<Observers>,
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
            events: GroupEvents::new(Arc::clone(&observers)),
            observers,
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

    /// Whether this replica reads its own records back, so that the others hear it too.
    pub fn has_topic(&self) -> bool {
        self.view().pause != Some(PauseReason::Stale)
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
