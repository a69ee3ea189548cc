//! A connection's deadlines, and the single timer that wakes it for them.

use std::task::{Context, Poll};
use std::time::Duration;

use fencepost_core::base::Moment;
use tokio::time::sleep_until;

use super::{Connection, RequestFlow};

/// How long a half-closed connection may go without moving a byte.
const LINGER: Duration = Duration::from_secs(120);
/// How long a client may still send after the proxy has half-closed its connection. An idle client
/// may never notice the close.
const FINAL_READ_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a stopping proxy waits for any response other than a write's. A JoinGroup can take
/// minutes, and the proxy's successor cannot serve until this process has gone.
const DRAIN_GRACE: Duration = Duration::from_secs(2);
/// How often a connection whose client has left asks whether its response is still needed.
const PARTING_REVIEW: Duration = Duration::from_secs(1);

impl Connection {
    /// Returns when to stop waiting for a connection that is ending.
    pub(super) fn deadline(&self) -> Option<Moment> {
        let time_limit = match self.request_flow {
            RequestFlow::Open if !self.has_half_closed => return None,
            // The short wait applies only if the broker has taken all requests. Otherwise the
            // client's last requests are still unread.
            RequestFlow::Open if !self.requests.has_output() => FINAL_READ_TIMEOUT,
            _ => LINGER,
        };
        Some(self.last_progress + time_limit)
    }

    /// Returns when a stopping proxy gives up on this connection. It never gives up on a write
    /// here.
    pub(super) fn grace_end(&self) -> Option<Moment> {
        let since = self.drain_requested_at?.max(self.last_progress);
        (!self.driver.session().may_be_writing()).then(|| since + DRAIN_GRACE)
    }

    /// Wakes the task at the next deadline, or when the session has something due.
    pub(super) fn poll_timer(
        &mut self,
        cx: &mut Context<'_>,
        review_at: Option<Moment>,
        now: Moment,
    ) -> Poll<()> {
        let due = self.driver.session().poll_timeout();
        let parting_at = (self.request_flow == RequestFlow::Parting).then(|| now + PARTING_REVIEW);
        let deadlines = [
            self.deadline().or(due),
            self.grace_end(),
            review_at,
            parting_at,
        ];
        let ahead = deadlines.into_iter().flatten().filter(|at| *at > now);
        let Some(deadline) = ahead.min() else {
            self.timer = None;
            return Poll::Pending;
        };
        let deadline = self.driver.context().clock.instant(deadline);
        let timer = self
            .timer
            .get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if timer.deadline() != deadline {
            timer.as_mut().reset(deadline);
        }
        timer.as_mut().poll(cx)
    }
}
