//! All the connections that share one identity: a producer's, and any neighbour's that looks alike.

mod caller;
mod elsewhere;

use std::iter::once;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

pub use caller::{Caller, Errand};
use elsewhere::Share;

use super::holder::Vitals;
use super::sharing::Incarnation;
use super::waits::Waits;
use super::{Library, Link};
use crate::base::Identity;
use crate::base::{Joint, Moment, Stamp};

/// Two connections' tasks can run in either order, so a lookup that a close set off may be noted
/// this much before it.
const REORDERING: Duration = Duration::from_millis(250);
/// A client may close its bootstrap connection this long before it opens the next.
const BETWEEN_CONNECTIONS: Duration = Duration::from_millis(250);
/// In place of the arrivals of clients that came before the proxy did.
const UNCOUNTED: usize = usize::MAX / 2;
/// Closes this near each other are one process's end.
const TOGETHER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Presence {
    pub identity: Identity,
    /// False if the table had no room for it, so that other connections cannot find it.
    pub shared: bool,
    /// Other replicas may have some of its connections.
    pub in_group: bool,
    /// For a named principal: the same source and client id with none, as its connections look
    /// until they have logged in.
    pub before_login: Option<Arc<Presence>>,
    /// Whether franz-go has been named under it, and whether a library that is not known has.
    has_franz_go: AtomicBool,
    has_unknown_library: AtomicBool,
    /// The name and the version that were last given.
    software: Mutex<Option<Arc<str>>>,
    /// The last Metadata, FindCoordinator, ApiVersions or SASL request.
    pub last_lookup: Joint,
    last_lookup_on: Mutex<Weak<Link>>,
    pub lookups: Waits,
    /// The last Metadata response that lacked a topic or a leader, or the end of the last throttle.
    pub last_bad_news: Joint,
    /// The last Metadata response that lacked a leader, which is the cluster's fault.
    pub last_leaderless: Joint,
    pub last_close: Joint,
    /// The last close that was not plainly the client's.
    pub last_doubtful_close: Joint,
    /// The last of those that ended a connection, as a login does not.
    pub last_cut: Joint,
    /// The last two closes of connections that had carried a heartbeat, with those that came
    /// together counted as their first.
    beats_lost: Mutex<[Moment; 2]>,
    /// Of the producer that last started under it, which is told of every heartbeat.
    newest: Mutex<Weak<Vitals>>,
    open: AtomicU32,
    /// Those of the open connections that have carried more than lookups.
    working: AtomicU32,
    /// Connections to the bootstrap address, since the last that found every other client gone.
    arrivals: AtomicUsize,
    /// The rest is for other replicas. These are the last arrival, and the last connection of any kind
    /// that found every other gone.
    arrived: Stamp,
    came: Stamp,
    /// The last heartbeat that they have not been told of.
    beat: Stamp,
    beat_lost: Stamp,
    has_held: AtomicBool,
    told: AtomicU64,
    elsewhere: Mutex<Vec<(Incarnation, Share)>>,
}

impl Presence {
    pub fn new(
        identity: Identity,
        (shared, in_group): (bool, bool),
        before_login: Option<Arc<Self>>,
    ) -> Self {
        Self {
            identity,
            shared: shared && before_login.as_ref().is_none_or(|other| other.shared),
            in_group,
            before_login,
            has_franz_go: AtomicBool::new(false),
            has_unknown_library: AtomicBool::new(false),
            software: Mutex::default(),
            last_lookup_on: Mutex::default(),
            last_lookup: Joint::default(),
            lookups: Waits::default(),
            last_bad_news: Joint::default(),
            last_leaderless: Joint::default(),
            last_close: Joint::default(),
            last_doubtful_close: Joint::default(),
            last_cut: Joint::default(),
            beats_lost: Mutex::default(),
            newest: Mutex::default(),
            open: AtomicU32::new(0),
            working: AtomicU32::new(0),
            arrivals: AtomicUsize::new(UNCOUNTED),
            arrived: Stamp::default(),
            came: Stamp::default(),
            beat: Stamp::default(),
            beat_lost: Stamp::default(),
            has_held: AtomicBool::new(false),
            told: AtomicU64::new(0),
            elsewhere: Mutex::default(),
        }
    }

    pub fn and_before_login(&self) -> impl Iterator<Item = &Self> {
        once(self).chain(self.before_login.as_deref())
    }

    /// The latest of a moment, over its connections before their login and after.
    pub fn latest(&self, moment: impl Fn(&Self) -> Moment) -> Moment {
        let moments = self.and_before_login().map(moment);
        moments.max().unwrap_or_default()
    }

    fn note_library(&self, library: Library) {
        match library {
            Library::FranzGo => self.has_franz_go.store(true, Ordering::Release),
            Library::Unknown => self.has_unknown_library.store(true, Ordering::Release),
            _ => {}
        }
    }

    /// The library behind a connection that sent no ApiVersions. Older franz-go names itself only on its
    /// first connection to each broker. The other known libraries do so on all, so their names say nothing.
    pub fn library_of_ungreeted(&self) -> Library {
        let has = |flag: fn(&Self) -> &AtomicBool| {
            (self.and_before_login()).any(|presence| flag(presence).load(Ordering::Acquire))
        };
        match has(|it| &it.has_franz_go) && !has(|it| &it.has_unknown_library) {
            true => Library::FranzGo,
            false => Library::NotJava,
        }
    }

    pub fn software(&self) -> Option<Arc<str>> {
        let own = self.software.lock().clone();
        own.or_else(|| self.before_login.as_ref()?.software())
    }

    pub fn looked_up_after(&self, close: Moment) -> bool {
        let last = self.last_lookup.get();
        let sender_stays = || {
            if last > self.last_lookup.own() {
                return self.is_connected();
            }
            let link = self.last_lookup_on.lock().upgrade();
            link.is_some_and(|link| link.closed().is_none())
        };
        last > close || close.since(last) < REORDERING && sender_stays()
    }

    pub fn is_connected(&self) -> bool {
        self.shares().iter().any(|it| it.open > 0)
    }

    /// Whether a client is at work besides the producer whose connections these are.
    pub fn has_workers_besides(&self, own: &[Arc<Link>]) -> bool {
        let open = own.iter().filter(|link| link.closed().is_none()).count();
        let working = self.shares().into_iter().map(|it| it.working as usize);
        working.sum::<usize>() > open
    }

    /// When a connection that had carried a heartbeat last closed. If the producer's own all closed
    /// at `gone_at`, those that closed with them do not count.
    pub fn beats_lost_at(&self, gone_at: Option<Moment>) -> Moment {
        let [earlier, last] = *self.beats_lost.lock();
        let with_it = |at: Moment| at.since(last).max(last.since(at)) < TOGETHER;
        match gone_at.is_some_and(with_it) {
            true => earlier,
            false => last,
        }
    }

    pub fn welcome(&self, producer: &Arc<Vitals>) {
        *self.newest.lock() = Arc::downgrade(producer);
        (self.and_before_login()).for_each(|it| it.has_held.store(true, Ordering::Release));
    }

    fn credit_beat(&self, at: Moment) {
        if let Some(newest) = self.newest.lock().upgrade() {
            newest.any_pulse.lock().beat(newest.last_work.get(), at);
        }
    }

    fn note_beat_lost(&self, at: Moment) {
        let lost = &mut *self.beats_lost.lock();
        if at.since(lost[1]) >= TOGETHER {
            *lost = [lost[1], at];
        }
    }
}
