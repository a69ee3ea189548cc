//! Decides whether a rule's `match` keys select a producer.

use ipnet::IpNet;

use super::glob::Glob;
use crate::base::{Identity, Principal, TransactionalId};

/// The `match` keys of one rule. A producer matches if it matches an entry of every list that is
/// not empty.
#[derive(Clone, Debug, Default)]
pub(super) struct Matcher {
    pub principal: Vec<Glob>,
    pub transactional_id: Vec<Glob>,
    pub client_id: Vec<Glob>,
    pub source: Vec<IpNet>,
}

impl Matcher {
    /// Whether the rule has no `match` keys at all.
    pub fn is_empty(&self) -> bool {
        let patterns = [&self.principal, &self.transactional_id, &self.client_id];
        self.source.is_empty() && patterns.iter().all(|list| list.is_empty())
    }

    /// Whether the keys exclude no producer, as with `match.principal = "*"`.
    pub fn matches_everyone(&self) -> bool {
        let any_name = accepts_any_text(&self.principal) && accepts_any_text(&self.client_id);
        any_name && self.transactional_id.is_empty() && self.accepts_any_source()
    }

    /// Whether the rule selects producers by transactional id. The pattern `"*"` does not count.
    pub fn selects_by_id(&self) -> bool {
        !accepts_any_text(&self.transactional_id)
    }

    /// Whether the rule requires a login or a source network. A client can choose its own
    /// transactional id and client id, but not these.
    pub fn requires_login_or_source(&self) -> bool {
        let anonymous = |glob: &Glob| glob.matches(Principal::Anonymous.name());
        let any_principal = self.principal.is_empty() || self.principal.iter().any(anonymous);
        !(any_principal && self.accepts_any_source())
    }

    fn accepts_any_source(&self) -> bool {
        self.source.is_empty() || self.source.iter().any(|network| network.prefix_len() == 0)
    }

    /// Whether the keys exclude no producer that has a transactional id.
    pub fn matches_every_id(&self) -> bool {
        let patterns = [&self.principal, &self.transactional_id, &self.client_id];
        patterns.iter().all(|list| accepts_any_text(list)) && self.accepts_any_source()
    }

    pub fn matches(&self, client: &Identity, id: Option<&TransactionalId>) -> bool {
        self.may_match(client, true)
            && is_empty_or_any(&self.transactional_id, |glob| {
                id.is_some_and(|id| glob.matches(id.as_str()))
            })
    }

    /// Whether the client matches with some transactional id. Its principal counts only if it
    /// `has_logged_in`.
    pub fn may_match(&self, client: &Identity, has_logged_in: bool) -> bool {
        is_empty_or_any(&self.source, |network| network.contains(&client.source))
            && is_empty_or_any(&self.principal, |glob| {
                !has_logged_in || glob.matches(client.principal.name())
            })
            && is_empty_or_any(&self.client_id, |glob| glob.matches(&client.client_id))
    }

    /// Splits the longest list of patterns, into matchers that together match what this one does.
    /// Gives none if no list has several entries.
    pub fn parts(&self) -> Vec<Self> {
        fn split<T: Clone>(whole: &Matcher, list: fn(&mut Matcher) -> &mut Vec<T>) -> Vec<Matcher> {
            let mut rest = whole.clone();
            let entries = std::mem::take(list(&mut rest));
            let with = |entry| {
                let mut part = rest.clone();
                list(&mut part).push(entry);
                part
            };
            entries.into_iter().map(with).collect()
        }
        let lengths = [
            self.principal.len(),
            self.transactional_id.len(),
            self.client_id.len(),
            self.source.len(),
        ];
        match lengths.into_iter().max() {
            Some(0 | 1) | None => Vec::new(),
            Some(most) if most == lengths[0] => split(self, |matcher| &mut matcher.principal),
            Some(most) if most == lengths[1] => {
                split(self, |matcher| &mut matcher.transactional_id)
            }
            Some(most) if most == lengths[2] => split(self, |matcher| &mut matcher.client_id),
            Some(_) => split(self, |matcher| &mut matcher.source),
        }
    }

    /// Whether a pattern in `match.transactional_id` matches `id`. An empty list gives false.
    pub fn has_pattern_for(&self, id: &TransactionalId) -> bool {
        let mut patterns = self.transactional_id.iter();
        patterns.any(|glob| glob.matches(id.as_str()))
    }

    /// Whether this matcher matches every producer that `other` matches. A true answer is certain,
    /// but a false answer may be wrong.
    pub fn covers(&self, other: &Self) -> bool {
        fn covers_list<T>(own: &[T], other: &[T], covers: impl Fn(&T, &T) -> bool) -> bool {
            let is_covered = |entry: &T| own.iter().any(|own| covers(own, entry));
            own.is_empty() || !other.is_empty() && other.iter().all(is_covered)
        }
        let covers_names = |own: &[Glob], other: &[Glob]| {
            accepts_any_text(own) || covers_list(own, other, Glob::covers)
        };
        covers_list(&self.source, &other.source, |own, other| own.contains(other))
            && covers_names(&self.principal, &other.principal)
            && covers_names(&self.client_id, &other.client_id)
            // Even `*` leaves out the producers that have no transactional id.
            && covers_list(&self.transactional_id, &other.transactional_id, Glob::covers)
    }
}

fn is_empty_or_any<T>(entries: &[T], test: impl Fn(&T) -> bool) -> bool {
    entries.is_empty() || entries.iter().any(test)
}

fn accepts_any_text(patterns: &[Glob]) -> bool {
    patterns.is_empty() || patterns.iter().any(Glob::matches_all)
}
