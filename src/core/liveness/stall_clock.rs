//! The proxy's own trouble, for which no producer is blamed.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;

use super::waits::LONG_WAIT;
use crate::base::{AtomicMoment, CloseCause, Moment};

/// A longer gap between two sweeps means that the proxy itself was not running.
const STALL: Duration = Duration::from_secs(1);
const MAX_SOURCES: usize = 1_024;

/// Knows when the proxy last stalled or refused a connection. Every trigger's clock restarts then.
#[derive(Debug, Default)]
pub struct StallClock {
    last_sweep: AtomicMoment,
    relay_caught_up_at: Mutex<Option<Moment>>,
    /// When the proxy last found that it had not been running, or had not been accepting
    /// connections.
    last_stall: AtomicMoment,
    /// When each source was last refused for being at its own limit of connections.
    refused_sources: Mutex<HashMap<IpAddr, Moment>>,
}

impl StallClock {
    /// Notes that the proxy could not take a connection, which may have been any producer coming
    /// back.
    pub fn note_refused_connection(&self, now: Moment) {
        self.last_stall.advance(now);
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
        is_late(self.last_sweep.get()) || self.relay_caught_up_at.lock().is_some_and(is_late)
    }

    pub(crate) fn last_stall(&self) -> Moment {
        self.last_stall.get()
    }

    /// When the proxy may last have kept a client from this source out.
    pub(crate) fn last_trouble_for(&self, source: IpAddr) -> Moment {
        let refused_at = self.refused_sources.lock().get(&source).copied();
        self.last_stall().max(refused_at.unwrap_or_default())
    }

    /// Classifies a close by the client. `waited` is the longest that a request had lately waited
    /// on that connection, and `is_unanswered` says whether one still waits.
    pub(crate) fn classify_close(
        &self,
        waited: Duration,
        is_unanswered: bool,
        now: Moment,
    ) -> CloseCause {
        // A request that is read just after a stall may have been sent long before.
        let stall = self.last_stall();
        let has_stalled =
            self.is_stalled(now) || stall != Moment::START && now.since(stall) < STALL;
        if waited > LONG_WAIT || is_unanswered && has_stalled {
            CloseCause::AfterWait
        } else {
            CloseCause::ByClient
        }
    }
}
