//! Moves bytes between one client and one broker, in one task.
//!
//! Each direction reads only when all that it has cleared is written, so a slow reader slows its
//! writer, as on a direct connection, and nothing queues up in between.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep_until, timeout};

use super::lane::Lane;
use super::session::Session;
use super::{Relay, Route};
use crate::hygiene::{Close, Moment};
use crate::report::Side;
use crate::wire::request::MAX_HEAD_BYTES;

/// A broker's default for idle connections, which cannot apply before there is a broker.
const FIRST_BYTES_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a connection that one side has closed may go without moving a byte.
const LINGER: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Inflow {
    Open,
    /// Nothing more will be read, but what was may still be on its way to the broker.
    Ended(Close),
    Done,
}

struct Connection {
    session: Session,
    requests: Lane,
    responses: Lane,
    inflow: Inflow,
    broker_ended: bool,
    /// Responses are then read and dropped. Left unread, they would turn our close into a reset,
    /// and the broker would lose the requests that it has not read yet.
    client_deaf: bool,
    last_progress: Moment,
    timer: Option<Pin<Box<Sleep>>>,
}

pub(super) async fn serve(
    relay: Arc<Relay>,
    mut client: TcpStream,
    peer: SocketAddr,
    route: Route,
) {
    let mut connection = Connection {
        session: Session::new(Arc::clone(&relay), peer),
        requests: Lane::default(),
        responses: Lane::default(),
        inflow: Inflow::Open,
        broker_ended: false,
        client_deaf: false,
        last_progress: relay.clock.now(),
        timer: None,
    };
    // The client speaks first. So a health check costs no broker anything, and a producer that is
    // trying to reach a dead broker still shows that it is alive.
    let first_bytes = poll_fn(|cx| {
        let filled = connection.requests.poll_fill(cx, &mut client);
        connection.requests.rest();
        filled
    });
    match timeout(FIRST_BYTES_TIMEOUT, first_bytes).await {
        Ok(Ok(1..)) => {}
        Ok(_) => return,
        Err(_) => return relay.reporter.never_spoke(),
    }
    connection.decide_requests(relay.clock.now());
    if connection.inflow != Inflow::Open
        && connection.session.queue.is_empty()
        && !connection.requests.has_output()
    {
        return;
    }
    // Boxed, so that an open connection does not carry the state of dialling.
    if let Some(mut broker) = Box::pin(relay.dial(route)).await {
        poll_fn(|cx| connection.poll(cx, &mut client, &mut broker)).await;
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

impl Connection {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut impl Stream,
        broker: &mut impl Stream,
    ) -> Poll<()> {
        loop {
            let now = self.session.relay.clock.now();
            let forwarded = self.forward_requests(cx, client, broker, now);
            let returned = self.return_responses(cx, client, broker, now);
            if self.broker_ended && !self.responses.has_output() {
                return Poll::Ready(());
            }
            if forwarded || returned {
                self.last_progress = now;
            } else if self.linger_deadline().is_some_and(|end| now >= end) {
                self.session.relay.reporter.lingered(self.session.peer);
                return Poll::Ready(());
            } else if self.poll_timer(cx, now).is_pending() {
                self.requests.rest();
                self.responses.rest();
                return Poll::Pending;
            }
        }
    }

    /// One step from client to broker. True if it should be taken again.
    fn forward_requests(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut impl Stream,
        broker: &mut impl Stream,
        now: Moment,
    ) -> bool {
        if self.inflow == Inflow::Done {
            return false;
        }
        let mut progress = false;
        if self.inflow == Inflow::Open
            && !self.requests.has_output()
            && self.requests.undecided().len() < MAX_HEAD_BYTES
            && let Poll::Ready(filled) = self.requests.poll_fill(cx, client)
        {
            progress = true;
            self.inflow = match filled {
                Ok(1..) => Inflow::Open,
                // Keepalive gave up: the network may be at fault, and the producer alive.
                Err(error) if error.kind() != io::ErrorKind::ConnectionReset => {
                    Inflow::Ended(Close::ByProxy)
                }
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
            && !self.session.is_queue_full()
            && Pin::new(broker).poll_shutdown(cx).is_ready()
        {
            self.stop_requests(how, now);
        }
        progress
    }

    fn decide_requests(&mut self, now: Moment) {
        let left = self.inflow != Inflow::Open;
        if let Err(fault) = self.session.read_requests(&mut self.requests, left, now) {
            let Session { relay, peer, .. } = &self.session;
            relay.reporter.bad_frame(Side::Client, *peer, fault);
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
        client: &mut impl Stream,
        broker: &mut impl Stream,
        now: Moment,
    ) -> bool {
        let mut progress = false;
        // Behind unwritten output even the proxy's own replies wait, or they would pile up here.
        if !self.responses.has_output() && !self.broker_ended {
            if let Poll::Ready(filled) = self.responses.poll_fill(cx, broker) {
                progress = true;
                self.broker_ended = !matches!(filled, Ok(1..));
            }
            match self.session.read_responses(&mut self.responses, now) {
                Ok(paid) => progress |= paid,
                Err(fault) => {
                    let Session { relay, peer, .. } = &self.session;
                    relay.reporter.bad_frame(Side::Broker, *peer, fault);
                    self.broker_ended = true;
                }
            }
            if self.broker_ended {
                self.stop_requests(Close::ByBroker, now);
            }
        }
        if !self.responses.has_output() {
            return progress;
        }
        if !self.client_deaf {
            match self.responses.poll_flush(cx, client) {
                Poll::Pending => return progress,
                Poll::Ready(written) => self.client_deaf = written.is_err(),
            }
        }
        self.responses.discard_output();
        true
    }

    fn linger_deadline(&self) -> Option<Moment> {
        (self.inflow != Inflow::Open).then(|| self.last_progress + LINGER)
    }

    /// Wakes the task when a held request is to be judged again, or lingering is to end.
    fn poll_timer(&mut self, cx: &mut Context<'_>, now: Moment) -> Poll<()> {
        let held_until = self.session.held.as_ref().map(|(_, until)| *until);
        let deadline = self.linger_deadline().or(held_until);
        let Some(deadline) = deadline.filter(|deadline| *deadline > now) else {
            self.timer = None;
            return Poll::Pending;
        };
        let deadline = self.session.relay.clock.instant(deadline);
        let timer = self
            .timer
            .get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if timer.deadline() != deadline {
            timer.as_mut().reset(deadline);
        }
        timer.as_mut().poll(cx)
    }
}
