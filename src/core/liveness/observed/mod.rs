//! The decisions about a producer's life. Each is a pure function of what has been observed.

mod departure;
mod evidence;

use std::time::Duration;

use self::departure::LONGEST_HANG;
use super::observation::{ConnectionSeen, Observation};
use super::producer::{LostReplica, ProducerFacts};
use crate::abort::Routes;
use crate::base::{CloseCause, Library, Moment};
use crate::policy::Trigger;

/// Two connections' tasks can run in either order, so a lookup that a close caused may be noted
/// this much before the close.
pub(super) const REORDERING: Duration = Duration::from_millis(250);

/// A producer as one replica has observed it, or as several have.
#[derive(Debug)]
pub struct ObservedProducer {
    pub(super) facts: ProducerFacts,
    /// The client id holds the transactional id, as Java's default does.
    pub(super) has_own_client_id: bool,
    /// Other replicas may have some of the producer's connections.
    pub(super) in_group: bool,
    pub(super) seen: Observation,
}

impl ObservedProducer {
    /// Adds what other replicas have observed.
    pub fn merge(&mut self, other: &Observation) {
        self.seen.merge(other);
        let (pushes, former) = (&mut self.seen.pushes, &self.seen.former_pushers);
        match self.facts.pusher {
            // A replica that heard of the start late has taken its first pushes for the predecessor's.
            Some(proven) => pushes.retain(|push| push.client_key == proven),
            None => pushes.retain(|push| !former.contains(&push.client_key)),
        }
    }

    pub fn into_observation(mut self) -> Observation {
        self.seen.shorten();
        self.seen
    }

    /// When the producer sent the last request that a broker accepted.
    pub fn last_work(&self) -> Moment {
        self.seen.work
    }

    pub fn is_connected(&self) -> bool {
        self.open_connections().next().is_some()
    }

    /// Whether the producer has an open connection of its own, or one on which it may have pushed.
    pub fn has_any_connection(&self) -> bool {
        self.all_connections().any(ConnectionSeen::is_open)
    }

    /// Whether keepalive probes have closed the producer's connections for lack of an answer.
    pub fn is_unreachable(&self) -> bool {
        self.lost_at().is_some()
    }

    /// Whether a request that may end the transaction is with a broker.
    pub fn may_be_ending(&self) -> bool {
        self.seen.may_end
    }

    /// Whether a client that may be the producer has ever pushed telemetry.
    pub fn has_pushed(&self) -> bool {
        !self.seen.pushes.is_empty()
    }

    /// Whether the producer itself has pushed telemetry within `span`, on a connection that is
    /// still open.
    pub fn has_pushed_within(&self, span: Duration, now: Moment) -> bool {
        self.are_pushes_own()
            && now.since(self.last_push()) < span
            && self.push_connections().any(ConnectionSeen::is_open)
    }

    /// How long ago the producer worked, or gave a sign of life `in_transaction`. Gives `None` if
    /// it has no connection. A challenger that `is_look_alike` would keep a frozen holder alive with
    /// its own lookups.
    pub fn idle_for(
        &self,
        is_look_alike: bool,
        in_transaction: bool,
        now: Moment,
    ) -> Option<Duration> {
        let mut last = self.seen.work;
        if in_transaction {
            let signs = self.seen.connections.iter().map(|own| own.traffic);
            last = signs.fold(last, Moment::max);
            if !is_look_alike {
                last = last.max(self.seen.client.own_lookup);
            }
        }
        self.is_connected().then(|| now.since(last))
    }

    /// A connection that has closed is no route, because it may have been opened again elsewhere.
    /// A connection to a lost host stays a route, as it would if no probe had closed it.
    pub fn routes(&self) -> Routes {
        let routes = || {
            (self.current_connections())
                .filter(|own| matches!(own.closed, None | Some((CloseCause::Unreachable, _))))
        };
        Routes {
            records: routes().filter_map(|route| route.records_to).collect(),
            offsets: routes().filter_map(|route| route.offsets_to).collect(),
        }
    }

    /// The last sign of life that may be the producer's. The end of a throttle counts, so the
    /// result can lie in the future.
    pub fn last_sign_of_life(&self) -> Moment {
        self.seen.client.lookup.max(self.last_own_sign())
    }

    /// The producer's last sign of life, leaving out any that may be a neighbour's.
    pub fn last_certain_sign_of_life(&self) -> Moment {
        match self.has_own_client_id && !self.facts.has_rival {
            true => self.last_sign_of_life(),
            false => self.last_own_sign(),
        }
    }

    /// The earliest that a trigger's clock can have started, whatever other replicas have seen.
    pub fn earliest_clock(&self, trigger: Trigger, now: Moment) -> Moment {
        match trigger {
            Trigger::Disconnected if self.has_any_connection() => now,
            Trigger::Disconnected => self.last_close(),
            Trigger::Silent => self.last_own_sign(),
            Trigger::NoWrites => self.seen.write,
            Trigger::Open => Moment::START,
        }
    }

    /// The replica that took connections of the producer with it, unless the producer has shown
    /// itself since.
    pub fn unexplained_loss(&self) -> Option<LostReplica> {
        (self.facts.lost_replica).filter(|lost| self.last_own_sign() <= lost.ended_at)
    }

    /// Until when a replica may have had signs of life that nobody knows of, because it is lost or had not
    /// heard of the producer.
    pub fn unseen_until(&self, trigger: Trigger, threshold: Duration) -> Moment {
        /// A producer that had come back through the lost replica does so again within this time of
        /// learning of the loss.
        const RETURN: Duration = Duration::from_secs(2);
        /// A replica that has not gone missing ends within this time of its last record.
        const UNTOLD: Duration = Duration::from_millis(1_250);
        let (runs, unaware_until) = (self.seen.runs_over, self.seen.unaware_until);
        match trigger {
            Trigger::Disconnected => {
                let may_hang = !self.library().stays_away()
                    && self.last_close() < runs.clients_until.min(runs.served_at + UNTOLD);
                let hangs_until = may_hang.then(|| runs.served_at + LONGEST_HANG);
                let learns_at = runs.clients_until.max(hangs_until.unwrap_or_default());
                unaware_until.max(learns_at - threshold.saturating_sub(RETURN))
            }
            Trigger::Silent => unaware_until.max(runs.clients_until),
            Trigger::NoWrites | Trigger::Open => runs.clients_until,
        }
    }

    /// Whether only a lost replica may have seen the end of the transaction that opened at that time.
    /// Before protocol v2, the next then looks like the same one.
    pub fn may_have_ended_unseen(&self, opened_at: Moment) -> bool {
        !self.facts.raises_epochs && opened_at < self.seen.runs_over.last_at
    }

    /// The replica that took connections of the producer with it, unless the producer has worked since.
    pub fn cut_by_loss(&self) -> Option<LostReplica> {
        (self.facts.lost_replica).filter(|lost| self.seen.work <= lost.ended_at)
    }

    /// Whether the producer may have committed through a lost replica until its loss, and has not worked
    /// since. It had then not been silent for `threshold`, and reached its coordinator through no other.
    pub fn may_have_committed_unseen(&self, threshold: Duration) -> bool {
        self.cut_by_loss().is_some_and(|lost| {
            let led_to_coordinator = |own: &ConnectionSeen| {
                (own.records_to, own.offsets_to) == (None, None)
                    && own.closed_at().is_none_or(|at| at >= lost.heard_at)
            };
            (lost.had_heartbeat || self.last_own_sign() + threshold > lost.heard_at)
                && !self.seen.connections.iter().any(led_to_coordinator)
        })
    }

    /// The producer's last write, push, or traffic on its own connections. This leaves out the
    /// lookups that a neighbour may have made.
    fn last_own_sign(&self) -> Moment {
        let signs = self.all_connections().map(|connection| connection.traffic);
        signs.fold(self.seen.write.max(self.last_push()), Moment::max)
    }

    pub fn last_close(&self) -> Moment {
        let closes = self.all_connections().filter_map(ConnectionSeen::closed_at);
        closes.max().unwrap_or_default()
    }

    /// When any client that may be the producer last pushed.
    fn last_push(&self) -> Moment {
        let pushes = self.seen.pushes.iter().map(|push| push.at);
        pushes.max().unwrap_or_default()
    }

    fn are_pushes_own(&self) -> bool {
        !self.facts.has_rival || matches!(&self.seen.pushes[..], [only] if only.is_certain)
    }

    fn library(&self) -> Library {
        self.facts.library.unwrap_or(Library::Unknown)
    }

    fn open_connections(&self) -> impl Iterator<Item = &ConnectionSeen> {
        self.seen.connections.iter().filter(|own| own.is_open())
    }

    /// The connections that were still open when the producer last worked, or have opened since.
    fn current_connections(&self) -> impl Iterator<Item = &ConnectionSeen> {
        (self.seen.connections.iter()).filter(|own| self.is_current(own))
    }

    fn is_current(&self, connection: &ConnectionSeen) -> bool {
        connection.closed_at().is_none_or(|at| at >= self.seen.work)
    }

    fn push_connections(&self) -> impl Iterator<Item = &ConnectionSeen> {
        self.seen.pushes.iter().map(|push| &push.connection)
    }

    fn all_connections(&self) -> impl Iterator<Item = &ConnectionSeen> {
        self.seen.connections.iter().chain(self.push_connections())
    }
}
