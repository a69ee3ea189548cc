//! Takes a session's requests of protocol v1 through their producer's order, holds them if need be, and
//! reports what was stopped.

use std::sync::Arc;
use std::time::Duration;

use strum::EnumCount;

use super::context::SessionScope;
use crate::base::{
    Destination, Identity, Moment, NodeId, OrderedRequest, Producer, RequestOutcome,
    TransactionalId, TxnOperation,
};
use crate::event::{Event, Subject};
use crate::late::{Arrival, ConnectionId, LateReason, LateRequest, ProducerOrder, Verdict};
use crate::liveness::ClientConnection;
use crate::peers::Sender;
use crate::policy::{LateRequests, MatchedRule, Mode};
use crate::shape;
use crate::transactions::InFlightTxnRequest;
use crate::wire::request::TxnRequest;
use crate::wire::{Api, VersionedApi, code};

const RECHECK: Duration = Duration::from_millis(10);
/// A Produce is looked at only if its connection has been quiet for this long.
pub(super) const QUIET: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct LateGate {
    /// A client sends nothing before it has connected.
    accepted_at: Moment,
    /// The epoch that InitProducerId has last given on this connection, and when.
    granted: Option<(Producer, Moment)>,
    followed: Option<Box<Followed>>,
}

/// The producer whose requests the connection has last carried.
struct Followed {
    id: TransactionalId,
    sender: Sender,
    matched: MatchedRule,
    /// This is `None` if the rule allows late requests, or the table was full.
    order: Option<Arc<ProducerOrder>>,
    connection: ConnectionId,
    /// When the client was last told to retry each kind of request. The next of that kind is the retry.
    told_to_retry: [Moment; OrderedRequest::COUNT],
    held: Option<HeldRequest>,
}

struct HeldRequest {
    arrival: Arrival,
    until: Moment,
    was_reported: bool,
    /// A producer that waits for the proxy is no straggler.
    in_flight: InFlightTxnRequest,
}

/// A forwarded request that its producer's order counts as unanswered.
pub(super) struct Ticket {
    order: Arc<ProducerOrder>,
    connection: ConnectionId,
    destination: Destination,
}

/// A request of protocol v1, and the state of its connection.
pub(super) struct Offer<'a> {
    pub api: Api,
    pub request: &'a TxnRequest<'a>,
    pub destination: Destination,
    /// When the connection last had a request or a response.
    pub quiet_since: Moment,
    pub has_client_left: bool,
    /// The client cannot have read the proxy's last reply yet.
    pub has_unsent_reply: bool,
}

pub(super) enum LateDecision {
    Forward(Option<Ticket>),
    Hold,
    /// Answer with this error code.
    Reject(i16),
    /// Nobody would read an answer.
    Drop,
}

/// Gives `None` for a request of protocol v2, whose epoch names its transaction.
pub(super) fn ordered(call: VersionedApi, operation: TxnOperation) -> Option<OrderedRequest> {
    match (call.api, call.version, operation) {
        (Api::AddPartitionsToTxn | Api::AddOffsetsToTxn, ..) => Some(OrderedRequest::Add),
        (Api::EndTxn, ..5, TxnOperation::End { commit: true }) => Some(OrderedRequest::Commit),
        (Api::EndTxn, ..5, _) => Some(OrderedRequest::Abort),
        (Api::TxnOffsetCommit, ..5, _) => Some(OrderedRequest::OffsetCommit),
        (Api::Produce, ..12, _) => Some(OrderedRequest::Produce),
        _ => None,
    }
}

impl Ticket {
    pub fn request(&self) -> OrderedRequest {
        self.destination.request
    }

    pub fn is_awaited(&self, now: Moment) -> bool {
        self.order.is_awaited(self.connection, self.request(), now)
    }

    pub fn tell_of_abandoned(&self, now: Moment) {
        self.order.tell_of_abandoned(now);
    }

    pub fn on_response(self, outcome: RequestOutcome, now: Moment) {
        (self.order).note_outcome(self.connection, self.destination, outcome, now);
    }
}

impl LateGate {
    pub fn note_accepted(&mut self, at: Moment) {
        self.accepted_at = at;
    }

    pub fn note_granted(&mut self, producer: Producer, now: Moment) {
        self.granted = Some((producer, now));
    }

    pub fn held_until(&self) -> Option<Moment> {
        Some(self.held()?.until)
    }

    pub fn held_since(&self) -> Option<Moment> {
        Some(self.held()?.arrival.arrived_at)
    }

    fn held(&self) -> Option<&HeldRequest> {
        self.followed.as_ref()?.held.as_ref()
    }

    /// Drops the held request, because its connection has closed.
    pub fn cancel(&mut self, scope: &SessionScope<'_>) {
        if let Some(held) = self.followed.as_mut().and_then(|it| it.held.take()) {
            end_wait(scope, held.in_flight);
        }
    }

    pub fn on_request(
        &mut self,
        scope: &mut SessionScope<'_>,
        connection: &ClientConnection,
        offer: &Offer<'_>,
    ) -> LateDecision {
        let (accepted_at, request, now) = (self.accepted_at, offer.request, scope.now);
        let client = connection.identity();
        let followed = self.follow(scope, client, request.transactional_id, request.producer);
        let held = followed.held.take();
        let Some(order) = followed.order.clone() else {
            held.into_iter()
                .for_each(|it| end_wait(scope, it.in_flight));
            return LateDecision::Forward(None);
        };
        let kind = offer.destination.request;
        let sent_after = match kind {
            OrderedRequest::Produce => offer.quiet_since,
            _ if offer.has_unsent_reply => Moment::START,
            _ => followed.told_to_retry[kind as usize],
        };
        let arrival = held.as_ref().map_or_else(
            || Arrival {
                destination: offer.destination,
                connection: followed.connection,
                library: connection.library(),
                sent_after: accepted_at.max(sent_after),
                arrived_at: now,
            },
            |held| held.arrival,
        );
        // A client that has closed its connection in mid-wait has given the request up.
        let verdict = match held.is_some() && offer.has_client_left {
            true => Verdict::Wait,
            false => order.offer(&arrival, now),
        };
        let ticket = (kind != OrderedRequest::Produce).then(|| Ticket {
            order: Arc::clone(&order),
            connection: arrival.connection,
            destination: offer.destination,
        });
        if held.is_none()
            && verdict
                == (Verdict::Forward {
                    is_unchecked: false,
                })
        {
            return LateDecision::Forward(ticket);
        }

        let mode = (scope.core.policy()).admission_mode(&followed.matched.rule, client);
        let was_reported = held.as_ref().is_some_and(|held| held.was_reported);
        let reason = match verdict {
            Verdict::Forward { is_unchecked } => is_unchecked.then_some(LateReason::ReplicaUnheard),
            Verdict::Wait | Verdict::AwaitAnswer if offer.has_client_left => {
                Some(LateReason::GivenUp)
            }
            Verdict::Wait => None,
            Verdict::AwaitAnswer => (!was_reported).then_some(LateReason::EarlierUnanswered),
            Verdict::Retry => Some(LateReason::OldConnection),
            Verdict::NewEpoch { .. } => Some(LateReason::NeedsNewEpoch),
        };
        if let Some(reason) = reason {
            followed.report(
                scope,
                client,
                mode,
                LateRequest {
                    api: offer.api,
                    reason,
                },
            );
        }
        if verdict == Verdict::Retry {
            followed.told_to_retry[kind as usize] = now;
        }
        let in_flight = held.map_or_else(
            || {
                let (id, transactions) = (followed.id.clone(), scope.core.transactions());
                transactions.begin(connection, id, request.producer, request.operation, now)
            },
            |held| held.in_flight,
        );
        let decision = match verdict {
            Verdict::Forward { .. } => LateDecision::Forward(ticket),
            _ if mode == Mode::Observe => {
                order.overrule(&arrival, verdict, now);
                LateDecision::Forward(ticket)
            }
            _ if offer.has_client_left => LateDecision::Drop,
            Verdict::Wait | Verdict::AwaitAnswer => {
                followed.held = Some(HeldRequest {
                    arrival,
                    until: now + RECHECK,
                    was_reported: was_reported || reason.is_some(),
                    in_flight,
                });
                return LateDecision::Hold;
            }
            Verdict::Retry => LateDecision::Reject(retry_code(kind)),
            Verdict::NewEpoch { is_overdue } => {
                LateDecision::Reject(new_epoch_code(connection, is_overdue))
            }
        };
        end_wait(scope, in_flight);
        decision
    }

    /// Notes a Produce that is still with the broker as its client closes the connection.
    pub fn note_abandoned_produce(
        &mut self,
        scope: &SessionScope<'_>,
        connection: &ClientConnection,
        (id, producer): (&TransactionalId, Producer),
        node: Option<NodeId>,
        sent_at: Moment,
    ) -> Option<Ticket> {
        if !connection.library().may_give_up_a_produce() {
            return None;
        }
        let id = id.as_str().as_bytes();
        let followed = self.follow(scope, connection.identity(), id, producer);
        let (order, request) = (followed.order.clone()?, OrderedRequest::Produce);
        let destination = Destination { request, node };
        order.note_abandoned(followed.connection, destination, sent_at);
        Some(Ticket {
            order,
            connection: followed.connection,
            destination,
        })
    }

    fn follow(
        &mut self,
        scope: &SessionScope<'_>,
        client: &Identity,
        id: &[u8],
        producer: Producer,
    ) -> &mut Followed {
        let (core, policy) = (scope.core, scope.core.policy());
        let is_same = |followed: &Followed| {
            followed.sender.producer == producer
                && followed.sender.principal == client.principal
                && followed.id.as_str().as_bytes() == id
                && !policy.is_outdated(&followed.matched)
                && (followed.order.is_some()
                    || followed.matched.rule.late_requests == LateRequests::Allow)
        };
        let former = self.followed.take_if(|followed| !is_same(followed));
        let granted = self.granted.take_if(|(granted, _)| *granted == producer);
        self.followed.get_or_insert_with(|| {
            let id = TransactionalId::from_bytes(id);
            let principal = client.principal.clone();
            let (sender, late) = (
                Sender {
                    producer,
                    principal,
                },
                core.late_requests(),
            );
            let matched = policy.matched_rule(client, Some(&id));
            let is_on = matched.rule.late_requests == LateRequests::Stop;
            let order = is_on.then(|| late.order_of(&id, &sender, granted.map(|(_, at)| at)));
            let (connection, told_to_retry, held) = former.map_or_else(
                || (late.new_connection_id(), Default::default(), None),
                |former| (former.connection, former.told_to_retry, former.held),
            );
            Box::new(Followed {
                id,
                sender,
                matched,
                order: order.flatten(),
                connection,
                told_to_retry,
                held,
            })
        })
    }
}

impl Followed {
    fn report(
        &self,
        scope: &mut SessionScope<'_>,
        client: &Identity,
        mode: Mode,
        late: LateRequest,
    ) {
        let subject = Subject {
            client: client.clone(),
            id: Some(self.id.clone()),
            matched: self.matched.clone(),
            mode,
        };
        scope.emit(Event::LateRequest(Box::new(subject), late));
    }
}

/// Ends the count of a request that no broker has seen.
fn end_wait(scope: &SessionScope<'_>, request: InFlightTxnRequest) {
    (scope.core.transactions()).on_response(
        request,
        RequestOutcome::Refused,
        Duration::ZERO,
        scope.now,
    );
}

/// A coordinator gives these in the ordinary course, so every library retries them on the same connection.
fn retry_code(request: OrderedRequest) -> i16 {
    match request {
        OrderedRequest::OffsetCommit => code::COORDINATOR_LOAD_IN_PROGRESS,
        _ => code::CONCURRENT_TRANSACTIONS,
    }
}

/// Kafka Streams stops at an abortable error, but makes a new producer when it hears that it is fenced.
fn new_epoch_code(connection: &ClientConnection, is_overdue: bool) -> i16 {
    let is_streams = shape::streams_thread(&connection.identity().client_id).is_some();
    match connection.library().can_take_a_new_epoch() && !is_streams && !is_overdue {
        true => code::UNKNOWN_PRODUCER_ID,
        false => code::INVALID_PRODUCER_EPOCH,
    }
}
