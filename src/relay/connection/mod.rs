//! Moves bytes between one client and one broker, in one task.
//!
//! Each direction reads only when all of its cleared bytes have been written. A slow reader
//! therefore slows its writer, as on a direct connection, and nothing queues up in between.

mod deadlines;
mod task;

use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use fencepost_core::base::{CloseCause, Moment, Side};
use fencepost_core::session::{Parting, SessionState};
use fencepost_core::wire::request::MAX_HEAD_BYTES;
pub(super) use task::ConnectionRunner;
use tokio::io::AsyncWrite;
use tokio::task::yield_now;
use tokio::time::Sleep;

use super::balancers::BalancedConnection;
use super::batching;
use super::driver::SessionDriver;
use super::lane::{FREE_BYTES, Lane};
use crate::net::tls::{Upstream, advice};
use crate::net::{Stream, is_hang_up, is_lost_host, reset_on_close};
use crate::relay::ConnectionContext;
use crate::relay::events::{ConnectionEvents, LimitExceeded};

#[derive(Clone, Copy, PartialEq, Eq)]
enum RequestFlow {
    Open,
    /// No more requests will be read, but some may still be on their way to the broker.
    Ended(CloseCause),
    /// All requests have been forwarded, and the broker's side has yet to be closed.
    Parting,
    Done,
}

struct Connection {
    driver: SessionDriver,
    /// The broker, which is kept only until its first response so that a late TLS failure can name
    /// it.
    unanswered_upstream: Option<Box<Upstream>>,
    requests: Lane,
    responses: Lane,
    request_flow: RequestFlow,
    broker_ended: bool,
    /// Writing to the client has failed, so responses are read and dropped. If they were left
    /// unread, our close would become a reset, and the broker would lose the requests that it had
    /// not read yet.
    client_write_failed: bool,
    /// A write has found the client's host lost. The read that follows then gives only the end of
    /// the stream.
    is_host_lost: bool,
    /// This is set while the client is connected through a balancer that sends the PROXY header.
    balanced: Option<Box<BalancedConnection>>,
    /// When a stopping proxy asked this connection to end.
    drain_requested_at: Option<Moment>,
    /// The proxy has half-closed the client's connection.
    has_half_closed: bool,
    last_progress: Moment,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Connection {
    fn poll(&mut self, cx: &mut Context<'_>, client: &mut Stream, broker: &mut Stream) -> Poll<()> {
        self.requests.wake();
        self.responses.wake();
        loop {
            let now = self.driver.context().clock.now();
            // Some clients mistake a close in mid-login for a wrong password, and give up.
            if self.drain_requested_at.is_some() && !self.driver.session().is_logging_in() {
                self.driver.drain(now);
            }
            let forwarded = self.forward_requests(cx, client, broker, now);
            let returned = self.return_responses(cx, client, broker, now);
            if self.state() == SessionState::Borrowed {
                return Poll::Ready(());
            }
            if (forwarded || returned) && self.request_flow == RequestFlow::Open {
                self.note_traffic(now);
            }
            if self.broker_ended && !self.responses.has_output() {
                // This sends TLS's close_notify, if the socket has room for it.
                let _ = Pin::new(client).poll_shutdown(cx);
                return Poll::Ready(());
            }
            if forwarded || returned || self.half_close(cx, client) {
                self.last_progress = now;
                if self.requests.has_had_its_turn() || self.responses.has_had_its_turn() {
                    self.rest();
                    // The task runs again after the connections whose sockets have become ready
                    // meanwhile.
                    ready!(pin!(yield_now()).poll(cx));
                }
            } else if self.grace_end().is_some_and(|end| end <= now) {
                return Poll::Ready(());
            } else if self.deadline().is_none_or(|end| now < end) {
                // Behind a balancer, probes would test only the balancer.
                if self.balanced.is_none() && self.request_flow == RequestFlow::Open {
                    self.driver.review_keepalive(client, now);
                }
                if self.poll_wait(cx, now).is_pending() {
                    return Poll::Pending;
                }
            } else if self.request_flow == RequestFlow::Open {
                self.request_flow = RequestFlow::Ended(CloseCause::ByProxy);
            } else {
                self.events().half_close_timed_out(self.peer());
                return Poll::Ready(());
            }
        }
    }

    /// Releases what memory it can, and waits for a timer or a coordinator's answer. It is ready if
    /// there is already more to do.
    fn poll_wait(&mut self, cx: &mut Context<'_>, now: Moment) -> Poll<()> {
        let review_at = match self
            .driver
            .review_memory(&self.requests, &self.responses, now)
        {
            Ok(review_at) => review_at,
            Err(exceeded) => {
                self.cut(exceeded);
                return Poll::Ready(());
            }
        };
        if self.poll_timer(cx, review_at, now).is_ready() || self.driver.poll_queries(cx).is_ready()
        {
            return Poll::Ready(());
        }
        self.rest();
        Poll::Pending
    }

    fn rest(&mut self) {
        let buffers = &self.driver.context().quotas.buffers;
        self.requests.rest(buffers);
        self.responses.rest(buffers);
        self.driver.rest();
    }

    /// Stops reading requests because of a limit. Requests that were already forwarded still reach
    /// the broker.
    fn cut(&mut self, exceeded: LimitExceeded) {
        self.events().limit_exceeded(self.peer(), exceeded);
        self.requests.discard_undecided();
        self.client_write_failed |= matches!(exceeded, LimitExceeded::SlowReader(_));
        if self.request_flow == RequestFlow::Open {
            self.request_flow = RequestFlow::Ended(CloseCause::ByProxy);
        }
    }

    fn note_traffic(&self, now: Moment) {
        let (is_in_mid_request, is_broker_slow) = (
            !self.requests.is_between_frames(),
            self.requests.has_output(),
        );
        if is_in_mid_request || !self.responses.is_between_frames() {
            batching::note_traffic(now);
        }
        self.driver
            .session()
            .handle_traffic(is_in_mid_request, is_broker_slow, now);
    }

    fn events(&self) -> &ConnectionEvents {
        &self.driver.context().events
    }

    fn peer(&self) -> SocketAddr {
        self.driver.session().peer()
    }

    fn state(&self) -> SessionState {
        self.driver.session().state()
    }

    /// Half-closes a draining connection once every response is delivered. Returns true if this
    /// call did so.
    ///
    /// A full close would reset the connection if another request arrived, and the client could
    /// then lose its last responses.
    fn half_close(&mut self, cx: &mut Context<'_>, client: &mut Stream) -> bool {
        let is_due = self.state() == SessionState::Draining
            && !self.has_half_closed
            && self.driver.session().pending_responses() == 0
            && self.responses.is_between_frames()
            && !self.responses.has_output();
        let has_closed = is_due && Pin::new(client).poll_shutdown(cx).is_ready();
        self.has_half_closed |= has_closed;
        has_closed
    }

    /// Moves bytes one step from the client to the broker. Returns true if it made progress.
    fn forward_requests(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut Stream,
        broker: &mut Stream,
        now: Moment,
    ) -> bool {
        match self.request_flow {
            RequestFlow::Done => return false,
            RequestFlow::Parting => return self.part(cx, broker, now),
            RequestFlow::Open | RequestFlow::Ended(_) => {}
        }
        let mut progress = false;
        let ConnectionContext { pipes, quotas, .. } = self.driver.context();
        // While a request is blocked, the client is read only so that its close is noticed.
        let read_ahead = match self.driver.is_blocked() && quotas.buffers.is_full() {
            true => FREE_BYTES,
            false => MAX_HEAD_BYTES,
        };
        if self.request_flow == RequestFlow::Open
            && !self.requests.has_output()
            && self.requests.undecided().len() < read_ahead
            && let Poll::Ready(filled) =
                self.requests
                    .poll_fill(cx, client, (pipes.as_ref(), &quotas.buffers))
        {
            progress = true;
            self.request_flow = match filled {
                Ok(1..) => RequestFlow::Open,
                Ok(0) => RequestFlow::Ended(self.close_cause(None, now)),
                Err(error) => RequestFlow::Ended(self.close_cause(Some(&error), now)),
            };
        }
        self.decide_requests(now);
        if self.requests.has_output() {
            match self.requests.poll_flush(cx, broker) {
                Poll::Pending => return progress,
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(_)) => self.stop_requests(CloseCause::ByBroker, now),
            }
            return true;
        }
        if let RequestFlow::Ended(cause) = self.request_flow
            && !self.driver.is_paused()
        {
            self.driver.close(cause, now);
            self.request_flow = RequestFlow::Parting;
            progress |= self.part(cx, broker, now);
        }
        progress
    }

    /// Closes the broker's side, unless a response must first be read. Returns true if that ends the
    /// connection.
    fn part(&mut self, cx: &mut Context<'_>, broker: &mut Stream, now: Moment) -> bool {
        let parting = match self.requests.is_between_frames() {
            true => self.driver.session().parting(now),
            // The broker would wait for the rest of the request.
            false => Parting::HalfClose,
        };
        match parting {
            Parting::Wait => {}
            Parting::HalfClose if Pin::new(&mut *broker).poll_shutdown(cx).is_pending() => {}
            Parting::HalfClose => self.request_flow = RequestFlow::Done,
            Parting::Reset => {
                // This fails only for a connection that has already gone.
                let _ = reset_on_close(broker);
                (self.request_flow, self.broker_ended) = (RequestFlow::Done, true);
            }
        }
        parting == Parting::Reset
    }

    /// Says who has ended a connection whose read gave `error`, or the end of the stream.
    fn close_cause(&mut self, error: Option<&io::Error>, now: Moment) -> CloseCause {
        self.balanced = None;
        match error {
            _ if self.is_host_lost || error.is_some_and(is_lost_host) => {
                self.driver.session().classify_lost_host(now)
            }
            Some(error) if !is_hang_up(error) => CloseCause::ByProxy,
            _ => self.driver.session().classify_client_close(now),
        }
    }

    fn decide_requests(&mut self, now: Moment) {
        let has_client_left = self.request_flow != RequestFlow::Open;
        if let Err(fault) = self
            .driver
            .read_requests(&mut self.requests, has_client_left, now)
        {
            self.events().bad_frame(Side::Client, self.peer(), fault);
            self.requests.discard_undecided();
            self.request_flow = RequestFlow::Ended(CloseCause::ByProxy);
        }
    }

    fn stop_requests(&mut self, cause: CloseCause, now: Moment) {
        self.driver.close(cause, now);
        self.request_flow = RequestFlow::Done;
    }

    /// Moves bytes one step from the broker to the client. Returns true if it made progress.
    fn return_responses(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut Stream,
        broker: &mut Stream,
        now: Moment,
    ) -> bool {
        let mut progress = false;
        // While output is unwritten, even the proxy's own replies wait. Otherwise they would pile
        // up here.
        if !self.responses.has_output() && !self.broker_ended {
            let ConnectionContext { pipes, quotas, .. } = self.driver.context();
            let sources = (
                pipes.as_ref().filter(|_| !self.client_write_failed),
                &*quotas.buffers,
            );
            let waited = self.driver.waits_for_memory();
            // While a response waits for the coordinator's answer, the broker is not read.
            // Otherwise later responses would pile up.
            let may_read = !waited && !self.driver.holds_response();
            if may_read && let Poll::Ready(filled) = self.responses.poll_fill(cx, broker, sources) {
                progress = true;
                self.broker_ended = !matches!(filled, Ok(1..));
                // Under TLS 1.3, a broker's rejection of the client certificate arrives only with
                // this first read.
                if let (Some(upstream), Err(cause)) = (self.unanswered_upstream.take(), &filled)
                    && advice(Side::Broker, cause).is_some()
                {
                    self.events()
                        .upstream_tls_failed(self.peer(), &upstream, cause);
                }
            }
            match self.driver.read_responses(&mut self.responses, now) {
                Ok(delivered) => progress |= delivered || waited && !self.driver.waits_for_memory(),
                Err(fault) => {
                    self.events().bad_frame(Side::Broker, self.peer(), fault);
                    self.broker_ended = true;
                }
            }
            if self.broker_ended {
                self.stop_requests(CloseCause::ByBroker, now);
            }
        }
        if !self.responses.has_output() || self.state() == SessionState::Borrowed {
            return progress;
        }
        if !self.client_write_failed {
            match self.responses.poll_flush(cx, client) {
                Poll::Pending => return progress,
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(error)) => {
                    (self.client_write_failed, self.is_host_lost) = (true, is_lost_host(&error))
                }
            }
        }
        self.responses.discard_output();
        self.driver.note_flushed();
        true
    }
}
