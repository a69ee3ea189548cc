//! Whether a producer whose connections have closed is gone, or may be alive.

use std::time::Duration;

use super::{ObservedProducer, REORDERING};
use crate::abort::SkipReason;
use crate::base::{CloseCause, Library, Moment};
use crate::liveness::LostReplica;
use crate::liveness::observation::{ConnectionSeen, UnclaimedSeen};

/// The libraries that come back when their connections drop do so within this time.
const RETURN: Duration = Duration::from_millis(250);
/// No firewall or balancer closes a connection for being idle sooner than this.
const SHORTEST_IDLE_TIMEOUT: Duration = Duration::from_secs(19);
/// A producer at work uses its coordinator's connection within Kafka's default transaction timeout.
const UNUSED_AT_MOST: Duration = Duration::from_secs(60);
/// A replica writes every second. So a producer that died with it did so within this time of the
/// replica's last record.
const WITH_REPLICA: Duration = Duration::from_secs(3);
/// A balancer has closed its connections to a lost replica within this time of that replica's last record.
pub(super) const LONGEST_HANG: Duration = Duration::from_secs(9);
/// librdkafka connects again within this time of a failure.
const LONGEST_BACKOFF: Duration = Duration::from_secs(12);

/// When the last of a producer's connections closed, and how long they had all been idle by then.
#[derive(Clone, Copy)]
pub(super) struct Departure {
    pub at: Moment,
    /// A lookup from then on may be the producer's return. The connection of a push does not count
    /// for this, because it may be a zombie's.
    pub returns_from: Moment,
    /// A producer that comes back has begun to do so by then.
    pub returned_by: Moment,
    pub idle_for: Duration,
    /// After a failed write, any library may close its connection and ask for Metadata.
    pub is_retrying: bool,
    /// The producer's heartbeat has stopped by then, and would go on if it were alive. So neither a failed
    /// connection nor an earlier lookup on an old one shows a return.
    pub silent_by: Option<Moment>,
}

impl Departure {
    /// Some connections were cut `at` that time and others left, as by an idle timeout.
    fn in_part(at: Moment) -> Self {
        Self {
            at,
            returns_from: at - REORDERING,
            returned_by: at + RETURN,
            idle_for: SHORTEST_IDLE_TIMEOUT,
            is_retrying: false,
            silent_by: None,
        }
    }
}

impl ObservedProducer {
    /// When the producer closed its last connection, if that shows that it has died.
    pub(super) fn gone_at(&self) -> Result<Moment, SkipReason> {
        if !self.facts.was_seen_at_coordinator() {
            return Err(SkipReason::StartNotSeen);
        }
        let departure = self.departure()?;
        if departure.idle_for >= self.library().idle_limit() {
            return Err(SkipReason::MayBeIdleReaping);
        }
        self.stayed_away(departure)
    }

    /// Checks that the client has closed each of the producer's connections.
    pub(super) fn departure(&self) -> Result<Departure, SkipReason> {
        if self.cut_by_loss().is_some() {
            return Err(SkipReason::ReplicaLost);
        }
        if self.seen.has_more_connections || self.current_connections().next().is_none() {
            return Err(SkipReason::StartNotSeen);
        }
        let (mut last_close, mut last_traffic) = ((Moment::START, false), Moment::START);
        for connection in self.all_connections().filter(|any| self.is_current(any)) {
            last_close = last_close.max((closed_by_client(connection)?, connection.was_unwatched));
            last_traffic = last_traffic.max(connection.traffic);
        }
        let (at, was_unwatched) = last_close;
        if was_unwatched && !self.library().comes_back() {
            return Err(SkipReason::BalancerLost);
        }
        // The producer may have come back through another replica, while this one had stalled.
        let own_closes = (self.current_connections()).filter_map(|own| match own.was_close_late {
            true => Some(own.traffic.max(self.seen.work)),
            false => own.closed_at(),
        });
        Ok(Departure {
            at,
            returns_from: own_closes.max().unwrap_or(at) - REORDERING,
            returned_by: at + RETURN,
            idle_for: at.since(last_traffic),
            is_retrying: self.seen.failure > self.seen.work,
            silent_by: None,
        })
    }

    /// Checks that no connection may be the producer coming back. Gives when the last that may have
    /// been closed, or else the time of the departure.
    ///
    /// A Java producer whose connections drop comes back, asks for Metadata once, and then says
    /// nothing for minutes. So one lookup counts for as long as its connection stays unclaimed.
    pub(super) fn stayed_away(&self, departure: Departure) -> Result<Moment, SkipReason> {
        let (mut left_at, from) = (departure.at, departure.returns_from);
        let may_return = departure.is_retrying || !self.library().stays_away();
        if may_return && departure.silent_by.is_none() && self.seen.client.failed_arrival >= from {
            return Err(SkipReason::NotClosedByClient);
        }
        for other in &self.seen.client.unclaimed {
            let is_arriving = other.opened >= from && other.is_arriving;
            // A producer that has come back and been cut off again has left only then.
            let departure_so_far = Departure {
                at: left_at,
                returned_by: departure.returned_by.max(left_at + RETURN),
                ..departure
            };
            if other.lookup < from
                || other.opened < from && Some(other.lookup) < departure.silent_by
                || !is_arriving && !self.may_have_returned_on(other, departure_so_far)
            {
                continue;
            }
            let Some(closed_at) = other.connection.closed_at() else {
                return Err(SkipReason::LookAlike);
            };
            // This leaves out the dead producer's own last lookups.
            if other.lookup > departure.at || closed_at > departure.at + REORDERING {
                closed_by_client(&other.connection)?;
                if closed_at.since(other.lookup) >= self.library().idle_limit() {
                    return Err(SkipReason::MayBeIdleReaping);
                }
                left_at = left_at.max(closed_at);
            }
        }
        Ok(left_at)
    }

    /// Whether a connection that has made a lookup since the departure may be the producer's.
    fn may_have_returned_on(&self, other: &UnclaimedSeen, departure: Departure) -> bool {
        let from = departure.returns_from;
        match other.asked {
            Some((_, false)) => return false,
            Some((at, true)) if at >= from => return true,
            _ if self.has_own_client_id => return true,
            _ => {}
        }
        if !departure.is_retrying && !self.library().returns_unnamed() {
            return false;
        }
        // A crash closes all of a process's connections. Only an idle timeout, or the client's own
        // recovery, closes some and leaves others.
        if other.opened < from {
            return departure.is_retrying
                || departure.idle_for >= SHORTEST_IDLE_TIMEOUT
                || self.may_have_reopened(other);
        }
        // A producer that returns does so at once, and goes to a node's port. A new process goes to
        // the bootstrap address first, through any replica, and its InitProducerId then shows whose
        // the connections from there on are.
        let (client, returned_by) = (&self.seen.client, departure.returned_by);
        let follows_bootstrap = other.bootstrap > returned_by
            || (returned_by..other.opened).contains(&client.bootstrap);
        !(follows_bootstrap && client.new_producer > returned_by)
    }

    /// Whether a connection may have replaced one that the producer has lately lost. The producer may
    /// not have worked on it yet, and so may never have left.
    fn may_have_reopened(&self, other: &UnclaimedSeen) -> bool {
        let lost_at = self.facts.lost_replica.map(|lost| lost.heard_at);
        let cut_at = self.seen.failure.max(lost_at.unwrap_or_default());
        cut_at != Moment::START
            && self.seen.work.since(cut_at) < UNUSED_AT_MOST
            && other.opened + REORDERING >= cut_at
    }

    /// When the producer's host last answered a keepalive probe, if it has since stopped answering.
    pub(super) fn lost_at(&self) -> Option<Result<Moment, SkipReason>> {
        let lost = self
            .current_connections()
            .filter_map(|own| match own.closed? {
                (CloseCause::Unreachable, at) => Some((own.traffic, at, own.by_balancer)),
                _ => None,
            });
        let (answered_at, at, by_balancer) = lost.max()?;
        if self.last_push() > at || self.open_connections().any(|open| open.is_probed) {
            return None;
        }
        if by_balancer {
            return Some(Err(SkipReason::BalancerLost));
        }
        let left_at = self.stayed_away(Departure::in_part(at));
        Some(left_at.map(|left_at| if left_at > at { left_at } else { answered_at }))
    }

    /// Checks that a producer with a heartbeat has shown no life since a replica was lost, and gives
    /// when its silence began to count.
    ///
    /// A living librdkafka or franz-go producer pushes again on a new connection. Java may have lost
    /// a push, and any other library may have backed its timer off, but those ask for Metadata when a
    /// connection drops.
    pub(super) fn died_with(
        &self,
        lost: LostReplica,
        is_by_timer: bool,
        threshold: Duration,
    ) -> Result<Moment, SkipReason> {
        let from = lost.heard_at - REORDERING;
        let goes_on = matches!(self.library(), Library::Librdkafka | Library::FranzGo);
        let has_reacted = !goes_on && self.has_any_connection() && self.seen.client.lookup >= from;
        // Another client's push may be that of a successor whose start only the lost replica saw.
        if has_reacted || self.last_own_sign().max(self.seen.named) > lost.heard_at + WITH_REPLICA {
            return Err(SkipReason::ReplicaLost);
        }
        // A timer's Metadata may go on through any new connection.
        let last_beat = is_by_timer.then_some(self.seen.client.lookup);
        if last_beat > Some(lost.heard_at + WITH_REPLICA) {
            return Err(SkipReason::ReplicaLost);
        }
        // franz-go waits for half a minute once it has failed to reach any broker.
        if self.library() == Library::FranzGo && self.seen.balancer_lost >= from {
            return Err(SkipReason::BalancerLost);
        }
        for connection in self.all_connections() {
            match connection.closed {
                Some((cause, at)) if at >= from && cause != CloseCause::Unreachable => {
                    closed_by_client(connection)?;
                    if at.since(lost.heard_at) >= self.library().idle_limit() {
                        return Err(SkipReason::MayBeIdleReaping);
                    }
                }
                _ => {}
            }
        }
        let left_at = self.stayed_away(Departure {
            // The replica may have drained slowly, or have left its connections hanging.
            returned_by: lost.ended_at.max(lost.heard_at + LONGEST_HANG) + RETURN,
            silent_by: goes_on.then(|| lost.heard_at + WITH_REPLICA),
            ..Departure::in_part(lost.heard_at)
        })?;
        // librdkafka takes up to a whole threshold to push again, once it knows of the loss.
        // A connection that fails meanwhile is mostly a neighbour's, but may be its own.
        let knows_at = (self.library() == Library::Librdkafka).then(|| {
            let client = &self.seen.client;
            let retries_at = (client.failed_arrival >= from)
                .then(|| client.cut + LONGEST_BACKOFF.saturating_sub(threshold));
            (lost.heard_at + LONGEST_HANG).max(retries_at.unwrap_or_default())
        });
        Ok(left_at
            .max(lost.ended_at)
            .max(knows_at.max(last_beat).unwrap_or_default()))
    }
}

fn closed_by_client(connection: &ConnectionSeen) -> Result<Moment, SkipReason> {
    match connection.closed {
        Some((CloseCause::ByClient, _)) if connection.by_balancer => Err(SkipReason::BalancerLost),
        Some((CloseCause::ByClient, at)) => Ok(at),
        Some((CloseCause::AfterWait, _)) => Err(SkipReason::RequestWaited),
        Some((CloseCause::ByBroker | CloseCause::ByProxy | CloseCause::Unreachable, _)) | None => {
            Err(SkipReason::NotClosedByClient)
        }
    }
}
