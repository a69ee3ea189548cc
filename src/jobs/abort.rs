//! Runs the core's sweep for stragglers, and gives each straggler a task with a connection to its
//! coordinator.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::abort::reconnect_and_describe;
use fencepost_core::base::{Moment, TransactionalId};
use fencepost_core::stragglers::{AbortTask, SkippedStraggler, SweepEvent};
use fencepost_core::{Core, Event};
use tokio::sync::Semaphore;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, sleep, timeout_at};

use crate::clock::Clock;
use crate::kafka::{Connector, CoordinatorClient};
use crate::observe::Observers;
use crate::supervisor::Jobs;

const SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// How many aborts may have a connection to their coordinator at once.
const MAX_ABORT_CONNECTIONS: usize = 32;
/// How many stragglers that are only reported may have one. A broker's restart can make thousands
/// of those.
const MAX_REPORT_CONNECTIONS: usize = 4;
/// After this, a straggler is reported without the partitions that it blocks.
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Aborter {
    core: Arc<Core>,
    connector: Arc<Connector>,
    observers: Arc<Observers>,
    clock: Clock,
    abort_connections: Arc<Semaphore>,
    report_connections: Arc<Semaphore>,
}

impl Aborter {
    pub fn new(
        core: Arc<Core>,
        connector: Arc<Connector>,
        observers: Arc<Observers>,
        clock: Clock,
    ) -> Arc<Self> {
        Arc::new(Self {
            core,
            connector,
            observers,
            clock,
            abort_connections: Arc::new(Semaphore::new(MAX_ABORT_CONNECTIONS)),
            report_connections: Arc::new(Semaphore::new(MAX_REPORT_CONNECTIONS)),
        })
    }

    /// `caught_up_at` says when the busiest relay thread last had time to spare.
    pub async fn run(self: Arc<Self>, jobs: Jobs, caught_up_at: impl Fn() -> Moment) {
        loop {
            self.core.stalls().note_relay_caught_up(caught_up_at());
            let mut skipped = Vec::new();
            for found in self.core.stragglers().sweep(self.clock.now()) {
                match found {
                    SweepEvent::Candidate(task) => {
                        jobs.spawn("an abort", Arc::clone(&self).abort(task));
                    }
                    SweepEvent::Skipped(straggler) => skipped.push(straggler),
                    SweepEvent::Report(event) => self.emit(event),
                }
            }
            let share = skipped.len().div_ceil(MAX_REPORT_CONNECTIONS);
            while !skipped.is_empty() {
                let some = skipped.split_off(skipped.len().saturating_sub(share));
                jobs.spawn(
                    "reporting stragglers",
                    Arc::clone(&self).report_skipped(some),
                );
            }
            sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn abort(self: Arc<Self>, task: AbortTask) {
        let mut coordinator = self.coordinator(&task.candidate().id, &self.abort_connections);
        task.run(&mut coordinator, |event| self.emit(event)).await;
    }

    async fn report_skipped(self: Arc<Self>, stragglers: Vec<SkippedStraggler>) {
        let deadline = Instant::now() + REPORT_TIMEOUT;
        for straggler in stragglers {
            let mut description = None;
            if !self.observers.health.is_locked_out() && Instant::now() < deadline {
                let mut coordinator =
                    self.coordinator(&straggler.candidate.id, &self.report_connections);
                let described =
                    timeout_at(deadline, reconnect_and_describe(&mut coordinator)).await;
                description = described.ok().and_then(Result::ok);
            }
            if let Some(event) = straggler.into_event(description) {
                self.emit(event);
            }
            // The sweep shares this thread, and must not seem to have stalled.
            consume_budget().await;
        }
    }

    fn emit(&self, event: Event) {
        self.observers.handle(&event, self.clock.now());
    }

    fn coordinator(&self, id: &TransactionalId, connections: &Arc<Semaphore>) -> CoordinatorClient {
        CoordinatorClient::new(
            Arc::clone(&self.connector),
            id.clone(),
            self.clock,
            Arc::clone(connections),
        )
    }
}
