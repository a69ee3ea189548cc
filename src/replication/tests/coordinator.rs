//! A model of one id's coordinator, and the loop that runs abort tasks against it.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fencepost_core::abort::{
    AbortMethod, AbortOutcome, AbortResponse, Coordinator, CoordinatorError, Description,
    PartitionTransaction, Routes, SkipReason,
};
use fencepost_core::base::{Moment, Producer};
use fencepost_core::stragglers::AbortTask;

use super::World;

type Hook = Box<dyn FnMut(&mut World)>;

#[derive(Default)]
pub struct Cluster {
    pub epoch: i16,
    /// The epochs have run out once.
    pub has_new_id: bool,
    pub opened_at: Option<Duration>,
    /// When each abort was sent, and by which replica.
    pub aborts: Vec<(Duration, usize)>,
    /// The outcome of each abort task, in the order in which the tasks ended.
    pub outcomes: Vec<AbortOutcome>,
    /// The reasons for which the sweeps have left the transaction open.
    pub skips: Vec<SkipReason>,
    /// This is called as an abort arrives.
    pub on_abort: Option<fn(&mut World)>,
    /// This is called after each tick for which an abort task waits.
    pub meanwhile: Option<Hook>,
}

impl Cluster {
    pub fn describe(&self) -> Description {
        Description {
            state: self
                .opened_at
                .map_or("CompleteCommit", |_| "Ongoing")
                .into(),
            producer: Producer::new(7 + i64::from(self.has_new_id), self.epoch),
            start_time_ms: self.opened_at.unwrap_or_default().as_millis() as i64,
            timeout_ms: 900_000,
            partitions: Vec::new(),
        }
    }

    /// Ends any open transaction, and returns the new epoch.
    pub fn bump_epoch(&mut self) -> i16 {
        (self.epoch, self.opened_at) = (self.epoch + 1, None);
        self.epoch
    }
}

impl World {
    /// Runs the tasks side by side to their ends, each on the replica that is given with it.
    pub fn run_aborts(&mut self, tasks: impl IntoIterator<Item = (usize, AbortTask)>) {
        let world = &RefCell::new(self);
        let run = |(at, task): (usize, AbortTask)| {
            Box::pin(async move {
                let outcome = task.run(&mut CoordinatorLink { world, at }, drop).await;
                world.borrow_mut().cluster.outcomes.push(outcome);
            })
        };
        let mut running = Vec::from_iter(tasks.into_iter().map(run));
        let context = &mut Context::from_waker(Waker::noop());
        loop {
            running.retain_mut(|task| task.as_mut().poll(context).is_pending());
            if running.is_empty() {
                return;
            }
            let mut world = world.borrow_mut();
            world.tick();
            if let Some(mut meanwhile) = world.cluster.meanwhile.take() {
                meanwhile(&mut world);
                world.cluster.meanwhile = Some(meanwhile);
            }
        }
    }
}

/// The connection from the replica `at` to the coordinator.
struct CoordinatorLink<'a, 'w> {
    world: &'a RefCell<&'w mut World>,
    at: usize,
}

impl Coordinator for CoordinatorLink<'_, '_> {
    fn now(&self) -> Moment {
        self.world.borrow().now(self.at)
    }

    async fn sleep_until(&mut self, until: Moment) {
        poll_fn(|_| match self.now() < until {
            true => Poll::Pending,
            false => Poll::Ready(()),
        })
        .await;
    }

    async fn connect(&mut self) -> Result<Option<AbortMethod>, CoordinatorError> {
        Ok(Some(AbortMethod::EndTxnV5))
    }

    async fn writes_beyond(
        &mut self,
        _: &Routes,
        _: &Description,
    ) -> Result<Vec<PartitionTransaction>, CoordinatorError> {
        Ok(Vec::new())
    }

    async fn describe(&mut self) -> Result<Description, CoordinatorError> {
        Ok(self.world.borrow().cluster.describe())
    }

    async fn abort(
        &mut self,
        _: AbortMethod,
        _: Producer,
        _: i32,
    ) -> Result<AbortResponse, CoordinatorError> {
        let world = &mut **self.world.borrow_mut();
        world.cluster.aborts.push((world.time, self.at));
        if let Some(hook) = world.cluster.on_abort {
            hook(world);
        }
        world.cluster.bump_epoch();
        Ok(AbortResponse::Accepted)
    }
}
