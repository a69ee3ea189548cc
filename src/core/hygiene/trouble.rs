//! The proxy's own trouble, for which no producer is blamed.

use std::net::IpAddr;
use std::time::Duration;

use super::record::Record;
use super::waits::LONG_WAIT;
use super::{Close, Ledger, Moment};

/// A longer gap between sweeps means that the proxy itself was not running.
const STALL: Duration = Duration::from_secs(1);
const MAX_SOURCES: usize = 1_024;

impl Ledger {
    /// How to count a close by the client. `waited` is the longest that a request had lately waited
    /// on that connection, and `unanswered` whether one still does.
    pub fn client_close(&self, waited: Duration, unanswered: bool, now: Moment) -> Close {
        // What is read just after a stall may have been sent long before.
        let stall = self.last_stall.get();
        let stalled = self.is_stalled(now) || stall != Moment::START && now.since(stall) < STALL;
        if waited > LONG_WAIT || unanswered && stalled {
            Close::AfterWait
        } else {
            Close::ByClient
        }
    }

    /// The proxy could not take a connection, which may have been any producer coming back.
    pub fn turned_away(&self, now: Moment) {
        self.last_stall.advance(now);
    }

    /// The same for one source, so that a host that leaks connections puts off no other's aborts.
    pub fn turned_away_from(&self, source: IpAddr, now: Moment) {
        let sources = &mut *self.turned_away.lock();
        if sources.len() >= MAX_SOURCES {
            self.turned_away(now);
            sources.clear();
        }
        sources.insert(source, now);
    }

    /// Connections are served by other threads than that of the sweeps, and one of those alone may
    /// have stalled. All had caught up at this moment.
    pub fn relayed_until(&self, moment: Moment) {
        *self.last_relayed.lock() = Some(moment);
    }

    /// Notes a sweep. The first ends no stall: nobody could connect before the proxy started.
    pub(super) fn tick(&self, now: Moment) {
        if self.last_sweep.get() != Moment::START && self.is_stalled(now) {
            self.last_stall.advance(now);
        }
        self.last_sweep.advance(now);
    }

    pub(super) fn is_stalled(&self, now: Moment) -> bool {
        let is_late = |last: Moment| now.since(last) > STALL;
        is_late(self.last_sweep.get()) || self.last_relayed.lock().is_some_and(is_late)
    }

    /// When the proxy may last have kept this id's holder out.
    pub(super) fn last_trouble(&self, record: &Record, now: Moment) -> Moment {
        let source = record
            .holder
            .as_ref()
            .map(|holder| holder.identity().source);
        let own = source.and_then(|source| self.turned_away.lock().get(&source).copied());
        let general = self.last_stall.get().max(self.last_unsettled(now));
        general.max(own.unwrap_or_default())
    }
}
