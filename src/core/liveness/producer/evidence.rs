//! For each abort trigger: since when a producer has met it, and any reason to doubt that.

use std::time::Duration;

use super::ProducerLiveness;
use crate::abort::SkipReason;
use crate::base::{CloseCause, Library, Moment, TransactionalId};
use crate::liveness::{BalancerHealth, InFlightRequests};
use crate::policy::Trigger;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    /// When the trigger's clock started, by the producer's own doing.
    pub since: Moment,
    /// When the cluster last kept the producer from making progress. That restarts the clock.
    pub hindered_at: Moment,
    /// The evidence is that the producer's host cannot be reached.
    pub is_host_lost: bool,
    /// Why the transaction must not be aborted on this evidence, however long the clock runs.
    pub doubt: Option<SkipReason>,
}

impl Evidence {
    fn new(since: Moment, doubt: Option<SkipReason>) -> Self {
        Self {
            since,
            hindered_at: Moment::START,
            is_host_lost: false,
            doubt,
        }
    }
}

/// What is known besides the producer's own connections.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub id: &'a TransactionalId,
    pub in_flight: &'a InFlightRequests,
    pub balancer: &'a BalancerHealth,
    pub now: Moment,
}

impl ProducerLiveness {
    /// Gives `None` while the trigger is not met, or a request that bears on it is with a broker.
    pub fn evidence(
        &self,
        trigger: Trigger,
        threshold: Duration,
        around: Surroundings<'_>,
    ) -> Option<Evidence> {
        let Surroundings {
            id,
            in_flight,
            balancer,
            now,
        } = around;
        let waits_for_broker = || {
            in_flight.may_end_transaction()
                || !in_flight.txn_requests().is_empty() && !self.is_in_mid_request(in_flight)
        };
        let mut evidence = match trigger {
            Trigger::Disconnected if !in_flight.is_empty() || self.is_connected() => return None,
            // Only `silent` judges a lost host.
            Trigger::Disconnected if self.lost_at(id, balancer).is_some() => return None,
            // Pushes that outlast the producer's own connections are its own if it closed those for
            // being idle. Otherwise they may as well be a zombie's, which is worth reporting.
            Trigger::Disconnected if self.any_open_connection().is_some() => {
                if self.last_close().since(self.last_work()) >= self.library().idle_limit() {
                    return None;
                }
                Evidence::new(self.last_close(), Some(SkipReason::LookAlike))
            }
            Trigger::Disconnected => match self.gone_at(id, balancer) {
                Ok(at) => Evidence::new(at, None),
                Err(doubt) => Evidence::new(self.last_close(), Some(doubt)),
            },
            Trigger::Silent | Trigger::NoWrites if waits_for_broker() => return None,
            Trigger::Silent => self.silence(threshold, around),
            Trigger::NoWrites => {
                let has_recovered = self.last_fault(balancer) <= self.last_work();
                Evidence::new(
                    self.last_write(in_flight, now),
                    (!has_recovered).then_some(SkipReason::BrokerTrouble),
                )
            }
            Trigger::Open if in_flight.may_end_transaction() => return None,
            Trigger::Open => Evidence::new(Moment::START, None),
        };
        if matches!(trigger, Trigger::NoWrites | Trigger::Open) {
            evidence.hindered_at = self.last_hindrance(around);
        }
        if trigger != Trigger::Disconnected
            && balancer.is_down_since(self.last_own_sign(in_flight, now))
        {
            evidence.doubt = Some(SkipReason::BalancerLost);
        }
        evidence.doubt = self.blind_spot(trigger).or(evidence.doubt);
        Some(evidence)
    }

    /// When the producer was last connected. Gives `None` if it is connected, or may well be alive.
    pub fn absent_since(&self, id: &TransactionalId, balancer: &BalancerHealth) -> Option<Moment> {
        if self.any_open_connection().is_some() {
            return None;
        }
        match self.gone_at(id, balancer) {
            Ok(at) => Some(at),
            Err(
                SkipReason::MayBeIdleReaping | SkipReason::LookAlike | SkipReason::BalancerLost,
            ) => None,
            Err(_) if self.client.is_connected() => None,
            Err(_) => Some(self.client.latest(|client| client.last_close.get())),
        }
    }

    /// The last sign of life that may be the producer's. The end of a throttle counts, so the
    /// result can lie in the future.
    pub fn last_sign_of_life(&self, in_flight: &InFlightRequests, now: Moment) -> Moment {
        let lookups = self
            .client
            .latest(|client| client.lookups.last_busy(now).max(client.last_lookup.get()));
        lookups.max(self.last_own_sign(in_flight, now))
    }

    /// The producer's last write, push, or traffic on its own connections. This leaves out the
    /// lookups that a neighbour may have made.
    fn last_own_sign(&self, in_flight: &InFlightRequests, now: Moment) -> Moment {
        let connections = self.connections.iter().chain(self.pushes.connections());
        let signs = connections.map(|connection| connection.last_sign_of_life(now));
        signs.fold(
            self.last_write(in_flight, now).max(self.pushes.last()),
            Moment::max,
        )
    }

    /// The evidence for `silent`: a lost host, telemetry pushes that have stopped, or Metadata
    /// requests that have stopped.
    fn silence(&self, threshold: Duration, around: Surroundings<'_>) -> Evidence {
        let Surroundings {
            id,
            in_flight,
            balancer,
            now,
        } = around;
        let own = self.last_own_sign(in_flight, now);
        let any = self.last_sign_of_life(in_flight, now);
        let lost_at = self.lost_at(id, balancer);
        if let Some(Ok(at)) = lost_at {
            return Evidence {
                is_host_lost: true,
                ..Evidence::new(own.max(at), None)
            };
        }
        let left_at = self
            .departure(balancer)
            .and_then(|departure| self.stayed_away(id, departure, balancer));
        let has_left = left_at.is_ok();
        if self.has_push_heartbeat(threshold, has_left, now) {
            // Java does not push while a new connection that it has chosen for that is waiting.
            let since = match self.library() {
                Library::Java => own.max(
                    self.client
                        .latest(|client| client.unclaimed_lookups.last_busy(now)),
                ),
                _ => own,
            };
            return Evidence::new(since.max(self.last_return(left_at.ok())), None);
        }
        if self.has_metadata_heartbeat(threshold, has_left, balancer) {
            return Evidence::new(any, None);
        }
        let doubt = lost_at
            .and_then(Result::err)
            .unwrap_or(SkipReason::NoHeartbeat);
        // An application may poll for metadata and so be alive, but that must not keep a frozen
        // neighbour from being reported.
        Evidence::new(if self.is_alone() { any } else { own }, Some(doubt))
    }

    /// When a connection closed that may have been the producer's return, if one did.
    fn last_return(&self, left_at: Option<Moment>) -> Moment {
        left_at
            .filter(|at| *at > self.last_close())
            .unwrap_or_default()
    }

    /// Whether a healthy producer would have pushed telemetry again well within the threshold.
    ///
    /// A client whose push was lost with its connection may stay quiet for minutes, or for good. So
    /// that connection must still be open, unless the producer `has_left` altogether. Java may
    /// have sent the lost push on any of its connections. It also goes quiet if it ever picks a
    /// connection from before the offer.
    fn has_push_heartbeat(&self, threshold: Duration, has_left: bool, now: Moment) -> bool {
        let disturbed_at = match self.library() {
            Library::Java if self.open_connections().any(|open| open.lacks_telemetry()) => {
                return false;
            }
            Library::Java if !has_left => {
                let idle_close = self.client.latest(|client| client.last_idle_close.get());
                idle_close.max(self.activity.last_close.get())
            }
            _ => Moment::START,
        };
        let waited_until =
            (self.activity.writes.last_hindered(now)).max(self.client.lookups.last_hindered(now));
        (self.pushes.is_certain() || !self.has_rival)
            && (has_left
                || self
                    .pushes
                    .connections()
                    .all(|connection| connection.is_open()))
            && self
                .pushes
                .are_due_within(threshold, disturbed_at, waited_until, self.last_work())
    }

    /// Whether the producer has sent Metadata on a timer since the last trouble. Trouble makes any
    /// client ask for Metadata again and again, or stay away for a while.
    fn has_metadata_heartbeat(
        &self,
        threshold: Duration,
        has_left: bool,
        balancer: &BalancerHealth,
    ) -> bool {
        let (client, activity, last_work) = (&self.client, &self.activity, self.last_work());
        let has_timer = self.library().refreshes_metadata_on_a_timer();
        // Replication lag can make Metadata that a write caused look like a timer's.
        if self.in_group() && !has_timer {
            return false;
        }
        let calm_since = self.last_fault(balancer).max(client.last_disturbance.get());
        if activity
            .own_heartbeats
            .lock()
            .is_steady(threshold, calm_since, last_work, has_timer)
        {
            return true;
        }
        // Another client of the same application may have had the client id, and have closed.
        let calm_since = match has_left {
            true => calm_since,
            false => calm_since.max(client.last_close.get()),
        };
        self.has_own_client_id
            && !self.has_rival
            && self.is_alone()
            && activity
                .identity_heartbeats
                .lock()
                .is_steady(threshold, calm_since, last_work, has_timer)
    }

    /// Whether no other client is at work under the producer's identity.
    fn is_alone(&self) -> bool {
        !self.client.has_workers_besides(&self.connections)
    }

    fn last_close(&self) -> Moment {
        let connections = self.connections.iter().chain(self.pushes.connections());
        connections
            .filter_map(|connection| Some(connection.closed()?.1))
            .max()
            .unwrap_or_default()
    }

    /// Says why the proxy may not see all that this trigger depends on.
    fn blind_spot(&self, trigger: Trigger) -> Option<SkipReason> {
        // The producer may reach its coordinator through a replica that was never heard.
        let is_partial = self.in_group() && !self.was_seen_at_coordinator();
        // With the client table full, the signs of life on the producer's other connections are
        // missing.
        if !self.client.is_in_table || is_partial {
            return Some(SkipReason::StartNotSeen);
        }
        let is_out_of_sight = match trigger {
            Trigger::Disconnected | Trigger::Open => self.may_end_unseen(),
            Trigger::Silent | Trigger::NoWrites => self.may_write_unseen(),
        };
        is_out_of_sight.then_some(SkipReason::ReplicaLost)
    }

    fn last_write(&self, in_flight: &InFlightRequests, now: Moment) -> Moment {
        let writes = &self.activity.writes;
        if !self.is_in_mid_request(in_flight) {
            return writes.last_busy(now);
        }
        let connections = self.connections.iter().chain(in_flight.txn_requests());
        let traffic = connections.map(|connection| connection.last_traffic());
        traffic.fold(writes.last_busy(Moment::START), Moment::max)
    }

    /// Whether a write waits for the client and not for the broker, because the client has sent
    /// only a part of it.
    fn is_in_mid_request(&self, in_flight: &InFlightRequests) -> bool {
        let mut connections = self.current_connections().chain(in_flight.txn_requests());
        self.activity.writes.is_waiting()
            && !connections.any(|connection| connection.was_left_waiting())
    }

    /// When a write last failed, or a connection was cut that may have been the producer's.
    fn last_fault(&self, balancer: &BalancerHealth) -> Moment {
        let cut = self.client.latest(|client| client.last_cut.get());
        let closes = self
            .connections
            .iter()
            .filter_map(|connection| connection.closed());
        let by_balancer = closes.filter(|(cause, at)| {
            *cause == CloseCause::ByClient && balancer.was_lost_within(*at, *at)
        });
        by_balancer
            .map(|(_, at)| at)
            .fold(cut.max(self.activity.last_failure.get()), Moment::max)
    }

    /// When the cluster last kept the producer from making progress.
    fn last_hindrance(&self, around: Surroundings<'_>) -> Moment {
        let waited_until = match self.is_in_mid_request(around.in_flight) {
            true => Moment::START,
            false => around.now,
        };
        let writes = self.activity.writes.last_hindered(waited_until);
        let lookups = self
            .client
            .latest(|client| client.lookups.last_hindered(around.now));
        // With a neighbour at work, a topic that was asked for may well be the neighbour's.
        let leaderless = self.is_alone().then(|| self.client.last_leaderless.get());
        writes
            .max(lookups)
            .max(leaderless.unwrap_or_default())
            .max(self.last_fault(around.balancer))
    }
}
