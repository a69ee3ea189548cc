//! Moves bytes between one client and one broker, in one task.
//!
//! Each direction reads only when all that it has cleared is written, so a slow reader slows its
//! writer, as on a direct connection, and nothing queues up in between.

mod deadlines;
mod task;

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use fencepost_core::base::{Moment, Side};
use fencepost_core::hygiene::Close;
use fencepost_core::wire::request::MAX_HEAD_BYTES;
use tokio::io::AsyncWrite;
use tokio::task::yield_now;
use tokio::time::Sleep;

use super::lane::{FREE_BYTES, Lane};
use super::session::{Session, Standing};
use crate::net::tls::{Upstream, advice};
use crate::net::{Stream, is_hang_up};
use crate::relay::SessionContext;
use crate::relay::events::Overrun;

pub(super) use task::ConnectionRunner;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Inflow {
    Open,
    /// Nothing more will be read, but what was may still be on its way to the broker.
    Ended(Close),
    Done,
}

struct Connection {
    session: Session,
    /// The broker, until it has first answered.
    unheard: Option<Upstream>,
    requests: Lane,
    responses: Lane,
    inflow: Inflow,
    broker_ended: bool,
    /// Responses are then read and dropped. Left unread, they would turn our close into a reset,
    /// and the broker would lose the requests that it has not read yet.
    client_deaf: bool,
    /// When a stopping proxy asked it to end.
    dismissed_at: Option<Moment>,
    /// The client has been sent the end of the stream.
    said_goodbye: bool,
    last_progress: Moment,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Connection {
    fn poll(&mut self, cx: &mut Context<'_>, client: &mut Stream, broker: &mut Stream) -> Poll<()> {
        self.requests.wake();
        self.responses.wake();
        loop {
            let now = self.session.context.clock.now();
            // Some clients take a close in mid-login for a wrong password, and give up.
            if self.dismissed_at.is_some() && !self.session.login.is_under_way() {
                self.session.leave(now);
            }
            let forwarded = self.forward_requests(cx, client, broker, now);
            let returned = self.return_responses(cx, client, broker, now);
            if self.session.standing == Standing::Lent {
                return Poll::Ready(());
            }
            if (forwarded || returned) && self.inflow == Inflow::Open {
                self.note_traffic(now);
            }
            if self.broker_ended && !self.responses.has_output() {
                // For TLS's goodbye, if there is room for it.
                let _ = Pin::new(client).poll_shutdown(cx);
                return Poll::Ready(());
            }
            if forwarded || returned || self.say_goodbye(cx, client) {
                self.last_progress = now;
                if self.requests.has_had_its_turn() || self.responses.has_had_its_turn() {
                    self.rest();
                    // It is woken after the connections whose sockets have become ready meanwhile.
                    ready!(pin!(yield_now()).poll(cx));
                }
            } else if self.grace_end().is_some_and(|end| end <= now) {
                return Poll::Ready(());
            } else if self.deadline().is_none_or(|end| now < end) {
                if self.poll_wait(cx, now).is_pending() {
                    return Poll::Pending;
                }
            } else if self.inflow == Inflow::Open {
                self.inflow = Inflow::Ended(Close::ByProxy);
            } else {
                self.session.context.events.lingered(self.session.peer);
                return Poll::Ready(());
            }
        }
    }

    /// Holds as little as it can until there is more to do. Ready if there already is.
    fn poll_wait(&mut self, cx: &mut Context<'_>, now: Moment) -> Poll<()> {
        let Session {
            context, holdings, ..
        } = &mut self.session;
        let review_at = match holdings.review(context, (&self.requests, &self.responses), now) {
            Ok(review_at) => review_at,
            Err(overrun) => {
                self.cut(overrun);
                return Poll::Ready(());
            }
        };
        if self.poll_timer(cx, review_at, now).is_ready()
            || self.session.inquiry.poll(cx).is_ready()
            || self.session.response_inquiry.poll(cx).is_ready()
        {
            return Poll::Ready(());
        }
        self.rest();
        Poll::Pending
    }

    fn rest(&mut self) {
        let Session {
            context,
            queue,
            holdings,
            ..
        } = &mut self.session;
        self.requests.rest(&context.quotas.buffers);
        self.responses.rest(&context.quotas.buffers);
        holdings.count_queue(queue, &context.quotas.buffers);
    }

    /// Reads no more requests. Those that were forwarded still reach the broker.
    fn cut(&mut self, overrun: Overrun) {
        self.session
            .context
            .events
            .overran(self.session.peer, overrun);
        self.requests.discard_undecided();
        self.client_deaf |= matches!(overrun, Overrun::SlowReader(_));
        if self.inflow == Inflow::Open {
            self.inflow = Inflow::Ended(Close::ByProxy);
        }
    }

    /// A client that has sent half a request is not waiting, unless the broker is slow to read it.
    fn note_traffic(&self, now: Moment) {
        let Session {
            queue, held, link, ..
        } = &self.session;
        let unfinished = usize::from(!self.requests.is_between_frames());
        let is_held = held.is_some() || self.session.inquiry.is_asking();
        let waits = queue.len() > unfinished || self.requests.has_output() || is_held;
        link.traffic(waits, now);
    }

    /// Half-closes a leaving connection once nothing is owed. True if that was now. Closing it whole
    /// would reset it, should another request arrive, and the client could lose its last responses.
    fn say_goodbye(&mut self, cx: &mut Context<'_>, client: &mut Stream) -> bool {
        let due = self.session.standing == Standing::Leaving
            && !self.said_goodbye
            && self.session.queue.is_empty()
            && self.responses.is_between_frames()
            && !self.responses.has_output();
        let said = due && Pin::new(client).poll_shutdown(cx).is_ready();
        self.said_goodbye |= said;
        said
    }

    /// One step from client to broker. True if it should be taken again.
    fn forward_requests(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut Stream,
        broker: &mut Stream,
        now: Moment,
    ) -> bool {
        if self.inflow == Inflow::Done {
            return false;
        }
        let mut progress = false;
        let SessionContext { pipes, quotas, .. } = &*self.session.context;
        // Behind a request that waits, the client is read only so that its close is seen.
        let read_ahead = match self.session.is_blocked() && quotas.buffers.is_spent() {
            true => FREE_BYTES,
            false => MAX_HEAD_BYTES,
        };
        if self.inflow == Inflow::Open
            && !self.requests.has_output()
            && self.requests.undecided().len() < read_ahead
            && let Poll::Ready(filled) =
                self.requests
                    .poll_fill(cx, client, (pipes.as_ref(), &quotas.buffers))
        {
            progress = true;
            self.inflow = match filled {
                Ok(1..) => Inflow::Open,
                // Keepalive gave up: the network may be at fault, and the producer alive.
                Err(error) if !is_hang_up(&error) => Inflow::Ended(Close::ByProxy),
                Ok(0) | Err(_) => Inflow::Ended(self.session.client_close(now)),
            };
        }
        self.decide_requests(now);
        if self.requests.has_output() {
            match self.requests.poll_flush(cx, broker) {
                Poll::Pending => return progress,
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(_)) => self.stop_requests(Close::ByBroker, now),
            }
            return true;
        }
        if let Inflow::Ended(how) = self.inflow
            && !self.session.is_paused()
            && Pin::new(broker).poll_shutdown(cx).is_ready()
        {
            self.stop_requests(how, now);
        }
        progress
    }

    fn decide_requests(&mut self, now: Moment) {
        let left = self.inflow != Inflow::Open;
        if let Err(fault) = self.session.read_requests(&mut self.requests, left, now) {
            let Session { context, peer, .. } = &self.session;
            context.events.bad_frame(Side::Client, *peer, fault);
            self.requests.discard_undecided();
            self.inflow = Inflow::Ended(Close::ByProxy);
        }
    }

    fn stop_requests(&mut self, how: Close, now: Moment) {
        self.session.close(how, now);
        self.inflow = Inflow::Done;
    }

    /// One step from broker to client. True if it should be taken again.
    fn return_responses(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut Stream,
        broker: &mut Stream,
        now: Moment,
    ) -> bool {
        let mut progress = false;
        // Behind unwritten output even the proxy's own replies wait, or they would pile up here.
        if !self.responses.has_output() && !self.broker_ended {
            let SessionContext { pipes, quotas, .. } = &*self.session.context;
            let sources = (
                pipes.as_ref().filter(|_| !self.client_deaf),
                &*quotas.buffers,
            );
            let waited = self.session.holdings.waits_for_memory();
            // Behind a response that waits for the coordinator's word, others would pile up.
            let may_read = !waited && !self.session.response_inquiry.is_asking();
            if may_read && let Poll::Ready(filled) = self.responses.poll_fill(cx, broker, sources) {
                progress = true;
                self.broker_ended = !matches!(filled, Ok(1..));
                // Under TLS 1.3, this is when a broker refuses the certificate that it was shown.
                if let (Some(upstream), Err(cause)) = (self.unheard.take(), &filled)
                    && advice(Side::Broker, cause).is_some()
                {
                    let Session { context, peer, .. } = &self.session;
                    context.events.upstream_tls_failed(*peer, &upstream, cause);
                }
            }
            match self.session.read_responses(&mut self.responses, now) {
                Ok(paid) => progress |= paid || waited && !self.session.holdings.waits_for_memory(),
                Err(fault) => {
                    let Session { context, peer, .. } = &self.session;
                    context.events.bad_frame(Side::Broker, *peer, fault);
                    self.broker_ended = true;
                }
            }
            if self.broker_ended {
                self.stop_requests(Close::ByBroker, now);
            }
        }
        if !self.responses.has_output() || self.session.standing == Standing::Lent {
            return progress;
        }
        if !self.client_deaf {
            match self.responses.poll_flush(cx, client) {
                Poll::Pending => return progress,
                Poll::Ready(written) => self.client_deaf = written.is_err(),
            }
        }
        self.responses.discard_output();
        self.session.holdings.flushed();
        true
    }
}
