//! Fake time, and the tasks that sleep in it. One task runs at a time, so a seed decides
//! everything.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fencepost_core::base::Moment;
use slab::Slab;

type Task = Pin<Box<dyn Future<Output = ()>>>;

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A clock and an executor. The clock jumps to the next moment at which a task wakes.
#[derive(Default)]
pub struct Time {
    now: Cell<Moment>,
    /// When the task that has just yielded asked to wake. It is `None` if that task waits for a
    /// condition.
    wake_at: Cell<Option<Moment>>,
    /// Tasks that wake at the same moment run in the order in which they were queued.
    next_ticket: Cell<u64>,
    /// Each sleeper's moment and ticket, and its place in `sleepers`.
    queue: RefCell<BinaryHeap<Reverse<(Moment, u64, usize)>>>,
    sleepers: RefCell<Slab<Task>>,
    waiting: RefCell<Vec<Task>>,
}

impl Time {
    pub fn now(&self) -> Moment {
        self.now.get()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.spawn_at(self.now(), task);
    }

    pub fn spawn_at(&self, at: Moment, task: impl Future<Output = ()> + 'static) {
        self.enqueue(at, Box::pin(task));
    }

    pub async fn sleep(&self, duration: Duration) {
        self.sleep_until(self.now() + duration).await;
    }

    pub async fn sleep_until(&self, until: Moment) {
        let mut until = Some(until.max(self.now()));
        poll_fn(|_| match until.take() {
            Some(until) => {
                self.wake_at.set(Some(until));
                Poll::Pending
            }
            None => Poll::Ready(()),
        })
        .await;
    }

    /// Waits until `condition` holds. It is tested now, and after each [`Time::wake_waiters`].
    pub async fn wait_for(&self, condition: impl Fn() -> bool) {
        poll_fn(|_| match condition() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
    }

    pub fn wake_waiters(&self) {
        for task in self.waiting.take() {
            self.enqueue(self.now(), task);
        }
    }

    /// Runs the tasks until `end`, and then drops those that are left.
    pub fn run_until(&self, end: Moment) {
        let mut context = Context::from_waker(Waker::noop());
        let next = || self.queue.borrow_mut().pop().map(|Reverse(first)| first);
        while let Some((at, _, place)) = next().filter(|(at, ..)| *at < end) {
            let mut task = self.sleepers.borrow_mut().remove(place);
            self.now.set(at);
            if task.as_mut().poll(&mut context).is_pending() {
                match self.wake_at.take() {
                    Some(at) => self.enqueue(at, task),
                    None => self.waiting.borrow_mut().push(task),
                }
            }
        }
        self.sleepers.take();
        self.waiting.take();
    }

    fn enqueue(&self, at: Moment, task: Task) {
        let ticket = self.next_ticket.replace(self.next_ticket.get() + 1);
        let place = self.sleepers.borrow_mut().insert(task);
        self.queue.borrow_mut().push(Reverse((at, ticket, place)));
    }
}

/// A point that numbered tasks pass in order, starting with number 0.
#[derive(Default)]
pub struct Turnstile {
    next: Cell<i32>,
}

impl Turnstile {
    /// Waits until all the numbers before `number` have passed.
    pub async fn wait(&self, time: &Time, number: i32) {
        time.wait_for(|| self.next.get() >= number).await;
    }

    pub fn pass(&self, time: &Time) {
        self.next.update(|number| number + 1);
        time.wake_waiters();
    }
}

/// One proxy's own clock. It reads [`Moment::LAUNCH`] at that proxy's start, and may drift.
#[derive(Clone, Copy)]
pub struct Clock {
    pub started_at: Moment,
    /// How far the clock moves in a million of the world's nanoseconds.
    pub rate: u64,
}

impl Clock {
    pub const TRUE_RATE: u64 = 1_000_000;

    pub fn read(self, now: Moment) -> Moment {
        let nanos = now.since(self.started_at).as_nanos() as u64;
        Moment::LAUNCH + Duration::from_nanos(nanos * self.rate / Self::TRUE_RATE)
    }

    /// The world's time at which the clock first shows `reading`.
    pub fn time_of(self, reading: Moment) -> Moment {
        let nanos = reading.since(Moment::LAUNCH).as_nanos() as u64;
        self.started_at + Duration::from_nanos((nanos * Self::TRUE_RATE).div_ceil(self.rate))
    }
}
