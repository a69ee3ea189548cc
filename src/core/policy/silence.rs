//! Finds how soon a client may be aborted for silence, before its transactional id is known.

use std::sync::Arc;
use std::time::Duration;

use super::{Rule, Trigger};
use crate::base::Identity;

/// The rules that have `abort_silent_after`, from the shortest threshold to the longest.
#[derive(Debug)]
pub(super) struct SilenceRules(Vec<(Duration, Arc<Rule>)>);

impl SilenceRules {
    /// `rules` must end with `[default]`.
    pub fn new<'a>(rules: impl DoubleEndedIterator<Item = &'a Arc<Rule>>) -> Self {
        let with_threshold =
            |rule: &Arc<Rule>| Some((rule.threshold(Trigger::Silent)?, Arc::clone(rule)));
        // `[default]` goes before the rules that inherit from it, so a search seldom passes them.
        let mut rules: Vec<_> = rules.rev().filter_map(with_threshold).collect();
        rules.sort_by_key(|(after, _)| *after);
        Self(rules)
    }

    pub fn shortest_for(&self, client: &Identity, has_logged_in: bool) -> Option<Duration> {
        let mut rules = self.0.iter();
        let found = rules.find(|(_, rule)| rule.matcher.may_match(client, has_logged_in));
        found.map(|(after, _)| *after)
    }
}
