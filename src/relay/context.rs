//! What a connection's session shares with every other connection.

use std::sync::Arc;

use fencepost_core::hygiene::{Ledger, Lookout};

use super::events::ConnectionEvents;
use super::{NodePorts, Pipes, Quotas};
use crate::clock::Clock;
use crate::config::{Limits, Principals};
use crate::kafka::{IdLookup, Topology};
use crate::observe::Decisions;

/// Handles to the shared parts that a session uses. It has no state or methods of its own. A session
/// holds one `Arc` of it, so that an open connection pays for one pointer.
pub(super) struct SessionContext {
    pub ledger: Arc<Ledger>,
    pub lookout: Arc<Lookout>,
    pub topology: Arc<Topology>,
    pub id_lookup: Arc<IdLookup>,
    pub ports: Arc<NodePorts>,
    pub decisions: Decisions,
    pub events: Arc<ConnectionEvents>,
    pub clock: Clock,
    pub limits: Limits,
    pub principals: Arc<Principals>,
    pub quotas: Quotas,
    /// Splicing is on only if both sides are plaintext.
    pub pipes: Option<Arc<Pipes>>,
}
