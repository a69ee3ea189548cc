//! What becomes of a producer's start, and why.

use std::time::Duration;

use super::Moment;
use super::shape::RandomPart;
use crate::domain::Identity;
use crate::policy::Rate;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// Forward it. In observe mode, `despite` is what enforcing would have done.
    Admit {
        despite: Option<Objection>,
    },
    /// Keep it, and ask again at `until`.
    Hold {
        until: Moment,
        reason: Reason,
    },
    /// It was held for as long as clients bear: tell this one to try again.
    Retry,
    Refuse(Reason),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    pub action: Action,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Refuse,
    Delay,
    /// Lower its transaction timeout, and let it pass.
    Clamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    RandomId(RandomPart),
    IdNotAllowed {
        patterns: Vec<String>,
    },
    Timeout {
        asked: Duration,
        limit: Duration,
    },
    Duplicate {
        holder: Identity,
        /// Whether the id has been changing hands, under `reject-flapping`.
        flapping: bool,
    },
    /// Another producer's start with this id is with the broker, and may make it the holder.
    RivalStarting,
    ProducerIdRate(Rate),
    TransactionalIdRate(Rate),
    /// The proxy is aborting this id's last transaction.
    Aborting,
}

impl Reason {
    /// Stable, for machines.
    pub fn name(&self) -> &'static str {
        match self {
            Self::RandomId(_) => "random_id",
            Self::IdNotAllowed { .. } => "id_not_allowed",
            Self::Timeout { .. } => "transaction_timeout",
            Self::Duplicate { .. } => "duplicate_id",
            Self::RivalStarting => "rival_starting",
            Self::ProducerIdRate(_) => "producer_id_rate",
            Self::TransactionalIdRate(_) => "transactional_id_rate",
            Self::Aborting => "abort_under_way",
        }
    }

    pub fn is_budget(&self) -> bool {
        matches!(self, Self::ProducerIdRate(_) | Self::TransactionalIdRate(_))
    }
}
