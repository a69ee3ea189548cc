//! Every open client connection, so that their number is bounded and each can be asked to end.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use fencepost_core::base::Quota;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::config::Limits;

/// A few connections are no herd, and need not take the whole spread.
const LONGEST_GAP: Duration = Duration::from_millis(100);

pub struct ConnectionRegistry {
    /// This is `limits.max_connections`, or fewer if there are not enough files for that many.
    max_connections: usize,
    limits: Limits,
    seats: Mutex<Seats>,
    is_draining: AtomicBool,
    /// Cancelling this closes every listening port.
    closing: CancellationToken,
    /// Wakes `drain` when the last connection has ended.
    emptied: Notify,
}

#[derive(Default)]
struct Seats {
    issued: u64,
    /// Oldest first. `None` once it has been asked to end.
    open: BTreeMap<u64, Option<oneshot::Sender<()>>>,
    by_source: BTreeMap<IpAddr, (usize, Arc<Quota>)>,
}

/// Counts one connection for as long as it lives.
pub(super) struct Seat {
    registry: Arc<ConnectionRegistry>,
    number: u64,
    /// One for each connection, since waiting on a shared signal would take a lock at every poll.
    dismissal: oneshot::Receiver<()>,
    is_listening: bool,
}

impl Seat {
    /// For one task. After the first call it costs no cache miss, until the proxy stops.
    pub fn poll_dismissal(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.is_listening && !self.registry.is_draining.load(Ordering::SeqCst) {
            return Poll::Pending;
        }
        self.is_listening = true;
        // Out of budget, it would return without having left its waker.
        Pin::new(&mut unconstrained(&mut self.dismissal))
            .poll(cx)
            .map(drop)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let open = &mut self.registry.seats.lock().open;
        open.remove(&self.number);
        if open.is_empty() {
            self.registry.emptied.notify_one();
        }
    }
}

/// Counts one connection under its client's address, which a balancer tells only after a while.
pub(super) struct Origin {
    registry: Arc<ConnectionRegistry>,
    source: IpAddr,
    /// The source's half of the memory for whole responses with records, so that a frozen host leaves others some.
    pub whole_records: Arc<Quota>,
}

impl Drop for Origin {
    fn drop(&mut self) {
        let sources = &mut self.registry.seats.lock().by_source;
        if let Entry::Occupied(mut entry) = sources.entry(self.source) {
            entry.get_mut().0 -= 1;
            if entry.get().0 == 0 {
                entry.remove();
            }
        }
    }
}

impl ConnectionRegistry {
    pub(super) fn new(max_connections: usize, limits: Limits) -> Self {
        Self {
            max_connections,
            limits,
            seats: Mutex::default(),
            is_draining: AtomicBool::new(false),
            closing: CancellationToken::new(),
            emptied: Notify::new(),
        }
    }

    pub(super) fn max_connections(&self) -> usize {
        self.max_connections
    }

    /// Returns whether the proxy is stopping and has closed its ports.
    pub fn is_draining(&self) -> bool {
        self.closing.is_cancelled()
    }

    /// Returns a token that is cancelled when the ports are to close.
    pub(super) fn closing(&self) -> CancellationToken {
        self.closing.clone()
    }

    /// `None` if the source has `limits.max_connections_per_source`.
    pub(super) fn origin(self: &Arc<Self>, source: IpAddr) -> Option<Origin> {
        let seats = &mut *self.seats.lock();
        let first = || (0, Quota::new(self.limits.max_whole_response_bytes / 2));
        let (count, quota) = seats.by_source.entry(source).or_insert_with(first);
        (*count < self.limits.max_connections_per_source).then(|| {
            *count += 1;
            Origin {
                registry: Arc::clone(self),
                source,
                whole_records: Arc::clone(quota),
            }
        })
    }

    /// `None` if there is no room.
    pub(super) fn seat(self: &Arc<Self>) -> Option<Seat> {
        let seats = &mut *self.seats.lock();
        if seats.open.len() >= self.max_connections {
            return None;
        }
        let (sender, dismissal) = oneshot::channel();
        seats.issued += 1;
        // One that was accepted as the ports closed is asked at once, by dropping its sender.
        let sender = (!self.closing.is_cancelled()).then_some(sender);
        seats.open.insert(seats.issued, sender);

        Some(Seat {
            registry: Arc::clone(self),
            number: seats.issued,
            dismissal,
            is_listening: false,
        })
    }

    pub fn open_connections(&self) -> usize {
        self.seats.lock().open.len()
    }

    /// Closes the ports, asks the connections to end one by one over `spread`, and waits for them.
    pub async fn drain(&self, spread: Duration) {
        self.is_draining.store(true, Ordering::SeqCst);
        self.closing.cancel();
        let senders: Vec<_> = {
            let open = &mut self.seats.lock().open;
            open.values_mut().filter_map(Option::take).collect()
        };
        let gap = spread.div_f64(senders.len().max(1) as f64).min(LONGEST_GAP);
        let mut next = Instant::now();
        for sender in senders {
            if next > Instant::now() {
                sleep_until(next).await;
            }
            drop(sender);
            next += gap;
        }
        while self.open_connections() > 0 {
            self.emptied.notified().await;
        }
    }
}
