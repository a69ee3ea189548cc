//! What really happened to each process and to each of its connections, as the referee notes it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::{CloseCause, Moment, RequestOutcome};

use crate::broker::{AppTxn, Request};
use crate::rule::Rule;

#[derive(Debug, Default)]
pub struct History {
    pub txn: Option<LatestTxn>,
    /// When a proxy last saw the broker grant the process's InitProducerId, unless the proxies may
    /// have lost that knowledge.
    pub init_seen_at: Option<Moment>,
    pub metadata: Traffic,
    pub pushes: Traffic,
    pub txn_requests: Traffic,
    /// When the proxy read the last push, and the interval, unless it told the client to stop.
    pub last_push: Option<(Moment, Duration)>,
    /// When the proxy read the last write that the broker accepted.
    pub last_write_at: Moment,
    pub last_halt: Option<Halt>,
    /// How many of the process's closes the proxy has yet to see.
    pub unseen_closes: u32,
    pub last_close_seen_at: Moment,
    /// The proxy has seen all those closes, and has no reason to doubt a crash.
    pub is_surely_gone: bool,
    /// When one of the process's connections was last cut, by anything but the process.
    pub last_cut_at: Moment,
    /// When a firewall last closed all of the process's connections.
    pub dropped_at: Option<Moment>,
    /// When a proxy last ended a connection that may have been the process's, or was lost with one.
    pub connection_lost_at: Moment,
    /// The earliest that a proxy can take one of its requests or connections to have failed.
    pub first_failure_at: Option<Moment>,
    /// Until then, the group's trouble may have kept its start from some replica.
    pub start_unheard_until: Moment,
    /// When the last run ended that had had any of its connections.
    pub run_ended_at: Moment,
    /// The run that ended at `run_ended_at` had only just taken its first clients, and the other replicas may
    /// not have known of any.
    pub was_loss_unknown: bool,
    /// The run that has relayed every EndTxn since a transaction was reported.
    pub ends_hidden_by: Option<usize>,
    /// When a write was first accepted after such a loss.
    pub resumed_at: Moment,
    /// The group has yet to find that the run with such a connection is over.
    pub awaits_regrouping: bool,
    pub replica_lost: Option<ReplicaLoss>,
    /// Until then, one of the process's requests hangs on its way to a machine that has vanished.
    pub hangs_until: Moment,
    /// When a proxy last read or answered one of its lookups.
    pub last_lookup_at: Moment,
    pub first_end_at: Option<Moment>,
    /// The broker has refused one of its requests, or a proxy has aborted its transaction.
    pub was_fenced: bool,
    pub connections: Vec<Rc<ConnectionHistory>>,
}

#[derive(Clone, Copy, Debug)]
pub struct LatestTxn {
    pub txn: AppTxn,
    pub epoch: i16,
    pub began_at: Moment,
    /// The first of its writes that was accepted through a proxy that still runs.
    pub seen: Option<SeenWrite>,
    /// The policy changed before that, so the proxy may have opened it under either rule.
    pub straddles_a_reload: bool,
    /// The proxy sent an abort for it, which may never have arrived.
    pub had_failed_abort: bool,
    /// A proxy has logged it as `spared`, or as an abort.
    pub was_reported: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct SeenWrite {
    pub at: Moment,
    /// The rule at that time.
    pub rule: Rule,
    /// The run of the proxy that saw it.
    pub run: usize,
}

/// The end of the last run of a replica that had relayed the process's work.
#[derive(Clone, Copy, Debug)]
pub struct ReplicaLoss {
    pub run: usize,
    pub at: Moment,
    /// The run had had time to tell the others that the process used it.
    pub was_known: bool,
    /// The run had had time to tell them that it had clients at all.
    pub had_known_clients: bool,
    /// That holds for the process's last connection to it too.
    pub was_known_as_connected: bool,
}

/// A crash, a freeze, or the loss of a host.
#[derive(Clone, Copy, Debug)]
pub struct Halt {
    pub at: Moment,
    /// How long the process had then been running with no trouble.
    pub calm_for: Duration,
    /// How long the group had then been whole.
    pub whole_for: Duration,
}

impl History {
    pub fn add_connection(&mut self, run: usize) -> Rc<ConnectionHistory> {
        let connection = Rc::new(ConnectionHistory {
            run,
            ..ConnectionHistory::default()
        });
        self.connections.push(Rc::clone(&connection));
        connection
    }

    pub fn note_failure(&mut self, at: Moment) {
        self.first_failure_at = Some(self.first_failure_at.map_or(at, |first| first.min(at)));
    }

    pub fn traffic_of(&mut self, request: Request) -> Option<&mut Traffic> {
        match request {
            Request::Metadata => Some(&mut self.metadata),
            Request::Push => Some(&mut self.pushes),
            _ => request.is_transactional().then_some(&mut self.txn_requests),
        }
    }

    /// When keepalive probes last closed one of the process's connections.
    pub fn probed_out_at(&self) -> Moment {
        let closes = self
            .connections
            .iter()
            .filter_map(|connection| connection.closed());
        let probed_out = closes.filter(|(cause, _)| *cause == CloseCause::Unreachable);
        probed_out.map(|(_, at)| at).max().unwrap_or_default()
    }

    /// When the process last began to work on a connection, since it last took an epoch.
    pub fn last_first_use(&self) -> Moment {
        let since = self.init_seen_at.unwrap_or_default();
        let first_uses = self.connections.iter().filter_map(|connection| {
            let accepted = connection.accepted_at.borrow();
            let first = accepted
                .iter()
                .find(|(_, answered_at)| *answered_at >= since);
            first.map(|(at, _)| *at)
        });
        first_uses.max().unwrap_or_default()
    }

    /// Whether a connection that has carried a Produce is open, or was closed only by the probes.
    pub fn has_route_to_leader(&self) -> bool {
        self.connections.iter().any(|connection| {
            connection.has_produced.get()
                && (connection.closed()).is_none_or(|(cause, _)| cause == CloseCause::Unreachable)
        })
    }

    /// When the proxy last read or answered any request of the process.
    pub fn last_traffic_at(&self) -> Moment {
        let each = self
            .connections
            .iter()
            .map(|connection| connection.last_traffic_at.get());
        each.max().unwrap_or_default()
    }
}

/// Requests that the proxy has read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub unanswered: u32,
    pub last_read_at: Moment,
    /// When a request was last read or answered.
    pub last_at: Moment,
}

impl Traffic {
    pub fn note_request(&mut self, now: Moment) {
        (self.unanswered, self.last_at) = (self.unanswered + 1, now);
        self.last_read_at = now;
    }

    pub fn note_response(&mut self, now: Moment) {
        (self.unanswered, self.last_at) = (self.unanswered - 1, now);
    }
}

/// What the proxy could see of one connection.
#[derive(Debug, Default)]
pub struct ConnectionHistory {
    /// The run of the proxy at which the connection ends.
    pub run: usize,
    /// When the proxy read each transactional request that the broker accepted, and when its response.
    pub accepted_at: RefCell<Vec<(Moment, Moment)>>,
    /// One of those requests was a Produce.
    pub has_produced: Cell<bool>,
    opened_at: Cell<Option<Moment>>,
    last_request_at: Cell<Moment>,
    last_traffic_at: Cell<Moment>,
    /// The last traffic before the connection showed whose it is.
    last_unnamed_at: Cell<Moment>,
    /// When the connection first carried more than a lookup, and so showed whose it is.
    named_at: Cell<Option<Moment>>,
    /// The connection has carried more than lookups and telemetry.
    has_worked: Cell<bool>,
    asked_for_the_id: Cell<bool>,
    closed: Cell<Option<(CloseCause, Moment)>>,
    /// How many of the requests from before `named_at` are unanswered.
    unnamed_requests: Cell<u32>,
}

impl ConnectionHistory {
    pub fn note_request(&self, request: Request, now: Moment) {
        let is_unnamed = self.named_at.get().is_none();
        self.opened_at.update(|at| at.or(Some(now)));
        self.last_request_at.set(now);
        self.last_traffic_at.set(now);
        if is_unnamed {
            self.unnamed_requests.update(|count| count + 1);
            self.last_unnamed_at.set(now);
        }
        match request {
            Request::FindCoordinator => self.asked_for_the_id.set(true),
            _ if request.is_lookup() => {}
            _ => {
                self.named_at.update(|at| at.or(Some(now)));
                self.has_worked
                    .update(|has| has || !matches!(request, Request::Push));
            }
        }
    }

    pub fn note_response(
        &self,
        request: Request,
        outcome: RequestOutcome,
        read_at: Moment,
        now: Moment,
    ) {
        if request.is_transactional() && matches!(outcome, RequestOutcome::Accepted(_)) {
            self.accepted_at.borrow_mut().push((read_at, now));
            let is_produce = matches!(
                request,
                Request::Write {
                    adds_partitions: false,
                    ..
                }
            );
            self.has_produced.update(|has| has || is_produce);
        }
        self.last_traffic_at.set(now);
        if let Some(count) = self.unnamed_requests.get().checked_sub(1) {
            self.unnamed_requests.set(count);
            self.last_unnamed_at.set(now);
        }
    }

    pub fn note_close(&self, cause: CloseCause, now: Moment) {
        self.closed.update(|first| first.or(Some((cause, now))));
    }

    pub fn first_use(&self) -> Option<Moment> {
        self.accepted_at.borrow().first().map(|(at, _)| *at)
    }

    pub fn opened_at(&self) -> Option<Moment> {
        self.opened_at.get()
    }

    pub fn last_request_at(&self) -> Moment {
        self.last_request_at.get()
    }

    pub fn last_unnamed_at(&self) -> Moment {
        self.last_unnamed_at.get()
    }

    pub fn named_at(&self) -> Option<Moment> {
        self.named_at.get()
    }

    pub fn has_worked(&self) -> bool {
        self.has_worked.get()
    }

    pub fn asked_for_the_id(&self) -> bool {
        self.asked_for_the_id.get()
    }

    pub fn closed(&self) -> Option<(CloseCause, Moment)> {
        self.closed.get()
    }
}
