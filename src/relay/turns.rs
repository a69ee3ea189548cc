//! Keeps a burst of new or bulky connections from delaying the regular ones on the same thread.
//!
//! A runtime serves its tasks in the order of their events, so one small request would wait behind thousands of
//! handshakes or large writes. A connection that has often moved little is regular, and runs at once. The others queue
//! here, and the thread looks at its sockets again after every few of them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use tokio::task::yield_now;

/// How many queued connections run between two looks at the sockets. If more regular ones than this have run, as many
/// queued ones do, so that neither kind starves the other.
const LEAST_BATCH: usize = 4;
/// A connection earns a credit in each turn in which it moves bytes, and pays one for this many of them.
const BYTES_PER_CREDIT: usize = 32 * 1024;
/// A start takes far more CPU than its bytes suggest. It costs more than its request and its response earn.
const CREDITS_PER_START: u8 = 4;
/// This is more than a client earns by connecting, logging in and starting a producer.
const REGULAR_FROM: u8 = 16;
const MAX_CREDIT: u8 = 32;

thread_local! {
    static QUEUE: RefCell<Queue> = const { RefCell::new(Queue::new()) };
}

/// One thread's queue. It has at most one entry for each of the thread's tasks.
struct Queue {
    waiting: VecDeque<Waker>,
    /// How many have left the queue in all.
    released: u64,
    /// How many tasks of each kind have run at once since the thread last looked at its sockets.
    regular_turns: usize,
    other_turns: usize,
}

impl Queue {
    const fn new() -> Self {
        Self {
            waiting: VecDeque::new(),
            released: 0,
            regular_turns: 0,
            other_turns: 0,
        }
    }

    /// Returns false once the queue is empty.
    fn release_batch(&mut self) -> bool {
        let count = self.regular_turns.max(LEAST_BATCH).min(self.waiting.len());
        self.waiting.drain(..count).for_each(Waker::wake);
        self.released += count as u64;
        (self.regular_turns, self.other_turns) = (0, count);
        !self.waiting.is_empty()
    }
}

/// Runs each time that a relay thread has waited for its sockets.
pub(super) fn note_wait() {
    QUEUE.with_borrow_mut(|queue| (queue.regular_turns, queue.other_turns) = (0, 0));
}

/// Waits behind every connection that is ready to run on this thread.
pub(super) async fn wait_for_backlog() {
    yield_now().await;
    let mut turns = Turns::default();
    poll_fn(|cx| turns.poll_next(cx)).await;
}

/// One task's standing. The task must stay on its thread.
#[derive(Default)]
pub(super) struct Turns {
    credit: u8,
    /// The task may run once this many have left the queue.
    place: u64,
    is_queued: bool,
}

impl Turns {
    /// Is ready when the task may do its work. Call it each time that the task is polled.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        QUEUE.with_borrow_mut(|queue| {
            if self.is_queued {
                self.is_queued = queue.released < self.place;
            } else if self.credit >= REGULAR_FROM {
                queue.regular_turns += 1;
            } else if queue.waiting.is_empty() && queue.other_turns < LEAST_BATCH {
                queue.other_turns += 1;
            } else {
                if queue.waiting.is_empty() {
                    tokio::spawn(release_all());
                }
                queue.waiting.push_back(cx.waker().clone());
                self.place = queue.released + queue.waiting.len() as u64;
                self.is_queued = true;
            }
        });
        match self.is_queued {
            true => Poll::Pending,
            false => Poll::Ready(()),
        }
    }

    pub fn note_moved(&mut self, bytes: usize) {
        let cost = u8::try_from(bytes / BYTES_PER_CREDIT).unwrap_or(u8::MAX);
        let earned = (self.credit + u8::from(bytes > 0)).min(MAX_CREDIT);
        self.credit = earned.saturating_sub(cost);
    }

    pub fn note_starts(&mut self, count: u8) {
        self.credit = (self.credit).saturating_sub(count.saturating_mul(CREDITS_PER_START));
    }
}

async fn release_all() {
    loop {
        // The runtime looks at its sockets before it runs a task that has yielded.
        yield_now().await;
        if !QUEUE.with_borrow_mut(Queue::release_batch) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use tokio::task::JoinSet;

    use super::*;

    fn after(turns: &[usize]) -> Turns {
        let mut standing = Turns::default();
        turns.iter().for_each(|bytes| standing.note_moved(*bytes));
        standing
    }

    /// Each task takes this many turns. Gives the tasks' numbers in the order of their turns.
    async fn order_of(tasks: impl Iterator<Item = (Turns, usize)>) -> Vec<usize> {
        let (order, mut running) = (Arc::new(Mutex::new(Vec::new())), JoinSet::new());
        for (number, (mut turns, count)) in tasks.enumerate() {
            let order = Arc::clone(&order);
            running.spawn(async move {
                for _ in 0..count {
                    poll_fn(|cx| turns.poll_next(cx)).await;
                    order.lock().push(number);
                    yield_now().await;
                }
            });
        }
        running.join_all().await;
        order.lock().clone()
    }

    #[test]
    fn only_many_small_turns_make_a_connection_regular() {
        let is_regular = |turns: &[usize]| after(turns).credit >= REGULAR_FROM;

        assert!(is_regular(&[200, 200, 200, 64 << 10].repeat(10)));
        assert!(!is_regular(&[200; 10]));
        assert!(!is_regular(&[0; 100]));
        assert!(!is_regular(&[1 << 20, 50].repeat(50)));
    }

    #[test]
    fn a_connection_that_only_starts_producers_stops_being_regular() {
        let mut turns = after(&[200; 100]);
        for _ in 0..10 {
            turns.note_moved(80);
            turns.note_starts(1);
            turns.note_moved(30);
        }
        assert!(turns.credit < REGULAR_FROM);
    }

    #[tokio::test]
    async fn a_regular_connection_passes_a_burst_whose_own_order_is_kept() {
        let burst = (0..50).map(|_| (Turns::default(), 1));

        let mut order = order_of(burst.chain([(after(&[200; 20]), 1)])).await;

        assert_eq!(order.remove(LEAST_BATCH), 50);
        assert_eq!(order, Vec::from_iter(0..50));
    }

    #[tokio::test]
    async fn busy_regular_connections_leave_the_others_half_of_the_turns() {
        let regular = (0..20).map(|_| (after(&[200; 20]), 100));
        let others = (0..40).map(|_| (Turns::default(), 100));

        let order = order_of(regular.chain(others)).await;

        let share = order[..2_000]
            .iter()
            .filter(|number| **number >= 20)
            .count();
        assert!((800..1_200).contains(&share), "{share}");
    }

    #[tokio::test]
    async fn the_probe_of_a_thread_waits_for_the_whole_queue() {
        let burst = tokio::spawn(order_of((0..500).map(|_| (Turns::default(), 1))));
        yield_now().await;

        tokio::spawn(wait_for_backlog()).await.unwrap();

        assert_eq!(QUEUE.with_borrow(|queue| queue.waiting.len()), 0);
        assert_eq!(burst.await.unwrap().len(), 500);
    }
}
