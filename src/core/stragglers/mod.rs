//! Stragglers: open transactions whose producer has died or hung, and that block `read_committed`
//! consumers.
//!
//! `detector.rs` sweeps the open transactions, and makes an [`AbortTask`] for one that is near a
//! threshold. The triggers' conditions are in `liveness/observed/evidence.rs`, and `triggers.rs`
//! adds the policy to them. `task.rs` takes the steps of docs/reference/aborts.md, and a sign of
//! life stops it at any of them. In a group, `suspicion.rs` first asks the other replicas.
//!
//! The log's words are `spared` for a [`SkipReason`](crate::abort::SkipReason), and `hindsight` for
//! the result of a dry run.

mod by_hand;
mod detector;
mod dry_runs;
mod pacer;
mod rest;
mod skipped;
mod suspicion;
mod task;
mod triggers;

pub use by_hand::{ManualAborts, ShownTransaction};
pub use detector::{StragglerDetector, SweepEvent};
pub(crate) use pacer::Pacer;
pub use skipped::SkippedStraggler;
pub(crate) use suspicion::watchable;
pub use task::AbortTask;
pub(crate) use triggers::Triggers;
