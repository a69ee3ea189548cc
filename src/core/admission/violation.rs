//! What a policy can hold against an InitProducerId, and what it does about that.

use std::time::Duration;

use strum::IntoStaticStr;

use crate::base::Identity;
use crate::policy::{Preset, Rate};
use crate::shape::{self, RandomPart};

#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub action: Action,
    pub reason: Reason,
}

impl Violation {
    pub fn refuse(reason: Reason) -> Self {
        Self {
            action: Action::Refuse,
            reason,
        }
    }

    pub fn delay(reason: Reason) -> Self {
        Self {
            action: Action::Delay,
            reason,
        }
    }

    pub fn clamp(reason: Reason) -> Self {
        Self {
            action: Action::Clamp,
            reason,
        }
    }
}

/// What enforce mode does to the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Refuse,
    Delay,
    /// Lower the transaction timeout, and let the request pass.
    Clamp,
}

/// The names are the `reason` in the log, the metrics and the audit log.
#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    RandomId(RandomPart),
    IdNotAllowed {
        patterns: Vec<String>,
    },
    #[strum(serialize = "transaction_timeout")]
    Timeout {
        asked: Duration,
        limit: Duration,
    },
    #[strum(serialize = "duplicate_id")]
    Duplicate {
        holder: Identity,
        protection: Protection,
    },
    /// Another producer's InitProducerId for this id is with the broker, and may make that producer
    /// the holder.
    RivalStarting,
    /// The producer asks for a new epoch, and a successor has taken the id since its last one.
    Zombie,
    /// The producer may be a Spring listener that has skipped records while it was refused.
    SkippedRecords,
    ProducerIdRate(Rate),
    TransactionalIdRate(Rate),
    ClusterProducerIdRate(Rate),
    /// The proxy is aborting this id's last transaction.
    #[strum(serialize = "abort_under_way")]
    Aborting,
}

/// Why a live holder keeps its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// The rule has `duplicate_ids = "reject"`.
    Always,
    /// The id has been changing hands.
    Flapping,
    /// The holder commits offsets with its group's generation.
    GroupMember,
    /// The holder has yet to show whether it does.
    Starting,
}

impl Reason {
    /// The names of the budgets' reasons.
    pub const BUDGETS: [&str; 3] = [
        "producer_id_rate",
        "transactional_id_rate",
        "cluster_producer_id_rate",
    ];

    pub fn name(&self) -> &'static str {
        self.into()
    }

    pub fn is_budget(&self) -> bool {
        Self::BUDGETS.contains(&self.name())
    }

    /// Whether `id` would pass under a rule with this preset.
    pub fn is_lifted_by(&self, preset: Preset, id: &str) -> bool {
        match (preset, self) {
            (_, Self::IdNotAllowed { .. } | Self::Zombie | Self::SkippedRecords) => false,
            (Preset::Flink, _) => true,
            (Preset::KafkaStreams, Self::RandomId(_)) => shape::streams_application(id)
                .is_some_and(|application| shape::random_part(application).is_none()),
            (Preset::KafkaStreams, _) => false,
            (Preset::KafkaConnect, Self::Timeout { asked, .. }) => {
                *asked <= Preset::CONNECT_TIMEOUT
            }
            (_, reason) => matches!(reason, Self::Duplicate { .. } | Self::RivalStarting),
        }
    }
}
