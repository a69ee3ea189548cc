//! The way by which a producer's requests reach one coordinator: the connection that carried the last,
//! and in a group, whether this replica has the turn to forward the next.

use std::time::Duration;

use super::{Arrival, ConnectionId};
use crate::base::{Destination, Moment, NodeId, OrderedRequest};

/// The time of another replica's event seems later than it was, by less than this.
const CLOCK_ERROR: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Coordinator {
    /// The coordinator of the transactional id, whichever node that is.
    Transaction,
    /// A coordinator of consumer groups. A producer may commit to several in turn.
    Group(Option<NodeId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Elsewhere,
    Asking {
        asked_at: Moment,
        /// The question has come back from the topic, so any other that follows it wins.
        is_read_back: bool,
    },
    Own {
        since: Moment,
    },
}

#[derive(Debug)]
pub(super) struct Route {
    pub coordinator: Coordinator,
    /// The connection of the last request. It is `None` if another replica may have had a later one.
    connection: Option<ConnectionId>,
    /// When the last request came to any replica, as far as this one knows, and for which node.
    last: (Moment, Option<NodeId>),
    /// The last request that this replica has forwarded itself, with when and where it came, and when it left.
    last_own: Option<(Moment, Destination)>,
    own_connection: Option<ConnectionId>,
    forwarded_at: Moment,
    pub turn: Turn,
    /// Since when a request has needed the turn.
    pub wanted_at: Option<Moment>,
    /// Whether it is still to be reported that some replica gave no answer, and whether it has been.
    pub is_unchecked: bool,
    pub was_reported: bool,
}

impl Coordinator {
    pub fn of(destination: Destination) -> Self {
        match destination.request {
            OrderedRequest::OffsetCommit => Self::Group(destination.node),
            _ => Self::Transaction,
        }
    }
}

impl Route {
    pub fn new(coordinator: Coordinator, turn: Turn) -> Self {
        Self {
            coordinator,
            connection: None,
            last: (Moment::START, None),
            last_own: None,
            own_connection: None,
            forwarded_at: Moment::START,
            turn,
            wanted_at: None,
            is_unchecked: false,
            was_reported: false,
        }
    }

    /// Whether the request is to be taken as sent after the last one.
    ///
    /// When a coordinator moves, a healthy client turns to a connection that it has had all along.
    /// KafkaJS does not survive an error there. So a library that is not known to retry is doubted only
    /// if it has had a newer connection to the same node.
    pub fn is_in_order(&self, arrival: &Arrival) -> bool {
        let (last_at, last_node) = self.last;
        if self.connection == Some(arrival.connection) || arrival.sent_after >= last_at {
            return true;
        }
        let is_too_close = self.connection.is_none() && arrival.sent_after + CLOCK_ERROR >= last_at;
        !arrival.library.retries_at_coordinator()
            && (last_node != arrival.destination.node || is_too_close)
    }

    /// Whether the last request that this replica has forwarded came on another connection.
    pub fn has_moved(&self, arrival: &Arrival) -> bool {
        (self.own_connection).is_some_and(|last| last != arrival.connection)
    }

    pub fn note_forwarded(&mut self, arrival: &Arrival, now: Moment) {
        self.forwarded_at = now;
        let at = self.last.0.max(arrival.arrived_at);
        self.connection = Some(arrival.connection);
        self.own_connection = self.connection;
        self.last = (at, arrival.destination.node);
        self.last_own = Some((at, arrival.destination));
    }

    pub fn last_own(&self) -> Option<(Moment, Destination)> {
        self.last_own
    }

    /// Takes the last request that any replica has forwarded. Gives false if this replica has forwarded a
    /// later one.
    pub fn learn_last(&mut self, at: Moment, node: Option<NodeId>) -> bool {
        if self.connection.is_some() && at <= self.forwarded_at {
            return false;
        }
        self.connection = None;
        if at > self.last.0 {
            self.last = (at, node);
        }
        true
    }

    /// Notes that another replica has asked for the turn, because it has a request for this node.
    pub fn note_claim(&mut self, node: Option<NodeId>, now: Moment) {
        (self.connection, self.last) = (None, (now, node));
        if !matches!(self.turn, Turn::Asking { is_read_back, .. } if !is_read_back) {
            self.set_turn(Turn::Elsewhere);
        }
    }

    pub fn set_turn(&mut self, turn: Turn) {
        (self.turn, self.wanted_at) = (turn, None);
        (self.is_unchecked, self.was_reported) = (false, false);
    }
}
