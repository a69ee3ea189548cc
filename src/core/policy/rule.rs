//! One rule, with every key resolved.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::glob::IdPattern;
use super::matcher::Matcher;
use super::origin::Origin;
use super::{Date, Preset, Rate, Reach, Trigger};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OverTimeout {
    Reject,
    Clamp,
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
    pub over_timeout: OverTimeout,
    pub reach: Reach,
    /// These four are read through [`super::MatchedRule`], since another rule can forbid them.
    pub(super) abort_disconnected_after: Option<Duration>,
    pub(super) abort_silent_after: Option<Duration>,
    pub(super) abort_no_writes_after: Option<Duration>,
    pub(super) abort_open_after: Option<Duration>,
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
            over_timeout: OverTimeout::Reject,
            reach: Reach::Proven,
            abort_disconnected_after: None,
            abort_silent_after: None,
            abort_no_writes_after: None,
            abort_open_after: None,
            origins: BTreeMap::new(),
        }
    }

    pub(super) fn threshold(&self, trigger: Trigger) -> Option<Duration> {
        match trigger {
            Trigger::Disconnected => self.abort_disconnected_after,
            Trigger::Silent => self.abort_silent_after,
            Trigger::NoWrites => self.abort_no_writes_after,
            Trigger::Open => self.abort_open_after,
        }
    }

    pub fn has_trigger(&self, trigger: Trigger) -> bool {
        self.threshold(trigger).is_some()
    }

    pub fn may_abort(&self) -> bool {
        Trigger::ALL.iter().any(|it| self.has_trigger(*it))
    }

    pub(super) fn is_flink(&self) -> bool {
        self.preset == Some(Preset::Flink)
    }

    pub(super) fn may_clamp(&self) -> bool {
        self.over_timeout == OverTimeout::Clamp
    }
}
