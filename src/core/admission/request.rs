//! An InitProducerId as plain data: what it asks for, and what the audit log keeps of it.

use std::time::Duration;

use crate::base::{Epoch, Identity, RequestOutcome, TransactionalId};
use crate::ids::{Committer, ContestedHolder};
use crate::policy::Framework;

#[derive(Clone, Debug)]
pub struct InitRequest {
    pub id: Option<TransactionalId>,
    /// The transaction timeout. It is `None` where the broker applies none.
    pub timeout: Option<Duration>,
    pub kind: InitKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InitKind {
    Fresh,
    /// The request gives a producer id that its transactional id has had, and asks for the next
    /// epoch.
    Recovery,
    /// The request is a recovery, but a successor has taken the id since.
    Zombie,
}

impl InitRequest {
    pub fn is_recovering(&self) -> bool {
        self.kind != InitKind::Fresh
    }
}

/// What a verdict took from the proxy's tables, apart from the id's earlier takeovers.
#[derive(Clone, Debug, Default)]
pub struct InitContext {
    /// The cluster has the id.
    pub known: bool,
    /// The request came on a connection of the id's holder.
    pub by_holder: bool,
    /// The holder, if it is connected and did not send the request.
    pub holder: Option<ContestedHolder>,
    /// The framework that was recognised, even if the rule insists on declarations.
    pub framework: Option<Framework>,
    /// The id is new and looks random, but older ids share its random parts.
    pub fixed_name: bool,
    /// Who commits the producer's transactions, as far as it has shown. It is `None` without an
    /// id.
    pub committer: Option<Committer>,
}

/// All that it takes to evaluate an InitProducerId again, under another policy.
#[derive(Clone, Debug)]
pub struct InitRecord {
    pub client: Identity,
    pub request: InitRequest,
    pub context: InitContext,
    /// How long the request was held.
    pub held: Duration,
    /// The broker's response. It is `None` if the request was not forwarded.
    pub outcome: Option<RequestOutcome>,
}

impl InitRecord {
    pub fn is_granted(&self) -> bool {
        matches!(self.outcome, Some(RequestOutcome::Accepted(_)))
    }
}

/// A later epoch shows that the cluster had the id, though the proxy may not have known.
pub(super) fn shows_an_old_id(outcome: RequestOutcome) -> bool {
    matches!(outcome, RequestOutcome::Accepted(Some(producer)) if producer.epoch != Epoch(0))
}
