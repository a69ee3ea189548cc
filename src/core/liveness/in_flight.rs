//! The requests for one transactional id that are with a broker.

use std::sync::Arc;

use super::connection::{ConnectionState, Connections};
use crate::base::TxnOperation;

/// The lists have the connection of each request. A Produce on the fast path is not among them.
#[derive(Debug, Default)]
pub struct InFlightRequests {
    /// InitProducerId, from any client.
    inits: Connections,
    /// The holder's requests inside a transaction.
    txn_requests: Connections,
    /// How many of those are EndTxn.
    end_txns: u32,
}

impl InFlightRequests {
    pub fn begin_init(&mut self, connection: &Arc<ConnectionState>) {
        self.inits.push(Arc::clone(connection));
    }

    pub fn end_init(&mut self, connection: &Arc<ConnectionState>) {
        remove_one(&mut self.inits, connection);
    }

    pub fn begin_txn_request(
        &mut self,
        connection: &Arc<ConnectionState>,
        operation: TxnOperation,
    ) {
        self.txn_requests.push(Arc::clone(connection));
        self.end_txns += u32::from(matches!(operation, TxnOperation::End { .. }));
    }

    pub fn end_txn_request(&mut self, connection: &Arc<ConnectionState>, operation: TxnOperation) {
        remove_one(&mut self.txn_requests, connection);
        self.end_txns -= u32::from(matches!(operation, TxnOperation::End { .. }));
    }

    pub fn is_empty(&self) -> bool {
        self.inits.is_empty() && self.txn_requests.is_empty()
    }

    pub fn has_end_txn(&self) -> bool {
        self.end_txns > 0
    }

    /// The connections that have an InitProducerId in flight and are still open.
    pub fn open_inits(&self) -> impl Iterator<Item = &Arc<ConnectionState>> {
        self.inits.iter().filter(|connection| connection.is_open())
    }

    /// InitProducerId ends an open transaction, as EndTxn does.
    pub(super) fn may_end_transaction(&self) -> bool {
        !self.inits.is_empty() || self.has_end_txn()
    }

    pub(super) fn txn_requests(&self) -> &[Arc<ConnectionState>] {
        &self.txn_requests
    }
}

/// A connection is in the list once for each of its requests.
fn remove_one(connections: &mut Connections, connection: &Arc<ConnectionState>) {
    if let Some(place) = connections
        .iter()
        .position(|other| Arc::ptr_eq(other, connection))
    {
        connections.swap_remove(place);
    }
}
