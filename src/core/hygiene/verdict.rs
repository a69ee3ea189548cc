//! What becomes of a producer's start, and why.

use std::time::Duration;

use super::Moment;
use super::shape::{self, RandomPart};
use crate::base::Identity;
use crate::policy::{Preset, Rate};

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
    /// It asks for a new epoch, and a successor has taken the id since its last.
    Zombie,
    ProducerIdRate(Rate),
    TransactionalIdRate(Rate),
    /// The proxy is aborting this id's last transaction.
    Aborting,
}

impl Reason {
    pub const ZOMBIE: &str = "zombie";
    /// The names of the budgets' reasons.
    pub const BUDGETS: [&str; 2] = ["producer_id_rate", "transactional_id_rate"];

    /// Stable, for machines.
    pub fn name(&self) -> &'static str {
        match self {
            Self::RandomId(_) => "random_id",
            Self::IdNotAllowed { .. } => "id_not_allowed",
            Self::Timeout { .. } => "transaction_timeout",
            Self::Duplicate { .. } => "duplicate_id",
            Self::RivalStarting => "rival_starting",
            Self::Zombie => Self::ZOMBIE,
            Self::ProducerIdRate(_) => Self::BUDGETS[0],
            Self::TransactionalIdRate(_) => Self::BUDGETS[1],
            Self::Aborting => "abort_under_way",
        }
    }

    pub fn is_budget(&self) -> bool {
        Self::BUDGETS.contains(&self.name())
    }

    /// Whether `id` would pass under a rule with this preset.
    pub fn is_lifted_by(&self, preset: Preset, id: &str) -> bool {
        match (preset, self) {
            (_, Self::IdNotAllowed { .. } | Self::Zombie) => false,
            (Preset::Flink, _) => true,
            (Preset::KafkaStreams, Self::RandomId(_)) => {
                shape::streams_application(id).is_some_and(|it| shape::random_part(it).is_none())
            }
            (Preset::KafkaStreams, _) => false,
            (Preset::KafkaConnect, Self::Timeout { asked, .. }) => {
                *asked <= Preset::CONNECT_TIMEOUT
            }
            (_, reason) => matches!(reason, Self::Duplicate { .. } | Self::RivalStarting),
        }
    }
}
