//! What an abort is made of: its candidate, its progress and outcome, and the requests to the
//! coordinator.
//!
//! Nothing here reads the proxy's tables, so `fencepost abort` uses the same code. The `stragglers`
//! module decides when to abort. docs/reference/aborts.md gives the reason for each step.

mod candidate;
mod coordinator;
mod description;
mod dry_run;
mod hanging;
mod outcome;
mod send;
mod state;

pub use candidate::{AbortCandidate, TriggerTerms};
pub(crate) use candidate::{MAX_LEAD, TransactionKey};
pub use coordinator::{
    AbortMethod, AbortResponse, Coordinator, CoordinatorError, CoordinatorErrorKind, Routes,
    reconnect_and_describe,
};
pub use description::{DescribeResult, Description};
pub(crate) use dry_run::DryRun;
pub use dry_run::{DryRunOutcome, DryRunResult};
pub use hanging::{DescribedId, HangingTransaction, PartitionTransaction};
pub use outcome::{AbortOutcome, SkipReason, Trouble};
pub use send::send_abort;
pub(crate) use state::{AbortProgress, AbortState, Decided};
