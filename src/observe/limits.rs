//! Events about limits that were reached.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use fencepost_core::hygiene::{Census, Room};
use tracing::{error, warn};

use super::Reporter;

/// Why a connection that was being relayed was closed.
#[derive(Clone, Copy, Debug)]
pub enum Overrun {
    SlowHead(Duration),
    TooManyLongHeads,
    /// It held memory that others were waiting for.
    SlowReader(Duration),
}

impl Reporter {
    /// At start.
    pub fn few_files(&self, files: usize, connections: usize, needed: usize) {
        let fix = format!(
            "raise the hard limit on open files to {needed}, or lower limits.max_connections"
        );
        let message =
            "the limit on open files allows fewer connections than limits.max_connections";
        warn!(event = "few_files", files, connections, fix, "{message}");
    }

    pub fn too_many_connections(&self, peer: SocketAddr, limit: usize, for_want_of_files: bool) {
        if self.overloaded("too_many_connections") {
            let fix = match for_want_of_files {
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

    pub fn never_spoke(&self) {
        self.connection_failed("never_spoke");
    }

    pub fn overran(&self, peer: SocketAddr, overrun: Overrun) {
        let (reason, why, fix) = match overrun {
            Overrun::SlowHead(limit) => (
                "head_timeout",
                format!("it began a request, and had not finished its head after {limit:?}"),
                "check the client and its network, or raise limits.head_timeout",
            ),
            Overrun::TooManyLongHeads => (
                "too_many_long_heads",
                "it stopped over 16 KiB into a request's head, as many others have".to_owned(),
                "look for clients that do not speak Kafka, or raise limits.max_long_heads",
            ),
            Overrun::SlowReader(limit) => (
                "slow_reader",
                format!(
                    "it read nothing of a response for {limit:?}, and others needed the memory"
                ),
                "check the client, or raise limits.max_whole_response_bytes",
            ),
        };
        self.connection_failed(reason);
        if self.repeats.is_due((reason, peer.ip())) {
            warn!(event = "client_cut", reason, %peer, why, fix, "closed a connection");
        }
    }

    /// One that closes no connection. `key` is its name in `[limits]`.
    pub fn limit_reached(&self, key: &'static str, limit: usize, consequence: &str) {
        let counts = &self.metrics.limits_reached;
        counts.get_or_create(&[("limit", key)]).inc();
        self.log_limit(key, limit, consequence);
    }

    /// Reports each table that has overflowed since the last call.
    pub fn tables(&self, census: Census, room: Room) {
        let before = std::mem::replace(&mut *self.last_census.lock(), census);
        if census.id_overflows > before.id_overflows {
            let consequence = "new ids are admitted, and nothing is kept of them";
            self.log_limit("max_tracked_ids", room.ids, consequence);
        }
        if census.holder_overflows > before.holder_overflows {
            let consequence = "new producers are admitted, but are not protected from duplicates \
                and never aborted";
            self.log_limit("max_holders", room.holders, consequence);
        }
        if census.budget_overflows > before.budget_overflows {
            let consequence = "new clients are admitted without a budget";
            self.log_limit("max_budgets", room.budgets, consequence);
        }
    }

    fn log_limit(&self, key: &'static str, limit: usize, consequence: &str) {
        if self.repeats.is_due(key) {
            let fix = format!("raise limits.{key}");
            warn!(event = "limit_reached", key, limit, fix, "{consequence}");
        }
    }

    /// Counts it, and says whether to log it.
    fn overloaded(&self, cause: &'static str) -> bool {
        self.connection_failed(cause);
        self.repeats.is_due(cause)
    }
}
