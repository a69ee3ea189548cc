//! Real transactional clients through three replicas to three brokers, under faults from a seed.
//!
//! A run leaves a folder of files, and `check` judges it from those alone. docs/internals/chaos.md has
//! the method.

mod balancer;
mod campaign;
mod cast;
mod check;
mod faults;
mod history;
mod planted;
mod producer;
mod reader;
mod run;
mod schedule;
mod session;
mod short;
mod summary;
mod topic;
mod topology;
mod workload;
