//! For each abort trigger: since when a producer has met it, and any reason to doubt that.

use std::time::Duration;

use super::ObservedProducer;
use crate::abort::SkipReason;
use crate::base::{CloseCause, Library, Moment};
use crate::liveness::balancer::NEAR;
use crate::liveness::observation::{ConnectionSeen, PushSeen};
use crate::liveness::{LostReplica, NextPush};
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

impl ObservedProducer {
    /// Gives `None` while the trigger is not met, or a request that bears on it is with a broker.
    pub fn evidence(&self, trigger: Trigger, threshold: Duration) -> Option<Evidence> {
        let seen = &self.seen;
        let mut evidence = match trigger {
            Trigger::Disconnected => self.disconnection()?,
            Trigger::Silent | Trigger::NoWrites if seen.is_waiting => return None,
            Trigger::Silent => self.silence(threshold),
            Trigger::NoWrites => {
                let has_recovered = self.last_fault() <= seen.work;
                Evidence::new(
                    seen.write,
                    (!has_recovered).then_some(SkipReason::BrokerTrouble),
                )
            }
            Trigger::Open if seen.may_end => return None,
            Trigger::Open => Evidence::new(Moment::START, None),
        };
        if matches!(trigger, Trigger::NoWrites | Trigger::Open) {
            evidence.hindered_at = self.last_hindrance();
            if self.cut_by_loss().is_some() {
                evidence.doubt = Some(SkipReason::ReplicaLost);
            }
        }
        let is_behind_lost_balancer = seen.balancer_down != Moment::START
            && seen.balancer_down + NEAR >= self.last_own_sign();
        if trigger != Trigger::Disconnected && is_behind_lost_balancer {
            evidence.doubt = Some(SkipReason::BalancerLost);
        }
        // With a full table of clients, the signs of life on the producer's other connections are
        // missing. In a group, it may reach its coordinator through a replica that was never heard.
        if seen.client.is_partial || self.in_group && !self.facts.was_seen_at_coordinator() {
            evidence.doubt = Some(SkipReason::StartNotSeen);
        }
        Some(evidence)
    }

    /// When the producer was last connected. Gives `None` if it is connected, or may well be alive.
    pub fn absent_since(&self) -> Option<Moment> {
        if self.has_any_connection() {
            return None;
        }
        let client = &self.seen.client;
        let lost_at = self.cut_by_loss().map(|lost| lost.heard_at);
        match self.gone_at() {
            Ok(at) => Some(at),
            Err(
                SkipReason::MayBeIdleReaping | SkipReason::LookAlike | SkipReason::BalancerLost,
            ) => None,
            Err(_) if client.open > 0 => None,
            Err(_) => Some(client.close.max(lost_at.unwrap_or_default())),
        }
    }

    /// The evidence for `disconnected`.
    fn disconnection(&self) -> Option<Evidence> {
        // Only `silent` judges a lost host, or a producer with a heartbeat that has lost a replica.
        let is_for_silent = || {
            self.lost_at().is_some()
                || self
                    .cut_by_loss()
                    .is_some_and(|lost| self.had_heartbeat(lost))
        };
        if self.seen.has_request || is_for_silent() {
            return None;
        }
        // A host that is lost with a replica closes none of its connections to the others.
        if self.is_connected() {
            let lost = self.unexplained_loss()?;
            return Some(Evidence::new(lost.ended_at, Some(SkipReason::ReplicaLost)));
        }
        // Pushes that outlast the producer's own connections are its own if it closed those for
        // being idle. Otherwise they may as well be a zombie's, which is worth reporting.
        if self.has_any_connection() {
            let was_idle = self.last_close().since(self.seen.work) >= self.library().idle_limit();
            let is_its_own = was_idle || self.cut_by_loss().is_some();
            return (!is_its_own)
                .then(|| Evidence::new(self.last_close(), Some(SkipReason::LookAlike)));
        }
        Some(match self.gone_at() {
            Ok(at) => Evidence::new(at, None),
            Err(doubt) => Evidence::new(self.last_close(), Some(doubt)),
        })
    }

    /// The evidence for `silent`: a lost host, telemetry pushes that have stopped, or Metadata
    /// requests that have stopped.
    fn silence(&self, threshold: Duration) -> Evidence {
        let (own, any) = (self.last_own_sign(), self.last_sign_of_life());
        let lost_at = self.lost_at();
        if let Some(Ok(at)) = lost_at {
            return Evidence {
                is_host_lost: true,
                ..Evidence::new(own.max(at), None)
            };
        }
        let left_at = (self.departure()).and_then(|departure| self.stayed_away(departure));
        let has_left = left_at.is_ok();
        if self.has_push_heartbeat(threshold, has_left) {
            // Java does not push while a new connection that it has chosen for that is waiting.
            let since = match self.library() {
                Library::Java => own.max(self.seen.client.unclaimed_lookup),
                _ => own,
            };
            return Evidence::new(since.max(self.last_return(left_at.ok())), None);
        }
        if self.has_metadata_heartbeat(threshold, has_left) {
            return Evidence::new(any, None);
        }
        let died_at = self.cut_by_loss().map(|lost| {
            let was_pushing = self.are_pushes_due(threshold, Moment::START);
            match lost.had_heartbeat || was_pushing {
                true => self.died_with(lost, lost.is_by_timer && !was_pushing, threshold),
                false => Err(SkipReason::ReplicaLost),
            }
        });
        if let Some(Ok(at)) = died_at {
            return Evidence::new(own.max(at), None);
        }
        let doubt = (lost_at.or(died_at).and_then(Result::err)).unwrap_or(SkipReason::NoHeartbeat);
        // An application may poll for metadata and so be alive, but that must not keep a frozen
        // neighbour from being reported.
        let may_be_polling = self.is_alone() && self.cut_by_loss().is_none();
        Evidence::new(if may_be_polling { any } else { own }, Some(doubt))
    }

    /// Whether the lost replica had the producer's heartbeat, or another has had its pushes.
    pub fn had_heartbeat(&self, lost: LostReplica) -> bool {
        lost.had_heartbeat || self.has_pushed()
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
    fn has_push_heartbeat(&self, threshold: Duration, has_left: bool) -> bool {
        let seen = &self.seen;
        let disturbed_at = match self.library() {
            Library::Java if self.open_connections().any(|open| open.lacks_telemetry) => {
                return false;
            }
            Library::Java if !has_left => {
                // Java asks for Metadata when it loses a connection that no replica knew of.
                let unknown_loss =
                    (seen.client.lookup > self.last_push()).then_some(seen.runs_over.last_at);
                let known_loss = self.facts.lost_replica.map(|lost| lost.ended_at);
                (seen.client.idle_close.max(seen.close))
                    .max(seen.balancer_lost)
                    .max(unknown_loss.max(known_loss).unwrap_or_default())
            }
            _ if !has_left => seen.balancer_lost,
            _ => Moment::START,
        };
        (has_left || self.push_connections().all(ConnectionSeen::is_open))
            && self.are_pushes_due(threshold, disturbed_at)
    }

    /// Whether every client that may be the producer has promised another push well within
    /// `threshold`, and did so after `disturbed_at`. A producer that has missed a push, and has
    /// worked since, has broken that promise. The interval runs from the response, which may have
    /// been behind a slow request.
    fn are_pushes_due(&self, threshold: Duration, disturbed_at: Moment) -> bool {
        let seen = &self.seen;
        let waited_until = seen.waited.max(seen.client.hindered);
        let is_due = |push: &PushSeen| {
            push.due
                .map(|due| due.since(push.at))
                .is_some_and(|interval| {
                    NextPush::is_soon_enough(interval, threshold)
                        && seen.work.since(push.at.max(waited_until)) < interval * 2
                        && push.at > disturbed_at
                })
        };
        self.are_pushes_own() && !seen.pushes.is_empty() && seen.pushes.iter().all(is_due)
    }

    /// Whether the producer has sent Metadata on a timer since the last trouble. Trouble makes any
    /// client ask for Metadata again and again, or stay away for a while.
    fn has_metadata_heartbeat(&self, threshold: Duration, has_left: bool) -> bool {
        let (seen, has_timer) = (&self.seen, self.library().refreshes_metadata_on_a_timer());
        let calm_since = self.last_fault().max(seen.client.disturbance);
        if (seen.own_beats).is_steady(threshold, calm_since, seen.work, has_timer) {
            return true;
        }
        // Another client of the same application may have had the client id, and have closed.
        let calm_since = match has_left {
            true => calm_since,
            false => calm_since.max(seen.client.close),
        };
        self.has_own_client_id
            && !self.facts.has_rival
            && self.is_alone()
            && (seen.identity_beats).is_steady(threshold, calm_since, seen.work, has_timer)
    }

    /// Whether no other client is at work under the producer's identity.
    fn is_alone(&self) -> bool {
        self.seen.client.working as usize <= self.open_connections().count()
    }

    /// When a write last failed, or a connection was cut that may have been the producer's.
    fn last_fault(&self) -> Moment {
        let seen = &self.seen;
        let by_balancer = seen.connections.iter().filter_map(|own| match own.closed? {
            (CloseCause::ByClient, at) if own.by_balancer => Some(at),
            _ => None,
        });
        let by_loss = self.facts.lost_replica.map(|lost| lost.ended_at);
        by_balancer
            .chain(by_loss)
            .fold(seen.client.cut.max(seen.failure), Moment::max)
    }

    /// When the cluster last kept the producer from making progress.
    fn last_hindrance(&self) -> Moment {
        let seen = &self.seen;
        // With a neighbour at work, a topic that was asked for may well be the neighbour's.
        let leaderless = self.is_alone().then_some(seen.client.leaderless);
        (seen.hindered.max(seen.client.hindered))
            .max(leaderless.unwrap_or_default())
            .max(self.last_fault())
    }
}
