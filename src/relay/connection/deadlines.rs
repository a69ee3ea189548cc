//! When a connection stops waiting, and the one timer that wakes it.

use std::task::{Context, Poll};
use std::time::Duration;

use fencepost_core::base::Moment;
use tokio::time::sleep_until;

use super::{Connection, Inflow};

/// How long a connection that one side has closed may go without moving a byte.
const LINGER: Duration = Duration::from_secs(120);
/// How long a client that the proxy has closed on may still send. An idle one may never look.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// How long a stopping proxy waits for anything but a write. A JoinGroup can take minutes, and
/// until the proxy has gone, its successor serves nobody.
const GRACE: Duration = Duration::from_secs(2);

impl Connection {
    /// When to stop waiting for a connection that is ending.
    pub(super) fn deadline(&self) -> Option<Moment> {
        let patience = match self.inflow {
            Inflow::Open if !self.said_goodbye => return None,
            // Behind a slow broker, the client's last words have yet to be read.
            Inflow::Open if !self.requests.has_output() => LAST_WORDS,
            _ => LINGER,
        };
        Some(self.last_progress + patience)
    }

    /// When a stopping proxy gives up on it.
    pub(super) fn grace_end(&self) -> Option<Moment> {
        let since = self.dismissed_at?.max(self.last_progress);
        (!self.session.may_be_writing()).then(|| since + GRACE)
    }

    /// Wakes the task when a held request is to be judged again, or at a deadline.
    pub(super) fn poll_timer(
        &mut self,
        cx: &mut Context<'_>,
        review_at: Option<Moment>,
        now: Moment,
    ) -> Poll<()> {
        let held_until = self.session.held.as_ref().map(|it| it.until);
        let deadlines = [self.deadline().or(held_until), self.grace_end(), review_at];
        let ahead = deadlines.into_iter().flatten().filter(|it| *it > now);
        let Some(deadline) = ahead.min() else {
            self.timer = None;
            return Poll::Pending;
        };
        let deadline = self.session.context.clock.instant(deadline);
        let timer = self
            .timer
            .get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if timer.deadline() != deadline {
            timer.as_mut().reset(deadline);
        }
        timer.as_mut().poll(cx)
    }
}
