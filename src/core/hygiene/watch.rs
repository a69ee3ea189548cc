//! Which open transactions a sweep must look at.
//!
//! There can be a hundred thousand, and most are healthy. One that cannot meet a trigger before some
//! time, or before a connection closes, rests until then. To rest too long could make an abort late,
//! and never wrong.

use std::sync::Arc;
use std::time::Duration;

use super::record::Record;
use super::{Link, Moment};
use crate::base::TransactionalId;

/// So that what has ended soon leaves the list.
pub(super) const LONGEST_REST: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Watch {
    pub id: TransactionalId,
    /// A new holder has a new watch, since this one may rest on the old one's connection.
    generation: u32,
    pub rest: Rest,
}

#[derive(Debug, Default)]
pub(super) struct Rest {
    pub until: Moment,
    /// While this is open, the producer is not disconnected.
    pub witness: Option<Arc<Link>>,
}

impl Watch {
    pub fn new(id: &TransactionalId, record: &Record) -> Self {
        Self {
            id: id.clone(),
            generation: record.generation,
            rest: Rest::default(),
        }
    }

    pub fn is_for(&self, record: &Record) -> bool {
        record.watched && record.generation == self.generation
    }

    pub fn is_resting(&self, now: Moment) -> bool {
        let Rest { until, witness } = &self.rest;
        now < *until && witness.as_ref().is_none_or(|link| link.closed().is_none())
    }
}
