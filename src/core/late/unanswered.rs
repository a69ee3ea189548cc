//! A producer's requests that have been forwarded, and may yet take effect.

use serde::{Deserialize, Serialize};

use super::{ANSWER_WAIT, Arrival, ConnectionId, Surroundings};
use crate::base::{Destination, Moment, OrderedRequest};
use crate::peers::ReplicaId;

#[derive(Debug, Default)]
pub(super) struct UnansweredRequests(Vec<Unanswered>);

/// The requests of one kind on one connection.
#[derive(Debug)]
struct Unanswered {
    report: UnansweredReport,
    place: Place,
    /// When the producer first turned to another node, because the coordinator had moved.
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
    /// The request is lost, and this replica is the one to remember it.
    Here,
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
        self.0.is_empty()
    }

    pub fn note_forwarded(&mut self, connection: ConnectionId, to: Destination, sent_at: Moment) {
        match self
            .position(connection, to.request)
            .map(|at| &mut self.0[at])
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
            && let Place::Connection { count, .. } = &mut self.0[at].place
        {
            *count -= 1;
            if *count == 0 {
                self.0.swap_remove(at);
            }
        }
    }

    /// Notes that the connection to the broker has ended before the answer came.
    pub fn note_loss(&mut self, connection: ConnectionId, request: OrderedRequest) {
        let Some(at) = self.position(connection, request) else {
            return;
        };
        let lost = self.0.swap_remove(at);
        // A late AddPartitionsToTxn can open an empty transaction, but changes no record's fate.
        if request != OrderedRequest::Add && lost.moved_at.is_none() {
            self.keep_lost(lost.report);
        }
    }

    pub fn is_awaited(&self, connection: ConnectionId, request: OrderedRequest) -> bool {
        self.position(connection, request).is_some()
    }

    /// Notes where the producer now sends its requests.
    pub fn note_destination(&mut self, to: Destination, now: Moment) {
        for earlier in &mut self.0 {
            let theirs = earlier.report.destination;
            if theirs.request.has_coordinator_of(to.request) && theirs.node != to.node {
                earlier.moved_at.get_or_insert(now);
            }
        }
    }

    /// Forgets each request that can no longer do harm. The producer last committed at `committed_at`.
    pub fn prune(&mut self, committed_at: Moment, surroundings: &Surroundings, now: Moment) {
        self.0.retain(|earlier| {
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
                && earlier.moved_at.is_none()
                && !earlier.is_overtaken
                && !earlier.report.is_lost
        });
        earlier.map(Unanswered::obstacle).max()
    }

    /// Notes that an EndTxn is forwarded. Only a later transaction can now come to harm.
    pub fn note_overtaken(&mut self, end: &Arrival) {
        self.0.retain_mut(|earlier| {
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

    /// Gives this replica's own requests. With `passes_on_lost`, the asker is to remember the lost ones,
    /// because only it will see whether their coordinator moves.
    pub fn report(&mut self, passes_on_lost: bool) -> Vec<UnansweredReport> {
        let own = self.0.iter().filter(|earlier| !earlier.is_remote());
        let reports = own.map(|earlier| earlier.report).collect();
        (self.0).retain(|earlier| !passes_on_lost || earlier.place != Place::Here);
        reports
    }

    /// Takes another replica's [`Self::report`] in place of its last.
    pub fn learn(&mut self, from: ReplicaId, reports: &[UnansweredReport], takes_on_lost: bool) {
        let place = Place::Replica(from);
        let known = Vec::from_iter(self.0.extract_if(.., |earlier| earlier.place == place));
        for report in reports {
            if report.is_lost && takes_on_lost {
                self.keep_lost(*report);
                continue;
            }
            let before =
                (known.iter()).find(|known| known.report.destination == report.destination);
            self.0.push(Unanswered {
                report: *report,
                place,
                moved_at: before.and_then(|known| known.moved_at),
                is_overtaken: before.is_some_and(|known| known.is_overtaken),
            });
        }
    }

    pub fn forget_lost(&mut self) {
        self.0.retain(|earlier| !earlier.report.is_lost);
    }

    /// One lost request stands for all of its kind and node.
    fn keep_lost(&mut self, mut report: UnansweredReport) {
        self.0.retain(|lost| {
            let is_same =
                lost.place == Place::Here && lost.report.destination == report.destination;
            if is_same {
                report.sent_at = report.sent_at.max(lost.report.sent_at);
            }
            !is_same
        });
        report.is_lost = true;
        self.add(report, Place::Here);
    }

    fn add(&mut self, report: UnansweredReport, place: Place) {
        self.0.reserve_exact(1);
        self.0.push(Unanswered {
            report,
            place,
            moved_at: None,
            is_overtaken: false,
        });
    }

    fn position(&self, connection: ConnectionId, request: OrderedRequest) -> Option<usize> {
        (self.0.iter())
            .position(|earlier| earlier.is_on(connection) && earlier.request() == request)
    }

    /// A broker keeps the order within one connection.
    fn on_other_connections(&self, arrival: &Arrival) -> impl Iterator<Item = &Unanswered> {
        (self.0.iter()).filter(|earlier| !earlier.is_on(arrival.connection))
    }
}
