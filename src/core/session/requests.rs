//! Decides on each request from its head: forward it, hold it, or answer it.

use std::borrow::Cow;

use super::context::SessionScope;
use super::init::{InitDecision, LookupDecision};
use super::late::{self, LateDecision, Offer, Ticket};
use super::pending::{ForwardedRequest, Tracking};
use super::telemetry::{ForwardedTelemetry, TelemetryDecision};
use super::{Session, SessionState};
use crate::base::{Destination, Moment, OrderedRequest};
use crate::liveness::Lookup;
use crate::wire::request::{Body, FindTxnCoordinator, Head, InitProducerId, TxnRequest};
use crate::wire::sasl::Mechanism;
use crate::wire::telemetry::{EMPTY_METADATA, as_empty_metadata};
use crate::wire::{Api, Edit, FrameError, VersionedApi, code, reply, sample};

/// A library's name and version are cut to this length.
const MAX_SOFTWARE_BYTES: usize = 64;

#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum RequestAction {
    /// Send the request to the broker, with this edit if there is one.
    Forward(Option<Edit>),
    /// Keep the request and all that follow it, and offer it again later.
    Hold,
    /// Drop the request. The session has queued a reply with this error code, for
    /// [`Session::poll_reply`].
    Reject(i16),
    /// Drop the request, which is client telemetry. The session has queued its answer, for
    /// [`Session::poll_reply`].
    Answer,
    /// Drop the request, which gets no response.
    Drop,
}

/// A request's action, with what the session keeps for its response.
enum Decision {
    Forward(Tracking),
    ForwardInOrder(Tracking, Option<Ticket>),
    Clamp(Tracking, Edit),
    Hold,
    Reject { error_code: i16, reply: Vec<u8> },
    Answer(Vec<u8>),
    Keepalive(Vec<u8>),
    Drop,
}

impl From<TelemetryDecision> for Decision {
    fn from(decision: TelemetryDecision) -> Self {
        match decision {
            TelemetryDecision::Reply(reply) => Self::Answer(reply),
            TelemetryDecision::Keepalive(reply) => Self::Keepalive(reply),
            TelemetryDecision::Forward(request) => Self::Forward(Tracking::Telemetry(request)),
        }
    }
}

impl Session {
    /// Reads the client's next frame if it is a SASL token with no request header, and gives the
    /// length to forward. Call this before reading a frame as a request.
    pub fn handle_bare_token(&mut self, bytes: &[u8]) -> Result<Option<usize>, FrameError> {
        self.login.read_bare_token(bytes)
    }

    /// Decides on the next request. `frame` is as much of it as has arrived.
    pub fn handle_request(&mut self, head: &Head<'_>, frame: &[u8], now: Moment) -> RequestAction {
        let decision = self.decide(head, frame, now);
        self.last_frame_at = now;
        let (tracking, ticket, edit) = match decision {
            Decision::Forward(tracking) => (tracking, None, None),
            Decision::ForwardInOrder(tracking, ticket) => (tracking, ticket, None),
            Decision::Clamp(tracking, edit) => (tracking, None, Some(edit)),
            Decision::Hold => return RequestAction::Hold,
            Decision::Drop => return RequestAction::Drop,
            Decision::Answer(reply) => {
                self.pending.push_reply(reply);
                return RequestAction::Answer;
            }
            Decision::Keepalive(reply) => {
                self.pending.push_request(ForwardedRequest {
                    correlation_id: head.correlation_id,
                    call: Some(EMPTY_METADATA),
                    sent_at: now,
                    tracking: Tracking::Telemetry(Box::new(ForwardedTelemetry::Keepalive(reply))),
                    ticket: None,
                });
                return RequestAction::Forward(Some(as_empty_metadata(head)));
            }
            Decision::Reject { error_code, reply } => {
                self.pending.push_reply(reply);
                return RequestAction::Reject(error_code);
            }
        };
        if let Some(call) = head.call {
            self.sample_request(frame, call, &tracking, now);
        }
        if head.expects_response {
            self.pending.push_request(ForwardedRequest {
                correlation_id: head.correlation_id,
                call: head.call,
                sent_at: now,
                tracking,
                ticket,
            });
        }
        RequestAction::Forward(edit)
    }

    fn decide(&mut self, head: &Head<'_>, frame: &[u8], now: Moment) -> Decision {
        if self.state == SessionState::LoginOnly && !self.is_part_of_login(head) {
            self.drain(now);
            return Decision::Drop;
        }
        if self.state == SessionState::Draining && head.expects_response {
            return Decision::Drop;
        }
        if !matches!(head.body, Body::SaslAuthenticate(_)) {
            self.login.on_other_request();
        }
        self.wrote_unacknowledged |= !head.expects_response;
        match &head.body {
            Body::Other => {
                if let Some(connection) = &self.connection {
                    connection.note_work();
                }
                return Decision::Forward(Tracking::None);
            }
            Body::ApiVersions { software, version } => {
                let (software, version) = (software_text(software), software_text(version));
                self.identify(head.client_id, now)
                    .note_api_versions(&software, &version);
                self.inits.on_api_versions(&software, &version);
                self.telemetry.on_api_versions(&software, &version);
            }
            Body::UnsupportedApiVersions => {
                let reply = reply::unsupported_api_versions(head.correlation_id);
                return Decision::Reject {
                    error_code: code::UNSUPPORTED_VERSION,
                    reply,
                };
            }
            Body::SaslHandshake {
                mechanism,
                bare_tokens,
            } => self.login.on_handshake(*mechanism, *bare_tokens),
            Body::SaslAuthenticate(token) => self.login.on_token(*token),
            // In mid-login a broker answers any request, with an error.
            _ if self.has_yet_to_log_in() && self.login.is_under_way() => {
                return Decision::Forward(Tracking::None);
            }
            _ if self.has_yet_to_log_in() => return Decision::Forward(Tracking::BeforeLogin),
            Body::Metadata { .. } | Body::FindOtherCoordinator => {}
            Body::GetTelemetrySubscriptions(instance) => {
                let connection = self.identify(head.client_id, now);
                let scope = &SessionScope::new(&self.context, &mut self.events, now);
                return self
                    .telemetry
                    .on_subscribe(scope, &connection, head.correlation_id, *instance)
                    .into();
            }
            Body::PushTelemetry(push) => {
                // A head that was not read from a frame has the length 0.
                let is_whole = (1..=frame.len()).contains(&head.len);
                let connection = self.identify(head.client_id, now);
                let scope = &SessionScope::new(&self.context, &mut self.events, now);
                return self
                    .telemetry
                    .on_push(scope, &connection, head.correlation_id, push, is_whole)
                    .into();
            }
            Body::FindTxnCoordinator(request) => {
                return self.on_find_coordinator(head, request, now);
            }
            Body::Transactional(request) => {
                return self.on_txn_request(head, request, frame, now);
            }
            Body::InitProducerId(request) => return self.on_init(head, request, now),
        }
        let lookup = match head.body {
            Body::Metadata { all_topics: true } => Lookup::AllTopics,
            Body::Metadata { all_topics: false } => Lookup::NamedTopics,
            _ => Lookup::Other,
        };
        Decision::Forward(Tracking::Lookup(
            self.identify(head.client_id, now).begin_lookup(lookup, now),
        ))
    }

    /// Whether a [`SessionState::LoginOnly`] session goes on with this request. It does not for a
    /// client that skips ApiVersions, as KafkaJS does. Such a client takes a close in mid-login
    /// for a wrong password, and goes back to the bootstrap address by itself.
    fn is_part_of_login(&self, head: &Head<'_>) -> bool {
        match head.body {
            Body::ApiVersions { .. } | Body::UnsupportedApiVersions | Body::SaslAuthenticate(_) => {
                true
            }
            // The last bare GSSAPI token gets no answer that could be kept from the client.
            Body::SaslHandshake {
                mechanism,
                bare_tokens,
            } => self.connection.is_some() && !(bare_tokens && mechanism == Mechanism::Opaque),
            _ => false,
        }
    }

    fn on_txn_request(
        &mut self,
        head: &Head<'_>,
        request: &TxnRequest<'_>,
        frame: &[u8],
        now: Moment,
    ) -> Decision {
        let may_be_late =
            || now.since(self.last_frame_at) >= late::QUIET || self.late.held_until().is_some();
        let ordered =
            (head.call).and_then(|call| Some((call, late::ordered(call, request.operation)?)));
        let Some((call, kind)) =
            ordered.filter(|(_, kind)| *kind != OrderedRequest::Produce || may_be_late())
        else {
            return Decision::Forward(self.track_txn_request(head, request, frame, now));
        };
        let connection = self.identify(head.client_id, now);
        let offer = Offer {
            api: call.api,
            request,
            destination: Destination {
                request: kind,
                node: self.node,
            },
            quiet_since: self.last_frame_at,
            has_client_left: self.has_client_left,
            has_unsent_reply: self.pending.has_reply(),
        };
        let scope = &mut SessionScope::new(&self.context, &mut self.events, now);
        match self.late.on_request(scope, &connection, &offer) {
            LateDecision::Forward(ticket) => {
                Decision::ForwardInOrder(self.track_txn_request(head, request, frame, now), ticket)
            }
            LateDecision::Hold => Decision::Hold,
            // What follows the request is as late, and must not overtake it.
            LateDecision::Drop => {
                self.state = SessionState::Draining;
                Decision::Drop
            }
            LateDecision::Reject(error_code) => {
                match reply::txn_error(call, head.correlation_id, frame, error_code) {
                    Ok(reply) => Decision::Reject { error_code, reply },
                    // The request is too long to have been read whole. The client sends it again on a new connection.
                    Err(_) => {
                        self.drain(now);
                        Decision::Drop
                    }
                }
            }
        }
    }

    fn track_txn_request(
        &mut self,
        head: &Head<'_>,
        request: &TxnRequest<'_>,
        frame: &[u8],
        now: Moment,
    ) -> Tracking {
        let api = head.call.map(|call| call.api);
        match (self.node, api) {
            (Some(node), Some(Api::Produce)) => self.socket.note_records_to(node),
            (Some(node), Some(Api::TxnOffsetCommit)) => self.socket.note_offsets_to(node),
            _ => {}
        }
        if api == Some(Api::Produce)
            && let Some(produce) = self.transactions.begin_on_fast_path(request, now)
        {
            return Tracking::Produce(produce);
        }
        let connection = self.identify(head.client_id, now);
        connection.note_work();
        let mut request = (self.transactions).begin(self.context.core(), &connection, request, now);
        // Before protocol v2, these requests follow one to the coordinator.
        if let Some(OrderedRequest::Produce | OrderedRequest::OffsetCommit) =
            (head.call).and_then(|call| late::ordered(call, request.operation()))
        {
            request.note_opened_at_coordinator();
        }
        if let Some(call) = head.call.filter(|call| call.api == Api::TxnOffsetCommit)
            && let Some(partitions) = sample::member_partitions(frame, call)
        {
            request.note_member_commit(&partitions);
        }
        Tracking::Txn(request)
    }

    fn on_init(&mut self, head: &Head<'_>, request: &InitProducerId<'_>, now: Moment) -> Decision {
        let connection = self.identify(head.client_id, now);
        connection.note_work();
        if request.current.is_none() {
            connection.note_new_producer(now);
        }
        let scope = &mut SessionScope::new(&self.context, &mut self.events, now);
        match self
            .inits
            .on_init(scope, &connection, request, self.has_client_left)
        {
            InitDecision::Forward(init) => match init.lowered_timeout() {
                Some(timeout) => {
                    Decision::Clamp(Tracking::Init(init), request.with_timeout(timeout))
                }
                None => Decision::Forward(Tracking::Init(init)),
            },
            InitDecision::Hold => Decision::Hold,
            InitDecision::Reject(error_code) => {
                let reply = reply::init_error(request.version, head.correlation_id, error_code);
                Decision::Reject { error_code, reply }
            }
        }
    }

    fn on_find_coordinator(
        &mut self,
        head: &Head<'_>,
        request: &FindTxnCoordinator<'_>,
        now: Moment,
    ) -> Decision {
        let connection = self.identify(head.client_id, now);
        connection.note_asked_for(request.id, now);
        let scope = &mut SessionScope::new(&self.context, &mut self.events, now);
        match self
            .inits
            .on_find_coordinator(scope, &connection, request.id, self.has_client_left)
        {
            LookupDecision::Forward => Decision::Forward(Tracking::Lookup(
                connection.begin_lookup(Lookup::Other, now),
            )),
            LookupDecision::Hold => Decision::Hold,
            LookupDecision::Refuse(message) => {
                let error_code = code::CLUSTER_AUTHORIZATION_FAILED;
                let reply = reply::find_coordinator_error(
                    request,
                    head.correlation_id,
                    error_code,
                    &message,
                );
                Decision::Reject { error_code, reply }
            }
        }
    }

    fn sample_request(
        &mut self,
        frame: &[u8],
        call: VersionedApi,
        tracking: &Tracking,
        now: Moment,
    ) {
        let client = || {
            self.connection
                .as_ref()
                .map(|connection| connection.identity())
        };
        match (call.api, tracking) {
            (Api::Produce, _) => self.findings.on_produce(),
            (Api::Fetch, _) if self.findings.wants_fetch(now) && !self.has_yet_to_log_in() => {
                let scope = &mut SessionScope::new(&self.context, &mut self.events, now);
                self.findings.sample_fetch(scope, client(), frame, call);
            }
            (Api::TxnOffsetCommit, Tracking::Txn(request)) => {
                if let Some(client) = client() {
                    let scope = &mut SessionScope::new(&self.context, &mut self.events, now);
                    self.findings
                        .on_txn_offset_commit(scope, client, request, frame, call);
                }
            }
            _ => {}
        }
    }
}

fn software_text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes.get(..MAX_SOFTWARE_BYTES).unwrap_or(bytes))
}
