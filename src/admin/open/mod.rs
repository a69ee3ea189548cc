//! The cluster's open transactions: who has each, what it holds back, and whether its producer shows life.

mod gauges;
mod held_back;
mod life;
mod snapshot;

pub(super) use held_back::MAX_PARTITIONS;
pub(super) use life::SILENT;
pub(super) use snapshot::{Snapshot, Snapshots, millis};
