//! The one rule of a schedule's policy. The referee reads it as values, and the proxy as TOML.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::policy::{Policy, Source, Thresholds, Trigger};
use testbed::Dice;

use crate::client::TRANSACTIONAL_ID;

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    thresholds: Thresholds,
    is_observe_mode: bool,
    /// A later `flink` rule matches the id too, and forbids every abort.
    has_flink_rule: bool,
}

impl Rule {
    pub fn pick(dice: &mut Dice) -> Self {
        let thresholds = Thresholds::from_fn(|trigger| {
            let (percent, longest) = match trigger {
                Trigger::Disconnected | Trigger::Silent => (75, 3),
                Trigger::NoWrites | Trigger::Open => (35, 8),
            };
            let seconds = dice.within(1..longest + 1);
            dice.percent(percent)
                .then_some(Duration::from_secs(seconds))
        });
        Self {
            thresholds,
            is_observe_mode: dice.percent(5),
            has_flink_rule: dice.percent(5),
        }
    }

    /// The time after which both this rule and `other` abort by `trigger`, if both do.
    pub fn common_threshold(self, other: Self, trigger: Trigger) -> Option<Duration> {
        Some(self.enforced(trigger)?.max(other.enforced(trigger)?))
    }

    /// One of the rule's thresholds, for a client to race against.
    pub fn pick_threshold(self, dice: &mut Dice) -> Duration {
        self.thresholds[dice.pick(&Trigger::ALL)].unwrap_or(Duration::from_secs(1))
    }

    pub fn policy(self) -> Arc<Policy> {
        let rule = |name| {
            format!("[[rule]]\nname = '{name}'\nmatch.transactional_id = '{TRANSACTIONAL_ID}'\n")
        };
        let mut text = format!("version = 1\n{}", rule("aborts"));
        for trigger in Trigger::ALL {
            if let Some(after) = self.thresholds[trigger] {
                text += &format!("{} = '{after:?}'\n", trigger.key());
            }
        }
        if self.is_observe_mode {
            text += "mode = 'observe'\n";
        }
        if self.has_flink_rule {
            text += &format!("{}preset = 'flink'", rule("flink"));
        }
        Policy::compile(&[Source::new("policy", text)])
            .unwrap()
            .into()
    }

    fn enforced(self, trigger: Trigger) -> Option<Duration> {
        self.thresholds[trigger].filter(|_| !self.is_observe_mode && !self.has_flink_rule)
    }
}
