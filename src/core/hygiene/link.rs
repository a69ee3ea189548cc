//! What the decisions know of one client connection. The relay keeps it current without a lock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Library;
use super::holder::Vitals;
use super::sharing::news::{Age, LinkNews};
use super::sharing::{Incarnation, Peer};
use crate::base::{Moment, NodeId, Stamp};

/// How a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Close {
    ByClient,
    /// By the client, but a request had waited long enough for it to have given up.
    AfterWait,
    ByBroker,
    ByProxy,
}

#[derive(Debug, Default)]
pub struct Link {
    /// It came to the bootstrap address, as each client's first connection does.
    pub(super) bootstrap: bool,
    last_traffic: Stamp,
    waits: AtomicBool,
    pub(super) closed: OnceLock<(Close, Moment)>,
    /// What its own ApiVersions request named, if it has sent one.
    library: Mutex<Option<Library>>,
    /// The broker that it leads to, once it has carried a transaction's records.
    pub records_to: OnceLock<NodeId>,
    /// The broker that it leads to, once it has carried a transaction's offsets.
    pub offsets_to: OnceLock<NodeId>,
    /// Of the producer that it last became a connection of.
    owner: Mutex<Weak<Vitals>>,
    /// The other replica that has it. It is then as that one last told of it.
    peer: Option<Arc<Peer>>,
}

impl Link {
    pub fn new(bootstrap: bool) -> Arc<Self> {
        Arc::new(Self {
            bootstrap,
            ..Self::default()
        })
    }

    /// A connection through `peer`, as that replica told of it at `now`.
    pub(super) fn elsewhere(peer: &Arc<Peer>, news: &LinkNews, now: Moment) -> Arc<Self> {
        fn set<T>(value: Option<T>) -> OnceLock<T> {
            value.map_or_else(OnceLock::new, OnceLock::from)
        }
        let link = Self {
            peer: Some(Arc::clone(peer)),
            closed: set(news.closed.map(|(how, at)| (how, at.at(now)))),
            records_to: set(news.records_to),
            offsets_to: set(news.offsets_to),
            ..Self::default()
        };
        link.last_traffic.advance(news.traffic.at(now));
        Arc::new(link)
    }

    pub(super) fn news(&self, now: Moment) -> LinkNews {
        LinkNews {
            traffic: Age::of(self.last_sign_of_life(now), now),
            closed: self.closed().map(|(how, at)| (how, Age::of(at, now))),
            records_to: self.records_to.get().copied(),
            offsets_to: self.offsets_to.get().copied(),
        }
    }

    pub(super) fn library(&self) -> Option<Library> {
        *self.library.lock()
    }

    /// A name stays, since Java asks once without its name before a login, and once with it after.
    pub(super) fn set_library(&self, library: Library) {
        let own = &mut *self.library.lock();
        *own = own.filter(|own| *own != Library::Unknown).or(Some(library));
    }

    pub(super) fn is_own(&self) -> bool {
        self.peer.is_none()
    }

    pub(super) fn is_at(&self, peer: Incarnation) -> bool {
        self.peer.as_ref().is_some_and(|it| it.id == peer)
    }

    /// Not by stale news.
    pub(super) fn is_surely_open(&self, now: Moment) -> bool {
        self.closed().is_none() && self.peer.as_ref().is_none_or(|it| it.is_trusted(now))
    }

    /// Notes bytes in either direction, and whether the client now waits for a broker or the proxy.
    pub fn traffic(&self, waits: bool, now: Moment) {
        self.last_traffic.advance(now);
        self.waits.store(waits, Ordering::Release);
    }

    pub(super) fn closed(&self) -> Option<(Close, Moment)> {
        self.closed.get().copied()
    }

    pub(super) fn last_traffic(&self) -> Moment {
        self.last_traffic.get()
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.closed().is_none() && self.was_left_waiting()
    }

    /// By its last traffic, though it may have closed since.
    pub(super) fn was_left_waiting(&self) -> bool {
        self.waits.load(Ordering::Acquire)
    }

    pub(super) fn last_sign_of_life(&self, now: Moment) -> Moment {
        if self.is_waiting() {
            return now;
        }
        self.last_traffic()
    }

    pub(super) fn owner(&self) -> Option<Arc<Vitals>> {
        self.owner.lock().upgrade()
    }

    pub(super) fn set_owner(&self, owner: &Arc<Vitals>) {
        *self.owner.lock() = Arc::downgrade(owner);
    }
}
