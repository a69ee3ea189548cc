//! Which producers a rule is for.

use ipnet::IpNet;

use super::glob::Glob;
use crate::base::{Identity, Principal, TransactionalId};

/// Every list that is not empty must have an entry that holds.
#[derive(Clone, Debug, Default)]
pub(super) struct Matcher {
    pub principal: Vec<Glob>,
    pub transactional_id: Vec<Glob>,
    pub client_id: Vec<Glob>,
    pub source: Vec<IpNet>,
}

impl Matcher {
    pub fn is_empty(&self) -> bool {
        let patterns = [&self.principal, &self.transactional_id, &self.client_id];
        self.source.is_empty() && patterns.iter().all(|list| list.is_empty())
    }

    pub fn matches_everyone(&self) -> bool {
        let names = is_open(&self.principal) && is_open(&self.client_id);
        names && self.transactional_id.is_empty() && self.takes_any_source()
    }

    /// Whether it picks its producers by their transactional ids, as `"*"` does not.
    pub fn names_ids(&self) -> bool {
        !is_open(&self.transactional_id)
    }

    /// Whether it asks for something that a client cannot simply choose.
    pub fn names_a_client(&self) -> bool {
        let anonymous = |glob: &Glob| glob.matches(Principal::Anonymous.name());
        let any_principal = self.principal.is_empty() || self.principal.iter().any(anonymous);
        !(any_principal && self.takes_any_source())
    }

    fn takes_any_source(&self) -> bool {
        self.source.is_empty() || self.source.iter().any(|network| network.prefix_len() == 0)
    }

    pub fn matches(&self, client: &Identity, id: Option<&TransactionalId>) -> bool {
        fn holds<T>(entries: &[T], test: impl Fn(&T) -> bool) -> bool {
            entries.is_empty() || entries.iter().any(test)
        }
        holds(&self.source, |network| network.contains(&client.source))
            && holds(&self.principal, |glob| {
                glob.matches(client.principal.name())
            })
            && holds(&self.client_id, |glob| glob.matches(&client.client_id))
            && holds(&self.transactional_id, |glob| {
                id.is_some_and(|id| glob.matches(id.as_str()))
            })
    }

    /// Whether its `transactional_id` has a pattern for this id.
    pub fn names(&self, id: &TransactionalId) -> bool {
        let mut patterns = self.transactional_id.iter();
        patterns.any(|glob| glob.matches(id.as_str()))
    }

    /// True only if it matches every producer that `other` does. It may miss that it does.
    pub fn covers(&self, other: &Self) -> bool {
        fn all<T>(own: &[T], other: &[T], covers: impl Fn(&T, &T) -> bool) -> bool {
            let is_covered = |entry: &T| own.iter().any(|own| covers(own, entry));
            own.is_empty() || !other.is_empty() && other.iter().all(is_covered)
        }
        let names = |own: &[Glob], other: &[Glob]| is_open(own) || all(own, other, Glob::covers);
        all(&self.source, &other.source, |own, other| own.contains(other))
            && names(&self.principal, &other.principal)
            && names(&self.client_id, &other.client_id)
            // Even `*` leaves out the producers that have no transactional id.
            && all(&self.transactional_id, &other.transactional_id, Glob::covers)
    }
}

fn is_open(patterns: &[Glob]) -> bool {
    patterns.is_empty() || patterns.iter().any(Glob::matches_all)
}
