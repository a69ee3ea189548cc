//! The policy that is in force, with the overrides that operators have put on it.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::{MatchedRule, Mode, Policy, PolicyHash, Rule};
use crate::base::{Identity, TransactionalId};

/// What an override puts in observe mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Everything,
    Principal(Arc<str>),
    Rule(Arc<str>),
    /// All aborts. InitProducerId is still refused, delayed and clamped.
    Aborts,
}

/// Readers take no lock. A change applies to the next evaluation of a held request, and to the next
/// step of an abort.
#[derive(Debug)]
pub struct ActivePolicy {
    policy: ArcSwap<Policy>,
    overrides: ArcSwap<Vec<Scope>>,
}

impl ActivePolicy {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            policy: ArcSwap::new(policy),
            overrides: ArcSwap::default(),
        }
    }

    pub fn get(&self) -> Arc<Policy> {
        self.policy.load_full()
    }

    /// Replaces the policy. Holders and budgets stay, and each holder's rule is matched again when
    /// it is next needed.
    pub fn set(&self, policy: Arc<Policy>) {
        self.policy.store(policy);
    }

    /// Replaces all overrides.
    pub fn set_overrides(&self, scopes: Vec<Scope>) {
        self.overrides.store(Arc::new(scopes));
    }

    pub fn matched_rule(&self, client: &Identity, id: Option<&TransactionalId>) -> MatchedRule {
        self.policy.load().matched_rule(client, id)
    }

    pub(crate) fn hash(&self) -> PolicyHash {
        self.policy.load().hash
    }

    /// Whether `matched` comes from a policy that has since been replaced.
    pub(crate) fn is_outdated(&self, matched: &MatchedRule) -> bool {
        matched.policy != self.hash()
    }

    /// The mode for this client's InitProducerId: the rule's own, unless an override covers the
    /// client.
    pub(crate) fn admission_mode(&self, rule: &Rule, client: &Identity) -> Mode {
        match self.is_overridden(rule, client) {
            true => Mode::Observe,
            false => rule.mode,
        }
    }

    /// The mode for aborting this client's transactions.
    pub(crate) fn abort_mode(&self, rule: &Rule, client: &Identity) -> Mode {
        match self.overrides.load().contains(&Scope::Aborts) || self.is_overridden(rule, client) {
            true => Mode::Observe,
            false => rule.abort_mode(),
        }
    }

    fn is_overridden(&self, rule: &Rule, client: &Identity) -> bool {
        self.overrides.load().iter().any(|scope| match scope {
            Scope::Everything => true,
            Scope::Principal(name) => **name == *client.principal.name(),
            Scope::Rule(name) => *name == rule.name,
            Scope::Aborts => false,
        })
    }
}
