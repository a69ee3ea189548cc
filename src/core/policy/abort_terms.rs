//! The part of a rule that governs aborts, in the form that replicas exchange.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::EnumCount;

use super::{MatchedRule, Mode, PolicyHash, Rule, Trigger};

/// Which of the producers that a rule matches it may abort or clamp. The variants go from the
/// narrowest to the widest.
///
/// Some frameworks, such as Flink, commit an open transaction after a crash and a restart. The code
/// calls this committing late. Aborting such a transaction loses data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AbortScope {
    /// The rule does not select by transactional id. It may act only on producers that have shown
    /// that they commit their own transactions.
    Proven,
    /// The rule selects by transactional id. It may also act on producers that show no sign of
    /// committing late.
    Named,
    /// The rule has `accept_data_loss`, so it may act on every producer that it matches.
    Everyone,
}

/// The abort settings that applied when a transaction opened. Replicas exchange them through the
/// state topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AbortTerms {
    rule: Arc<str>,
    mode: Mode,
    #[serde(rename = "reach")]
    abort_scope: AbortScope,
    /// The thresholds, in the order of [`Trigger::ALL`]. A trigger that is off has `None`.
    after_ms: [Option<u64>; Trigger::COUNT],
    /// The triggers whose thresholds come from `[default]`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inherited: Vec<Trigger>,
}

impl MatchedRule {
    pub fn abort_terms(&self) -> AbortTerms {
        let thresholds = self.thresholds();
        AbortTerms {
            rule: Arc::clone(&self.rule.name),
            mode: self.rule.abort_mode(),
            inherited: self.rule.inherited_triggers.clone(),
            abort_scope: self.rule.abort_scope,
            after_ms: Trigger::ALL.map(|trigger| Some(thresholds[trigger]?.as_millis() as u64)),
        }
    }

    /// Weakens this rule so that it aborts only where `other` would also abort, and no sooner. If
    /// the two differ, the result keeps only the abort settings and the preset.
    pub fn weaken_to(&mut self, other: &AbortTerms) {
        let own = self.abort_terms();
        if own == *other {
            return;
        }
        let longer = |trigger: Trigger| {
            let (own, other) = (
                own.after_ms[trigger as usize]?,
                other.after_ms[trigger as usize]?,
            );
            Some(Duration::from_millis(own.max(other)))
        };
        let mode = match other.mode {
            Mode::Observe => Mode::Observe,
            Mode::Enforce => own.mode,
        };
        let mut rule = Rule {
            name: Arc::clone(&other.rule),
            preset: self.rule.preset,
            inherited_triggers: Trigger::ALL
                .into_iter()
                .filter(|trigger| {
                    own.inherited.contains(trigger) || other.inherited.contains(trigger)
                })
                .collect(),
            abort_scope: own.abort_scope.min(other.abort_scope),
            ..Rule::permissive(mode)
        };
        for trigger in Trigger::ALL {
            *rule.threshold_mut(trigger) = longer(trigger);
        }
        self.rule = Arc::new(rule);
        self.policy = PolicyHash::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A new trigger fails this test until `after_ms` also accepts the shorter, stored array.
    #[test]
    fn terms_keep_the_format_in_which_the_state_topic_holds_them() {
        let stored = r#"{"rule":"r","mode":"enforce","reach":"named","after_ms":[1,2,null,4]}"#;
        let terms: AbortTerms = serde_json::from_str(stored).unwrap();
        assert_eq!(terms.after_ms[Trigger::Disconnected as usize], Some(1));
        assert_eq!(terms.after_ms[Trigger::Silent as usize], Some(2));
        assert_eq!(terms.after_ms[Trigger::Open as usize], Some(4));
        assert_eq!(serde_json::to_string(&terms).unwrap(), stored);
    }
}
