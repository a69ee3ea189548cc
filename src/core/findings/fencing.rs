//! `repeated_fencing`: an id whose producers keep being fenced. A deploy or a rebalance fences only
//! one.

use std::time::Duration;

use super::Finding;
use crate::base::{LruTable, Moment, Producer, TransactionalId};

const WINDOW: Duration = Duration::from_secs(600);
const REPEATS: usize = 3;

/// For each id, its last few fenced producers, and when each first got the error.
#[derive(Debug, Default)]
pub struct Fencings(LruTable<u64, Vec<(Producer, Moment)>, 10_000>);

impl Fencings {
    pub fn note_fenced(
        &self,
        id: &TransactionalId,
        producer: Producer,
        now: Moment,
    ) -> Option<Finding> {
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
