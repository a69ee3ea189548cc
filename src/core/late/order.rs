//! Decides on each request of one producer, in one epoch.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::route::{Coordinator, Route, Turn};
use super::unanswered::{Obstacle, UnansweredReport, UnansweredRequests};
use super::{ConnectionId, Surroundings};
use crate::base::{
    Destination, Library, Moment, OrderedRequest, RequestOutcome, TransactionalId, sparse,
};
use crate::peers::{Purpose, QuestionKind, ReplicaId, Sender, TurnRequest};

/// How long a request waits for the answer to an earlier one. franz-go gives a request up after 10 s.
pub(super) const ANSWER_WAIT: Duration = Duration::from_secs(5);
/// How long a request waits for the other replicas. One that is silent counts as missing after 3 s.
const TURN_WAIT: Duration = Duration::from_secs(4);
/// How often they are asked again about an answer that only they will see.
const ASK_AGAIN: Duration = Duration::from_millis(200);
/// The others wait this long for a replica that has stalled, before they take a producer's turn.
const SHORT_STALL: Duration = Duration::from_secs(3);
/// A producer that has not taken a new epoch after this long does not know how, and is fenced.
const RENEWAL_WAIT: Duration = Duration::from_secs(5);

/// A client that gives up a Produce closes the connection, so a late one has that close right behind it.
const CLOSE_WAIT: Duration = Duration::from_millis(10);

/// A request, as it is offered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub destination: Destination,
    pub connection: ConnectionId,
    pub library: Library,
    /// The client is known to have sent the request after this.
    pub sent_after: Moment,
    pub arrived_at: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Forward {
        /// Some replica has not said what it knows.
        is_unchecked: bool,
    },
    /// The request is to wait for the other replicas, or for a close that may be behind it.
    Wait,
    AwaitAnswer,
    /// The request may be older than the last one, and its client is to send it again.
    Retry,
    NewEpoch {
        /// The producer has been told so for a while, and has not taken one.
        is_overdue: bool,
    },
}

sparse! {
    /// What a replica knows of a producer's requests. These field names are keys in the state topic.
    #[derive(Default)]
    pub struct Handover {
        ;
        /// The last request that it has forwarded to the coordinator in question.
        last: Option<(Moment, Destination)>,
        committed_at: Moment,
        refused_at: Option<Moment>,
        unanswered: Vec<UnansweredReport>,
        accepted: Vec<(Destination, Moment)>,
    }
}

#[derive(Debug)]
pub(crate) struct ProducerOrder {
    id: TransactionalId,
    sender: Sender,
    surroundings: Arc<Surroundings>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    routes: Vec<Route>,
    unanswered: UnansweredRequests,
    /// The last request to the transaction's coordinator has added to a transaction.
    is_in_transaction: bool,
    committed_at: Moment,
    /// When this replica last forwarded an abort.
    aborted_at: Moment,
    /// Since when the next request to that coordinator has waited for an answer, on any connection.
    waiting_since: Option<Moment>,
    /// When the producer was first told to take a new epoch.
    refused_at: Option<Moment>,
    /// Another replica has a request that the client has given up.
    must_ask: bool,
    /// When this replica last said so of its own, and when the others last answered it.
    told_at: Moment,
    answered_at: Moment,
    /// When a broker last accepted a request or left it unanswered, or another replica asked.
    used_at: Moment,
}

impl ProducerOrder {
    /// No request can be older than its epoch, so the replica that has relayed that has the turn.
    pub(super) fn new(
        (id, sender): (TransactionalId, Sender),
        surroundings: Arc<Surroundings>,
        granted_at: Option<Moment>,
    ) -> Self {
        let turn = granted_at.map_or(Turn::Elsewhere, |since| Turn::Own { since });
        let state = Mutex::new(State {
            routes: vec![Route::new(Coordinator::Transaction, turn)],
            ..State::default()
        });
        Self {
            id,
            sender,
            surroundings,
            state,
        }
    }

    /// A request that is to be forwarded counts as unanswered from now on. One that is told to wait
    /// is to be offered again.
    pub fn offer(&self, arrival: &Arrival, now: Moment) -> Verdict {
        let state = &mut *self.state.lock();
        if arrival.destination.request == OrderedRequest::Produce {
            let may_be_late = arrival.sent_after < state.aborted_at;
            return match may_be_late && now < arrival.arrived_at + CLOSE_WAIT {
                true => Verdict::Wait,
                false => Verdict::Forward {
                    is_unchecked: false,
                },
            };
        }
        if !state.route(arrival.destination).is_in_order(arrival)
            || self.may_have_slept(arrival, now)
        {
            return Verdict::Retry;
        }
        (state.unanswered).prune(state.committed_at, &self.surroundings, now);
        if !self.take_turn(state, arrival, now) {
            return Verdict::Wait;
        }
        if let Some(verdict) = state.hold_or_refuse(arrival, now) {
            return verdict;
        }
        let has_moved = state.route(arrival.destination).has_moved(arrival);
        state.note_forwarded(arrival, now);
        let route = state.route(arrival.destination);
        let is_unchecked =
            route.is_unchecked && (!mem::replace(&mut route.was_reported, true) || has_moved);
        Verdict::Forward { is_unchecked }
    }

    /// Notes that a request is forwarded in spite of its verdict, as in observe mode.
    pub fn overrule(&self, arrival: &Arrival, verdict: Verdict, now: Moment) {
        let state = &mut *self.state.lock();
        if let Verdict::NewEpoch { .. } = verdict {
            state.refused_at = None;
            state.unanswered.forget_lost();
        }
        match verdict {
            _ if arrival.destination.request == OrderedRequest::Produce => {}
            // The producer's present connection must not seem old in its turn.
            Verdict::Retry => {
                (state.unanswered).note_forwarded(arrival.connection, arrival.destination, now)
            }
            _ => state.note_forwarded(arrival, now),
        }
    }

    /// Notes a Produce that is still with a broker, on a connection that its client has closed.
    pub fn note_abandoned(&self, connection: ConnectionId, to: Destination, sent_at: Moment) {
        (self.state.lock().unanswered).note_forwarded(connection, to, sent_at);
    }

    /// Has the replica that has the turn ask again, before the producer's next transaction.
    pub fn tell_of_abandoned(&self, now: Moment) {
        let state = &mut *self.state.lock();
        if self.ask(state, None, true, now) {
            state.told_at = now;
        }
    }

    pub fn note_outcome(
        &self,
        connection: ConnectionId,
        to: Destination,
        outcome: RequestOutcome,
        now: Moment,
    ) {
        let state = &mut *self.state.lock();
        match outcome {
            RequestOutcome::Unanswered => state.unanswered.note_loss(connection, to.request),
            _ => state.unanswered.note_answer(connection, to.request),
        }
        if let RequestOutcome::Accepted(_) = outcome {
            state.unanswered.note_accepted(to, now);
        }
        if outcome != RequestOutcome::Refused {
            state.used_at = now;
        }
    }

    /// Whether any later request may still wait for the answer to this one.
    pub fn is_awaited(
        &self,
        connection: ConnectionId,
        request: OrderedRequest,
        now: Moment,
    ) -> bool {
        let state = &mut *self.state.lock();
        (state.unanswered).prune(state.committed_at, &self.surroundings, now);
        state.unanswered.is_awaited(connection, request)
    }

    pub(super) fn was_used_since(&self, moment: Moment) -> bool {
        self.state.lock().used_at >= moment
    }

    /// Whether the request may have lain unread while this replica was not running, and the others gave
    /// up waiting for it.
    fn may_have_slept(&self, arrival: &Arrival, now: Moment) -> bool {
        let Surroundings { peers, stalls, .. } = &*self.surroundings;
        peers.in_group()
            && arrival.sent_after + SHORT_STALL < now
            && arrival.library.retries_at_coordinator()
            && now >= peers.membership().current_until
            && stalls.may_read_late(now)
    }

    /// Asks for the turn if need be. Gives false while the request is to wait for that.
    fn take_turn(&self, state: &mut State, arrival: &Arrival, now: Moment) -> bool {
        let peers = &self.surroundings.peers;
        if !peers.in_group() {
            return true;
        }
        let (group, destination) = (peers.membership(), arrival.destination);
        let has_news = destination.request == OrderedRequest::OffsetCommit
            && (state.unanswered).has_offset_commit_since(state.told_at, arrival);
        let needs_news = state.must_ask && state.would_begin(arrival)
            || now.since(state.answered_at) >= ASK_AGAIN
                && state.obstacle(arrival) == Some(Obstacle::AwaitedElsewhere);
        let route = state.route(destination);
        let turn = route.turn;
        // Between two connections, a producer may have used a replica whose question was not heard.
        let may_be_lost = |since: Moment| {
            route.has_moved(arrival)
                && since < arrival.arrived_at
                && (route.is_unchecked || !peers.has_been_whole_since(since, now))
        };
        if matches!(turn, Turn::Own { since } if since >= group.own_joined_at && !may_be_lost(since))
            && !has_news
            && !needs_news
        {
            return true;
        }
        if peers.is_alone(now) {
            (state.must_ask, state.told_at) = (false, now);
            state.unanswered.forget_remote(|_| false);
            state.route(destination).set_turn(Turn::Own { since: now });
            return true;
        }
        if !matches!(turn, Turn::Asking { .. }) && self.ask(state, Some(destination), has_news, now)
        {
            state.must_ask &= Coordinator::of(destination) != Coordinator::Transaction;
            state.told_at = if has_news { now } else { state.told_at };
            state.route(destination).turn = Turn::Asking {
                asked_at: now,
                is_read_back: false,
            };
        }
        // After one request has waited in vain, the next only ask.
        let route = state.route(destination);
        let wanted_at = route.wanted_at.get_or_insert(now);
        if now >= group.heard_until {
            *wanted_at = Moment::START;
        }
        let is_unchecked = now >= *wanted_at + TURN_WAIT;
        route.is_unchecked = is_unchecked;
        state.unanswered.forget_remote(|_| !is_unchecked);
        is_unchecked
    }

    fn ask(
        &self,
        state: &State,
        claim: Option<Destination>,
        has_abandoned: bool,
        now: Moment,
    ) -> bool {
        let asked = TurnRequest {
            sender: self.sender.clone(),
            claim,
            has_abandoned,
            accepted: state.unanswered.accepted().to_vec(),
        };
        (self.surroundings.peers).ask(&self.id, Purpose::Turn(asked), QuestionKind::Turn, now)
    }

    pub(super) fn note_question(&self, is_own: bool, asked: &TurnRequest, now: Moment) {
        let state = &mut *self.state.lock();
        state.used_at = now;
        state.must_ask |= asked.has_abandoned && !is_own;
        let Some(claim) = asked.claim else { return };
        if !is_own {
            state.route(claim).note_claim(claim.node, now);
            for (by, at) in &asked.accepted {
                state.unanswered.note_accepted(*by, *at);
            }
        } else if let Turn::Asking { is_read_back, .. } = &mut state.route(claim).turn {
            *is_read_back = true;
        }
    }

    pub(super) fn hand_over(&self, claim: Destination, now: Moment) -> Option<Handover> {
        let state = &mut *self.state.lock();
        (state.unanswered).prune(state.committed_at, &self.surroundings, now);
        let handover = Handover {
            last: state.route(claim).last_own(),
            committed_at: state.committed_at,
            refused_at: state.refused_at,
            unanswered: state.unanswered.report(),
            accepted: state.unanswered.accepted().to_vec(),
        };
        (handover != Handover::default()).then_some(handover)
    }

    pub(super) fn conclude(
        &self,
        claim: Destination,
        asked_at: Moment,
        answers: Option<(&[(ReplicaId, Handover)], bool)>,
        now: Moment,
    ) {
        let state = &mut *self.state.lock();
        if let Some((handovers, _)) = answers {
            state.learn(claim, handovers);
            state.answered_at = now;
        }
        let route = state.route(claim);
        if !matches!(route.turn, Turn::Asking { asked_at: at, .. } if at == asked_at) {
            return;
        }
        let Some((_, is_complete)) = answers else {
            route.turn = Turn::Elsewhere;
            return;
        };
        let was_reported = route.was_reported;
        route.set_turn(Turn::Own { since: asked_at });
        (route.is_unchecked, route.was_reported) = (!is_complete, was_reported && !is_complete);
    }
}

impl State {
    fn route(&mut self, destination: Destination) -> &mut Route {
        let coordinator = Coordinator::of(destination);
        let at = (self.routes.iter()).position(|route| route.coordinator == coordinator);
        let at = at.unwrap_or_else(|| {
            self.routes.reserve_exact(1);
            self.routes.push(Route::new(coordinator, Turn::Elsewhere));
            self.routes.len() - 1
        });
        &mut self.routes[at]
    }

    fn would_begin(&self, arrival: &Arrival) -> bool {
        arrival.destination.request == OrderedRequest::Add && !self.is_in_transaction
    }

    fn obstacle(&self, arrival: &Arrival) -> Option<Obstacle> {
        match arrival.destination.request {
            _ if self.unanswered.is_empty() || self.refused_at.is_some() => None,
            OrderedRequest::Commit | OrderedRequest::Abort => self.unanswered.before_end(arrival),
            _ if self.would_begin(arrival) => self.unanswered.before_transaction(arrival),
            _ => None,
        }
    }

    /// Gives `None` for a request that may be forwarded.
    ///
    /// An EndTxn that overtakes an earlier request does no harm, since both are of one transaction. So
    /// only the next transaction is refused, and nothing of it then reaches a broker.
    fn hold_or_refuse(&mut self, arrival: &Arrival, now: Moment) -> Option<Verdict> {
        let request = arrival.destination.request;
        if request == OrderedRequest::OffsetCommit {
            return None;
        }
        if self.refused_at.is_none() {
            let obstacle = self.obstacle(arrival)?;
            let since = *self.waiting_since.get_or_insert(now);
            if obstacle != Obstacle::Lost && now < since + ANSWER_WAIT {
                return Some(Verdict::AwaitAnswer);
            }
            if request != OrderedRequest::Add {
                return None;
            }
        }
        let refused_at = *self.refused_at.get_or_insert(now);
        let is_overdue = request == OrderedRequest::Add && now >= refused_at + RENEWAL_WAIT;
        Some(Verdict::NewEpoch { is_overdue })
    }

    fn note_forwarded(&mut self, arrival: &Arrival, now: Moment) {
        let destination = arrival.destination;
        self.route(destination).note_forwarded(arrival, now);
        match destination.request {
            OrderedRequest::Add => (self.is_in_transaction, self.waiting_since) = (true, None),
            OrderedRequest::Commit | OrderedRequest::Abort => {
                (self.is_in_transaction, self.waiting_since) = (false, None);
                self.unanswered.note_overtaken(arrival);
            }
            OrderedRequest::OffsetCommit | OrderedRequest::Produce => {}
        }
        match destination.request {
            OrderedRequest::Commit => self.committed_at = now,
            OrderedRequest::Abort => self.aborted_at = now,
            _ => {}
        }
        (self.unanswered).note_forwarded(arrival.connection, destination, now);
    }

    fn learn(&mut self, claim: Destination, handovers: &[(ReplicaId, Handover)]) {
        let is_for_transaction = Coordinator::of(claim) == Coordinator::Transaction;
        (self.unanswered)
            .forget_remote(|replica| handovers.iter().any(|(from, _)| *from == replica));
        for (replica, handover) in handovers {
            (self.unanswered).learn(*replica, &handover.unanswered);
            for (by, at) in &handover.accepted {
                self.unanswered.note_accepted(*by, *at);
            }
            self.committed_at = self.committed_at.max(handover.committed_at);
            self.refused_at = self.refused_at.or(handover.refused_at);
        }
        let route = self.route(claim);
        let lasts = handovers.iter().filter_map(|(_, handover)| handover.last);
        if let Some((at, last)) = lasts.chain(route.last_own()).max_by_key(|(at, _)| *at)
            && route.learn_last(at, last.node)
            && is_for_transaction
        {
            self.is_in_transaction = last.request == OrderedRequest::Add;
        }
    }
}
