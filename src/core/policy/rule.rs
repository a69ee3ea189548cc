//! A compiled rule, and the choices that its keys can have.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::glob::IdPattern;
use super::matcher::Matcher;
use super::origin::Origin;
use super::recognition::PresetForms;
use super::{AbortScope, Date, Preset, Rate, Trigger};

// A doc comment on one of these enums, or on a variant, would go into the output of
// `policy schema`. The fields of `Rule` say what the choices mean.

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Deserialize,
    Serialize,
    JsonSchema,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    Enforce,
    Observe,
}

impl Mode {
    /// The word that a policy writes for this value.
    pub fn name(self) -> &'static str {
        self.into()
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
    ProtectGroupMembers,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LateRequests {
    Stop,
    Allow,
}

/// One rule, with its preset and the keys that it inherits from `[default]` filled in.
///
/// Most fields have the name of the policy key that sets them. An empty list or `None` means that
/// the check is off.
#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Arc<str>,
    pub(super) matcher: Matcher,
    /// Who is responsible for the rule's producers. Refusals show it.
    pub owner: Option<Arc<str>>,
    /// A hint or a link that refusals show.
    pub help: Option<Arc<str>>,
    /// The rule's last day. After that day the rule still applies, but draws a warning.
    pub expires: Option<Date>,
    pub preset: Option<Preset>,
    /// Whether a framework that is recognised from its requests gets its preset.
    pub detect_frameworks: bool,
    pub(super) preset_forms: PresetForms,
    /// In observe mode the proxy reports its verdicts, but does not act on them.
    pub mode: Mode,
    /// The mode for aborts, where it is not `mode`. Other modules read [`Rule::abort_mode`].
    pub(super) abort_mode: Option<Mode>,
    /// Whether to refuse a new transactional id that looks random.
    pub random_ids: RandomIds,
    /// A transactional id must match one of these patterns.
    pub allowed_ids: Vec<IdPattern>,
    /// Whether a challenger may take an id from a live holder: always, until the id flaps between
    /// producers, as that but never from a member of a consumer group, or never.
    pub duplicate_ids: DuplicateIds,
    /// How long after its last work a holder counts as live.
    pub holder_ttl: Duration,
    /// The budget of new producer ids. Every rate in the list applies.
    pub producer_id_rate: Vec<Rate>,
    /// The budget of transactional ids that are new to the cluster.
    pub transactional_id_rate: Vec<Rate>,
    /// Which of the rule's producers share one budget.
    pub rate_per: RatePer,
    /// The largest `transaction.timeout.ms` that a producer may ask for.
    pub max_transaction_timeout: Option<Duration>,
    /// Whether a larger timeout is refused, or is lowered to the limit (clamped).
    pub over_timeout: OverTimeout,
    /// Whether a request that may be late is kept from the producer's next transaction.
    pub late_requests: LateRequests,
    /// Which producers the rule may abort or clamp. It follows from `match` and
    /// `accept_data_loss`.
    pub abort_scope: AbortScope,
    /// The triggers whose thresholds come from `[default]`.
    pub(super) inherited_triggers: Vec<Trigger>,
    // Other modules read the thresholds through `MatchedRule::thresholds`, because a `flink` rule
    // can forbid this rule's aborts.
    pub(super) abort_disconnected_after: Option<Duration>,
    pub(super) abort_silent_after: Option<Duration>,
    pub(super) abort_no_writes_after: Option<Duration>,
    pub(super) abort_open_after: Option<Duration>,
    /// Where each key's value came from. A key that nothing sets has no entry.
    pub(super) origins: BTreeMap<&'static str, Origin>,
}

impl Rule {
    pub const DEFAULT_NAME: &str = "default";

    /// The rule that `[default]` starts from, in which every check is off.
    pub(super) fn permissive(mode: Mode) -> Self {
        Self {
            name: Self::DEFAULT_NAME.into(),
            matcher: Matcher::default(),
            owner: None,
            help: None,
            expires: None,
            preset: None,
            detect_frameworks: true,
            preset_forms: PresetForms::default(),
            mode,
            abort_mode: None,
            random_ids: RandomIds::Allow,
            allowed_ids: Vec::new(),
            duplicate_ids: DuplicateIds::Allow,
            holder_ttl: Duration::from_secs(20),
            producer_id_rate: Vec::new(),
            transactional_id_rate: Vec::new(),
            rate_per: RatePer::Principal,
            max_transaction_timeout: None,
            over_timeout: OverTimeout::Reject,
            late_requests: LateRequests::Stop,
            abort_scope: AbortScope::Proven,
            inherited_triggers: Vec::new(),
            abort_disconnected_after: None,
            abort_silent_after: None,
            abort_no_writes_after: None,
            abort_open_after: None,
            origins: BTreeMap::new(),
        }
    }

    /// The threshold as the policy has it. For a producer, use [`super::MatchedRule::thresholds`].
    pub fn threshold(&self, trigger: Trigger) -> Option<Duration> {
        match trigger {
            Trigger::Disconnected => self.abort_disconnected_after,
            Trigger::Silent => self.abort_silent_after,
            Trigger::NoWrites => self.abort_no_writes_after,
            Trigger::Open => self.abort_open_after,
        }
    }

    pub(super) fn threshold_mut(&mut self, trigger: Trigger) -> &mut Option<Duration> {
        match trigger {
            Trigger::Disconnected => &mut self.abort_disconnected_after,
            Trigger::Silent => &mut self.abort_silent_after,
            Trigger::NoWrites => &mut self.abort_no_writes_after,
            Trigger::Open => &mut self.abort_open_after,
        }
    }

    pub fn abort_mode(&self) -> Mode {
        self.abort_mode.unwrap_or(self.mode)
    }

    /// Which producers this trigger may abort. Naming ids does not widen a trigger that the rule
    /// only inherits.
    pub fn scope_of(&self, trigger: Trigger) -> AbortScope {
        match self.abort_scope {
            AbortScope::Named if self.inherited_triggers.contains(&trigger) => AbortScope::Proven,
            scope => scope,
        }
    }

    pub fn has_trigger(&self, trigger: Trigger) -> bool {
        self.threshold(trigger).is_some()
    }

    /// Whether the rule sets any abort trigger.
    pub fn may_abort(&self) -> bool {
        Trigger::ALL
            .iter()
            .any(|trigger| self.has_trigger(*trigger))
    }

    pub(super) fn is_flink(&self) -> bool {
        self.preset == Some(Preset::Flink)
    }

    pub(super) fn may_clamp(&self) -> bool {
        self.over_timeout == OverTimeout::Clamp
    }
}
