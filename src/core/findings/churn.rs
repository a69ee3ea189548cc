//! `producer_per_message`: connections that carry one Produce and close, each followed by an
//! InitProducerId.

use std::time::Duration;

use super::Finding;
use crate::base::{Identity, LruTable, Moment, TransactionalId};
use crate::shape;

const WINDOW: Duration = Duration::from_secs(600);
const CYCLES: u32 = 20;

/// Counts for each application on a host, so that the finding names no neighbour.
#[derive(Debug, Default)]
pub struct Churn(LruTable<u64, Tally, 10_000>);

#[derive(Debug, Default)]
struct Tally {
    since: Moment,
    /// Such a connection has closed since the last InitProducerId. Many closes at once, as when a
    /// fleet stops, make one cycle.
    closed: bool,
    cycles: u32,
}

impl Churn {
    /// An application is known by the stem of its transactional ids, or else of its client ids,
    /// which Java numbers.
    fn key(&self, client: &Identity, id: Option<&TransactionalId>) -> u64 {
        let stem = shape::stem(id.map_or(&*client.client_id, TransactionalId::as_str));
        (self.0).digest((&client.principal, client.source, id.is_some(), stem))
    }

    pub fn note_close_after_one_write(
        &self,
        client: &Identity,
        id: Option<&TransactionalId>,
        now: Moment,
    ) {
        let key = self.key(client, id);
        let mut tallies = self.0.lock();
        let tally = tallies.get_or_insert_mut(key, Tally::default);
        if tally.since == Moment::START || now.since(tally.since) > WINDOW {
            (tally.since, tally.cycles) = (now, 0);
        }
        tally.closed = true;
    }

    pub fn note_init(
        &self,
        client: &Identity,
        id: Option<&TransactionalId>,
        now: Moment,
    ) -> Option<Finding> {
        // A stem is slow beside the rest of a start.
        if self.0.lock().is_empty() {
            return None;
        }
        let key = self.key(client, id);
        let mut tallies = self.0.lock();
        let tally = tallies.get_mut(&key);
        let tally = tally.filter(|tally| tally.closed && now.since(tally.since) <= WINDOW)?;
        (tally.closed, tally.cycles) = (false, tally.cycles + 1);
        (tally.cycles % CYCLES == 0).then_some(Finding::ProducerPerMessage)
    }
}
