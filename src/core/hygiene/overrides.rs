//! What an operator has put in observe mode for a while, over the policy's head.

use std::sync::Arc;

use super::Ledger;
use crate::base::Identity;
use crate::policy::{Mode, Rule};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Everything,
    Principal(Arc<str>),
    Rule(Arc<str>),
    /// Everyone's aborts. Starts are still refused, delayed and clamped.
    Aborts,
}

impl Ledger {
    /// They hold until the next call: for the next look at a held start, and the next step of an abort.
    pub fn set_overrides(&self, scopes: Vec<Scope>) {
        self.overrides.store(Arc::new(scopes));
    }

    /// For a start.
    pub(super) fn mode(&self, rule: &Rule, client: &Identity) -> Mode {
        let covers = |scope: &Scope| match scope {
            Scope::Everything => true,
            Scope::Principal(name) => **name == *client.principal.name(),
            Scope::Rule(name) => *name == rule.name,
            Scope::Aborts => false,
        };
        match self.overrides.load().iter().any(covers) {
            true => Mode::Observe,
            false => rule.mode,
        }
    }

    pub(super) fn abort_mode(&self, rule: &Rule, client: &Identity) -> Mode {
        match self.overrides.load().contains(&Scope::Aborts) {
            true => Mode::Observe,
            false => self.mode(rule, client),
        }
    }
}
