//! All the connections that share one identity: a producer's, and any neighbour's that looks alike.

mod elsewhere;

use std::iter::once;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use elsewhere::Share;

use super::moment::{Joint, Moment, Stamp};
use super::record::Vitals;
use super::sharing::Incarnation;
use super::waits::Waits;
use super::{Close, Link};
use crate::domain::{Identity, Outcome};
use crate::sync::lock;

/// That of franz-go, which calls itself `kgo` unless its user picks another name.
const SHORTEST_IDLE_LIMIT: u32 = 19;
const NOT_GREETED: u32 = u32::MAX;
/// Two connections' tasks can run in either order, so a lookup that a close set off may be noted
/// this much before it.
const REORDERING: Duration = Duration::from_millis(250);
/// A client may close its bootstrap connection this long before it opens the next.
const BETWEEN_CONNECTIONS: Duration = Duration::from_millis(250);
/// A client whose connections were cut may take this long to come back.
const AFTER_A_CUT: Duration = Duration::from_secs(60);
/// In place of the arrivals of clients that came before the proxy did.
const UNCOUNTED: usize = usize::MAX / 2;
/// Closes this near each other are one process's end.
const TOGETHER: Duration = Duration::from_secs(1);

/// By its name: the seconds that a library lets a connection idle before closing it, and whether it
/// refreshes its metadata on a timer. The former is its shortest default, less a margin for the gap
/// between its clock and ours.
fn habits(software: &[u8]) -> (u32, bool) {
    match software {
        // KafkaJS and old aiokafka give no name. Neither closes sooner than Java.
        b"" => (530, false),
        b"apache-kafka-java" | b"kafka-python" | b"aiokafka" | b"sarama" => (530, true),
        // On Azure. Elsewhere it never does.
        name if name.starts_with(b"librdkafka") || name.starts_with(b"confluent-kafka") => {
            (220, true)
        }
        name => (SHORTEST_IDLE_LIMIT, name == b"kgo"),
    }
}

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
    /// These two are kept here, because franz-go names itself only on its first connection to each
    /// broker.
    idle_limit: AtomicU32,
    has_timer: AtomicBool,
    /// The name and the version that were last given.
    software: Mutex<Option<Arc<str>>>,
    /// The last Metadata, FindCoordinator, ApiVersions or SASL request.
    pub last_lookup: Joint,
    last_lookup_on: Mutex<Weak<Link>>,
    pub lookups: Waits,
    /// The last Metadata response that lacked a topic or a leader.
    pub last_bad_news: Joint,
    /// The last of those that was the cluster's fault, as a missing topic is not.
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
            idle_limit: AtomicU32::new(NOT_GREETED),
            has_timer: AtomicBool::new(false),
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
        let before_login = self.before_login.as_deref().map(&moment);
        moment(self).max(before_login.unwrap_or_default())
    }

    pub fn idle_limit(&self) -> Duration {
        let stated = |presence: &Self| presence.idle_limit.load(Ordering::Acquire);
        let before_login = self.before_login.as_deref().map_or(NOT_GREETED, stated);
        Duration::from_secs(match stated(self).min(before_login) {
            NOT_GREETED => SHORTEST_IDLE_LIMIT.into(),
            limit => limit.into(),
        })
    }

    pub fn has_timer(&self) -> bool {
        self.has_timer.load(Ordering::Acquire)
            || self.before_login.as_deref().is_some_and(Self::has_timer)
    }

    pub fn software(&self) -> Option<Arc<str>> {
        let own = lock(&self.software).clone();
        own.or_else(|| self.before_login.as_ref()?.software())
    }

    pub fn looked_up_after(&self, close: Moment) -> bool {
        let last = self.last_lookup.get();
        let sender_stays = || {
            if last > self.last_lookup.own() {
                return self.is_connected();
            }
            let link = lock(&self.last_lookup_on).upgrade();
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
        let [earlier, last] = *lock(&self.beats_lost);
        let with_it = |at: Moment| at.since(last).max(last.since(at)) < TOGETHER;
        match gone_at.is_some_and(with_it) {
            true => earlier,
            false => last,
        }
    }

    pub fn welcome(&self, producer: &Arc<Vitals>) {
        *lock(&self.newest) = Arc::downgrade(producer);
        (self.and_before_login()).for_each(|it| it.has_held.store(true, Ordering::Release));
    }

    fn credit_beat(&self, at: Moment) {
        if let Some(newest) = lock(&self.newest).upgrade() {
            lock(&newest.any_pulse).beat(newest.last_work.get(), at);
        }
    }

    fn note_beat_lost(&self, at: Moment) {
        let lost = &mut *lock(&self.beats_lost);
        if at.since(lost[1]) >= TOGETHER {
            *lost = [lost[1], at];
        }
    }
}

/// A connection under the identity that its requests give.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(super) link: Arc<Link>,
    pub(super) presence: Arc<Presence>,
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
    pub(super) fn join(link: Arc<Link>, presence: Arc<Presence>, now: Moment) -> Self {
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
        *lock(&self.presence.last_lookup_on) = Arc::downgrade(&self.link);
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

    pub(super) fn wrote(&self) {
        self.carried.writes.store(true, Ordering::Release);
    }

    /// Notes the library's name from ApiVersions, which may be empty.
    pub fn greeted(&self, software: &[u8]) {
        let (idle_limit, has_timer) = habits(software);
        (self.presence.idle_limit).fetch_min(idle_limit, Ordering::AcqRel);
        (self.presence.has_timer).fetch_or(has_timer, Ordering::AcqRel);
    }

    /// Notes the same name and its version, for people.
    pub fn runs(&self, software: &[u8], version: &[u8]) {
        let part = |text| String::from_utf8_lossy(<[u8]>::get(text, ..64).unwrap_or(text));
        if !software.is_empty() {
            let words = format!("{} {}", part(software), part(version));
            *lock(&self.presence.software) = Some(words.into());
        }
    }

    /// The connection goes on under another client id or principal.
    pub fn leave(&self, now: Moment) {
        self.part(Close::ByProxy, now);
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
                    lock(&owner.own_pulse).beat(owner.last_work.get(), now);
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
