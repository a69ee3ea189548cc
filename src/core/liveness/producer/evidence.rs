//! For each abort trigger: since when a producer has met it, and any reason to doubt that.
//!
//! A producer is never blamed for a broker's trouble, so each trigger's clock restarts after such
//! trouble.

use std::time::Duration;

use super::ProducerLiveness;
use crate::abort::SkipReason;
use crate::base::{CloseCause, Moment};
use crate::liveness::InFlightRequests;
use crate::policy::Trigger;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    /// When the trigger's clock started.
    pub since: Moment,
    /// Why the transaction must not be aborted on this evidence, however long the clock runs.
    pub doubt: Option<SkipReason>,
}

impl ProducerLiveness {
    /// Gives `None` while the trigger is not met, or a request that bears on it is with a broker.
    pub fn evidence(
        &self,
        trigger: Trigger,
        threshold: Duration,
        in_flight: &InFlightRequests,
        now: Moment,
    ) -> Option<Evidence> {
        let waits_for_broker = || {
            in_flight.may_end_transaction()
                || !in_flight.txn_requests().is_empty() && !self.is_in_mid_request(in_flight)
        };
        let (since, doubt) = match trigger {
            Trigger::Disconnected if !in_flight.is_empty() || self.is_connected() => return None,
            Trigger::Disconnected => match self.gone_at() {
                Ok(at) => (at, None),
                Err(doubt) => (self.client.last_close.get(), Some(doubt)),
            },
            Trigger::Silent | Trigger::NoWrites if waits_for_broker() => return None,
            Trigger::Silent => (
                self.last_sign_of_life(in_flight, now),
                self.check_heartbeat(threshold).err(),
            ),
            Trigger::NoWrites => {
                let since = self
                    .last_write(in_flight, now)
                    .max(self.last_hindrance(in_flight, now));
                let has_recovered = self.last_fault() <= self.last_work();
                (since, (!has_recovered).then_some(SkipReason::BrokerTrouble))
            }
            Trigger::Open if in_flight.may_end_transaction() => return None,
            Trigger::Open => (self.last_hindrance(in_flight, now), None),
        };
        let doubt = self.blind_spot(trigger).or(doubt);
        Some(Evidence { since, doubt })
    }

    /// When the producer was last connected. Gives `None` if it is connected, or may well be alive.
    pub fn absent_since(&self) -> Option<Moment> {
        if self.is_connected() {
            return None;
        }
        match self.gone_at() {
            Ok(at) => Some(at),
            Err(SkipReason::MayBeIdleReaping | SkipReason::LookAlike) => None,
            Err(_) if self.client.is_connected() => None,
            Err(_) => Some(self.client.latest(|client| client.last_close.get())),
        }
    }

    /// The end of a throttle counts, so the result can lie in the future.
    pub fn last_sign_of_life(&self, in_flight: &InFlightRequests, now: Moment) -> Moment {
        let lookups = self
            .client
            .latest(|client| client.lookups.last_busy(now).max(client.last_lookup.get()));
        let own = self
            .connections
            .iter()
            .map(|connection| connection.last_sign_of_life(now));
        own.fold(lookups.max(self.last_write(in_flight, now)), Moment::max)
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

    /// When the producer closed its last connection, if that shows that it has died.
    fn gone_at(&self) -> Result<Moment, SkipReason> {
        let gone_at = self.disconnected_at()?;
        // A connection that has not logged in yet, or cannot, may be the producer coming back.
        let anonymous = self.client.before_login.as_ref();
        match anonymous.filter(|anonymous| anonymous.looked_up_after(gone_at)) {
            Some(anonymous) if anonymous.is_connected() => Err(SkipReason::LookAlike),
            Some(anonymous) if anonymous.last_cut.get() >= gone_at => {
                Err(SkipReason::NotClosedByClient)
            }
            Some(anonymous) => Ok(gone_at.max(anonymous.last_close.get())),
            None => Ok(gone_at),
        }
    }

    fn disconnected_at(&self) -> Result<Moment, SkipReason> {
        let has_no_connections = self.current_connections().next().is_none();
        if !self.was_seen_at_coordinator() || self.has_untracked_connections || has_no_connections {
            return Err(SkipReason::StartNotSeen);
        }
        let (mut closed_at, mut last_traffic) = (Moment::START, Moment::START);
        for connection in self.current_connections() {
            match connection.closed() {
                Some((CloseCause::ByClient, at)) => closed_at = closed_at.max(at),
                Some((CloseCause::AfterWait, _)) => return Err(SkipReason::RequestWaited),
                Some((CloseCause::ByBroker | CloseCause::ByProxy, _)) | None => {
                    return Err(SkipReason::NotClosedByClient);
                }
            }
            last_traffic = last_traffic.max(connection.last_traffic());
        }
        let (client, idle_limit) = (&self.client, self.library().idle_limit());
        if closed_at.since(last_traffic) >= idle_limit {
            return Err(SkipReason::MayBeIdleReaping);
        }
        if !client.looked_up_after(closed_at) {
            return Ok(closed_at);
        }
        // A Java producer whose connections drop comes back, asks for Metadata once, and then says
        // nothing for minutes. So one sign of life counts for as long as its sender may be
        // connected.
        let left_at = client.last_close.get();
        if client.is_connected() {
            Err(SkipReason::LookAlike)
        } else if client.last_doubtful_close.get() >= closed_at {
            Err(SkipReason::NotClosedByClient)
        } else if left_at.since(client.last_lookup.get()) >= idle_limit {
            Err(SkipReason::MayBeIdleReaping)
        } else {
            Ok(left_at.max(closed_at))
        }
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

    /// When a connection was last cut, or a write last failed.
    fn last_fault(&self) -> Moment {
        let cut = self.client.latest(|client| client.last_cut.get());
        cut.max(self.activity.last_failure.get())
    }

    /// When the cluster last kept the producer from making progress.
    fn last_hindrance(&self, in_flight: &InFlightRequests, now: Moment) -> Moment {
        let waited_until = match self.is_in_mid_request(in_flight) {
            true => Moment::START,
            false => now,
        };
        let writes = self.activity.writes.last_hindered(waited_until);
        let lookups = self.client.latest(|client| {
            client
                .lookups
                .last_hindered(now)
                .max(client.last_leaderless.get())
        });
        writes.max(lookups).max(self.last_fault())
    }

    /// Checks that the producer has shown a heartbeat of its own since the last trouble. Trouble
    /// makes any client ask for Metadata again and again, or stay away for a while.
    fn check_heartbeat(&self, threshold: Duration) -> Result<(), SkipReason> {
        let (client, activity) = (&self.client, &self.activity);
        let (last_work, has_timer) = (
            self.last_work(),
            self.library().refreshes_metadata_on_a_timer(),
        );
        // Replication lag can make Metadata that a write caused look like a timer's.
        if self.in_group() && !has_timer {
            return Err(SkipReason::NoHeartbeat);
        }
        let calm_since = self.last_fault().max(client.last_disturbance.get());
        if activity
            .own_heartbeats
            .lock()
            .is_steady(threshold, calm_since, last_work, has_timer)
        {
            return Ok(());
        }
        let closes = self
            .connections
            .iter()
            .filter_map(|connection| Some(connection.closed()?.1));
        let gone_at = closes.max().filter(|_| !self.is_connected());
        let unbroken_since = calm_since.max(client.heartbeat_lost_at(gone_at));
        if !activity.identity_heartbeats.lock().is_steady(
            threshold,
            unbroken_since,
            last_work,
            has_timer,
        ) {
            return Err(SkipReason::NoHeartbeat);
        }
        let is_alone =
            self.has_unique_client_id || self.init_seen && !client.may_have_idle_neighbour();
        if client.has_workers_besides(&self.connections) || !is_alone {
            return Err(SkipReason::SharedHeartbeat);
        }
        Ok(())
    }
}
