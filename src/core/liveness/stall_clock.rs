//! The proxy's own trouble, for which no producer is blamed.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;

use super::BalancerHealth;
use super::observation::RunsOver;
use super::waits::LONG_WAIT;
use crate::abort::Trouble;
use crate::base::{AtomicMoment, CloseCause, Moment};

/// A longer gap between two sweeps means that the proxy itself was not running.
const STALL: Duration = Duration::from_secs(1);
const MAX_SOURCES: usize = 1_024;

/// Knows when the proxy last stalled or refused a connection. Every trigger's clock restarts then.
#[derive(Debug, Default)]
pub struct StallClock {
    last_sweep: AtomicMoment,
    relay_caught_up_at: Mutex<Option<Moment>>,
    /// When the proxy last found that it had not been running.
    last_stall: AtomicMoment,
    /// When the proxy last turned away a client whose address it could not tell.
    last_refusal: AtomicMoment,
    /// These three make up [`RunsOver`].
    last_run_over: AtomicMoment,
    lost_clients_until: AtomicMoment,
    lost_run_served_at: AtomicMoment,
    balancer: BalancerHealth,
    /// When a connection from each source was last turned away.
    refused_sources: Mutex<HashMap<IpAddr, Moment>>,
}

impl StallClock {
    /// Notes that the proxy could not take a connection, which may have been any producer coming
    /// back.
    pub fn note_refused_connection(&self, now: Moment) {
        self.last_refusal.advance(now);
    }

    /// Notes that a replica's run is over, and that what it had seen is lost. It was last known to serve
    /// at `served_at`. It may have had clients to the end, unless it was `idle_since` some time.
    pub(crate) fn note_run_over(&self, served_at: Moment, idle_since: Option<Moment>, now: Moment) {
        self.last_run_over.advance(now);
        self.lost_clients_until.advance(idle_since.unwrap_or(now));
        if idle_since.is_none() {
            self.lost_run_served_at.advance(served_at);
        }
    }

    pub(super) fn runs_over(&self) -> RunsOver {
        RunsOver {
            last_at: self.last_run_over.get(),
            clients_until: self.lost_clients_until.get(),
            served_at: self.lost_run_served_at.get(),
        }
    }

    pub fn balancer(&self) -> &BalancerHealth {
        &self.balancer
    }

    /// Notes a refusal that concerns one source, so that a host that leaks connections puts off no
    /// other host's aborts.
    pub fn note_refused_source(&self, source: IpAddr, now: Moment) {
        let sources = &mut *self.refused_sources.lock();
        if sources.len() >= MAX_SOURCES {
            self.note_refused_connection(now);
            sources.clear();
        }
        sources.insert(source, now);
    }

    /// Notes that every relay thread had caught up at `moment`. One of them can stall while the
    /// sweeps go on.
    pub fn note_relay_caught_up(&self, moment: Moment) {
        *self.relay_caught_up_at.lock() = Some(moment);
    }

    /// The first sweep ends no stall, because nobody could connect before the proxy started.
    pub(crate) fn note_sweep(&self, now: Moment) {
        if self.last_sweep.get() != Moment::START && self.is_stalled(now) {
            self.last_stall.advance(now);
        }
        self.last_sweep.advance(now);
    }

    pub(crate) fn is_stalled(&self, now: Moment) -> bool {
        let is_late = |last: Moment| now.since(last) > STALL;
        is_late(self.last_sweep.get().max(Moment::LAUNCH))
            || self.relay_caught_up_at.lock().is_some_and(is_late)
    }

    /// When the proxy last had trouble that may have touched any client.
    fn last_stall(&self) -> Moment {
        self.last_stall.get().max(self.last_refusal.get())
    }

    /// The last trouble that may have kept a client from this source out.
    pub(crate) fn last_trouble_for(&self, source: IpAddr) -> (Moment, Trouble) {
        let refused_at = self.refused_sources.lock().get(&source).copied();
        let refusal = (
            self.last_refusal.get().max(refused_at.unwrap_or_default()),
            Trouble::TurnedAway,
        );
        (self.last_stall.get(), Trouble::ProxyStalled)
            .max(refusal)
            .max((self.balancer.last_return(), Trouble::Balancer))
    }

    /// Whether a request or a close that is read now may have been sent long before, during a stall.
    pub(crate) fn may_read_late(&self, now: Moment) -> bool {
        let stall = self.last_stall();
        self.is_stalled(now) || stall != Moment::START && now.since(stall) < STALL
    }

    /// Classifies a close by the client. `waited` is the longest that a request had lately waited
    /// on that connection, and `is_unanswered` says whether one still waits.
    pub(crate) fn classify_close(
        &self,
        waited: Duration,
        is_unanswered: bool,
        now: Moment,
    ) -> CloseCause {
        if waited > LONG_WAIT || is_unanswered && self.may_read_late(now) {
            CloseCause::AfterWait
        } else {
            CloseCause::ByClient
        }
    }
}
