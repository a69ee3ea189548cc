//! Logs and counts what happens to client connections. docs/reference/events.md lists the events.
//!
//! No method here is ever given a password or a token.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::{HostPort, Side};
use fencepost_core::ids::{TableLimits, TableStats};
use fencepost_core::wire::FrameError;
use parking_lot::Mutex;
use tracing::{error, info, warn};

use crate::net::tls::{Upstream, advice, is_alert};
use crate::observe::{Concern, Explanation, Observers, Severity, truncated};

/// Why the proxy closed a client's connection before its first request.
pub(super) enum Rejection {
    Plaintext,
    Tls,
    Handshake(io::Error),
    /// There is no upstream certificate for the client, whose certificate has this subject.
    NoIdentity(String),
    NoHeader,
    UntrustedHeader,
    /// The handshake took longer than this limit.
    SlowHandshake(Duration),
    TooManyFromSource(usize),
}

/// The limit for which the proxy closed a connection that it was relaying.
#[derive(Clone, Copy, Debug)]
pub(super) enum LimitExceeded {
    SlowHead(Duration),
    TooManyLongHeads,
    /// The client stopped reading a response whose memory other connections were waiting for.
    SlowReader(Duration),
}

pub(super) struct ConnectionEvents {
    observers: Arc<Observers>,
    /// The tables' counts at the last check, so that only new overflows are logged.
    last_tables: Mutex<TableStats>,
}

impl ConnectionEvents {
    pub fn new(observers: Arc<Observers>) -> Self {
        Self {
            observers,
            last_tables: Mutex::default(),
        }
    }

    pub fn too_many_connections(&self, peer: SocketAddr, limit: usize, is_short_of_files: bool) {
        if self.overloaded("too_many_connections") {
            let fix = match is_short_of_files {
                true => "raise the hard limit on open files: each connection takes two",
                false => "raise limits.max_connections",
            };
            warn!(event = "too_many_connections", %peer, limit, fix, "turned a client away");
        }
    }

    pub fn cannot_accept(&self, cause: &io::Error) {
        if self.overloaded("accept_failed") {
            let fix = "if files ran out, raise the limit on open files: each connection takes two";
            let why = cause.to_string();
            error!(event = "accept_failed", why, fix, "cannot accept clients");
        }
    }

    pub fn first_request_timed_out(&self) {
        self.observers
            .metrics
            .count_connection_failure("never_spoke");
    }

    pub fn client_rejected(&self, peer: SocketAddr, rejection: &Rejection) {
        let Explanation { reason, why, fix } = explain(rejection);
        self.observers.metrics.count_connection_failure(reason);
        let (why, fix) = (&*truncated(&why), &*fix);
        if self.observers.log.allows_failure((reason, peer.ip(), why)) {
            let words = format!("a client was turned away: {why}");
            let concern = Concern::new(Severity::Warning, "client_rejected", words, fix);
            self.observers.health.note_rejection(reason, concern);
            warn!(event = "client_rejected", reason, %peer, why, fix, "turned a client away");
        }
    }

    /// Reports a TLS failure on a client's connection to a broker. Failures on the proxy's own
    /// connections are reported as `cluster_unreachable` or `locked_out`.
    pub fn upstream_tls_failed(&self, peer: SocketAddr, upstream: &Upstream, cause: &io::Error) {
        let event = "upstream_tls_failed";
        self.observers.metrics.count_connection_failure(event);
        let (broker, why) = (upstream.address.to_string(), cause.to_string());
        let subject = upstream
            .identity
            .as_ref()
            .map(|identity| &*identity.subject);
        let fix = match subject {
            None if is_alert(cause) => Some(
                "the broker was shown no certificate: if it demands one, set tls.client_ca and \
                [upstream_identity]",
            ),
            _ => advice(Side::Broker, cause),
        };
        if self
            .observers
            .log
            .allows_failure((event, peer.ip(), subject, &why))
        {
            warn!(event, %peer, broker, subject, why, fix, "TLS with a broker failed");
        }
    }

    pub fn no_broker(&self) {
        self.observers
            .metrics
            .count_connection_failure("broker_unreachable");
    }

    /// Logs the first failure to reach a broker, and the first success after that.
    pub fn broker_dialled(&self, broker: &HostPort, failure: Option<&io::Error>) {
        let broker = broker.to_string();
        match failure.map(ToString::to_string) {
            Some(why) => warn!(
                event = "broker_unreachable",
                broker, why, "cannot reach a broker"
            ),
            None => info!(event = "broker_reachable", broker, "reached a broker again"),
        }
    }

    pub fn bad_frame(&self, side: Side, peer: SocketAddr, fault: FrameError) {
        let (event, message) = match side {
            Side::Client => (
                "bad_request",
                "closed a connection for what the client sent",
            ),
            Side::Broker => (
                "bad_response",
                "closed a connection for what the broker sent",
            ),
        };
        let fix = match (side, fault) {
            (Side::Client, FrameError::TooLarge { .. }) => Some(
                "check that the client speaks Kafka, since HTTP belongs on the --admin port; if the request is \
                meant to be this large, raise limits.max_request_bytes",
            ),
            (Side::Broker, FrameError::TooLarge { .. }) => {
                Some("raise limits.max_whole_response_bytes")
            }
            _ => None,
        };
        self.observers.metrics.count_connection_failure(event);
        let why = fault.to_string();
        if self.observers.log.allows_failure((event, peer.ip(), &why)) {
            warn!(event, %peer, why, fix, "{message}");
        }
    }

    pub fn half_close_timed_out(&self, peer: SocketAddr) {
        self.observers.metrics.count_connection_failure("lingered");
        warn!(event = "lingered", %peer, "gave up on a half-closed connection that had stalled");
    }

    pub fn limit_exceeded(&self, peer: SocketAddr, exceeded: LimitExceeded) {
        let (reason, why, fix) = match exceeded {
            LimitExceeded::SlowHead(limit) => (
                "head_timeout",
                format!("it began a request, and had not finished its head after {limit:?}"),
                "check the client and its network, or raise limits.head_timeout",
            ),
            LimitExceeded::TooManyLongHeads => (
                "too_many_long_heads",
                "it stopped over 16 KiB into a request's head, as many others have".to_owned(),
                "look for clients that do not speak Kafka, or raise limits.max_long_heads",
            ),
            LimitExceeded::SlowReader(limit) => (
                "slow_reader",
                format!(
                    "it read nothing of a response for {limit:?}, and others needed the memory"
                ),
                "check the client, or raise limits.max_whole_response_bytes",
            ),
        };
        self.observers.metrics.count_connection_failure(reason);
        if self.observers.log.allows_failure((reason, peer.ip())) {
            warn!(event = "client_cut", reason, %peer, why, fix, "closed a connection");
        }
    }

    /// Reports a limit that slows clients down and closes no connection. `key` is its name in
    /// `[limits]`.
    pub fn limit_reached(&self, key: &'static str, limit: usize, consequence: &str) {
        self.observers.metrics.count_limit_reached(key);
        self.observers.log.limit_reached(key, limit, consequence);
    }

    /// Reports each table that has overflowed since the last call.
    pub fn table_overflows(&self, tables: TableStats, limits: TableLimits) {
        let before = std::mem::replace(&mut *self.last_tables.lock(), tables);
        if tables.id_overflows > before.id_overflows {
            let consequence = "new ids are admitted, and nothing is kept of them";
            self.observers
                .log
                .limit_reached("max_tracked_ids", limits.ids, consequence);
        }
        if tables.holder_overflows > before.holder_overflows {
            let consequence = "new producers are admitted, but are not protected from duplicates \
                and never aborted";
            self.observers
                .log
                .limit_reached("max_holders", limits.holders, consequence);
        }
        if tables.budget_overflows > before.budget_overflows {
            let consequence = "new clients are admitted without a budget";
            self.observers
                .log
                .limit_reached("max_budgets", limits.budgets, consequence);
        }
    }

    /// Counts a connection that the proxy could not take. Returns whether to log it.
    fn overloaded(&self, cause: &'static str) -> bool {
        self.observers.metrics.count_connection_failure(cause);
        self.observers.log.allows_failure(cause)
    }
}

fn explain(rejection: &Rejection) -> Explanation {
    match rejection {
        Rejection::Plaintext => Explanation::new(
            "plaintext_on_tls_port",
            "a plaintext client connected to a TLS port",
            "set the client's security.protocol to SSL or SASL_SSL",
        ),
        Rejection::Tls => Explanation::new(
            "tls_on_plaintext_port",
            "a TLS client connected to a plaintext port",
            "add a [tls] section, or set the client's security.protocol to PLAINTEXT or \
            SASL_PLAINTEXT",
        ),
        Rejection::Handshake(cause) => Explanation::new(
            "tls_handshake",
            format!("the TLS handshake failed: {cause}"),
            advice(Side::Client, cause).unwrap_or("see the client's log for why it hung up"),
        ),
        Rejection::NoIdentity(subject) => Explanation::new(
            "no_upstream_identity",
            format!("there is no upstream certificate for the subject `{subject}`"),
            "put one with that subject, and its key, in the folder upstream_identity.per_client",
        ),
        Rejection::NoHeader => Explanation::new(
            "proxy_header_missing",
            "a balancer's connection did not begin with a valid PROXY header of up to 4 KiB",
            "turn the PROXY protocol on in the balancer, or take its address out of \
            proxy_protocol_from",
        ),
        Rejection::UntrustedHeader => Explanation::new(
            "proxy_header_untrusted",
            "a PROXY header came from an address that is not a listed balancer's",
            "if it is a balancer, add it to proxy_protocol_from",
        ),
        Rejection::SlowHandshake(limit) => Explanation::new(
            "handshake_timeout",
            format!(
                "it began a TLS handshake or a PROXY header, and had not finished after {limit:?}"
            ),
            "check the client and its network, or raise limits.handshake_timeout",
        ),
        Rejection::TooManyFromSource(limit) => Explanation::new(
            "too_many_from_source",
            format!("its address already has {limit} connections"),
            "look for a client that leaks them. If many hosts share the address, as behind a \
            balancer without the PROXY protocol, raise limits.max_connections_per_source",
        ),
    }
}
