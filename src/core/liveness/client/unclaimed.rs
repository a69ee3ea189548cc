//! The connections of one identity that have made nothing but lookups.
//!
//! When a producer's connections have closed, one of these may be that producer coming back. A
//! connection is *claimed*, and leaves this list, once it shows whose it is: it fetches, writes,
//! starts a producer or pushes telemetry.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use crate::base::{Moment, TransactionalId};
use crate::liveness::ConnectionState;

/// Only this many of the latest closed connections are remembered.
const MAX_CLOSED: usize = 16;

#[derive(Debug, Default)]
pub(super) struct UnclaimedConnections {
    /// The key is the address of the connection's state.
    open: HashMap<usize, Unclaimed>,
    closed: VecDeque<Unclaimed>,
}

#[derive(Debug)]
pub(super) struct Unclaimed {
    pub state: Arc<ConnectionState>,
    /// When the connection first had this identity.
    pub opened_at: Moment,
    /// When the identity had last connected to the bootstrap address by then.
    pub last_bootstrap: Moment,
    pub last_lookup: Moment,
    /// The last transactional id whose coordinator the connection asked for, and when.
    pub asked_for: Option<(TransactionalId, Moment)>,
}

impl UnclaimedConnections {
    pub fn insert(&mut self, state: &Arc<ConnectionState>, last_bootstrap: Moment, now: Moment) {
        let connection = Unclaimed {
            state: Arc::clone(state),
            opened_at: now,
            last_bootstrap,
            last_lookup: Moment::START,
            asked_for: None,
        };
        self.open.insert(key(state), connection);
    }

    pub fn get_mut(&mut self, state: &Arc<ConnectionState>) -> Option<&mut Unclaimed> {
        self.open.get_mut(&key(state))
    }

    pub fn remove(&mut self, state: &Arc<ConnectionState>) -> Option<Unclaimed> {
        let removed = self.open.remove(&key(state));
        if self.open.len() * 4 <= self.open.capacity() {
            self.open.shrink_to_fit();
        }
        removed
    }

    pub fn keep_closed(&mut self, connection: Unclaimed) {
        if self.closed.len() == MAX_CLOSED {
            self.closed.pop_front();
        }
        self.closed.reserve_exact(1);
        self.closed.push_back(connection);
    }

    /// The closed connections come first, in the order of their closing.
    pub fn iter(&self) -> impl Iterator<Item = &Unclaimed> {
        self.closed.iter().chain(self.open.values())
    }
}

fn key(state: &Arc<ConnectionState>) -> usize {
    Arc::as_ptr(state).addr()
}
