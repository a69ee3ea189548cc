//! A rule's keys as they apply, each with where its value came from.

use std::fmt;
use std::time::Duration;

use humantime::format_duration;
use serde::Serialize;
use serde_json::{Value, json};

use super::{MatchedRule, Rule, Trigger};

/// With the `FILE:LINE` of the key, or of `preset`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "from", content = "at")]
pub enum Origin {
    Rule(String),
    Preset(String),
    Default(String),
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
            Self::FlinkRule => f.write_str("a later `flink` rule, which matches too"),
            Self::Unset => f.write_str("not set"),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Setting {
    pub key: &'static str,
    /// As a policy would write it, or "off" where a `flink` rule forbids it. Null
    /// for a key that is no check, and is not set.
    pub value: Value,
    #[serde(flatten)]
    pub origin: Origin,
}

impl MatchedRule {
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = self.rule.settings();
        let is_forbidden = |it: &&mut Setting| {
            let is_set =
                |trigger: &Trigger| trigger.key() == it.key && self.rule.has_trigger(*trigger);
            let is_clamp = it.key == "over_timeout" && self.rule.may_clamp();
            self.protected && (is_clamp || Trigger::ALL.iter().any(is_set))
        };
        for abort in settings.iter_mut().filter(is_forbidden) {
            (abort.value, abort.origin) = ("off".into(), Origin::FlinkRule);
        }
        settings
    }
}

impl Rule {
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
        let values = [
            ("owner", json!(self.owner.as_deref())),
            ("help", json!(self.help.as_deref())),
            ("expires", json!(self.expires)),
            ("preset", json!(self.preset)),
            ("mode", json!(self.mode)),
            ("allowed_ids", list(&self.allowed_ids)),
            ("random_ids", json!(self.random_ids)),
            (
                "max_transaction_timeout",
                limit(self.max_transaction_timeout),
            ),
            ("over_timeout", json!(self.over_timeout)),
            ("duplicate_ids", json!(self.duplicate_ids)),
            ("holder_ttl", limit(Some(self.holder_ttl))),
            ("producer_id_rate", list(&self.producer_id_rate)),
            ("transactional_id_rate", list(&self.transactional_id_rate)),
            ("rate_per", json!(self.rate_per)),
        ];
        let aborts = Trigger::ALL.map(|it| (it.key(), limit(self.threshold(it))));
        let settings = values
            .into_iter()
            .chain(aborts)
            .map(|(key, value)| Setting {
                key,
                value,
                origin: self.origins.get(key).cloned().unwrap_or(Origin::Unset),
            });
        settings.collect()
    }
}
