//! Matches each response to its request, and tells the core how that request ended.

use std::sync::Arc;
use std::time::Duration;

use super::context::SessionScope;
use super::login::LoginResult;
use super::pending::{ForwardedRequest, Tracking};
use super::{Session, SessionState, findings, init};
use crate::base::{BrokerError, Moment, RequestOutcome};
use crate::event::{Event, Login};
use crate::wire::response::{Content, Head};
use crate::wire::sasl::{Answer, Token};
use crate::wire::{Api, FrameError, VersionedApi};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum ResponseAction {
    /// Send the response to the client, with the edits that its content now has.
    Forward,
    /// Keep the response, and offer it again after [`Session::handle_description`].
    Hold,
}

impl Session {
    /// Gives a whole frame that the proxy has made, if the client is to get that before the
    /// broker's next response.
    pub fn poll_reply(&mut self) -> Option<Vec<u8>> {
        self.pending.pop_reply()
    }

    /// Reads the broker's next frame if it is a SASL token with no response header, and gives the
    /// length to forward. Call this before reading a frame as a response.
    pub fn handle_bare_answer(
        &mut self,
        bytes: &[u8],
        now: Moment,
    ) -> Result<Option<usize>, FrameError> {
        if !self.login.has_bare_tokens() {
            return Ok(None);
        }
        let token = Token::bare(bytes)?;
        self.on_sasl_answer(Answer::of(token.0), now);
        Ok(Some(token.bare_len()))
    }

    /// Says which API and version the response with this head is of. Gives `None` for one that
    /// passes unread.
    pub fn expected_response(&self, head: &Head) -> Result<Option<VersionedApi>, FrameError> {
        // Without its request, there is no telling whether a response holds a broker's address.
        match self.pending.next_request() {
            Some(request) if request.correlation_id == head.correlation_id => Ok(request.call),
            _ => Err(FrameError::Malformed(
                "a response answers no request in turn",
            )),
        }
    }

    /// Takes the broker's next response. `frame` is as much of it as has arrived, and is only
    /// sampled for findings.
    pub fn handle_response(
        &mut self,
        head: &Head,
        content: &mut Content,
        frame: &[u8],
        now: Moment,
    ) -> ResponseAction {
        self.last_frame_at = now;
        if content.has_fencing_error()
            && let (Some(request), Some(connection)) =
                (self.pending.next_request(), &self.connection)
            && !self.transactions.rewrite_fencing_errors(
                self.context.core(),
                connection,
                request,
                content,
                now,
            )
        {
            return ResponseAction::Hold;
        }
        if let Some(request) = self.pending.pop_request(now) {
            self.sample_response(&request, frame, head.len, content.error, now);
            if content.api_list.is_some() || matches!(request.tracking, Tracking::Telemetry(_)) {
                self.edit_for_telemetry(&request, head, content, now);
            }
            self.end_request(request, content.outcome, content.throttle, now);
        }
        if let Some(answer) = content.answer {
            self.unheeded_from = content.session_lifetime.map(|lifetime| now + lifetime);
            self.on_sasl_answer(answer, now);
        }
        ResponseAction::Forward
    }

    #[cold]
    fn edit_for_telemetry(
        &mut self,
        request: &ForwardedRequest,
        head: &Head,
        content: &mut Content,
        now: Moment,
    ) {
        let forwarded = match &request.tracking {
            Tracking::Telemetry(forwarded) => Some(&**forwarded),
            _ => None,
        };
        if let Some(connection) = &self.connection {
            let scope = &SessionScope::new(&self.context, &mut self.events, now);
            self.telemetry
                .edit_response(scope, connection, forwarded, head, content);
        }
    }

    /// Tells the core how a forwarded request has ended. `shown` is the outcome, if one was read.
    pub(super) fn end_request(
        &mut self,
        request: ForwardedRequest,
        shown: Option<RequestOutcome>,
        throttle: Duration,
        now: Moment,
    ) {
        let outcome = shown.unwrap_or(RequestOutcome::Failed);
        if let Some(connection) = self.connection.as_ref().filter(|_| !throttle.is_zero()) {
            connection.note_throttle(now + throttle);
        }
        if let Some(ticket) = request.ticket {
            let was_unheeded = outcome == RequestOutcome::Unanswered
                && self
                    .unheeded_from
                    .is_some_and(|from| request.sent_at >= from);
            ticket.on_response(
                if was_unheeded {
                    RequestOutcome::Refused
                } else {
                    outcome
                },
                now,
            );
        }
        match request.tracking {
            Tracking::None => {}
            Tracking::Produce(produce) => produce.on_response(outcome, throttle, now),
            Tracking::Lookup(lookup) => lookup.on_response(shown, throttle, now),
            Tracking::Telemetry(forwarded) => {
                if let Some(connection) = &self.connection {
                    let scope = &SessionScope::new(&self.context, &mut self.events, now);
                    forwarded.on_response(scope, connection, outcome);
                }
            }
            Tracking::BeforeLogin if outcome == RequestOutcome::Unanswered => {
                self.emit_login(Login::Skipped)
            }
            Tracking::BeforeLogin => self.context.sasl().set(false),
            Tracking::Init(admitted) => {
                if let RequestOutcome::Accepted(Some(producer)) = outcome {
                    self.late.note_granted(producer, now);
                }
                init::on_response(
                    &mut SessionScope::new(&self.context, &mut self.events, now),
                    admitted,
                    outcome,
                );
            }
            Tracking::Txn(txn_request) => {
                let (scope, waited) = (
                    &mut SessionScope::new(&self.context, &mut self.events, now),
                    now.since(request.sent_at),
                );
                self.transactions.on_response(
                    scope,
                    self.connection.as_ref(),
                    txn_request,
                    outcome,
                    throttle,
                    waited,
                );
            }
        }
    }

    fn sample_response(
        &mut self,
        request: &ForwardedRequest,
        frame: &[u8],
        len: usize,
        error: Option<BrokerError>,
        now: Moment,
    ) {
        let Some(call) = request.call else { return };
        let (core, sender) = (self.context.core(), self.transactions.sender(request));
        match (call.api, error, &self.connection) {
            (Api::Metadata, ..) => self.findings.on_metadata_response(core, frame, len, call),
            (Api::Produce, None, _) if sender.is_some() => {
                self.findings.on_produce_response(core, frame, call, now)
            }
            (api, Some(error), Some(connection)) => {
                let scope = &mut SessionScope::new(&self.context, &mut self.events, now);
                findings::on_error(scope, connection, sender, api == Api::Produce, error);
            }
            _ => {}
        }
    }

    fn on_sasl_answer(&mut self, answer: Answer, now: Moment) {
        match self.login.on_answer(answer, self.context.sasl()) {
            None => {}
            Some(LoginResult::Rejected(mechanism)) => {
                // A client that cannot log in can commit nothing, so no abort waits for it.
                if let Some(connection) = &self.connection {
                    connection.claim();
                }
                self.emit_login(Login::Rejected(mechanism));
            }
            Some(LoginResult::Accepted(mechanism, claim)) => {
                // As on the broker, the login's name wins over the certificate's.
                if let Some(principal) =
                    claim.and_then(|claim| self.context.principals().resolve(claim))
                {
                    self.principal = principal;
                }
                self.emit_login(Login::Accepted(mechanism, self.principal.clone()));
                // The connection moves to its new principal, for which the login is a sign of life.
                if let Some(connection) = self.connection.as_ref().filter(|open| open.is_open()) {
                    let client_id = Arc::clone(&connection.identity().client_id);
                    self.identify(client_id.as_bytes(), now).note_lookup(now);
                }
            }
        }
        if self.state == SessionState::LoginOnly && self.login.is_complete_after(answer) {
            self.state = SessionState::Borrowed;
        }
    }

    fn emit_login(&mut self, login: Login) {
        self.events
            .push_back(Event::Login(Box::new(self.peer), login));
    }
}
