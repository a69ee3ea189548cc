//! What the decisions know of one TCP connection from a client. Its session keeps this current
//! without a lock.

use std::sync::atomic::{AtomicBool, AtomicI16, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::observation::ConnectionSeen;
use super::{BalancerHealth, ProducerActivity};
use crate::base::{AtomicMoment, CloseCause, Epoch, Library, Moment, NodeId};

/// A list of connections. The usual one or two take no allocation, and so no cache miss.
pub(super) type Connections = SmallVec<[Arc<ConnectionState>; 2]>;

#[derive(Debug, Default)]
pub struct ConnectionState {
    /// The connection came to the bootstrap address, as each client's first connection does.
    is_bootstrap: bool,
    last_traffic: AtomicMoment,
    /// After the last traffic, the client was waiting for a broker or for the proxy.
    was_left_waiting: AtomicBool,
    closed: OnceLock<(CloseCause, Moment)>,
    /// The proxy read the close at the end of a stall.
    was_close_late: AtomicBool,
    /// The end of the last throttle that a broker gave on this connection.
    throttled_until: AtomicMoment,
    /// Quick keepalive probes would close the connection if its host were lost.
    is_probed: AtomicBool,
    /// The connection's ApiVersions response did not offer client telemetry.
    lacks_telemetry: AtomicBool,
    /// The library that this connection's ApiVersions request named, if it has sent one.
    library: Mutex<Option<Library>>,
    /// The broker that the connection leads to, once it has carried a transaction's records.
    records_to: OnceLock<NodeId>,
    /// The broker that the connection leads to, once it has carried a transaction's offsets.
    offsets_to: OnceLock<NodeId>,
    /// The last producer that was found to use this connection.
    producer: Mutex<Weak<ProducerActivity>>,
    /// The epoch of the last request that went through the id table.
    epoch: AtomicI16,
}

impl ConnectionState {
    pub fn new(is_bootstrap: bool) -> Arc<Self> {
        Arc::new(Self {
            is_bootstrap,
            ..Self::default()
        })
    }

    /// Notes bytes in either direction, and whether the client now waits for a broker or for the
    /// proxy.
    pub fn note_traffic(&self, is_waiting: bool, now: Moment) {
        self.last_traffic.advance(now);
        self.was_left_waiting.store(is_waiting, Ordering::Release);
    }

    pub fn note_late_close(&self) {
        self.was_close_late.store(true, Ordering::Release);
    }

    pub fn set_probed(&self, is_probed: bool) {
        self.is_probed.store(is_probed, Ordering::Release);
    }

    pub(super) fn is_probed(&self) -> bool {
        self.is_probed.load(Ordering::Acquire)
    }

    pub fn note_no_telemetry(&self) {
        self.lacks_telemetry.store(true, Ordering::Release);
    }

    /// Notes that the client's host answered a keepalive probe.
    pub fn note_probe_answer(&self, at: Moment) {
        self.last_traffic.advance(at);
    }

    pub(super) fn note_throttle(&self, until: Moment) {
        self.throttled_until.advance(until);
    }

    pub(super) fn throttled_until(&self) -> Moment {
        self.throttled_until.get()
    }

    pub fn note_epoch(&self, epoch: Epoch) {
        self.epoch.store(epoch.0, Ordering::Release);
    }

    pub(super) fn epoch(&self) -> Epoch {
        Epoch(self.epoch.load(Ordering::Acquire))
    }

    pub fn note_records_to(&self, node: NodeId) {
        let _ = self.records_to.set(node);
    }

    pub fn note_offsets_to(&self, node: NodeId) {
        let _ = self.offsets_to.set(node);
    }

    pub fn is_open(&self) -> bool {
        self.closed.get().is_none()
    }

    /// Gives false, and changes nothing, if the connection was already closed.
    pub(super) fn close(&self, cause: CloseCause, now: Moment) -> bool {
        self.closed.set((cause, now)).is_ok()
    }

    pub(super) fn closed(&self) -> Option<(CloseCause, Moment)> {
        self.closed.get().copied()
    }

    pub(super) fn is_bootstrap(&self) -> bool {
        self.is_bootstrap
    }

    pub(super) fn library(&self) -> Option<Library> {
        *self.library.lock()
    }

    /// A known library is never replaced: Java sends ApiVersions once without its name and once
    /// with it.
    pub(super) fn set_library(&self, library: Library) {
        let known = &mut *self.library.lock();
        if known.is_none_or(|known| known == Library::Unknown) {
            *known = Some(library);
        }
    }

    pub(super) fn last_traffic(&self) -> Moment {
        self.last_traffic.get()
    }

    /// Whether the client was waiting after the last traffic. The connection may have closed since.
    pub(super) fn was_left_waiting(&self) -> bool {
        self.was_left_waiting.load(Ordering::Acquire)
    }

    pub(super) fn producer(&self) -> Option<Arc<ProducerActivity>> {
        self.producer.lock().upgrade()
    }

    pub(super) fn was_last_used_by(&self, producer: &Arc<ProducerActivity>) -> bool {
        self.producer.lock().as_ptr() == Arc::as_ptr(producer)
    }

    /// Whether any producer has been found to use this connection, even one that is forgotten.
    pub(super) fn has_had_producer(&self) -> bool {
        !self.producer.lock().ptr_eq(&Weak::new())
    }

    pub(super) fn set_producer(&self, producer: &Arc<ProducerActivity>) {
        *self.producer.lock() = Arc::downgrade(producer);
    }

    /// A balancer that was cut off from the proxy has dropped its sessions unheard, and their closes can
    /// come minutes later. So a close may be the balancer's until the connection has had traffic since a
    /// loss, or its producer has worked, as it last did at `last_work`.
    pub(super) fn observe(
        &self,
        balancer: &BalancerHealth,
        last_work: Moment,
        now: Moment,
    ) -> ConnectionSeen {
        let (closed, traffic) = (self.closed(), self.last_traffic());
        ConnectionSeen {
            traffic: if closed.is_none() && self.was_left_waiting() {
                now
            } else {
                traffic
            },
            closed,
            by_balancer: match closed {
                Some((CloseCause::ByClient, at)) => {
                    balancer.was_lost_within(traffic.max(last_work).min(at), at)
                }
                Some((CloseCause::Unreachable, at)) => balancer.was_lost_within(traffic, at),
                _ => false,
            },
            was_close_late: self.was_close_late.load(Ordering::Acquire),
            was_unwatched: closed.is_some_and(|(_, at)| balancer.was_unwatched_at(at)),
            is_probed: self.is_probed(),
            lacks_telemetry: self.lacks_telemetry.load(Ordering::Acquire),
            records_to: self.records_to.get().copied(),
            offsets_to: self.offsets_to.get().copied(),
        }
    }
}
