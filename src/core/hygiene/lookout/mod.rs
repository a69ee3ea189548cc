//! Findings: faults that are reported and never enforced.
//!
//! The lookout is told of starts, errors and samples, and never of every request. Each of its tables
//! forgets what it heard of longest ago. docs/findings.md gives the thresholds.

mod churn;
mod fencing;
mod flink;
mod sequences;
mod tenants;
mod topics;

use std::sync::Arc;
use std::time::Duration;

pub use churn::Churn;
pub use fencing::Fencings;
pub use flink::Subtasks;
pub use sequences::Sequences;
pub use tenants::{Granted, MINUTES, Tenants};
pub use topics::Topics;

use crate::base::LruTable;
use crate::base::{Identity, TransactionalId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    ReadUncommitted {
        topic: Arc<str>,
    },
    NoGroupMetadata,
    ProducerPerMessage,
    SlowLeak {
        per_hour: u64,
    },
    IdGrowth {
        per_hour: u64,
        transactional: bool,
    },
    RepeatedFencing,
    OutOfSequence,
    UndeclaredFlink {
        engine: &'static str,
    },
    /// By two Flink jobs.
    SharedSinkPrefix {
        prefix: String,
        other: Identity,
    },
    /// By two instances that count up from it. See [`super::Ledger::shared_prefix`].
    SharedPrefix {
        lost: TransactionalId,
    },
    NearTimeout {
        timeout: Duration,
    },
}

#[derive(Default)]
pub struct Lookout {
    pub churn: Churn,
    pub fencings: Fencings,
    pub sequences: Sequences,
    pub subtasks: Subtasks,
    pub tenants: Tenants,
    pub topics: Topics,
}
