//! An id whose producers keep being told that they are fenced. A deploy or a rebalance does it once.

use std::time::Duration;

use super::{Finding, LruTable};
use crate::base::{Producer, TransactionalId};
use crate::hygiene::Moment;

const WINDOW: Duration = Duration::from_secs(600);
const REPEATS: usize = 3;

/// For each id, the last few that were, and when each was first told.
#[derive(Default)]
pub struct Fencings(LruTable<u64, Vec<(Producer, Moment)>, 10_000>);

impl Fencings {
    pub fn told(&self, id: &TransactionalId, producer: Producer, now: Moment) -> Option<Finding> {
        let mut ids = self.0.lock();
        let fenced = ids.get_or_insert_mut(self.0.digest(id), Vec::new);
        if fenced.iter().any(|(earlier, _)| *earlier == producer) {
            return None;
        }
        if fenced.len() == REPEATS {
            fenced.remove(0);
        }
        fenced.push((producer, now));
        let repeats = fenced.len() == REPEATS && now.since(fenced[0].1) <= WINDOW;
        repeats.then_some(Finding::RepeatedFencing)
    }
}
