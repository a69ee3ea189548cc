//! Compiles policy files into rules, and finds the rule that applies to a producer.
//!
//! [`Policy::compile`] parses each [`Source`] (`file.rs`), resolves each section into a [`Rule`],
//! and checks the rules (`compile.rs`, `warnings.rs`). [`Policy::matched_rule`] then picks a rule.
//!
//! # Adding a policy key
//!
//! After step 1, the compiler asks for steps 2 to 4.
//!
//! 1. `file.rs`: add a field to `Section`. Its doc comment becomes the description in the JSON
//!    schema. A number can be a plain `NonZeroU32`. A new kind of text implements [`value::Value`].
//! 2. `file.rs`: add the key to the list in `Section::resolve`.
//! 3. `rule.rs`: add the field to [`Rule`], and its default to `Rule::permissive`.
//! 4. `origin.rs`: add the key to [`Rule::settings`], which `policy explain` prints.
//! 5. If they apply, add an error to `compile.rs`, a warning to `warnings.rs`, and the value that a
//!    framework needs to `preset.rs`.
//! 6. Read the field where the decision is made: in `admission` to refuse or delay, and in
//!    `stragglers` to abort. A key that only reports needs a finding too: see `findings/mod.rs`.
//! 7. Test the key in `tests/`, and describe it in `docs/reference/policy.md`.
//!
//! # Adding an abort trigger
//!
//! A trigger is a clock with a threshold. A limit on something else, such as bytes, can be one
//! whose clock starts when the limit is passed. `StragglerDetector::rest` assumes that no clock
//! starts in the past.
//!
//! 1. `trigger.rs`: add a variant at the end of [`Trigger`].
//! 2. Add its `abort_*_after` key as above.
//! 3. Fill in each `match` on [`Trigger`] that no longer compiles. The one in
//!    `liveness/producer/evidence.rs` says when the trigger is met, and the one in
//!    `explain/aborts.rs` gives its words. Also search for `Trigger::`, since the compiler cannot
//!    point at a comparison.
//! 4. `abort_terms.rs`: the state topic holds each trigger's name and threshold, and an older
//!    replica cannot read a new one. Give the topic a new version, as
//!    `docs/internals/state-topic.md` says.
//! 5. Test the trigger in `src/core/tests/stragglers/`, `tests/simulation/` and
//!    `tests/kafka/aborts/`. Describe it in `docs/aborting.md` and `docs/reference/policy.md`.

mod abort_terms;
mod active;
mod compile;
mod date;
mod deserializer;
mod expression;
mod file;
mod glob;
mod index;
mod matcher;
mod origin;
mod preset;
mod principals;
mod recognition;
mod rule;
mod silence;
mod source;
#[cfg(test)]
mod tests;
mod trigger;
mod typo;
pub mod value;
mod warnings;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use abort_terms::{AbortScope, AbortTerms};
pub use active::{ActivePolicy, Scope};
pub use date::Date;
pub use glob::{Glob, literal};
pub use origin::{Origin, Setting};
pub use preset::Preset;
pub use principals::Principals;
pub use recognition::{Framework, Recognition};
pub use rule::{DuplicateIds, LateRequests, Mode, OverTimeout, RandomIds, RatePer, Rule};
use schemars::generate::SchemaSettings;
pub use source::{Diagnostic, Source};
pub use trigger::{Thresholds, Trigger};
pub use typo::unknown;
pub use value::Rate;
pub use warnings::Warning;

use crate::base::{Identity, TransactionalId};

/// This is a link to policies/recommended.toml, so that `cargo package` finds the file within this crate.
const RECOMMENDED: &str = include_str!("recommended.toml");

/// A compiled policy: its rules in order, and the `[default]` that applies when no rule matches.
#[derive(Debug)]
pub struct Policy {
    rules: Vec<Arc<Rule>>,
    index: index::Index,
    silence: silence::SilenceRules,
    default: Arc<Rule>,
    /// The value of `max_aborts_per_minute`, which all rules share.
    pub max_aborts: Rate,
    /// The budget of new producer ids that all rules share.
    pub cluster_producer_id_rate: Vec<Rate>,
    pub hash: PolicyHash,
    warnings: Vec<Warning>,
}

/// Identifies a policy in logs and between replicas. Policies with the same keys and values have
/// the same hash, on any machine and in any folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PolicyHash(u64);

impl fmt::Display for PolicyHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The rule that applies to one producer.
#[derive(Clone, Debug)]
pub struct MatchedRule {
    pub rule: Arc<Rule>,
    /// The hash of the policy that the rule came from.
    pub policy: PolicyHash,
    /// Whether a later rule with the `flink` preset also matches the producer. If one does, `rule`
    /// may neither abort the producer's transactions nor clamp its timeout.
    protected_by_flink_rule: bool,
    /// What has shown the producer to be a framework's. `rule` then has that framework's preset.
    pub recognition: Option<Recognition>,
}

impl MatchedRule {
    /// The abort thresholds for this producer. All are off if a later `flink` rule protects it.
    pub fn thresholds(&self) -> Thresholds {
        Thresholds::from_fn(|trigger| {
            self.rule
                .threshold(trigger)
                .filter(|_| !self.protected_by_flink_rule)
        })
    }

    /// Whether a transaction timeout over the limit is lowered to the limit, and not refused.
    pub fn clamps(&self) -> bool {
        self.rule.may_clamp() && !self.protected_by_flink_rule
    }

    /// Whether the producer is declared or recognised as Flink. Such a producer may commit an open
    /// transaction after it has crashed and restarted, so an abort would lose its data.
    pub fn commits_late(&self) -> bool {
        self.protected_by_flink_rule || self.rule.is_flink()
    }

    /// Whether any preset applies to the producer, even that of a later `flink` rule.
    pub(crate) fn has_preset(&self) -> bool {
        self.protected_by_flink_rule || self.rule.preset.is_some()
    }
}

impl Policy {
    /// The default limit on the number of rules.
    pub const MAX_RULES: usize = 5_000;

    /// Compiles the files of one policy, in the given order, and stops at the first error.
    pub fn compile(sources: &[Source]) -> Result<Self, Diagnostic> {
        Self::compile_with_limit(sources, Self::MAX_RULES)
    }

    /// Does what [`Self::compile`] does, with `max_rules` in place of [`Self::MAX_RULES`].
    pub fn compile_with_limit(sources: &[Source], max_rules: usize) -> Result<Self, Diagnostic> {
        compile::compile(sources, Mode::Enforce, max_rules)
    }

    /// The recommended policy, in observe mode.
    pub fn built_in() -> Self {
        let source = Source::new("the built-in policy", RECOMMENDED);
        let compiled = compile::compile(&[source], Mode::Observe, Self::MAX_RULES);
        compiled.expect("a test compiles the built-in policy")
    }

    /// The JSON Schema of one policy file. The schema describes each key and its values, but not
    /// the checks that involve several keys.
    pub fn schema() -> schemars::Schema {
        // The newest draft that TOML editors read.
        let generator = SchemaSettings::draft07().into_generator();
        generator.into_root_schema_for::<file::File>()
    }

    /// The warnings that apply on the day `today`.
    pub fn warnings(&self, today: Date) -> impl Iterator<Item = &Warning> {
        let applies = move |warning: &&Warning| {
            warning
                .expires
                .as_ref()
                .is_none_or(|last_day| *last_day < today)
        };
        self.warnings.iter().filter(applies)
    }

    /// The rules in order, without `[default]`.
    pub fn rules(&self) -> &[Arc<Rule>] {
        &self.rules
    }

    pub fn default_rule(&self) -> &Arc<Rule> {
        &self.default
    }

    /// The rules in order, followed by `[default]`.
    pub fn all_rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.rules.iter().chain([&self.default])
    }

    pub(crate) fn rule_named(&self, name: &str) -> Option<&Rule> {
        let mut rules = self.all_rules().map(Arc::as_ref);
        rules.find(|rule| *rule.name == *name)
    }

    /// How many rules enforce anything, counting `[default]`.
    pub fn enforcing_rules(&self) -> usize {
        self.all_rules()
            .filter(|rule| {
                rule.mode == Mode::Enforce || rule.may_abort() && rule.abort_mode() == Mode::Enforce
            })
            .count()
    }

    /// The shortest `abort_silent_after` that may apply to a client whose transactional id is not
    /// known yet. Its principal counts only if it `has_logged_in`.
    pub fn shortest_silence(&self, client: &Identity, has_logged_in: bool) -> Option<Duration> {
        self.silence.shortest_for(client, has_logged_in)
    }

    /// The first `flink` rule whose `match.transactional_id` matches `id`. The rule's other `match`
    /// keys are ignored.
    pub fn flink_rule_for(&self, id: &TransactionalId) -> Option<&Rule> {
        let mut rules = self.rules.iter().map(Arc::as_ref);
        rules.find(|rule| rule.is_flink() && rule.matcher.has_pattern_for(id))
    }

    /// The likely rule of a producer of which only the id is known: the first that names the id, whatever
    /// its other `match` keys, or else `[default]`.
    pub fn rule_by_id(&self, id: Option<&TransactionalId>) -> &Arc<Rule> {
        let names_it = |rule: &&Arc<Rule>| {
            id.is_some_and(|id| rule.matcher.has_pattern_for(id)) && rule.matcher.selects_by_id()
        };
        self.rules.iter().find(names_it).unwrap_or(&self.default)
    }

    /// The `flink` rules with no `match.transactional_id`. Any id may belong to one of their
    /// producers.
    pub fn flink_rules_for_any_id(&self) -> impl Iterator<Item = &Rule> {
        let rules = self.rules.iter().map(Arc::as_ref);
        rules.filter(|rule| rule.is_flink() && rule.matcher.transactional_id.is_empty())
    }

    /// Finds the first rule that matches a producer, or else `[default]`. `id` is `None` for a
    /// producer with no transactional id.
    pub fn matched_rule(&self, client: &Identity, id: Option<&TransactionalId>) -> MatchedRule {
        let applies = |rule: &Rule| rule.matcher.matches(client, id);
        let candidates = self.index.candidates(client, id).into_iter();
        let mut rules = candidates.map(|position| &self.rules[position]);
        let rule = rules.find(|rule| applies(rule)).unwrap_or(&self.default);
        let protected_by_flink_rule = rules.any(|later| later.is_flink() && applies(later));
        MatchedRule {
            rule: Arc::clone(rule),
            policy: self.hash,
            protected_by_flink_rule,
            recognition: None,
        }
    }
}
