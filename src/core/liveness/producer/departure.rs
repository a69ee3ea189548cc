//! Whether a producer whose connections have closed is gone, or may be alive.

use std::time::Duration;

use super::ProducerLiveness;
use crate::abort::SkipReason;
use crate::base::{CloseCause, Moment, TransactionalId};
use crate::liveness::client::Unclaimed;
use crate::liveness::{BalancerHealth, ConnectionState};

/// Two connections' tasks can run in either order, so a lookup that a close caused may be noted
/// this much before the close.
const REORDERING: Duration = Duration::from_millis(250);
/// The libraries that come back when their connections drop do so within this time.
const RETURN: Duration = Duration::from_millis(250);
/// No firewall or balancer closes a connection for being idle sooner than this.
const SHORTEST_IDLE_TIMEOUT: Duration = Duration::from_secs(19);

/// When the last of a producer's connections closed, and how long they had all been idle by then.
#[derive(Clone, Copy)]
pub(super) struct Departure {
    pub at: Moment,
    /// A lookup from then on may be the producer's return. The connection of a push does not count
    /// for this, because it may be a zombie's.
    pub returns_from: Moment,
    pub idle_for: Duration,
    /// After a failed write, any library may close its connection and ask for Metadata.
    pub is_retrying: bool,
}

impl ProducerLiveness {
    /// When the producer closed its last connection, if that shows that it has died.
    pub(super) fn gone_at(
        &self,
        id: &TransactionalId,
        balancer: &BalancerHealth,
    ) -> Result<Moment, SkipReason> {
        if !self.was_seen_at_coordinator() {
            return Err(SkipReason::StartNotSeen);
        }
        let departure = self.departure(balancer)?;
        if departure.idle_for >= self.library().idle_limit() {
            return Err(SkipReason::MayBeIdleReaping);
        }
        self.stayed_away(id, departure, balancer)
    }

    /// Checks that the client has closed each of the producer's connections.
    pub(super) fn departure(&self, balancer: &BalancerHealth) -> Result<Departure, SkipReason> {
        if self.has_untracked_connections || self.current_connections().next().is_none() {
            return Err(SkipReason::StartNotSeen);
        }
        let (mut at, mut last_traffic) = (Moment::START, Moment::START);
        let last_work = self.surely_worked_at();
        let pushed_on = self
            .pushes
            .connections()
            .filter(|connection| super::is_current(connection, last_work));
        for connection in self.current_connections().chain(pushed_on) {
            at = at.max(closed_by_client(connection, balancer)?);
            last_traffic = last_traffic.max(connection.last_traffic());
        }
        if !self.library().comes_back() && balancer.was_unwatched_at(at) {
            return Err(SkipReason::BalancerLost);
        }
        let own_closes = self
            .current_connections()
            .filter_map(|own| Some(own.closed()?.1));
        Ok(Departure {
            at,
            returns_from: own_closes.max().unwrap_or(at) - REORDERING,
            idle_for: at.since(last_traffic),
            is_retrying: self.activity.last_failure.get() > self.last_work(),
        })
    }

    /// Checks that no connection may be the producer coming back. Gives when the last that may have
    /// been closed, or else the time of the departure.
    ///
    /// A Java producer whose connections drop comes back, asks for Metadata once, and then says
    /// nothing for minutes. So one lookup counts for as long as its connection stays unclaimed.
    pub(super) fn stayed_away(
        &self,
        id: &TransactionalId,
        departure: Departure,
        balancer: &BalancerHealth,
    ) -> Result<Moment, SkipReason> {
        let (mut left_at, from) = (departure.at, departure.returns_from);
        let may_return = departure.is_retrying || !self.library().stays_away();
        for client in self.client.and_before_login() {
            if may_return && client.last_failed_arrival.get() >= from {
                return Err(SkipReason::NotClosedByClient);
            }
            let is_before_login = client.identity.principal != self.identity().principal;
            for other in client.unclaimed.lock().iter() {
                // A connection that is still being set up has had no chance to name its producer.
                let is_arriving = other.opened_at >= from
                    && other.state.is_open()
                    && (is_before_login || other.state.was_left_waiting());
                // A producer that has come back and been cut off again has left only then.
                let departure_so_far = Departure {
                    at: left_at,
                    ..departure
                };
                if other.last_lookup < from
                    || !is_arriving && !self.may_have_returned_on(other, id, departure_so_far)
                {
                    continue;
                }
                if other.state.is_open() {
                    return Err(SkipReason::LookAlike);
                }
                // This leaves out the dead producer's own last lookups.
                let has_outlived = |(_, at)| at > departure.at + REORDERING;
                if other.last_lookup > departure.at
                    || other.state.closed().is_some_and(has_outlived)
                {
                    let closed_at = closed_by_client(&other.state, balancer)?;
                    if closed_at.since(other.last_lookup) >= self.library().idle_limit() {
                        return Err(SkipReason::MayBeIdleReaping);
                    }
                    left_at = left_at.max(closed_at);
                }
            }
        }
        Ok(left_at)
    }

    /// Whether a connection that has made a lookup since the departure may be the producer's.
    fn may_have_returned_on(
        &self,
        other: &Unclaimed,
        id: &TransactionalId,
        departure: Departure,
    ) -> bool {
        let from = departure.returns_from;
        match &other.asked_for {
            Some((asked, _)) if asked != id => return false,
            Some((_, at)) if *at >= from => return true,
            _ if self.has_own_client_id => return true,
            _ => {}
        }
        if !departure.is_retrying && !self.library().returns_unnamed() {
            return false;
        }
        // A crash closes all of a process's connections. Only an idle timeout, or the client's own
        // recovery, closes some and leaves others.
        if other.opened_at < from {
            return departure.is_retrying || departure.idle_for >= SHORTEST_IDLE_TIMEOUT;
        }
        // A producer that returns does so at once, and goes to a node's port. A new process goes to
        // the bootstrap address first, and its InitProducerId then shows whose the connections from
        // there on are. Another replica may report that bootstrap late.
        let returned_by = departure.at + RETURN;
        let reported = self.client.latest(|client| client.last_bootstrap.get());
        let follows_bootstrap = other.last_bootstrap > returned_by
            || self.in_group() && (returned_by..=other.opened_at + REORDERING).contains(&reported);
        !(follows_bootstrap && self.client.last_new_producer.get() > returned_by)
    }

    /// When the producer's host last answered a keepalive probe, if it has since stopped answering.
    pub(super) fn lost_at(
        &self,
        id: &TransactionalId,
        balancer: &BalancerHealth,
    ) -> Option<Result<Moment, SkipReason>> {
        let lost =
            self.current_connections()
                .filter_map(|connection| match connection.closed()? {
                    (CloseCause::Unreachable, at) => Some((connection.last_traffic(), at)),
                    _ => None,
                });
        let (answered_at, at) = lost.max()?;
        if self.pushes.last() > at || self.open_connections().any(|open| open.is_probed()) {
            return None;
        }
        if balancer.was_lost_within(answered_at, at) {
            return Some(Err(SkipReason::BalancerLost));
        }
        let departure = Departure {
            at,
            returns_from: at - REORDERING,
            // The probes close some connections and leave others, as an idle timeout does.
            idle_for: SHORTEST_IDLE_TIMEOUT,
            is_retrying: false,
        };
        let left_at = self.stayed_away(id, departure, balancer);
        Some(left_at.map(|left_at| if left_at > at { left_at } else { answered_at }))
    }
}

fn closed_by_client(
    connection: &ConnectionState,
    balancer: &BalancerHealth,
) -> Result<Moment, SkipReason> {
    match connection.closed() {
        Some((CloseCause::ByClient, at)) if balancer.was_lost_within(at, at) => {
            Err(SkipReason::BalancerLost)
        }
        Some((CloseCause::ByClient, at)) => Ok(at),
        Some((CloseCause::AfterWait, _)) => Err(SkipReason::RequestWaited),
        Some((CloseCause::ByBroker | CloseCause::ByProxy | CloseCause::Unreachable, _)) | None => {
            Err(SkipReason::NotClosedByClient)
        }
    }
}
