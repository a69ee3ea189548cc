//! One rule, with every key resolved.

use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;

use super::Rate;
use super::glob::{Glob, IdPattern};
use crate::domain::{Identity, TransactionalId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Enforce,
    Observe,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Observe => "observe",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RandomIds {
    Allow,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DuplicateIds {
    Allow,
    RejectFlapping,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RatePer {
    Principal,
    Source,
    Rule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    Flink,
}

/// An empty list stands for a limit that is off.
#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Arc<str>,
    pub(super) matcher: Matcher,
    pub preset: Option<Preset>,
    pub mode: Mode,
    pub random_ids: RandomIds,
    pub allowed_ids: Vec<IdPattern>,
    pub duplicate_ids: DuplicateIds,
    pub holder_ttl: Duration,
    pub producer_id_rate: Vec<Rate>,
    pub transactional_id_rate: Vec<Rate>,
    pub rate_per: RatePer,
    pub max_transaction_timeout: Option<Duration>,
    /// Read through [`super::Ruling`], since another rule can forbid it.
    pub(super) abort_disconnected_after: Option<Duration>,
}

impl Rule {
    pub const DEFAULT_NAME: &str = "default";

    /// What `[default]` starts from: every check is off.
    pub(super) fn permissive(mode: Mode) -> Self {
        Self {
            name: Self::DEFAULT_NAME.into(),
            matcher: Matcher::default(),
            preset: None,
            mode,
            random_ids: RandomIds::Allow,
            allowed_ids: Vec::new(),
            duplicate_ids: DuplicateIds::Allow,
            holder_ttl: Duration::from_secs(20),
            producer_id_rate: Vec::new(),
            transactional_id_rate: Vec::new(),
            rate_per: RatePer::Principal,
            max_transaction_timeout: None,
            abort_disconnected_after: None,
        }
    }

    pub(super) fn with_preset(self, preset: Preset) -> Self {
        match preset {
            // Flink starts producers at every checkpoint, fences its own ids to recover, and sets
            // long timeouts on purpose.
            Preset::Flink => Self {
                preset: Some(preset),
                allowed_ids: self.allowed_ids,
                holder_ttl: self.holder_ttl,
                rate_per: self.rate_per,
                ..Self::permissive(self.mode)
            },
        }
    }

    pub fn may_abort(&self) -> bool {
        self.abort_disconnected_after.is_some()
    }
}

/// Every list that is not empty must have an entry that holds.
#[derive(Clone, Debug, Default)]
pub(super) struct Matcher {
    pub principal: Vec<Glob>,
    pub transactional_id: Vec<Glob>,
    pub client_id: Vec<Glob>,
    pub source: Vec<IpNet>,
}

impl Matcher {
    pub fn is_empty(&self) -> bool {
        !self.names_a_client() && self.transactional_id.is_empty() && self.client_id.is_empty()
    }

    /// Whether it asks for something that a client cannot simply choose.
    pub fn names_a_client(&self) -> bool {
        !self.principal.is_empty() || !self.source.is_empty()
    }

    pub fn matches(&self, client: &Identity, id: Option<&TransactionalId>) -> bool {
        fn holds<T>(entries: &[T], test: impl Fn(&T) -> bool) -> bool {
            entries.is_empty() || entries.iter().any(test)
        }
        holds(&self.source, |network| network.contains(&client.source))
            && holds(&self.principal, |glob| {
                glob.matches(client.principal.name())
            })
            && holds(&self.client_id, |glob| glob.matches(&client.client_id))
            && holds(&self.transactional_id, |glob| {
                id.is_some_and(|id| glob.matches(id.as_str()))
            })
    }
}
