//! Lists a rule's effective settings and where each came from, for `policy explain`.

use std::fmt;
use std::time::Duration;

use humantime::format_duration;
use serde::Serialize;
use serde_json::{Value, json};

use super::{MatchedRule, Rule, Trigger};

/// Where a setting's value came from. Each string is the `FILE:LINE` of the key, or of the `preset`
/// key that set the value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "from", content = "at")]
pub enum Origin {
    Rule(String),
    Preset(String),
    Default(String),
    /// The preset of the framework that was recognised.
    Recognised,
    /// An abort or a clamp is off, because a later rule with the `flink` preset matches too.
    FlinkRule,
    Unset,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(at) => write!(f, "the rule, {at}"),
            Self::Preset(at) => write!(f, "its preset, {at}"),
            Self::Default(at) => write!(f, "[default], {at}"),
            Self::Recognised => f.write_str("the framework that was recognised"),
            Self::FlinkRule => f.write_str("a later `flink` rule, which matches too"),
            Self::Unset => f.write_str("not set"),
        }
    }
}

/// One policy key with its effective value.
#[derive(Debug, Serialize)]
pub struct Setting {
    pub key: &'static str,
    /// The value as a policy would write it. It is "off" for a limit that is not set or that a
    /// `flink` rule forbids, and null for any other key that is not set, such as `owner`.
    pub value: Value,
    #[serde(flatten)]
    pub origin: Origin,
}

impl MatchedRule {
    /// The rule's settings, with aborts and clamping shown as off if a `flink` rule forbids them.
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = self.rule.settings();
        let is_forbidden = |setting: &&mut Setting| {
            let is_set =
                |trigger: &Trigger| trigger.key() == setting.key && self.rule.has_trigger(*trigger);
            let is_clamp = setting.key == "over_timeout" && self.rule.may_clamp();
            self.protected_by_flink_rule && (is_clamp || Trigger::ALL.iter().any(is_set))
        };
        for setting in settings.iter_mut().filter(is_forbidden) {
            (setting.value, setting.origin) = ("off".into(), Origin::FlinkRule);
        }
        settings
    }
}

impl Rule {
    /// Every key that the rule can set, except `name`, `match` and `accept_data_loss`.
    pub fn settings(&self) -> Vec<Setting> {
        fn list(entries: &[impl ToString]) -> Value {
            match entries {
                [] => "off".into(),
                _ => entries.iter().map(ToString::to_string).collect(),
            }
        }
        fn limit(limit: Option<Duration>) -> Value {
            let text = limit.map(|limit| format_duration(limit).to_string());
            text.as_deref().unwrap_or("off").into()
        }
        // This pattern has no `..`, so that a new key cannot be left out of `policy explain`.
        let Self {
            name: _,
            matcher: _,
            abort_scope: _,
            origins,
            owner,
            help,
            expires,
            preset,
            detect_frameworks,
            preset_forms: _,
            mode,
            abort_mode: _,
            inherited_triggers: _,
            allowed_ids,
            random_ids,
            max_transaction_timeout,
            over_timeout,
            duplicate_ids,
            holder_ttl,
            producer_id_rate,
            transactional_id_rate,
            rate_per,
            late_requests,
            abort_disconnected_after: _,
            abort_silent_after: _,
            abort_no_writes_after: _,
            abort_open_after: _,
        } = self;
        let values = [
            ("owner", json!(owner.as_deref())),
            ("help", json!(help.as_deref())),
            ("expires", json!(expires)),
            ("preset", json!(preset)),
            ("detect_frameworks", json!(detect_frameworks)),
            ("mode", json!(mode)),
            ("abort_mode", json!(self.abort_mode())),
            ("allowed_ids", list(allowed_ids)),
            ("random_ids", json!(random_ids)),
            ("max_transaction_timeout", limit(*max_transaction_timeout)),
            ("over_timeout", json!(over_timeout)),
            ("duplicate_ids", json!(duplicate_ids)),
            ("holder_ttl", limit(Some(*holder_ttl))),
            ("producer_id_rate", list(producer_id_rate)),
            ("transactional_id_rate", list(transactional_id_rate)),
            ("rate_per", json!(rate_per)),
            ("late_requests", json!(late_requests)),
        ];
        let aborts = Trigger::ALL.map(|trigger| (trigger.key(), limit(self.threshold(trigger))));
        let settings = values
            .into_iter()
            .chain(aborts)
            .map(|(key, value)| Setting {
                key,
                value,
                origin: origins.get(key).cloned().unwrap_or(Origin::Unset),
            });
        settings.collect()
    }
}
