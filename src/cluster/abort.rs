//! Takes a suspect through the steps of an abort. docs/aborting.md gives the reason for each.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{sleep, timeout};

use super::{ClientError, Connector};
use crate::clock::Clock;
use crate::hygiene::{Description, Finding, Ledger, Obstacle, Resolution, Suspect};
use crate::policy::Mode;
use crate::report::{Ending, Reporter};

const SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// How many suspects may have a connection to their coordinator at once.
const MAX_CONNECTIONS: usize = 32;
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const SETTLE_INTERVAL: Duration = Duration::from_millis(25);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Aborter {
    ledger: Arc<Ledger>,
    connector: Arc<Connector>,
    reporter: Arc<Reporter>,
    clock: Clock,
    connections: Semaphore,
}

/// Why no abort was sent.
enum Stop {
    Obstacle(Obstacle),
    Trouble(ClientError),
}

impl From<ClientError> for Stop {
    fn from(error: ClientError) -> Self {
        Self::Trouble(error)
    }
}

impl From<Obstacle> for Stop {
    fn from(obstacle: Obstacle) -> Self {
        Self::Obstacle(obstacle)
    }
}

impl Aborter {
    pub fn new(
        ledger: Arc<Ledger>,
        connector: Arc<Connector>,
        reporter: Arc<Reporter>,
        clock: Clock,
    ) -> Arc<Self> {
        Arc::new(Self {
            ledger,
            connector,
            reporter,
            clock,
            connections: Semaphore::new(MAX_CONNECTIONS),
        })
    }

    pub async fn run(self: Arc<Self>) {
        loop {
            for finding in self.ledger.sweep(self.clock.now()) {
                match finding {
                    Finding::Suspect(suspect) => {
                        drop(tokio::spawn(Arc::clone(&self).pursue(suspect)))
                    }
                    Finding::Spared(suspect, doubt) => self.reporter.spared(&suspect, doubt),
                }
            }
            sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn pursue(self: Arc<Self>, suspect: Suspect) {
        let attempt = self.attempt(&suspect).await;
        self.ledger.end_abort(&suspect);
        let resolution = match attempt {
            Ok(ending) => {
                self.reporter.abort(&suspect, &ending);
                match ending {
                    Ending::Aborted { .. } | Ending::Overtaken { .. } => Resolution::Ended,
                    _ => Resolution::Left,
                }
            }
            Err(Stop::Obstacle(obstacle)) => {
                self.reporter.abort_stopped(&suspect, obstacle);
                match obstacle {
                    Obstacle::EvidenceGone => Resolution::Dropped,
                    Obstacle::NotOngoing => Resolution::Ended,
                    // Another transaction shows a producer at work where the proxy cannot see it.
                    Obstacle::AnotherTransaction
                    | Obstacle::TwoPhase
                    | Obstacle::TooManyAborts(_) => Resolution::Left,
                }
            }
            Err(Stop::Trouble(error))
                if error.is_denial() || matches!(error, ClientError::Unsupported(..)) =>
            {
                let (cause, denied) = (error.to_string(), error.is_denial());
                self.reporter
                    .abort(&suspect, &Ending::Failed { cause, denied });
                Resolution::Left
            }
            // The producer may be having the same trouble, so its clock starts again afterwards.
            Err(Stop::Trouble(error)) => {
                self.reporter.abort_postponed(&suspect, &error);
                self.await_coordinator(&suspect).await;
                Resolution::Dropped
            }
        };
        self.ledger.resolve(&suspect, resolution, self.clock.now());
    }

    async fn attempt(&self, suspect: &Suspect) -> Result<Ending, Stop> {
        let (ledger, clock) = (&self.ledger, self.clock);
        let first = self.describe_afresh(suspect).await?;
        suspect.check(&first)?;
        while clock.now() < suspect.due() {
            ledger.evidence_stands(suspect, clock.now())?;
            sleep(suspect.due().since(clock.now()).min(SWEEP_INTERVAL)).await;
        }

        let _turn = self.turn().await;
        let mut coordinator = self.connector.coordinator(&suspect.id).await?;
        let enforcing = suspect.terms.mode == Mode::Enforce;
        if enforcing {
            ledger.begin_abort(suspect, clock.now())?;
        }
        let second = coordinator.describe(&suspect.id).await?;
        ledger.confirm(suspect, [&first, &second], clock.now())?;
        if !enforcing {
            return Ok(Ending::Observed);
        }
        ledger.allow_abort(clock.now())?;
        let method = coordinator.abort_method().name();
        let sent = coordinator.abort(&suspect.id, suspect.producer, second.timeout_ms);
        let sent = sent.await;
        Ok(self.settle(suspect, &second, method, sent).await)
    }

    /// Describes until the transaction has ended, one way or the other. The abort is not sent again.
    async fn settle(
        &self,
        suspect: &Suspect,
        before: &Description,
        method: &'static str,
        sent: Result<(), ClientError>,
    ) -> Ending {
        // Without an answer the abort may yet arrive, so successors wait out the whole timeout.
        let rejected = matches!(
            sent,
            Err(ClientError::Broker(..) | ClientError::Unsupported(..))
        );
        let mut last = before.clone();
        let watching = async {
            loop {
                let described = async {
                    self.connector
                        .coordinator(&suspect.id)
                        .await?
                        .describe(&suspect.id)
                        .await
                };
                if let Ok(description) = described.await {
                    last = description;
                    let pending = last.state.starts_with("Prepare") || last == *before && !rejected;
                    if !pending {
                        return;
                    }
                }
                sleep(SETTLE_INTERVAL).await;
            }
        };
        let _ = timeout(SETTLE_TIMEOUT, watching).await;
        match last.state.as_str() {
            // Once prepared, the coordinator finishes it whatever happens.
            "CompleteAbort" | "PrepareAbort" if !rejected => Ending::Aborted {
                method,
                state: last.state,
            },
            _ if last == *before => Ending::Failed {
                denied: sent.as_ref().is_err_and(ClientError::is_denial),
                cause: match sent {
                    Ok(()) => format!("{method} was sent, and the coordinator did not act on it"),
                    Err(error) => format!("{method} was sent: {error}"),
                },
            },
            _ => Ending::Overtaken { state: last.state },
        }
    }

    async fn await_coordinator(&self, suspect: &Suspect) {
        loop {
            sleep(RETRY_INTERVAL).await;
            let moot = self.ledger.evidence_stands(suspect, self.clock.now());
            if moot.is_err() || self.describe_afresh(suspect).await.is_ok() {
                return;
            }
        }
    }

    async fn describe_afresh(&self, suspect: &Suspect) -> Result<Description, ClientError> {
        let _turn = self.turn().await;
        self.connector
            .coordinator(&suspect.id)
            .await?
            .describe(&suspect.id)
            .await
    }

    async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.connections.acquire().await.ok()
    }
}
