//! The telemetry pushes that name a producer's transactional id, and whether they are its own.
//!
//! A zombie or a waiting duplicate pushes the same id, under another instance id. A push is
//! certainly the holder's if it comes on a connection that has carried the holder's producer id.
//! Otherwise it is presumed to be, unless it comes from a former holder, or from a client that
//! first pushed after a rival had come.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use crate::base::{CloseCause, Moment};
use crate::liveness::ConnectionState;
use crate::peers::message::{Age, PushUpdate};
use crate::peers::{Peer, ReplicaId};

/// More clients than this that push one id are taken for rivals.
const MAX_PUSHERS: usize = 4;
/// Two replicas' reports of the same push can differ by this much.
const SKEW: Duration = Duration::from_millis(250);

/// When a healthy client will push again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextPush {
    After(Duration),
    /// A broker has set the interval, which is as long as the last one.
    AsBefore,
    /// The client is closing, or must subscribe again.
    Unknown,
}

impl NextPush {
    /// Whether a silence of `threshold` means that a client with this interval has missed a push.
    pub fn is_soon_enough(interval: Duration, threshold: Duration) -> bool {
        interval * 2 <= threshold
    }
}

#[derive(Debug, Default)]
pub struct Pushes {
    /// The first to push comes first. A certain pusher is the only one.
    pushers: Vec<Pusher>,
    /// The client keys of the id's earlier holders. The latest comes last.
    former: Vec<u64>,
}

/// One client's last push.
#[derive(Debug)]
struct Pusher {
    client_key: u64,
    is_certain: bool,
    /// The client has pushed more than once.
    has_repeated: bool,
    connection: Arc<ConnectionState>,
    at: Moment,
    next: NextPush,
}

impl Pushes {
    /// What the next holder of the id starts with.
    pub fn for_successor(mut self) -> Self {
        // Any other pusher may be the successor itself, waiting for its InitProducerId.
        let certain = self.pushers.first().filter(|first| first.is_certain);
        self.former.extend(certain.map(|first| first.client_key));
        self.former
            .drain(..self.former.len().saturating_sub(MAX_PUSHERS));
        Self {
            pushers: Vec::new(),
            former: self.former,
        }
    }

    /// Gives false if there is no room for another pusher.
    pub fn note(
        &mut self,
        client_key: u64,
        is_certain: bool,
        connection: &Arc<ConnectionState>,
        next: NextPush,
        now: Moment,
    ) -> bool {
        let last = self
            .pushers
            .iter()
            .find(|last| last.client_key == client_key);
        let next = match (next, last) {
            (NextPush::AsBefore, Some(last)) if last.next != NextPush::Unknown => {
                NextPush::After(now.since(last.at))
            }
            _ => next,
        };
        self.add(Pusher {
            client_key,
            is_certain,
            has_repeated: false,
            connection: Arc::clone(connection),
            at: now,
            next,
        })
    }

    fn add(&mut self, mut new: Pusher) -> bool {
        let place = self
            .pushers
            .iter()
            .position(|last| last.client_key == new.client_key);
        new.is_certain |= place.is_some_and(|place| self.pushers[place].is_certain);
        new.has_repeated = place.is_some_and(|place| {
            let last = &self.pushers[place];
            last.has_repeated || new.at > last.at + SKEW
        });
        match place {
            Some(place) if self.pushers[place].at > new.at + SKEW => {}
            _ if new.is_certain => self.pushers = vec![new],
            Some(place) => self.pushers[place] = new,
            None if self.is_certain() || self.former.contains(&new.client_key) => {}
            None if self.pushers.len() == MAX_PUSHERS => return false,
            None => {
                self.pushers.reserve_exact(1);
                self.pushers.push(new);
            }
        }
        true
    }

    /// Takes the one client that has pushed so far for the holder. With a single push that client
    /// may be a newcomer, unless its connection has closed with the holder's own.
    pub fn trust_only_pusher(&mut self) {
        if let [only] = &mut self.pushers[..] {
            only.is_certain |= only.has_repeated || !only.connection.is_open();
        }
    }

    pub fn has_pusher(&self, client_key: u64) -> bool {
        self.pushers
            .iter()
            .any(|pusher| pusher.client_key == client_key)
    }

    pub fn is_certain(&self) -> bool {
        self.pushers.first().is_some_and(|first| first.is_certain)
    }

    /// The connections of the last pushes.
    pub fn connections(&self) -> impl Iterator<Item = &Arc<ConnectionState>> {
        self.pushers.iter().map(|pusher| &pusher.connection)
    }

    /// When any client that may be the holder last pushed.
    pub fn last(&self) -> Moment {
        self.pushers
            .iter()
            .map(|pusher| pusher.at)
            .max()
            .unwrap_or_default()
    }

    /// Whether every client that may be the holder has promised another push well within
    /// `threshold`, and did so after `disturbed_at`. A producer that has missed a push, and has
    /// worked since, has broken that promise. The interval runs from the response, which may have
    /// been behind a slow request that `waited_until` then. After a throttle, Java may skip pushes
    /// for half a minute.
    pub fn are_due_within(
        &self,
        threshold: Duration,
        disturbed_at: Moment,
        waited_until: Moment,
        last_work: Moment,
    ) -> bool {
        let is_due = |pusher: &Pusher| {
            let NextPush::After(interval) = pusher.next else {
                return false;
            };
            NextPush::is_soon_enough(interval, threshold)
                && last_work.since(pusher.at.max(waited_until)) < interval * 2
                && pusher.at > disturbed_at.max(pusher.connection.throttled_until())
        };
        !self.pushers.is_empty() && self.pushers.iter().all(is_due)
    }

    /// Gives false if no push has come through this replica.
    pub fn digest(&self, hasher: &mut impl Hasher, now: Moment) -> bool {
        for pusher in self.local() {
            let connection = &pusher.connection;
            (
                connection.last_sign_of_life(now),
                connection.closed(),
                pusher.at,
            )
                .hash(hasher);
        }
        self.local().next().is_some()
    }

    pub fn export(&self, now: Moment) -> Vec<PushUpdate> {
        let export = |pusher: &Pusher| PushUpdate {
            instance: pusher.client_key,
            at: Age::of(pusher.at, now),
            link: pusher.connection.export(now),
            certain: pusher.is_certain,
            interval_ms: match pusher.next {
                NextPush::After(interval) if pusher.at > pusher.connection.throttled_until() => {
                    Some(interval.as_millis() as u64)
                }
                _ => None,
            },
        };
        self.local().map(export).collect()
    }

    /// Gives false if there is no room for the pusher.
    pub fn apply(&mut self, peer: &Arc<Peer>, update: &PushUpdate, now: Moment) -> bool {
        for replaced in self
            .connections()
            .filter(|connection| connection.goes_through(peer.id))
        {
            // The sweep may be waiting for this connection to close before it looks again.
            replaced.supersede();
        }
        self.add(Pusher {
            client_key: update.instance,
            is_certain: update.certain,
            has_repeated: false,
            connection: ConnectionState::remote(peer, &update.link, now),
            at: update.at.at(now),
            next: update.interval_ms.map_or(NextPush::Unknown, |millis| {
                NextPush::After(Duration::from_millis(millis))
            }),
        })
    }

    /// Counts the pushes' connections through `peer` as cut.
    pub fn forget_peer(&self, peer: ReplicaId, last_heard: Moment) {
        for connection in self
            .connections()
            .filter(|connection| connection.goes_through(peer))
        {
            connection.close(CloseCause::ByProxy, last_heard);
        }
    }

    fn local(&self) -> impl Iterator<Item = &Pusher> {
        self.pushers
            .iter()
            .filter(|pusher| pusher.connection.is_local())
    }
}
