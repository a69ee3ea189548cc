//! A transactional Spring Kafka listener.

use super::{Application, Route};

/// What Spring puts after the transaction-id prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suffixes {
    /// Its default: each new producer gets the next number.
    Counted,
    /// With `maxCache` at 1: each new producer gets 0.
    Reused,
}

pub struct SpringListener<'a> {
    pub route: &'a Route,
    /// Its name in the consumer group, so that a restart need not wait for a session to end.
    pub instance: &'a str,
    pub prefix: &'a str,
    pub suffixes: Suffixes,
}

impl SpringListener<'_> {
    /// Starts a listener with no setting but those that say what it copies.
    pub fn start_with_defaults(route: &Route, prefix: &str) -> Application {
        let settings = [
            &format!("spring.prefix={prefix}"),
            "spring.max-cache=0",
            &format!("bootstrap.servers={}", route.bootstrap),
            &format!("group.id={}", route.name),
            "isolation.level=read_committed",
            "auto.offset.reset=earliest",
        ];
        Application::launch("spring", "SpringCopy").copy(route, &settings)
    }

    pub fn start(&self) -> Application {
        self.start_with(&[])
    }

    /// These `key=value` settings win over the usual ones.
    pub fn start_with(&self, more: &[&str]) -> Application {
        let max_cache = match self.suffixes {
            Suffixes::Counted => 0,
            Suffixes::Reused => 1,
        };
        let settings = [
            &format!("spring.prefix={}", self.prefix),
            &format!("spring.max-cache={max_cache}"),
            &format!("bootstrap.servers={}", self.route.bootstrap),
            &format!("group.id={}", self.route.name),
            &format!("group.instance.id={}", self.instance),
            "isolation.level=read_committed",
            "auto.offset.reset=earliest",
            // Spring starts a producer at its first record. If the last one died with offsets in
            // its transaction, no record comes until that has timed out.
            "transaction.timeout.ms=10000",
            // A member learns of a newcomer at its next heartbeat.
            "heartbeat.interval.ms=500",
        ];
        Application::launch("spring", "SpringCopy").copy(self.route, &[&settings, more].concat())
    }
}
