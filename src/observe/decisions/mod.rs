//! Reports the decisions of the core.

pub mod aborts;
pub mod doubts;
mod findings;
mod holders;
mod verdicts;
