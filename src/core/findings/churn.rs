//! `producer_per_message`: connections that carry one Produce and close, each followed by an
//! InitProducerId.

use std::net::IpAddr;
use std::time::Duration;

use super::Finding;
use crate::base::{Identity, LruTable, Moment, Principal};

const WINDOW: Duration = Duration::from_secs(600);
const CYCLES: u32 = 20;

/// Counts by principal and source, because Java numbers the client id of each producer.
#[derive(Debug, Default)]
pub struct Churn(LruTable<(Principal, IpAddr), Tally, 10_000>);

#[derive(Debug, Default)]
struct Tally {
    since: Moment,
    /// Such a connection has closed since the last InitProducerId. Many closes at once, as when a
    /// fleet stops, make one cycle.
    closed: bool,
    cycles: u32,
}

fn key(client: &Identity) -> (Principal, IpAddr) {
    (client.principal.clone(), client.source)
}

impl Churn {
    pub fn note_close_after_one_write(&self, client: &Identity, now: Moment) {
        let mut hosts = self.0.lock();
        let tally = hosts.get_or_insert_mut(key(client), Tally::default);
        if tally.since == Moment::START || now.since(tally.since) > WINDOW {
            (tally.since, tally.cycles) = (now, 0);
        }
        tally.closed = true;
    }

    pub fn note_init(&self, client: &Identity, now: Moment) -> Option<Finding> {
        let mut hosts = self.0.lock();
        let tally = hosts.get_mut(&key(client));
        let tally = tally.filter(|tally| tally.closed && now.since(tally.since) <= WINDOW)?;
        (tally.closed, tally.cycles) = (false, tally.cycles + 1);
        (tally.cycles % CYCLES == 0).then_some(Finding::ProducerPerMessage)
    }
}
