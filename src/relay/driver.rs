//! Drives one connection's [`Session`]: it reads frames from the lanes, does what the session says
//! with each, and runs the session's queries. It makes no decision about Kafka itself.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use fencepost_core::abort::Description;
use fencepost_core::base::{CloseCause, Moment};
use fencepost_core::session::{RequestAction, ResponseAction, Session, Waiter};
use fencepost_core::wire::response::{self, Content};
use fencepost_core::wire::{Edit, FrameError, request};
use tracing::trace;

use super::ConnectionContext;
use super::batching;
use super::events::LimitExceeded;
use super::lane::Lane;
use super::memory_use::{FREE_IN_FLIGHT, MemoryUse};
use super::registry::SourceRegistration;
use crate::net::{Stream, set_probe_timeout};

type Query = Pin<Box<dyn Future<Output = Option<Description>> + Send>>;

pub(super) struct SessionDriver {
    context: Arc<ConnectionContext>,
    session: Session,
    source_registration: SourceRegistration,
    memory: MemoryUse,
    /// How many requests may be unanswered. The limit is lower while memory is short.
    max_in_flight: usize,
    /// How many InitProducerId requests have been read since `take_starts`.
    starts: u8,
    request_query: Option<Query>,
    response_query: Option<Query>,
}

impl SessionDriver {
    pub fn new(
        context: Arc<ConnectionContext>,
        session: Session,
        source_registration: SourceRegistration,
    ) -> Self {
        Self {
            max_in_flight: context.limits.max_requests_in_flight,
            context,
            session,
            source_registration,
            memory: MemoryUse::default(),
            starts: 0,
            request_query: None,
            response_query: None,
        }
    }

    pub fn context(&self) -> &ConnectionContext {
        &self.context
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn take_starts(&mut self) -> u8 {
        std::mem::take(&mut self.starts)
    }

    pub fn allow_only_login(&mut self) {
        self.session.allow_only_login();
    }

    pub fn note_broker_reached(&mut self) {
        self.session.set_dialling(false);
    }

    /// Whether the next request must wait for a response.
    pub fn is_paused(&self) -> bool {
        self.session.pending_responses() >= self.max_in_flight || self.session.is_paused()
    }

    /// Whether the next request waits for anything but the rest of its head.
    pub fn is_blocked(&self) -> bool {
        self.session.has_held_request() || self.is_paused()
    }

    pub fn holds_response(&self) -> bool {
        self.session.poll_query(Waiter::Response).is_some()
    }

    pub fn waits_for_memory(&self) -> bool {
        self.memory.waits_for_memory()
    }

    /// Decides on as many of the lane's requests as can be decided.
    pub fn read_requests(
        &mut self,
        lane: &mut Lane,
        has_client_left: bool,
        now: Moment,
    ) -> Result<(), FrameError> {
        self.max_in_flight = self.context.limits.max_requests_in_flight;
        if self.context.quotas.buffers.is_full() {
            self.max_in_flight = self.max_in_flight.min(FREE_IN_FLIGHT);
        }
        if has_client_left {
            self.session.handle_end_of_requests();
        }
        let mut head_since = self.memory.head_since.take();
        while !lane.undecided().is_empty()
            && !self.is_paused()
            && !self.session.is_holding_request(now)
        {
            let decided = self.next_request(lane, now);
            self.report_events(now);
            match decided {
                Ok(true) => head_since = None,
                Ok(false) => break,
                Err(FrameError::Incomplete) => {
                    // Behind a slow broker the client is not read, and so is not to blame.
                    let is_read = !has_client_left && !lane.has_output();
                    self.memory.head_since = is_read.then(|| head_since.unwrap_or(now));
                    break;
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    /// Returns false if the request is held.
    fn next_request(&mut self, lane: &mut Lane, now: Moment) -> Result<bool, FrameError> {
        if let Some(len) = self.session.handle_bare_token(lane.undecided())? {
            lane.pass(len);
            return Ok(true);
        }
        let head = request::head(lane.undecided(), self.context.limits.max_request_bytes)?;
        trace!(event = "request", peer = %self.session.peer(), call = ?head.call, bytes = head.len);
        match head.body {
            request::Body::PushTelemetry(_) => batching::note_push(now),
            _ => batching::note_traffic(now),
        }
        let is_start = matches!(head.body, request::Body::InitProducerId(_));
        self.starts = self.starts.saturating_add(is_start.into());
        let len = head.len;
        match self.session.handle_request(&head, lane.undecided(), now) {
            RequestAction::Hold => return Ok(false),
            RequestAction::Reject(_) | RequestAction::Answer | RequestAction::Drop => {
                lane.remove(len)
            }
            RequestAction::Forward(None) => lane.pass(len),
            RequestAction::Forward(Some(edit)) => {
                let edits = vec![edit];
                let len = Edit::resized(len, &edits);
                lane.edit(edits);
                lane.pass(len);
            }
        }
        Ok(true)
    }

    /// Clears as many of the lane's responses as can be cleared. Returns true if the client gets
    /// any.
    pub fn read_responses(&mut self, lane: &mut Lane, now: Moment) -> Result<bool, FrameError> {
        let pending = self.session.pending_responses();
        while lane.is_between_frames() && !self.holds_response() {
            let cleared = self.next_response(lane, now);
            self.report_events(now);
            match cleared {
                Err(FrameError::Incomplete) => break,
                result => result?,
            }
        }
        Ok(self.session.pending_responses() < pending)
    }

    fn next_response(&mut self, lane: &mut Lane, now: Moment) -> Result<(), FrameError> {
        if let Some(reply) = self.session.poll_reply() {
            lane.insert(&reply);
            return Ok(());
        }
        if let Some(len) = self.session.handle_bare_answer(lane.undecided(), now)? {
            lane.pass(len);
            return Ok(());
        }
        let head = response::head(lane.undecided())?;
        let mut content = match self.session.expected_response(&head)? {
            None => Content::default(),
            Some(call) => match response::content(lane.undecided(), call) {
                // Behind unwritten output the broker is not read, and the memory would lie idle.
                Err(FrameError::Incomplete) if !lane.has_output() => {
                    if self.memory.claim_whole(
                        &self.context,
                        &self.source_registration,
                        call.api,
                        head.len,
                        now,
                    )? {
                        lane.await_whole(head.len);
                    }
                    return Err(FrameError::Incomplete);
                }
                content => content?,
            },
        };
        if self
            .session
            .handle_response(&head, &mut content, lane.undecided(), now)
            == ResponseAction::Hold
        {
            return Ok(());
        }
        self.memory.passed(now);
        let Content {
            endpoints,
            mut edits,
            ..
        } = content;
        edits.extend(endpoints.rewrite(head.len, |node, own| {
            self.context.ports.advertise(node, own)
        }));
        let len = Edit::resized(head.len, &edits);
        if !edits.is_empty() {
            lane.edit(edits);
        }
        lane.pass(len);
        Ok(())
    }

    /// Runs the queries that held frames wait for. It is ready when one has been answered.
    pub fn poll_queries(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        for (waiter, query) in [
            (Waiter::Request, &mut self.request_query),
            (Waiter::Response, &mut self.response_query),
        ] {
            let Some(id) = self.session.poll_query(waiter) else {
                *query = None;
                continue;
            };
            let lookup = &self.context.id_lookup;
            let running =
                query.get_or_insert_with(|| Box::pin(Arc::clone(lookup).describe(id.clone())));
            if let Poll::Ready(description) = running.as_mut().poll(cx) {
                *query = None;
                self.session.handle_description(waiter, description);
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }

    /// Checks the limits on memory. Returns when to check again, or the limit that the connection
    /// has exceeded.
    pub fn review_memory(
        &mut self,
        requests: &Lane,
        responses: &Lane,
        now: Moment,
    ) -> Result<Option<Moment>, LimitExceeded> {
        self.memory.review(&self.context, requests, responses, now)
    }

    /// Turns the quick keepalive probes on or off, as the session asks.
    pub fn review_keepalive(&mut self, client: &Stream, now: Moment) {
        if self.session.review_keepalive(now) {
            // This fails only for a connection that has already gone.
            let _ = set_probe_timeout(client, self.session.probe_timeout());
        }
    }

    /// Frees or charges the memory of the session's queue, before the connection waits.
    pub fn rest(&mut self) {
        let capacity = self.session.shrink_pending(FREE_IN_FLIGHT);
        self.memory
            .count_queue(capacity, &self.context.quotas.buffers);
    }

    /// Notes that all the cleared responses have been written.
    pub fn note_flushed(&mut self) {
        self.memory.flushed();
    }

    pub fn drain(&mut self, now: Moment) {
        self.session.drain(now);
        self.memory.head_since = None;
        self.report_events(now);
    }

    pub fn close(&mut self, cause: CloseCause, now: Moment) {
        self.session.handle_close(cause, now);
        self.memory.head_since = None;
        self.report_events(now);
    }

    fn report_events(&mut self, now: Moment) {
        while let Some(event) = self.session.poll_event() {
            self.context.observers.handle(&event, now);
        }
    }
}

impl Drop for SessionDriver {
    fn drop(&mut self) {
        let now = self.context.clock.now();
        self.session.finish(now);
        self.report_events(now);
    }
}
