//! What a rule says about aborting, apart from its other keys.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{MatchedRule, Mode, PolicyHash, Rule, Trigger};

/// Which of a rule's producers it may abort or clamp. The narrowest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// The rule names no ids, so it reaches only producers that have proved that they commit for themselves.
    Proven,
    /// The rule names ids, so it also reaches those that show no sign of committing late.
    Named,
    /// The rule has `accept_data_loss`.
    Everyone,
}

/// The terms under which a transaction opened, in the form in which replicas tell each other of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AbortTerms {
    rule: Arc<str>,
    mode: Mode,
    reach: Reach,
    /// The thresholds, in the order of [`Trigger::ALL`].
    after_ms: [Option<u64>; 4],
}

impl MatchedRule {
    pub fn abort_terms(&self) -> AbortTerms {
        let thresholds = self.thresholds();
        AbortTerms {
            rule: Arc::clone(&self.rule.name),
            mode: self.rule.mode,
            reach: self.rule.reach,
            after_ms: Trigger::ALL.map(|trigger| Some(thresholds[trigger]?.as_millis() as u64)),
        }
    }

    /// Aborts from now on only where `other` does too, and no sooner.
    pub fn soften(&mut self, other: &AbortTerms) {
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
        self.rule = Arc::new(Rule {
            name: Arc::clone(&other.rule),
            preset: self.rule.preset,
            reach: own.reach.min(other.reach),
            abort_disconnected_after: longer(Trigger::Disconnected),
            abort_silent_after: longer(Trigger::Silent),
            abort_no_writes_after: longer(Trigger::NoWrites),
            abort_open_after: longer(Trigger::Open),
            ..Rule::permissive(mode)
        });
        self.policy = PolicyHash::default();
    }
}
