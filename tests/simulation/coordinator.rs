//! An abort task's connection to the model broker. The referee is shown each abort that is sent on
//! it.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;

use fencepost_core::abort::{
    AbortCandidate, AbortMethod, AbortResponse, Coordinator, CoordinatorError,
    CoordinatorErrorKind, Description, PartitionTransaction, Routes,
};
use fencepost_core::base::{Moment, Producer, RequestOutcome};
use fencepost_core::policy::Trigger;

use crate::broker::{AppTxn, Request};
use crate::client::To;
use crate::proxy::Proxy;
use crate::schedule::run_challenger;
use crate::time::ms;
use crate::world::{PlantedFault, World};

pub struct ModelCoordinator {
    world: Rc<World>,
    proxy: Rc<Proxy>,
    /// The trigger that the task acts on.
    trigger: Trigger,
    epoch: i16,
    /// When the abort may be sent, by the proxy's clock.
    due: Moment,
    /// When the trigger was last really met, if it has been since then.
    met_at: Cell<Option<Moment>>,
    /// How many descriptions the task has been given.
    descriptions: u32,
    first_description: Option<Description>,
    /// When the last description was asked for, unless an abort has been sent since.
    described_at: Option<Moment>,
}

fn error(kind: CoordinatorErrorKind) -> CoordinatorError {
    let cause = String::new();
    CoordinatorError { kind, cause }
}

impl ModelCoordinator {
    pub fn new(proxy: Rc<Proxy>, candidate: &AbortCandidate) -> Self {
        Self {
            world: Rc::clone(&proxy.world),
            proxy,
            trigger: candidate.terms.trigger,
            due: candidate.due(),
            epoch: candidate.producer.epoch.0,
            met_at: Cell::new(None),
            descriptions: 0,
            first_description: None,
            described_at: None,
        }
    }

    /// Waits while the proxy is frozen. A task of a killed proxy never goes on.
    async fn resume(&self) {
        if !self.proxy.wait_until_running().await {
            pending::<()>().await;
        }
        let referee = self.world.referee();
        if self.now() >= self.due && referee.is_met(self.trigger, self.epoch, &self.proxy) {
            self.met_at.set(Some(self.world.now()));
        }
    }

    /// Makes one request. `at_broker` gives `None` for a response with an error.
    async fn call<T>(&self, at_broker: impl FnOnce() -> Option<T>) -> Result<T, CoordinatorError> {
        let response = self.proxy.ask_cluster(at_broker).await;
        self.resume().await;
        response
            .ok_or(error(CoordinatorErrorKind::Unanswered))?
            .ok_or(error(CoordinatorErrorKind::Rejected))
    }

    /// On a bad network, the request may reach the broker after the proxy has given up on it.
    async fn send_abort(
        &mut self,
        request: Request,
        target: Option<AppTxn>,
    ) -> Result<AbortResponse, CoordinatorError> {
        let (world, proxy) = (Rc::clone(&self.world), Rc::clone(&self.proxy));
        let described_at = self.described_at.take().unwrap_or(world.now());
        let deliver = move || {
            world
                .referee()
                .deliver_abort(request, target, described_at, &proxy)
        };
        if self.world.percent(4) {
            let (world, delay) = (&self.world, self.world.millis(100..1_000));
            world
                .referee()
                .note_trouble("a successor that races an abort", world.now() + delay);
            world.time.spawn(run_challenger(Rc::clone(world)));
            world.time.sleep(delay).await;
        }
        if self.world.percent(self.world.network_faults_per_mille / 2) {
            let (world, delay) = (Rc::clone(&self.world), self.world.millis(0..5_000));
            world
                .referee()
                .note_trouble("an abort that arrives late", world.now() + delay);
            self.world.time.spawn(async move {
                world.time.sleep(delay).await;
                deliver();
            });
            return Err(error(CoordinatorErrorKind::Unanswered));
        }
        self.call(|| match deliver() {
            RequestOutcome::Accepted(_) => Some(AbortResponse::Accepted),
            RequestOutcome::Busy => Some(AbortResponse::ConcurrentTransactions),
            _ => None,
        })
        .await
    }
}

impl Coordinator for ModelCoordinator {
    fn now(&self) -> Moment {
        self.proxy.now()
    }

    async fn sleep_until(&mut self, until: Moment) {
        self.world
            .time
            .sleep_until(self.proxy.clock.time_of(until))
            .await;
        self.resume().await;
    }

    async fn connect(&mut self) -> Result<Option<AbortMethod>, CoordinatorError> {
        let level = self.call(|| Some(self.world.transaction_version)).await?;
        Ok(Some(AbortMethod::at(level)))
    }

    async fn writes_beyond(
        &mut self,
        routes: &Routes,
        _: &Description,
    ) -> Result<Vec<PartitionTransaction>, CoordinatorError> {
        if routes
            .records
            .iter()
            .any(|node| Some(*node) == To::Leader.node())
        {
            return Ok(Vec::new());
        }
        let world = &self.world;
        let writes = || Vec::from_iter(world.broker.borrow().describe_producer());
        self.call(|| world.may_ask_leaders.then(writes)).await
    }

    async fn describe(&mut self) -> Result<Description, CoordinatorError> {
        self.described_at = Some(self.world.now());
        let repeats_first =
            self.descriptions == 1 && self.world.has(PlantedFault::SkipTheSecondDescribe);
        let description = match &self.first_description {
            Some(first) if repeats_first => first.clone(),
            _ => self.call(|| self.world.describe()).await?,
        };
        self.descriptions += 1;
        self.first_description
            .get_or_insert_with(|| description.clone());
        Ok(description)
    }

    async fn abort(
        &mut self,
        method: AbortMethod,
        producer: Producer,
        timeout_ms: i32,
    ) -> Result<AbortResponse, CoordinatorError> {
        let (world, epoch) = (Rc::clone(&self.world), producer.epoch.0);
        let target =
            world
                .referee()
                .check_evidence(self.trigger, epoch, &self.proxy, self.met_at.get());
        let end_txn = |bumps_epoch| Request::EndTxn {
            epoch,
            commit: None,
            bumps_epoch,
        };
        let request = match method {
            _ if world.has(PlantedFault::AbortWithEndTxnV3) => end_txn(false),
            AbortMethod::EndTxnV5 => end_txn(true),
            AbortMethod::InitProducerId => Request::InitProducerId {
                epoch: Some(epoch),
                timeout_ms,
            },
        };
        let mut response = self.send_abort(request, target).await;
        if world.has(PlantedFault::SendTheAbortAgain)
            && response == Ok(AbortResponse::ConcurrentTransactions)
        {
            self.sleep_until(self.now() + ms(1_000)).await;
            response = self.send_abort(request, target).await;
        }
        if response.is_err() {
            world.referee().note_failed_abort(target);
        }
        response
    }
}
