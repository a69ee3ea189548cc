//! Goes through a log for what a policy must allow. It replays nothing, and gives no verdict.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::time::Duration;

use fencepost_core::admission::RateBucket;
use fencepost_core::base::{Moment, Principal, RequestOutcome};
use fencepost_core::policy::{Framework, Rule};

use super::frameworks::Frameworks;
use super::habits::{FoundClients, Habits, IdHistory};
use super::timeline::{Timeline, minute};
use crate::observe::audit::{AuditRecords, RecordedFinding};
use crate::tools::policy::playback::{Request, requests};
use crate::tools::policy::who::Groups;

/// A source that takes more new producer ids than this in a minute is doing more than starting up.
const MAX_STARTUP_IDS: u32 = 20;

pub(super) struct Survey {
    pub tenants: BTreeMap<Principal, Traffic>,
    pub groups: Groups<Habits>,
    /// This has an entry for each `id_index` of the log.
    pub ids: Vec<IdHistory>,
}

/// One principal's traffic.
#[derive(Default)]
pub(super) struct Traffic {
    pub starts: u64,
    pub frameworks: Frameworks,
    /// The new producer ids that the principal asked for.
    pub demand: Timeline,
    /// The latest minute with a new producer id, and that minute's count for each source.
    latest: (u32, HashMap<IpAddr, u32>),
    has_busy_source: bool,
    /// One bucket for each of the recommended rates.
    buckets: Vec<RateBucket>,
    is_over_budget: bool,
}

impl Survey {
    pub fn of(history: &AuditRecords, default: &Rule, advance: &dyn Fn(u64)) -> Self {
        let mut tenants = BTreeMap::<Principal, Traffic>::new();
        let mut groups = Groups::<Habits>::new(&history.starts);
        let mut ids = vec![IdHistory::default(); history.starts.id_count()];
        for request in requests(history, advance) {
            let (init, habits) = (&request.start.init, groups.add(&request.start));
            // The brokers' ACLs keep this client out, so it earns no rule.
            if init.outcome != Some(RequestOutcome::Refused) {
                habits.add(&request, &mut ids);
                let tenant = tenants.entry(init.client.principal.clone()).or_default();
                tenant.add(&request, default);
            }
        }
        for (finding, client, id) in history.findings() {
            let habits = groups.notes_of(client, id);
            match finding {
                RecordedFinding::Other => {}
                RecordedFinding::ChangingId => habits.was_found_changing = true,
                RecordedFinding::ProducerPerMessage => {
                    let found = habits.per_message.get_or_insert_with(|| FoundClients {
                        example: client.clone(),
                        sources: [].into(),
                    });
                    found.sources.insert(client.source);
                }
            }
        }
        Self {
            tenants,
            groups,
            ids,
        }
    }
}

impl Traffic {
    fn add(&mut self, request: &Request<'_>, default: &Rule) {
        let init = &request.start.init;
        self.starts += 1;
        self.frameworks.add(init);
        // Flink's jobs have a budget apart from their principal's.
        if init.context.known || init.context.framework == Some(Framework::Flink) {
            return;
        }
        self.demand.add(request.time);
        let (latest, by_source) = &mut self.latest;
        if *latest != minute(request.time) {
            *latest = minute(request.time);
            by_source.clear();
        }
        let count = by_source.entry(init.client.source).or_default();
        *count = count.saturating_add(1);
        self.has_busy_source |= *count > MAX_STARTUP_IDS;

        let (rates, now) = (&default.producer_id_rate, Moment::LAUNCH + request.time);
        self.buckets.resize_with(rates.len(), RateBucket::default);
        for (bucket, rate) in self.buckets.iter_mut().zip(rates) {
            self.is_over_budget |= bucket.ready_at(*rate) > now;
            bucket.take(*rate, now);
        }
    }

    /// Returns the new producer ids of the busiest two minutes, if the principal was over budget
    /// only because many instances started together.
    pub fn restart_size(&self) -> Option<u32> {
        let is_restart = self.is_over_budget && !self.has_busy_source;
        is_restart.then(|| self.demand.peak(Duration::from_secs(60)))
    }
}
