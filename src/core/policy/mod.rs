//! From policy text to validated rules, and from a producer to the rule that applies to it.

mod abort_terms;
mod compile;
mod date;
mod file;
mod glob;
mod index;
mod matcher;
mod origin;
mod preset;
mod principals;
mod rule;
mod source;
#[cfg(test)]
mod tests;
mod trigger;
mod typo;
pub mod value;
mod warnings;

use std::fmt;
use std::sync::Arc;

pub use abort_terms::{AbortTerms, Reach};
pub use date::Date;
pub use glob::literal;
pub use origin::{Origin, Setting};
pub use preset::Preset;
pub use principals::Principals;
pub use rule::{DuplicateIds, Mode, OverTimeout, RandomIds, RatePer, Rule};
use schemars::generate::SchemaSettings;
pub use source::{Diagnostic, Source};
pub use trigger::{Thresholds, Trigger};
pub use typo::unknown;
pub use value::Rate;
pub use warnings::Warning;

use crate::base::{Identity, TransactionalId};

const RECOMMENDED: &str = include_str!("../../../policies/recommended.toml");

#[derive(Debug)]
pub struct Policy {
    rules: Vec<Arc<Rule>>,
    index: index::Index,
    default: Arc<Rule>,
    pub max_aborts: Rate,
    pub hash: PolicyHash,
    warnings: Vec<Warning>,
}

/// The same for the same keys and values, on any machine and in any folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PolicyHash(u64);

impl fmt::Display for PolicyHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// What a policy says of one producer.
#[derive(Clone, Debug)]
pub struct MatchedRule {
    pub rule: Arc<Rule>,
    pub policy: PolicyHash,
    /// Whether another rule, with the `flink` preset, matches too.
    protected: bool,
}

impl MatchedRule {
    pub fn thresholds(&self) -> Thresholds {
        Thresholds::from_fn(|trigger| self.rule.threshold(trigger).filter(|_| !self.protected))
    }

    pub fn clamps(&self) -> bool {
        self.rule.may_clamp() && !self.protected
    }

    /// Whether it is declared as one that commits, after a crash, what it wrote before.
    pub fn commits_late(&self) -> bool {
        self.protected || self.rule.is_flink()
    }
}

impl Policy {
    /// By default. Each is compared with all before it, for the warnings.
    pub const MAX_RULES: usize = 5_000;

    /// Validates the files of one policy, taken in order.
    pub fn compile(sources: &[Source]) -> Result<Self, Diagnostic> {
        Self::compile_within(sources, Self::MAX_RULES)
    }

    pub fn compile_within(sources: &[Source], max_rules: usize) -> Result<Self, Diagnostic> {
        compile::compile(sources, Mode::Enforce, max_rules)
    }

    /// The recommended policy, in observe mode.
    pub fn built_in() -> Self {
        let source = Source::new("the built-in policy", RECOMMENDED);
        let compiled = compile::compile(&[source], Mode::Observe, Self::MAX_RULES);
        compiled.expect("a test compiles the built-in policy")
    }

    /// Of one file. It knows each key and value, and not the checks between keys.
    pub fn schema() -> schemars::Schema {
        // The newest draft that TOML editors read.
        let generator = SchemaSettings::draft07().into_generator();
        generator.into_root_schema_for::<file::File>()
    }

    pub fn warnings(&self, today: Date) -> impl Iterator<Item = &Warning> {
        let holds = move |it: &&Warning| it.after.as_ref().is_none_or(|last| *last < today);
        self.warnings.iter().filter(holds)
    }

    /// The rules in order, without `[default]`.
    pub fn rules(&self) -> &[Arc<Rule>] {
        &self.rules
    }

    pub fn default_rule(&self) -> &Rule {
        &self.default
    }

    /// With `[default]`, which comes last.
    pub fn all_rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.rules.iter().chain([&self.default])
    }

    pub fn enforcing_rules(&self) -> usize {
        self.all_rules()
            .filter(|rule| rule.mode == Mode::Enforce)
            .count()
    }

    /// The first `flink` rule that names this id, whoever its producer is.
    pub fn flink_rule_for(&self, id: &TransactionalId) -> Option<&Rule> {
        let mut rules = self.rules.iter().map(Arc::as_ref);
        rules.find(|rule| rule.is_flink() && rule.matcher.names(id))
    }

    /// The `flink` rules that name no id, so that any may be theirs.
    pub fn flink_rules_for_any_id(&self) -> impl Iterator<Item = &Rule> {
        let rules = self.rules.iter().map(Arc::as_ref);
        rules.filter(|rule| rule.is_flink() && rule.matcher.transactional_id.is_empty())
    }

    pub fn matched_rule(&self, client: &Identity, id: Option<&TransactionalId>) -> MatchedRule {
        let applies = |rule: &Rule| rule.matcher.matches(client, id);
        let candidates = self.index.candidates(client, id).into_iter();
        let mut rules = candidates.map(|place| &self.rules[place]);
        let rule = rules.find(|rule| applies(rule)).unwrap_or(&self.default);
        let protected = rules.any(|later| later.is_flink() && applies(later));
        MatchedRule {
            rule: Arc::clone(rule),
            policy: self.hash,
            protected,
        }
    }
}
