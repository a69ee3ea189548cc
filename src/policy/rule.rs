//! One rule, with every key resolved.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::glob::IdPattern;
use super::matcher::Matcher;
use super::origin::Origin;
use super::{Date, Preset, Rate};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema,
)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RandomIds {
    Allow,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DuplicateIds {
    Allow,
    RejectFlapping,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RatePer {
    Principal,
    Source,
    Rule,
}

/// An empty list stands for a limit that is off.
#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Arc<str>,
    pub(super) matcher: Matcher,
    pub owner: Option<Arc<str>>,
    pub help: Option<Arc<str>>,
    pub expires: Option<Date>,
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
    /// For each key that something sets.
    pub(super) origins: BTreeMap<&'static str, Origin>,
}

impl Rule {
    pub const DEFAULT_NAME: &str = "default";

    /// What `[default]` starts from: every check is off.
    pub(super) fn permissive(mode: Mode) -> Self {
        Self {
            name: Self::DEFAULT_NAME.into(),
            matcher: Matcher::default(),
            owner: None,
            help: None,
            expires: None,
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
            origins: BTreeMap::new(),
        }
    }

    pub fn may_abort(&self) -> bool {
        self.abort_disconnected_after.is_some()
    }
}
