//! One connection under one identity, and what it adds to that identity's presence.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{BETWEEN_CONNECTIONS, Presence};
use crate::base::{Identity, Outcome};
use crate::hygiene::{Close, Library, Link, Moment};

/// A client whose connections were cut may take this long to come back.
const AFTER_A_CUT: Duration = Duration::from_secs(60);

/// A connection under the identity that its requests give.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(in crate::hygiene) link: Arc<Link>,
    pub(in crate::hygiene) presence: Arc<Presence>,
    carried: Arc<Carried>,
}

/// What a connection has carried under one identity.
#[derive(Debug, Default)]
struct Carried {
    work: AtomicBool,
    /// Work inside a transaction.
    writes: AtomicBool,
    heartbeat: AtomicBool,
}

/// A lookup that is with a broker. Each must end in [`Errand::end`].
#[derive(Debug)]
pub struct Errand {
    caller: Caller,
    is_metadata: bool,
}

impl Caller {
    pub(in crate::hygiene) fn join(link: Arc<Link>, presence: Arc<Presence>, now: Moment) -> Self {
        let first = presence.open.fetch_add(1, Ordering::AcqRel) == 0;
        let is_past = |at: Moment, wait: Duration| at == Moment::START || now.since(at) > wait;
        let all_left = is_past(presence.last_close.own(), BETWEEN_CONNECTIONS)
            && is_past(presence.last_cut.own(), AFTER_A_CUT);
        if first && all_left {
            presence.came.advance(now);
        }
        if link.bootstrap {
            if first && all_left {
                presence.arrivals.store(0, Ordering::Release);
            }
            presence.arrivals.fetch_add(1, Ordering::AcqRel);
            presence.arrived.advance(now);
        }
        Self {
            link,
            presence,
            carried: Arc::default(),
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.presence.identity
    }

    /// Notes a request that a client sends as it connects, or while it has nothing else to say.
    pub fn looked_up(&self, now: Moment) {
        *self.presence.last_lookup_on.lock() = Arc::downgrade(&self.link);
        self.presence.last_lookup.advance(now);
    }

    /// Notes that such a request is forwarded.
    pub fn errand(&self, is_metadata: bool, now: Moment) -> Errand {
        self.presence.lookups.begin(now);
        self.looked_up(now);
        Errand {
            caller: self.clone(),
            is_metadata,
        }
    }

    /// Notes any other request, such as a write or a fetch.
    pub fn worked(&self) {
        if !self.carried.work.load(Ordering::Acquire) && self.link.closed().is_none() {
            self.carried.work.store(true, Ordering::Release);
            self.presence.working.fetch_add(1, Ordering::AcqRel);
        }
    }

    pub(in crate::hygiene) fn wrote(&self) {
        self.carried.writes.store(true, Ordering::Release);
    }

    /// Notes the library's name and version from ApiVersions, which may be empty.
    pub fn greeted(&self, software: &str, version: &str) {
        let library = Library::named(software);
        self.link.set_library(library);
        self.presence.note_library(library);
        if !software.is_empty() {
            *self.presence.software.lock() = Some(format!("{software} {version}").into());
        }
    }

    pub fn library(&self) -> Library {
        (self.link.library()).unwrap_or_else(|| self.presence.library_of_ungreeted())
    }

    /// A broker has told the client to hold back. kafka-python then backs its timer off for longer
    /// than that, so a heartbeat must be shown again.
    pub fn throttled(&self, until: Moment) {
        self.presence.last_bad_news.advance(until);
    }

    /// The connection goes on under another client id or principal.
    pub fn leave(&self, now: Moment) {
        self.part(Close::ByProxy, now);
    }

    pub fn is_closed(&self) -> bool {
        self.link.closed().is_some()
    }

    /// Only the first call for a connection counts.
    pub fn close(&self, how: Close, now: Moment) {
        if self.link.closed.set((how, now)).is_ok() {
            // A fetch is meant to wait, so a consumer's end says nothing of the cluster.
            let Carried { work, writes, .. } = &*self.carried;
            let consumes = work.load(Ordering::Acquire) && !writes.load(Ordering::Acquire);
            if how != Close::ByClient && !(how == Close::AfterWait && consumes) {
                self.presence.last_cut.advance(now);
            }
            self.part(how, now);
        }
    }

    fn part(&self, how: Close, now: Moment) {
        let presence = &self.presence;
        presence.last_close.advance(now);
        if how != Close::ByClient {
            presence.last_doubtful_close.advance(now);
        }
        if self.carried.heartbeat.load(Ordering::Acquire) {
            presence.beat_lost.advance(now);
            presence.note_beat_lost(now);
        }
        let worked = self.carried.work.swap(false, Ordering::AcqRel);
        presence.working.fetch_sub(worked.into(), Ordering::AcqRel);
        presence.open.fetch_sub(1, Ordering::AcqRel);
    }
}

impl Errand {
    /// Metadata that lacks a topic or a leader is no heartbeat: clients ask again until they have it.
    pub fn end(self, outcome: Outcome, throttle: Duration, now: Moment) {
        let Caller {
            link,
            presence,
            carried,
        } = &self.caller;
        match outcome {
            _ if !self.is_metadata || link.closed().is_some() => {}
            Outcome::Accepted(_) => {
                carried.heartbeat.store(true, Ordering::Release);
                if let Some(owner) = link.owner() {
                    owner.own_pulse.lock().beat(owner.last_work.get(), now);
                    owner.beat.advance(now);
                }
                presence.credit_beat(now);
                presence.beat.advance(now);
            }
            Outcome::Refused => presence.last_bad_news.advance(now),
            _ => {
                presence.last_bad_news.advance(now);
                presence.last_leaderless.advance(now);
            }
        }
        presence.lookups.end(throttle, now);
    }
}
