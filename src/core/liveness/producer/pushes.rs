//! The telemetry pushes that name a producer's transactional id, and whether they are its own.
//!
//! A zombie or a waiting duplicate pushes the same id, under another instance id. A push is
//! certainly the holder's if it comes on a connection that has carried the holder's producer id.
//! Otherwise it is presumed to be, unless it comes from a former holder, or from a client that
//! first pushed after a rival had come.

use std::sync::Arc;
use std::time::Duration;

use crate::base::Moment;
use crate::liveness::observation::PushSeen;
use crate::liveness::{BalancerHealth, ConnectionState};

/// More clients than this that push one id are taken for rivals.
const MAX_PUSHERS: usize = 4;
/// Pushes that are this near each other count as one.
const TOGETHER: Duration = Duration::from_millis(250);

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
            last.has_repeated || new.at > last.at + TOGETHER
        });
        match place {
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
    /// may be a newcomer or a zombie, unless its connection has closed together with the holder's own,
    /// at `own_close`.
    pub fn trust_only_pusher(&mut self, own_close: Moment) {
        if let [only] = &mut self.pushers[..] {
            let has_left_with_holder = (only.connection.closed())
                .is_some_and(|(_, at)| at.since(own_close).max(own_close.since(at)) <= TOGETHER);
            only.is_certain |= only.has_repeated || has_left_with_holder;
        }
    }

    pub fn has_pusher(&self, client_key: u64) -> bool {
        self.pushers
            .iter()
            .any(|pusher| pusher.client_key == client_key)
    }

    fn is_certain(&self) -> bool {
        self.pushers.first().is_some_and(|first| first.is_certain)
    }

    /// The connections of the last pushes.
    pub fn connections(&self) -> impl Iterator<Item = &Arc<ConnectionState>> {
        self.pushers.iter().map(|pusher| &pusher.connection)
    }

    /// Drops the pushes of every client but this one, which another replica has seen push on the
    /// holder's own connection.
    pub fn keep_only(&mut self, client_key: u64) {
        self.pushers
            .retain(|pusher| pusher.client_key == client_key);
        self.pushers
            .iter_mut()
            .for_each(|only| only.is_certain = true);
    }

    /// Whether every client that may be the holder has pushed within `threshold`, and has promised
    /// to push again well within it.
    pub fn are_steady(&self, has_rival: bool, threshold: Duration, now: Moment) -> bool {
        let is_steady = |pusher: &Pusher| {
            now.since(pusher.at) < threshold
                && (pusher.interval())
                    .is_some_and(|interval| NextPush::is_soon_enough(interval, threshold))
        };
        (self.is_certain() || !has_rival && !self.pushers.is_empty())
            && self.pushers.iter().all(is_steady)
    }

    pub fn former(&self) -> &[u64] {
        &self.former
    }

    pub fn observe(
        &self,
        balancer: &BalancerHealth,
        last_work: Moment,
        now: Moment,
    ) -> Vec<PushSeen> {
        let observe = |pusher: &Pusher| PushSeen {
            client_key: pusher.client_key,
            at: pusher.at,
            connection: pusher.connection.observe(balancer, last_work, now),
            is_certain: pusher.is_certain,
            due: pusher.interval().map(|interval| pusher.at + interval),
        };
        self.pushers.iter().map(observe).collect()
    }
}

impl Pusher {
    /// After a throttle, Java may skip pushes for half a minute.
    fn interval(&self) -> Option<Duration> {
        match self.next {
            NextPush::After(interval) if self.at > self.connection.throttled_until() => {
                Some(interval)
            }
            _ => None,
        }
    }
}
