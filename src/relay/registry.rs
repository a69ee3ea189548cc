//! Tracks every open client connection, so that their number is bounded and each can be asked to
//! end.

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

/// The longest pause between closing two connections. A few connections cause no stampede, and need
/// not take the whole spread.
const LONGEST_GAP: Duration = Duration::from_millis(100);

pub struct ConnectionRegistry {
    /// This is `limits.max_connections`, or fewer if there are not enough files for that many.
    max_connections: usize,
    limits: Limits,
    connections: Mutex<Connections>,
    is_draining: AtomicBool,
    /// Cancelling this closes every listening port.
    closing: CancellationToken,
    /// Wakes `drain` when the last connection has ended.
    emptied: Notify,
}

#[derive(Default)]
struct Connections {
    last_number: u64,
    /// The connections, oldest first. Dropping a sender asks its connection to end.
    open: BTreeMap<u64, Option<oneshot::Sender<()>>>,
    by_source: BTreeMap<IpAddr, (usize, Arc<Quota>)>,
}

/// A connection's entry in the registry, which is removed when this is dropped.
pub(super) struct Registration {
    registry: Arc<ConnectionRegistry>,
    number: u64,
    /// Each connection has its own channel, since waiting on a shared signal would take a lock at
    /// every poll.
    drain_request: oneshot::Receiver<()>,
    is_listening: bool,
}

impl Registration {
    /// Is ready once the connection has been asked to end. Only one task may call it. After the
    /// first call it reads only one shared flag, until the proxy stops.
    pub fn poll_drain_request(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.is_listening && !self.registry.is_draining.load(Ordering::SeqCst) {
            return Poll::Pending;
        }
        self.is_listening = true;
        // If the task's cooperative budget were spent, the receiver would return without storing
        // the waker.
        Pin::new(&mut unconstrained(&mut self.drain_request))
            .poll(cx)
            .map(drop)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let open = &mut self.registry.connections.lock().open;
        open.remove(&self.number);
        if open.is_empty() {
            self.registry.emptied.notify_one();
        }
    }
}

/// Counts one connection against its client's address. It is separate from [`Registration`],
/// because behind a balancer the address is known only after the PROXY header.
pub(super) struct SourceRegistration {
    registry: Arc<ConnectionRegistry>,
    source: IpAddr,
    /// The memory that this address may use for whole Fetch responses. It is half of the total, so
    /// that a frozen host leaves some for others.
    pub whole_records: Arc<Quota>,
}

impl Drop for SourceRegistration {
    fn drop(&mut self) {
        let sources = &mut self.registry.connections.lock().by_source;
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
            connections: Mutex::default(),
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
    pub fn closing(&self) -> CancellationToken {
        self.closing.clone()
    }

    /// Counts a connection from `source`. Returns `None` if that already has
    /// `limits.max_connections_per_source`.
    pub(super) fn register_source(self: &Arc<Self>, source: IpAddr) -> Option<SourceRegistration> {
        let connections = &mut *self.connections.lock();
        let first = || (0, Quota::new(self.limits.max_whole_response_bytes / 2));
        let (count, quota) = connections.by_source.entry(source).or_insert_with(first);
        (*count < self.limits.max_connections_per_source).then(|| {
            *count += 1;
            SourceRegistration {
                registry: Arc::clone(self),
                source,
                whole_records: Arc::clone(quota),
            }
        })
    }

    /// Counts a new connection. Returns `None` if the proxy has as many as it may.
    pub(super) fn register(self: &Arc<Self>) -> Option<Registration> {
        let connections = &mut *self.connections.lock();
        if connections.open.len() >= self.max_connections {
            return None;
        }
        let (sender, drain_request) = oneshot::channel();
        connections.last_number += 1;
        // A connection that was accepted while the ports closed is asked to end at once, by
        // dropping its sender.
        let sender = (!self.closing.is_cancelled()).then_some(sender);
        connections.open.insert(connections.last_number, sender);

        Some(Registration {
            registry: Arc::clone(self),
            number: connections.last_number,
            drain_request,
            is_listening: false,
        })
    }

    pub fn open_connections(&self) -> usize {
        self.connections.lock().open.len()
    }

    /// Closes the ports, asks the connections to end one by one over `spread`, and waits until all
    /// have ended.
    pub async fn drain(&self, spread: Duration) {
        self.is_draining.store(true, Ordering::SeqCst);
        self.closing.cancel();
        let senders: Vec<_> = {
            let open = &mut self.connections.lock().open;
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
