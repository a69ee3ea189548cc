//! Findings: faults of a client that are reported and never enforced. docs/reference/findings.md
//! lists them.
//!
//! To add a finding:
//! 1. Add a variant to [`Finding`], and its words to `explain/findings.rs`.
//! 2. Put its detector in a file here. Any state goes in a bounded table that [`Findings`] owns,
//!    and that docs/reference/limits.md lists.
//! 3. Call the detector from `session`: from `init.rs` for an InitProducerId, from
//!    `transactions.rs` for a `TxnEvent` of `transactions/tracker.rs`, and otherwise from
//!    `findings.rs`, with a reader in `wire/sample.rs`. For an open transaction, call it from
//!    `stragglers/detector.rs`.
//! 4. Test it in `src/core/tests/findings/`, and describe it in docs/reference/findings.md.
//!
//! The log, the metrics and the admin API then report it with no further change. A detector sees
//! starts, errors and samples. It must not see every Produce or Fetch, because its table takes a
//! lock.

mod changing_ids;
mod churn;
mod fencing;
mod flink;
pub(crate) mod near_timeout;
mod sequences;
mod shared_prefix;
mod tenants;
mod topics;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use changing_ids::ChangingIds;
pub use changing_ids::differ_in_ordinal;
use churn::Churn;
use fencing::Fencings;
use flink::Subtasks;
pub use near_timeout::Slowness;
use sequences::Sequences;
use strum::IntoStaticStr;
pub use tenants::{GrantedIds, MINUTES, Tenants};
use topics::Topics;

use crate::admission::Overdraft;
use crate::base::{Identity, Moment, TransactionalId};
use crate::ids::IdTable;

/// The names are the `reason` of the log's `finding` event, and a label of the metrics.
#[derive(Clone, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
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
    /// An application's id changes at each restart, within this stem.
    ChangingId {
        stem: String,
    },
    FlinkOverBudget(Overdraft),
    RepeatedFencing,
    #[strum(serialize = "out_of_order_sequence")]
    OutOfSequence,
    UndeclaredFlink {
        engine: &'static str,
    },
    /// Two Flink jobs write with one prefix.
    SharedSinkPrefix {
        prefix: String,
        other: Identity,
    },
    /// Two instances count up from one prefix. This instance has lost the id `lost` to the other.
    SharedPrefix {
        lost: TransactionalId,
    },
    NearTimeout {
        timeout: Duration,
        cause: Slowness,
    },
}

impl Finding {
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

/// The detectors. Each one's table forgets the entry that was used longest ago.
#[derive(Debug)]
pub(crate) struct Findings {
    ids: Arc<IdTable>,
    compares_ids: AtomicBool,
    changing_ids: ChangingIds,
    churn: Churn,
    fencings: Fencings,
    sequences: Sequences,
    subtasks: Subtasks,
    tenants: Tenants,
    topics: Topics,
}

impl Findings {
    pub fn new(ids: Arc<IdTable>) -> Self {
        Self {
            ids,
            compares_ids: AtomicBool::new(true),
            changing_ids: ChangingIds::default(),
            churn: Churn::default(),
            fencings: Fencings::default(),
            sequences: Sequences::default(),
            subtasks: Subtasks::default(),
            tenants: Tenants::default(),
            topics: Topics::default(),
        }
    }

    /// Turns the detectors that look up a client's other ids on or off. They are slow beside the
    /// rest of a start, and a replay seldom needs them.
    pub fn set_compares_ids(&self, compares_ids: bool) {
        self.compares_ids.store(compares_ids, Ordering::Relaxed);
    }

    fn ids_to_compare(&self) -> Option<&IdTable> {
        self.compares_ids
            .load(Ordering::Relaxed)
            .then_some(&*self.ids)
    }

    pub fn churn(&self) -> &Churn {
        &self.churn
    }

    pub fn fencings(&self) -> &Fencings {
        &self.fencings
    }

    pub fn sequences(&self) -> &Sequences {
        &self.sequences
    }

    pub fn subtasks(&self) -> &Subtasks {
        &self.subtasks
    }

    pub fn tenants(&self) -> &Tenants {
        &self.tenants
    }

    pub fn topics(&self) -> &Topics {
        &self.topics
    }

    /// Checks a client that has just been granted an `id` that is new to the cluster.
    pub fn changing_id(&self, client: &Identity, id: &TransactionalId) -> Option<Finding> {
        self.changing_ids
            .note_new_id(self.ids_to_compare()?, client, id)
    }

    /// Checks a client that has just been granted an `id` that no connected producer held.
    pub fn shared_prefix(
        &self,
        client: &Identity,
        id: &TransactionalId,
        now: Moment,
    ) -> Option<Finding> {
        shared_prefix::check(self.ids_to_compare()?, client, id, now)
    }
}
