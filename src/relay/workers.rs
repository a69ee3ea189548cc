//! The threads that relay. Each has a runtime of its own, and keeps a connection for the
//! connection's whole life.
//!
//! A shared runtime lets one thread at a time wait for sockets, and moves connections between
//! cores. With a hundred busy connections, that cost about a tenth of the throughput.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, thread};

use fencepost_core::base::Moment;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};

use super::{batching, turns};
use crate::clock::Clock;

/// How often each thread is probed. It is well under the delay that the core treats as a stall of
/// the proxy.
const PROBE_INTERVAL: Duration = Duration::from_millis(200);

pub struct Workers {
    workers: Vec<Worker>,
    clock: Clock,
    assigned: AtomicUsize,
    shuffle: RandomState,
}

struct Worker {
    handle: Handle,
    probe: Arc<Mutex<Probe>>,
}

/// The state of a tiny task that shows whether a worker keeps up with its connections.
struct Probe {
    last_ran_at: Moment,
    /// A probe has been spawned, and the worker has not run it yet.
    is_queued: bool,
}

impl Workers {
    /// Starts the threads, which run until the process ends.
    pub fn start(count: NonZeroUsize, clock: Clock) -> io::Result<Arc<Self>> {
        let workers = (0..count.get()).map(|_| Worker::start(clock));
        Ok(Arc::new(Self {
            workers: workers.collect::<io::Result<_>>()?,
            clock,
            assigned: AtomicUsize::new(0),
            shuffle: RandomState::new(),
        }))
    }

    /// Gives a task to the next thread. Each round of turns starts at a random thread, because
    /// clients open their connections in a pattern that could otherwise put all the busy ones on
    /// one thread.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let (turn, count) = (
            self.assigned.fetch_add(1, Ordering::Relaxed),
            self.workers.len(),
        );
        let first = self.shuffle.hash_one(turn / count) as usize % count;
        self.workers[(first + turn % count) % count]
            .handle
            .spawn(task);
    }

    /// Returns when the thread that is furthest behind last had time to spare.
    ///
    /// Call this several times a second, since the call is what sends the probes. A timer on each
    /// thread would add a cost to every wait for sockets.
    pub fn caught_up_at(&self) -> Moment {
        let ticks = self.workers.iter().map(|worker| worker.tick(self.clock));
        ticks.min().unwrap_or_default()
    }
}

impl Worker {
    fn start(clock: Clock) -> io::Result<Self> {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .on_thread_park(batching::pause_if_due)
            .on_thread_unpark(turns::note_wait)
            .build()?;
        let handle = runtime.handle().clone();
        let probe = Arc::new(Mutex::new(Probe {
            last_ran_at: clock.now(),
            is_queued: false,
        }));
        let thread = thread::Builder::new().name("relay".to_owned());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(Self { handle, probe })
    }

    fn tick(&self, clock: Clock) -> Moment {
        let mut probe = self.probe.lock();
        let last = probe.last_ran_at;
        if !probe.is_queued && clock.now().since(last) >= PROBE_INTERVAL {
            probe.is_queued = true;
            drop(probe);
            let probe = Arc::clone(&self.probe);
            self.handle.spawn(async move {
                turns::wait_for_backlog().await;
                *probe.lock() = Probe {
                    last_ran_at: clock.now(),
                    is_queued: false,
                };
            });
        }
        last
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use testbed::wait_until;

    use super::*;

    #[test]
    fn one_thread_that_is_stuck_holds_back_the_time_until_it_goes_on() {
        let clock = Clock::start();
        let workers = Workers::start(NonZeroUsize::new(2).unwrap(), clock).unwrap();
        let ((release, released), (stuck, is_stuck)) = (mpsc::channel::<()>(), mpsc::channel());
        workers.spawn(async move {
            stuck.send(clock.now()).unwrap();
            let _ = released.recv();
        });
        let stuck_at = is_stuck.recv().unwrap();

        let ticks = || workers.workers.iter().map(|worker| worker.tick(clock));
        wait_until("the other to tick", || {
            ticks().any(|at| at > stuck_at + PROBE_INTERVAL)
        });
        assert!(workers.caught_up_at() <= stuck_at);

        drop(release);
        wait_until("it to catch up", || workers.caught_up_at() > stuck_at);
    }
}
