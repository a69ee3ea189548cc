//! A producer for each message: connections that carry one write and close, each followed by a start.

use std::net::IpAddr;
use std::time::Duration;

use super::{Finding, LruTable};
use crate::base::{Identity, Principal};
use crate::hygiene::Moment;

const WINDOW: Duration = Duration::from_secs(600);
const CYCLES: u32 = 20;

/// By host and not by client id, which Java numbers for each producer.
#[derive(Default)]
pub struct Churn(LruTable<(Principal, IpAddr), Tally, 10_000>);

#[derive(Default)]
struct Tally {
    since: Moment,
    /// Since the last start. However many did, as when a fleet stops, they make one cycle.
    closed: bool,
    cycles: u32,
}

fn key(client: &Identity) -> (Principal, IpAddr) {
    (client.principal.clone(), client.source)
}

impl Churn {
    pub fn closed_after_one_write(&self, client: &Identity, now: Moment) {
        let mut hosts = self.0.lock();
        let tally = hosts.get_or_insert_mut(key(client), Tally::default);
        if tally.since == Moment::START || now.since(tally.since) > WINDOW {
            (tally.since, tally.cycles) = (now, 0);
        }
        tally.closed = true;
    }

    pub fn started(&self, client: &Identity, now: Moment) -> Option<Finding> {
        let mut hosts = self.0.lock();
        let tally = hosts.get_mut(&key(client));
        let tally = tally.filter(|it| it.closed && now.since(it.since) <= WINDOW)?;
        (tally.closed, tally.cycles) = (false, tally.cycles + 1);
        (tally.cycles % CYCLES == 0).then_some(Finding::ProducerPerMessage)
    }
}
