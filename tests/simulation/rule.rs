//! The one rule of a schedule's policy, as the referee reads it and as the proxy does.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::policy::{Policy, Source, Thresholds, Trigger};
use testbed::Dice;

use crate::client::ID;

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    thresholds: Thresholds,
    observes: bool,
    /// A later `flink` rule matches too.
    flink: bool,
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
            observes: dice.percent(5),
            flink: dice.percent(5),
        }
    }

    /// After how long both this rule and the other abort.
    pub fn and(self, other: Self, trigger: Trigger) -> Option<Duration> {
        let after = |it: Self| it.thresholds[trigger].filter(|_| !it.observes && !it.flink);
        Some(after(self)?.max(after(other)?))
    }

    /// One of its thresholds, for a client to race.
    pub fn some_threshold(self, dice: &mut Dice) -> Duration {
        self.thresholds[dice.pick(&Trigger::ALL)].unwrap_or(Duration::from_secs(1))
    }

    pub fn policy(self) -> Arc<Policy> {
        let rule = |name| format!("[[rule]]\nname = '{name}'\nmatch.transactional_id = '{ID}'\n");
        let mut text = format!("version = 1\n{}", rule("aborts"));
        for trigger in Trigger::ALL {
            if let Some(after) = self.thresholds[trigger] {
                text += &format!("{} = '{after:?}'\n", trigger.key());
            }
        }
        if self.observes {
            text += "mode = 'observe'\n";
        }
        if self.flink {
            text += &format!("{}preset = 'flink'", rule("flink"));
        }
        Policy::compile(&[Source::new("policy", text)])
            .unwrap()
            .into()
    }
}
