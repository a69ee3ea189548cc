//! From policy text to validated rules, and from a producer to the rule that applies to it.

#![deny(clippy::disallowed_methods)]

mod compile;
mod file;
mod glob;
mod rule;
mod source;
#[cfg(test)]
mod tests;
pub mod value;

use std::sync::Arc;
use std::time::Duration;

pub use rule::{DuplicateIds, Mode, Preset, RandomIds, RatePer, Rule};
pub use source::{Diagnostic, Source};
pub use value::Rate;

use crate::domain::{Identity, TransactionalId};

const RECOMMENDED: &str = include_str!("../../policies/recommended.toml");

#[derive(Debug)]
pub struct Policy {
    rules: Vec<Arc<Rule>>,
    default: Arc<Rule>,
    pub max_aborts: Rate,
}

/// What a policy says of one producer.
#[derive(Clone, Debug)]
pub struct Ruling {
    pub rule: Arc<Rule>,
    /// Whether another rule, with the `flink` preset, matches too.
    protected: bool,
}

impl Ruling {
    pub fn abort_disconnected_after(&self) -> Option<Duration> {
        self.rule
            .abort_disconnected_after
            .filter(|_| !self.protected)
    }
}

impl Policy {
    /// Validates the files of one policy, taken in order. Warnings come with a valid one.
    pub fn compile(sources: &[Source]) -> Result<(Self, Vec<Diagnostic>), Diagnostic> {
        compile::compile(sources, Mode::Enforce)
    }

    /// The recommended policy, in observe mode.
    pub fn built_in() -> Self {
        let source = Source::new("the built-in policy", RECOMMENDED);
        let compiled = compile::compile(&[source], Mode::Observe);
        compiled.expect("a test compiles the built-in policy").0
    }

    /// The rules in order, without `[default]`.
    pub fn rules(&self) -> &[Arc<Rule>] {
        &self.rules
    }

    pub fn default_rule(&self) -> &Rule {
        &self.default
    }

    pub fn ruling(&self, client: &Identity, id: Option<&TransactionalId>) -> Ruling {
        let applies = |rule: &Rule| rule.matcher.matches(client, id);
        let mut rules = self.rules.iter();
        let rule = rules.find(|rule| applies(rule)).unwrap_or(&self.default);
        let protected = rule.may_abort()
            && rules.any(|later| later.preset == Some(Preset::Flink) && applies(later));
        Ruling {
            rule: Arc::clone(rule),
            protected,
        }
    }
}
