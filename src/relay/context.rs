//! What a connection shares with every other connection.

use std::sync::Arc;

use fencepost_core::session::SessionContext;

use super::events::ConnectionEvents;
use super::{Balancers, NodePorts, Pipes, Quotas};
use crate::clock::Clock;
use crate::config::Limits;
use crate::kafka::{IdLookup, Topology};
use crate::observe::Observers;

/// Handles to the shared parts that a connection uses. It has no state or methods of its own. Each
/// connection holds one `Arc` of it, and so pays for one pointer.
pub(super) struct ConnectionContext {
    pub sessions: Arc<SessionContext>,
    pub balancers: Arc<Balancers>,
    pub topology: Arc<Topology>,
    pub id_lookup: Arc<IdLookup>,
    pub ports: Arc<NodePorts>,
    pub observers: Arc<Observers>,
    pub events: Arc<ConnectionEvents>,
    pub clock: Clock,
    pub limits: Limits,
    pub quotas: Quotas,
    /// Splicing is on only if both sides are plaintext.
    pub pipes: Option<Arc<Pipes>>,
}
