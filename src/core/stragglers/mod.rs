//! Stragglers: open transactions whose producer has died or hung, and that block `read_committed`
//! consumers.
//!
//! `detector.rs` sweeps the open transactions, and makes an [`AbortTask`] for one that is near a
//! threshold. The triggers' conditions are in `liveness/producer/evidence.rs`, and `triggers.rs`
//! adds the policy to them. `task.rs` takes the steps of docs/reference/aborts.md, and a sign of
//! life stops it at any of them. `voter.rs` is the other replicas' side of its vote.
//!
//! The log's words are `spared` for a [`SkipReason`](crate::abort::SkipReason), and `hindsight` for
//! the result of a dry run.

mod detector;
mod dry_runs;
mod pacer;
mod skipped;
mod task;
mod triggers;
mod voter;

pub use detector::{StragglerDetector, SweepEvent};
pub(crate) use pacer::Pacer;
pub use skipped::SkippedStraggler;
pub use task::AbortTask;
pub(crate) use triggers::Triggers;
pub(crate) use voter::Voter;
