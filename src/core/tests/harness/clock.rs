//! Fake time.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use crate::base::Moment;

/// Clones show the same time.
#[derive(Clone)]
pub struct Clock(Rc<Cell<Moment>>);

impl Clock {
    pub fn at_launch() -> Self {
        Self(Rc::new(Cell::new(Moment::LAUNCH)))
    }

    pub fn now(&self) -> Moment {
        self.0.get()
    }

    pub fn advance(&self, duration: Duration) {
        self.0.set(self.now() + duration);
    }

    /// This needs no waker, because the proxy polls every task at each tick.
    pub async fn sleep_until(&self, until: Moment) {
        poll_fn(|_| match self.now() >= until {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
    }
}
