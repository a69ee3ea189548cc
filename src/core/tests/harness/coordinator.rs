//! A transaction coordinator that follows the requests which the brokers accept.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use super::clock::Clock;
use crate::abort::{
    AbortMethod, AbortResponse, Coordinator, CoordinatorError, CoordinatorErrorKind, Description,
    PartitionTransaction, Routes,
};
use crate::base::{Moment, Partition, Producer, RequestOutcome, TransactionalId, TxnOperation};

/// Clones stand for the same coordinator.
#[derive(Clone)]
pub struct FakeCoordinator {
    state: Rc<RefCell<State>>,
    clock: Clock,
}

#[derive(Default)]
struct State {
    ids: HashMap<TransactionalId, Description>,
    failure: Option<CoordinatorErrorKind>,
    latency: Duration,
    /// The leaders do not say what a producer has written.
    hides_writes: bool,
    /// What they have of writes that no open connection of the proxy explains.
    writes: Vec<PartitionTransaction>,
}

impl FakeCoordinator {
    pub(super) fn new(clock: Clock) -> Self {
        let state = Rc::default();
        Self { state, clock }
    }

    /// Changes what the coordinator says of an id.
    pub fn edit(&self, id: &str, edit: impl FnOnce(&mut Description)) {
        edit(self.state.borrow_mut().ids.entry(id.into()).or_default());
    }

    /// Gives an id this state and this producer, as requests that bypass the proxy would.
    pub fn set_state(&self, id: &str, state: &str, producer: Option<Producer>) {
        self.edit(id, |description| {
            (description.state, description.producer) = (state.to_owned(), producer);
        });
    }

    /// Makes each of the proxy's requests fail in this way, until [`FakeCoordinator::recover`].
    pub fn fail_with(&self, kind: CoordinatorErrorKind) {
        self.state.borrow_mut().failure = Some(kind);
    }

    pub fn hide_writes(&self) {
        self.state.borrow_mut().hides_writes = true;
    }

    pub fn show_write(&self, producer: Producer) {
        self.state.borrow_mut().writes.push(PartitionTransaction {
            partition: Partition {
                topic: "events".into(),
                index: 0,
            },
            producer,
            start_offset: 0,
            last_sequence: 0,
            last_timestamp_ms: 0,
            coordinator_epoch: 0,
        });
    }

    pub fn recover(&self) {
        self.state.borrow_mut().failure = None;
    }

    /// Delays the response to each request of an abort. The request itself takes effect at once.
    pub fn set_latency(&self, latency: Duration) {
        self.state.borrow_mut().latency = latency;
    }

    pub(super) fn describe(&self, id: &TransactionalId) -> Result<Description, CoordinatorError> {
        self.check_failure()?;
        Ok(self.state.borrow().ids.get(id).cloned().unwrap_or_default())
    }

    pub(super) fn note_init(&self, id: &str, outcome: RequestOutcome) {
        if let RequestOutcome::Accepted(producer @ Some(_)) = outcome {
            self.set_state(id, "Empty", producer);
        }
    }

    /// A write that has failed is taken to have reached the coordinator.
    pub(super) fn note_txn_request(
        &self,
        id: &str,
        producer: Producer,
        operation: TxnOperation,
        outcome: RequestOutcome,
    ) {
        match (operation, outcome) {
            (TxnOperation::End { commit }, RequestOutcome::Accepted(next)) => {
                let state = match commit {
                    true => "CompleteCommit",
                    false => "CompleteAbort",
                };
                self.set_state(id, state, next.or(Some(producer)));
            }
            (TxnOperation::End { .. }, _) => {}
            (_, RequestOutcome::Accepted(_) | RequestOutcome::Failed) => {
                self.edit(id, |description| {
                    description.start_time_ms += i64::from(!description.is_ongoing());
                    description.timeout_ms = 900_000;
                });
                self.set_state(id, Description::ONGOING, Some(producer));
            }
            _ => {}
        }
    }

    pub(super) fn connect(&self, id: &TransactionalId) -> CoordinatorConnection {
        CoordinatorConnection {
            coordinator: self.clone(),
            id: id.clone(),
        }
    }

    fn check_failure(&self) -> Result<(), CoordinatorError> {
        let Some(kind) = self.state.borrow().failure else {
            return Ok(());
        };
        let cause = "the test has made the coordinator fail".to_owned();
        Err(CoordinatorError { kind, cause })
    }

    async fn respond<T>(&self, response: T) -> T {
        let arrives_at = self.clock.now() + self.state.borrow().latency;
        self.clock.sleep_until(arrives_at).await;
        response
    }
}

/// What the abort of one transactional id sees of the cluster.
pub(super) struct CoordinatorConnection {
    coordinator: FakeCoordinator,
    id: TransactionalId,
}

impl Coordinator for CoordinatorConnection {
    fn now(&self) -> Moment {
        self.coordinator.clock.now()
    }

    async fn sleep_until(&mut self, until: Moment) {
        self.coordinator.clock.sleep_until(until).await;
    }

    async fn connect(&mut self) -> Result<Option<AbortMethod>, CoordinatorError> {
        self.coordinator.check_failure()?;
        let method = Some(AbortMethod::EndTxnV5);
        self.coordinator.respond(Ok(method)).await
    }

    async fn writes_beyond(
        &mut self,
        _: &Routes,
        _: &Description,
    ) -> Result<Vec<PartitionTransaction>, CoordinatorError> {
        match self.coordinator.state.borrow().hides_writes {
            true => Err(CoordinatorError {
                kind: CoordinatorErrorKind::Rejected,
                cause: "the login lacks Read".into(),
            }),
            false => Ok(self.coordinator.state.borrow().writes.clone()),
        }
    }

    async fn describe(&mut self) -> Result<Description, CoordinatorError> {
        let description = self.coordinator.describe(&self.id);
        self.coordinator.respond(description).await
    }

    async fn abort(
        &mut self,
        _: AbortMethod,
        producer: Producer,
        _: i32,
    ) -> Result<AbortResponse, CoordinatorError> {
        self.coordinator.check_failure()?;
        let fenced = Producer::new(producer.id.0, producer.epoch.0 + 1);
        self.coordinator
            .set_state(self.id.as_str(), "CompleteAbort", fenced);
        self.coordinator.respond(Ok(AbortResponse::Accepted)).await
    }
}
