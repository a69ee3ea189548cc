//! A producer's requests that have been forwarded, and may yet take effect.

use serde::{Deserialize, Serialize};

use super::{ANSWER_WAIT, Arrival, ConnectionId, Surroundings};
use crate::base::{Destination, Moment, OrderedRequest};
use crate::peers::ReplicaId;

#[derive(Debug, Default)]
pub(super) struct UnansweredRequests {
    list: Vec<Unanswered>,
    /// The last request that each coordinator has accepted, and when. These show whether one has moved.
    accepted: Vec<(Destination, Moment)>,
}

/// The requests of one kind on one connection.
#[derive(Debug)]
struct Unanswered {
    report: UnansweredReport,
    place: Place,
    /// When the request was found to be for a node that is no longer its coordinator.
    moved_at: Option<Moment>,
    /// An EndTxn has waited for it in vain, so no other is to.
    is_overtaken: bool,
}

/// These field names are keys in the state topic.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnansweredReport {
    destination: Destination,
    sent_at: Moment,
    /// The connection to the broker has ended, so no answer will come.
    is_lost: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Connection {
        id: ConnectionId,
        count: u32,
    },
    /// The request is lost, and every replica that hears of it remembers it.
    Lost,
    Replica(ReplicaId),
}

/// What keeps a request from being forwarded now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    /// An answer that this replica will see.
    Awaited,
    /// An answer that only another replica will see.
    AwaitedElsewhere,
    Lost,
}

impl UnansweredReport {
    /// Whether another node has since accepted such a request. A producer may commit to several groups, so for
    /// offsets it takes more: the node itself has accepted none.
    fn has_moved(&self, accepted: &[(Destination, Moment)]) -> bool {
        let Destination { request, node } = self.destination;
        let was_accepted = |by_same_node: bool| {
            accepted.iter().any(|(by, at)| {
                *at > self.sent_at
                    && by.request.has_coordinator_of(request)
                    && (by.node == node) == by_same_node
            })
        };
        was_accepted(false) && !(request == OrderedRequest::OffsetCommit && was_accepted(true))
    }
}

impl Unanswered {
    fn request(&self) -> OrderedRequest {
        self.report.destination.request
    }

    fn is_on(&self, connection: ConnectionId) -> bool {
        matches!(self.place, Place::Connection { id, .. } if id == connection)
    }

    fn is_remote(&self) -> bool {
        matches!(self.place, Place::Replica(_))
    }

    fn obstacle(&self) -> Obstacle {
        match () {
            () if self.report.is_lost => Obstacle::Lost,
            () if self.is_remote() => Obstacle::AwaitedElsewhere,
            () => Obstacle::Awaited,
        }
    }
}

impl UnansweredRequests {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn note_forwarded(&mut self, connection: ConnectionId, to: Destination, sent_at: Moment) {
        match self
            .position(connection, to.request)
            .map(|at| &mut self.list[at])
        {
            Some(Unanswered {
                place: Place::Connection { count, .. },
                report,
                ..
            }) => (*count, report.sent_at) = (*count + 1, sent_at),
            _ => {
                let (id, count) = (connection, 1);
                let report = UnansweredReport {
                    destination: to,
                    sent_at,
                    is_lost: false,
                };
                self.add(report, Place::Connection { id, count });
            }
        }
    }

    pub fn note_answer(&mut self, connection: ConnectionId, request: OrderedRequest) {
        if let Some(at) = self.position(connection, request)
            && let Place::Connection { count, .. } = &mut self.list[at].place
        {
            *count -= 1;
            if *count == 0 {
                self.list.swap_remove(at);
            }
        }
    }

    /// Notes that the connection to the broker has ended before the answer came.
    pub fn note_loss(&mut self, connection: ConnectionId, request: OrderedRequest) {
        let Some(at) = self.position(connection, request) else {
            return;
        };
        let lost = self.list.swap_remove(at);
        // A late AddPartitionsToTxn can open an empty transaction, but changes no record's fate.
        if request != OrderedRequest::Add && lost.moved_at.is_none() {
            self.keep_lost(lost.report);
        }
    }

    pub fn is_awaited(&self, connection: ConnectionId, request: OrderedRequest) -> bool {
        self.position(connection, request).is_some()
    }

    pub fn accepted(&self) -> &[(Destination, Moment)] {
        &self.accepted
    }

    pub fn note_accepted(&mut self, by: Destination, at: Moment) {
        let is_same = |known: Destination| {
            known.node == by.node && known.request.has_coordinator_of(by.request)
        };
        match self.accepted.iter_mut().find(|(known, _)| is_same(*known)) {
            Some((_, last)) => *last = at.max(*last),
            None if by.request == OrderedRequest::Produce => {}
            None => {
                self.accepted.reserve_exact(1);
                self.accepted.push((by, at));
            }
        }
    }

    /// Forgets each request that can no longer do harm. The producer last committed at `committed_at`.
    pub fn prune(&mut self, committed_at: Moment, surroundings: &Surroundings, now: Moment) {
        self.list.retain_mut(|earlier| {
            if earlier.report.has_moved(&self.accepted) {
                earlier.moved_at.get_or_insert(now);
            }
            let UnansweredReport {
                destination,
                sent_at,
                is_lost,
            } = earlier.report;
            // A broker refuses a request for a coordinator that it no longer is.
            let has_moved = (earlier.moved_at).is_some_and(|at| is_lost || now >= at + ANSWER_WAIT);
            let has_restarted = is_lost
                && (destination.node)
                    .is_some_and(|node| surroundings.refusals.lock().get(&node) >= Some(&sent_at));
            // Before a commit, a client has all its records acknowledged. A broker drops a second copy.
            let is_copy = destination.request == OrderedRequest::Produce && sent_at <= committed_at;
            !(has_moved || has_restarted || is_copy)
        });
    }

    /// What an EndTxn is to wait for, which is any request that is with the same coordinator.
    pub fn before_end(&self, end: &Arrival) -> Option<Obstacle> {
        let earlier = self.on_other_connections(end).filter(|earlier| {
            earlier
                .request()
                .has_coordinator_of(end.destination.request)
                && earlier.report.destination.node == end.destination.node
                && !earlier.is_overtaken
                && !earlier.report.is_lost
        });
        earlier.map(Unanswered::obstacle).max()
    }

    /// Notes that an EndTxn is forwarded. Only a later transaction can now come to harm.
    pub fn note_overtaken(&mut self, end: &Arrival) {
        self.list.retain_mut(|earlier| {
            earlier.is_overtaken = true;
            earlier.request() != OrderedRequest::Add || earlier.is_on(end.connection)
        });
    }

    /// What the first request of a transaction is to wait for.
    pub fn before_transaction(&self, first: &Arrival) -> Option<Obstacle> {
        (self.on_other_connections(first))
            .filter(|earlier| earlier.request() != OrderedRequest::Add)
            .map(Unanswered::obstacle)
            .max()
    }

    /// Whether the client has given up a TxnOffsetCommit that was sent after `since`.
    pub fn has_offset_commit_since(&self, since: Moment, retry: &Arrival) -> bool {
        self.on_other_connections(retry).any(|earlier| {
            earlier.request() == OrderedRequest::OffsetCommit && earlier.report.sent_at > since
        })
    }

    /// Leaves out those whose answers only another replica will see.
    pub fn report(&self) -> Vec<UnansweredReport> {
        let own = self.list.iter().filter(|earlier| !earlier.is_remote());
        own.map(|earlier| earlier.report).collect()
    }

    /// Stops waiting for the answers that other replicas will see, but for those that `can_be_asked`.
    pub fn forget_remote(&mut self, can_be_asked: impl Fn(ReplicaId) -> bool) {
        (self.list)
            .retain(|earlier| !matches!(earlier.place, Place::Replica(at) if !can_be_asked(at)));
    }

    /// Takes another replica's [`Self::report`] in place of its last.
    pub fn learn(&mut self, from: ReplicaId, reports: &[UnansweredReport]) {
        let place = Place::Replica(from);
        let known = Vec::from_iter(self.list.extract_if(.., |earlier| earlier.place == place));
        for report in reports {
            if report.is_lost {
                self.keep_lost(*report);
                continue;
            }
            let before =
                (known.iter()).find(|known| known.report.destination == report.destination);
            self.list.push(Unanswered {
                report: *report,
                place,
                moved_at: before.and_then(|known| known.moved_at),
                is_overtaken: before.is_some_and(|known| known.is_overtaken),
            });
        }
    }

    pub fn forget_lost(&mut self) {
        self.list.retain(|earlier| !earlier.report.is_lost);
    }

    /// One lost request stands for all of its kind and node.
    fn keep_lost(&mut self, mut report: UnansweredReport) {
        self.list.retain(|lost| {
            let is_same =
                lost.place == Place::Lost && lost.report.destination == report.destination;
            if is_same {
                report.sent_at = report.sent_at.max(lost.report.sent_at);
            }
            !is_same
        });
        report.is_lost = true;
        self.add(report, Place::Lost);
    }

    fn add(&mut self, report: UnansweredReport, place: Place) {
        self.list.reserve_exact(1);
        self.list.push(Unanswered {
            report,
            place,
            moved_at: None,
            is_overtaken: false,
        });
    }

    fn position(&self, connection: ConnectionId, request: OrderedRequest) -> Option<usize> {
        (self.list.iter())
            .position(|earlier| earlier.is_on(connection) && earlier.request() == request)
    }

    /// A broker keeps the order within one connection.
    fn on_other_connections(&self, arrival: &Arrival) -> impl Iterator<Item = &Unanswered> {
        (self.list.iter()).filter(|earlier| !earlier.is_on(arrival.connection))
    }
}
