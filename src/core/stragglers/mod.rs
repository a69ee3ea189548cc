//! Stragglers: open transactions whose producer has died or hung, and that block `read_committed`
//! consumers.
//!
//! One abort goes through these files in order:
//! 1. `detector.rs` sweeps the open transactions several times a second. It asks `triggers.rs` how
//!    long each has met each trigger of its rule, and makes an [`AbortTask`] for one that is near a
//!    threshold.
//! 2. `task.rs` waits for the threshold, takes a turn from `pacer.rs`, checks with the cluster and
//!    with the other replicas, and calls [`send_abort`](crate::abort::send_abort). A sign of life
//!    stops it at any step.
//! 3. The task gives an [`Event::Abort`](crate::Event::Abort), which becomes the log line.
//!
//! `voter.rs` is the other replicas' side of step 2.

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
