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
    /// The `holder_ttl`, if the rule rejects duplicates.
    holder_ttl: Option<Duration>,
    allows_late_requests: bool,
}

/// The range of a schedule's thresholds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// From a second up, which only a single proxy supports.
    Fastest,
    /// From three seconds up.
    Fast,
    /// As in policies/recommended.toml. Only a long threshold shows that a wait has been doubled.
    Recommended,
}

impl Rule {
    pub fn pick(dice: &mut Dice, pace: Pace) -> Self {
        let thresholds = Thresholds::from_fn(|trigger| {
            let (percent, seconds) = match (trigger, pace) {
                (Trigger::Disconnected | Trigger::Silent, Pace::Fastest) => (75, 1..4),
                (Trigger::NoWrites | Trigger::Open, Pace::Fastest) => (35, 1..9),
                (Trigger::Disconnected | Trigger::Silent, Pace::Fast) => (80, 3..5),
                (Trigger::NoWrites | Trigger::Open, Pace::Fast) => (25, 3..9),
                (Trigger::Disconnected, Pace::Recommended) => (100, 5..6),
                (Trigger::Silent, Pace::Recommended) => (100, 15..16),
                (Trigger::NoWrites | Trigger::Open, Pace::Recommended) => return None,
            };
            let seconds = dice.within(seconds);
            dice.percent(percent)
                .then_some(Duration::from_secs(seconds))
        });
        Self {
            thresholds,
            is_observe_mode: dice.percent(5),
            has_flink_rule: dice.percent(5),
            holder_ttl: (dice.percent(20)).then(|| Duration::from_secs(dice.within(3..7))),
            allows_late_requests: false,
        }
    }

    pub fn without_aborts(allows_late_requests: bool) -> Self {
        Self {
            thresholds: Thresholds::from_fn(|_| None),
            is_observe_mode: false,
            has_flink_rule: false,
            holder_ttl: None,
            allows_late_requests,
        }
    }

    /// For how long after its last work a holder keeps challengers out, if it does.
    pub fn protects_holder_for(self) -> Option<Duration> {
        (self.holder_ttl).filter(|_| !self.is_observe_mode && !self.has_flink_rule)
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
        if let Some(ttl) = self.holder_ttl {
            text += &format!("duplicate_ids = 'reject'\nholder_ttl = '{ttl:?}'\n");
        }
        if self.allows_late_requests {
            text += "late_requests = 'allow'\n";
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

    pub fn enforced(self, trigger: Trigger) -> Option<Duration> {
        self.thresholds[trigger].filter(|_| !self.is_observe_mode && !self.has_flink_rule)
    }
}
