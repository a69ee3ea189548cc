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
pub(super) struct UnclaimedConnections(Option<Box<Lists>>);

/// Most identities have no such connection, and then no lists.
#[derive(Debug, Default)]
struct Lists {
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
        self.0
            .get_or_insert_default()
            .open
            .insert(key(state), connection);
    }

    pub fn get_mut(&mut self, state: &Arc<ConnectionState>) -> Option<&mut Unclaimed> {
        self.0.as_mut()?.open.get_mut(&key(state))
    }

    pub fn remove(&mut self, state: &Arc<ConnectionState>) -> Option<Unclaimed> {
        let Lists { open, closed } = &mut **self.0.as_mut()?;
        let removed = open.remove(&key(state));
        if open.is_empty() && closed.is_empty() {
            self.0 = None;
        } else if open.len() * 4 <= open.capacity() {
            open.shrink_to_fit();
        }
        removed
    }

    pub fn keep_closed(&mut self, connection: Unclaimed) {
        let closed = &mut self.0.get_or_insert_default().closed;
        if closed.len() == MAX_CLOSED {
            closed.pop_front();
        }
        closed.reserve_exact(1);
        closed.push_back(connection);
    }

    /// The closed connections come first, in the order of their closing.
    pub fn iter(&self) -> impl Iterator<Item = &Unclaimed> {
        (self.0.iter()).flat_map(|lists| lists.closed.iter().chain(lists.open.values()))
    }
}

fn key(state: &Arc<ConnectionState>) -> usize {
    Arc::as_ptr(state).addr()
}
