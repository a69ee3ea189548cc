//! Fake time, and the tasks that sleep in it. One task runs at a time, so a seed decides everything.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fencepost_core::base::Moment;

type Task = Pin<Box<dyn Future<Output = ()>>>;

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[derive(Default)]
pub struct Time {
    now: Cell<Moment>,
    /// What the task that has just yielded asked for.
    wake_at: Cell<Moment>,
    turns: Cell<u64>,
    tasks: RefCell<BTreeMap<(Moment, u64), Task>>,
}

impl Time {
    pub fn now(&self) -> Moment {
        self.now.get()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.enqueue(self.now(), Box::pin(task));
    }

    pub async fn sleep(&self, duration: Duration) {
        self.sleep_until(self.now() + duration).await;
    }

    pub async fn sleep_until(&self, until: Moment) {
        let mut until = Some(until.max(self.now()));
        poll_fn(|_| match until.take() {
            Some(until) => {
                self.wake_at.set(until);
                Poll::Pending
            }
            None => Poll::Ready(()),
        })
        .await;
    }

    /// Then drops the tasks that are left.
    pub fn run_until(&self, end: Moment) {
        let mut context = Context::from_waker(Waker::noop());
        let next = || self.tasks.borrow_mut().pop_first();
        while let Some(((at, _), mut task)) = next().filter(|((at, _), _)| *at < end) {
            self.now.set(at);
            if task.as_mut().poll(&mut context).is_pending() {
                self.enqueue(self.wake_at.get(), task);
            }
        }
        self.tasks.take();
    }

    fn enqueue(&self, at: Moment, task: Task) {
        let turn = self.turns.replace(self.turns.get() + 1);
        self.tasks.borrow_mut().insert((at, turn), task);
    }
}
