//! Sweeps for stragglers, and gives each a task of its own.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::hygiene::{
    Doubt, Ledger, Obstacle, Sighting, Suspect, describe_afresh, pursue,
};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::clock::Clock;
use crate::kafka::{Connector, CoordinatorClient};
use crate::observe::{Decisions, Observers};
use crate::supervisor::Jobs;

const SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// How many suspects may have a connection to their coordinator at once.
const MAX_PURSUITS: usize = 32;
/// The same for those that are only reported. A broker's restart can make thousands.
const MAX_INQUIRIES: usize = 4;
/// After this a report goes without its partitions.
const INQUIRY_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Aborter {
    ledger: Arc<Ledger>,
    connector: Arc<Connector>,
    observers: Arc<Observers>,
    decisions: Decisions,
    clock: Clock,
    pursuits: Arc<Semaphore>,
    inquiries: Arc<Semaphore>,
}

impl Aborter {
    pub fn new(
        ledger: Arc<Ledger>,
        connector: Arc<Connector>,
        observers: Arc<Observers>,
        clock: Clock,
    ) -> Arc<Self> {
        Arc::new(Self {
            ledger,
            connector,
            decisions: Decisions::new(Arc::clone(&observers)),
            observers,
            clock,
            pursuits: Arc::new(Semaphore::new(MAX_PURSUITS)),
            inquiries: Arc::new(Semaphore::new(MAX_INQUIRIES)),
        })
    }

    /// `caught_up_at` is asked for [`Ledger::relayed_until`].
    pub async fn run(self: Arc<Self>, jobs: Jobs, caught_up_at: impl Fn() -> Moment) {
        loop {
            self.ledger.relayed_until(caught_up_at());
            for sighting in self.ledger.sweep(self.clock.now()) {
                let this = Arc::clone(&self);
                match sighting {
                    Sighting::Suspect(suspect) => {
                        jobs.spawn("an abort", this.pursue(suspect));
                    }
                    Sighting::Spared(suspect, doubt) => {
                        jobs.spawn("reporting a straggler", this.spare(suspect, doubt));
                    }
                    Sighting::Hindsight(hindsight) => self.decisions.hindsight(&hindsight),
                    Sighting::Finding(finding, id, client) => {
                        let ruling = self.ledger.ruling(&client, Some(&id));
                        self.decisions.found(&finding, &client, Some(&id), &ruling);
                    }
                }
            }
            sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn pursue(self: Arc<Self>, suspect: Suspect) {
        let mut line = self.line(&suspect, &self.pursuits);
        pursue(&self.ledger, &suspect, &mut line, |conclusion, blocked| {
            self.decisions.concluded(&suspect, conclusion, blocked);
        })
        .await;
    }

    /// Reports it with the partitions that it blocks, unless it turns out to have ended.
    async fn spare(self: Arc<Self>, suspect: Suspect, doubt: Doubt) {
        if self.observers.health.is_locked_out() {
            return self.decisions.spared(&suspect, doubt, &[]);
        }
        let mut line = self.line(&suspect, &self.inquiries);
        match timeout(INQUIRY_TIMEOUT, describe_afresh(&mut line)).await {
            Ok(Ok(found)) if found.check(suspect.producer) == Err(Obstacle::NotOngoing) => {}
            Ok(Ok(found)) => self.decisions.spared(&suspect, doubt, &found.partitions),
            Ok(Err(_)) | Err(_) => self.decisions.spared(&suspect, doubt, &[]),
        }
    }

    fn line(&self, suspect: &Suspect, turns: &Arc<Semaphore>) -> CoordinatorClient {
        let (connector, id) = (Arc::clone(&self.connector), suspect.id.clone());
        CoordinatorClient::new(connector, id, self.clock, Arc::clone(turns))
    }
}
