//! The decisions: who may start, who holds an id, and which transaction was abandoned.
//!
//! Nothing here does I/O or reads a clock. It is told facts and `now`, and returns verdicts.

#![deny(clippy::disallowed_methods)]

mod admission;
mod application;
mod budget;
mod contest;
mod ledger;
mod link;
mod moment;
mod prefix;
mod record;
mod rehearsal;
pub mod shape;
mod straggler;
#[cfg(test)]
mod tests;
mod verdict;
mod work;

pub use application::{Application, Circumstances, Start};
pub use ledger::{Census, Ledger};
pub use link::{Caller, Close, Link};
pub use moment::Moment;
pub use rehearsal::{Rehearsal, Scene, Take};
pub use straggler::{Description, Doubt, Finding, Obstacle, Resolution, Suspect, Terms};
pub use verdict::{Action, Objection, Reason, Verdict};
pub use work::{Effort, Writer};
