//! What the decisions know of a client's connections. The relay keeps it current without a lock.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::moment::{Moment, Stamp};
use crate::domain::Identity;

/// How a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Close {
    ByClient,
    /// By the client, but a request had waited long enough for it to have given up.
    AfterWait,
    ByBroker,
    ByProxy,
}

/// One client connection.
#[derive(Debug, Default)]
pub struct Link {
    /// How long this client library lets a connection idle before it closes it.
    idle_limit: OnceLock<Duration>,
    last_traffic: Stamp,
    awaits_response: AtomicBool,
    closed: OnceLock<(Close, Moment)>,
}

impl Link {
    /// Notes a request or a response, and whether any request still awaits one.
    pub fn traffic(&self, awaits_response: bool, now: Moment) {
        self.last_traffic.advance(now);
        self.awaits_response
            .store(awaits_response, Ordering::Release);
    }

    /// Takes the library's name from ApiVersions.
    pub fn greeted(&self, software: &[u8]) {
        self.idle_limit.get_or_init(|| idle_limit(software));
    }

    pub(super) fn closed(&self) -> Option<(Close, Moment)> {
        self.closed.get().copied()
    }

    pub(super) fn last_traffic(&self) -> Moment {
        self.last_traffic.get()
    }

    pub(super) fn last_sign_of_life(&self, now: Moment) -> Moment {
        if self.closed().is_none() && self.awaits_response.load(Ordering::Acquire) {
            return now;
        }
        self.last_traffic()
    }

    pub(super) fn idle_limit(&self) -> Duration {
        *self.idle_limit.get().unwrap_or(&idle_limit(b""))
    }
}

/// Each library's shortest default, less a second or ten for the gap between its clock and ours.
fn idle_limit(software: &[u8]) -> Duration {
    Duration::from_secs(match software {
        // KafkaJS and old aiokafka give no name. Neither closes sooner than Java.
        b"" | b"apache-kafka-java" | b"kafka-python" | b"aiokafka" | b"sarama" => 530,
        // On Azure. Elsewhere it never does.
        name if name.starts_with(b"librdkafka") || name.starts_with(b"confluent-kafka") => 220,
        // franz-go, which calls itself `kgo` unless its user picks another name.
        _ => 19,
    })
}

/// All the connections that share one identity: a producer's, and any neighbour's that looks alike.
#[derive(Debug)]
pub(super) struct Presence {
    pub identity: Identity,
    /// The last Metadata, FindCoordinator or ApiVersions request.
    pub last_lookup: Stamp,
    pub last_close: Stamp,
    /// The last close that was not plainly the client's.
    pub last_doubtful_close: Stamp,
    open: AtomicUsize,
}

impl Presence {
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            last_lookup: Stamp::default(),
            last_close: Stamp::default(),
            last_doubtful_close: Stamp::default(),
            open: AtomicUsize::new(0),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.open.load(Ordering::Acquire) > 0
    }
}

/// A connection under the identity that its requests give.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(super) link: Arc<Link>,
    pub(super) presence: Arc<Presence>,
}

impl Caller {
    pub(super) fn join(link: Arc<Link>, presence: Arc<Presence>) -> Self {
        presence.open.fetch_add(1, Ordering::AcqRel);
        Self { link, presence }
    }

    pub fn identity(&self) -> &Identity {
        &self.presence.identity
    }

    /// Notes a request that a client sends as it connects, or while it has nothing else to say.
    pub fn looked_up(&self, now: Moment) {
        self.presence.last_lookup.advance(now);
    }

    /// The connection goes on under another client id.
    pub fn leave(&self, now: Moment) {
        self.part(Close::ByProxy, now);
    }

    /// Only the first call for a connection counts.
    pub fn close(&self, how: Close, now: Moment) {
        if self.link.closed.set((how, now)).is_ok() {
            self.part(how, now);
        }
    }

    fn part(&self, how: Close, now: Moment) {
        self.presence.last_close.advance(now);
        if how != Close::ByClient {
            self.presence.last_doubtful_close.advance(now);
        }
        self.presence.open.fetch_sub(1, Ordering::AcqRel);
    }
}
