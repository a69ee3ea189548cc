//! A session's requests inside transactions, and the fencing errors that they get.

use std::time::Duration;

use super::context::SessionScope;
use super::keepalive::Keepalive;
use super::pending::{ForwardedRequest, Tracking};
use super::query::CoordinatorQuery;
use crate::base::{Moment, Producer, RequestOutcome, TransactionalId, TxnOperation};
use crate::event::Event;
use crate::liveness::ClientConnection;
use crate::parts::Core;
use crate::transactions::{FastPath, InFlightProduce, InFlightTxnRequest, TxnEvent};
use crate::wire::request::TxnRequest;
use crate::wire::response::Content;

#[derive(Default)]
pub(super) struct TxnFollower {
    fast_path: Option<FastPath>,
    /// The id of the last transactional request. The next request most likely has it too.
    last_id: Option<TransactionalId>,
    /// The query for which the next response waits.
    query: CoordinatorQuery,
    keepalive: Keepalive,
}

impl TxnFollower {
    pub fn last_id(&self) -> Option<&TransactionalId> {
        self.last_id.as_ref()
    }

    pub fn query(&self) -> &CoordinatorQuery {
        &self.query
    }

    pub fn query_mut(&mut self) -> &mut CoordinatorQuery {
        &mut self.query
    }

    pub fn keepalive_review_at(&self) -> Option<Moment> {
        self.keepalive.review_at()
    }

    pub fn review_keepalive(&mut self, core: &Core, now: Moment) -> Option<Duration> {
        let opened_at = || {
            core.ids()
                .update(self.last_id.as_ref()?, |entry| entry.opened_at())?
        };
        self.keepalive.review(|| opened_at().is_some(), now)
    }

    /// Gives `None` if the Produce must go through the id table.
    pub fn begin_on_fast_path(
        &mut self,
        request: &TxnRequest<'_>,
        now: Moment,
    ) -> Option<InFlightProduce> {
        self.keepalive.note_request();
        self.fast_path
            .as_ref()?
            .begin(request.transactional_id, request.producer, now)
    }

    pub fn begin(
        &mut self,
        core: &Core,
        connection: &ClientConnection,
        request: &TxnRequest<'_>,
        now: Moment,
    ) -> InFlightTxnRequest {
        self.keepalive.note_request();
        let bytes = request.transactional_id;
        self.last_id.take_if(|id| id.as_str().as_bytes() != bytes);
        let id = self
            .last_id
            .get_or_insert_with(|| TransactionalId::from_bytes(bytes));
        core.transactions().begin(
            connection,
            id.clone(),
            request.producer,
            request.operation,
            now,
        )
    }

    /// The producer that sent a request, if the request is inside a transaction.
    pub fn sender<'a>(
        &'a self,
        request: &'a ForwardedRequest,
    ) -> Option<(&'a TransactionalId, Producer)> {
        match &request.tracking {
            Tracking::Txn(request) => Some((request.id(), request.producer())),
            Tracking::Produce(produce) => Some((self.last_id.as_ref()?, produce.producer())),
            _ => None,
        }
    }

    /// Replaces the fencing errors in a response, if the proxy's own abort caused them. Gives false
    /// if the response must wait for the coordinator's description.
    #[cold]
    pub fn rewrite_fencing_errors(
        &mut self,
        core: &Core,
        connection: &ClientConnection,
        request: &ForwardedRequest,
        response: &mut Content,
        now: Moment,
    ) -> bool {
        let (Some((id, producer)), Some(call)) = (self.sender(request), request.call) else {
            return true;
        };
        let id = id.clone();
        if response.shows_expiry() {
            core.recoveries().note_expiry(&id, producer);
        }
        let Some(reaction) =
            core.fencing()
                .reaction(connection, &id, producer, &self.query.take(), now)
        else {
            self.query = CoordinatorQuery::Asking(id);
            return false;
        };
        let operation = match &request.tracking {
            Tracking::Txn(request) => request.operation(),
            _ => TxnOperation::Write,
        };
        response.replace_fencing_errors(reaction, call, operation);
        true
    }

    /// Takes the response to a request that went through the id table, and had `waited` for it.
    pub fn on_response(
        &mut self,
        scope: &mut SessionScope<'_>,
        connection: Option<&ClientConnection>,
        request: InFlightTxnRequest,
        outcome: RequestOutcome,
        throttle: Duration,
        waited: Duration,
    ) {
        if let (TxnOperation::End { commit: true }, RequestOutcome::Accepted(_)) =
            (request.operation(), outcome)
        {
            scope.emit(Event::Committed { latency: waited });
        }
        let core = scope.core;
        let effects = core
            .transactions()
            .on_response(request, outcome, throttle, scope.now);
        match (effects.event, &effects.fast_path, connection) {
            (Some(TxnEvent::Ended { commit, open_for }), ..) => {
                scope.emit(Event::TransactionEnded { commit, open_for })
            }
            (Some(TxnEvent::FirstWrite), Some(fast_path), Some(connection)) => {
                let (client, id) = (connection.identity(), fast_path.id());
                let matched = || core.recogniser().matched_rule(client, id);
                let finding = core
                    .findings()
                    .subtasks()
                    .note_first_write(connection, id, matched);
                scope.report(finding, client, Some(id));
            }
            _ => {}
        }
        if effects.fast_path.is_some() {
            self.keepalive.set_threshold(effects.silent_after);
        }
        self.fast_path = effects.fast_path;
    }
}
