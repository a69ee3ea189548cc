//! Finds the few rules that may match a producer, so that a start costs the same under thousands.
//!
//! Each rule is filed under one of its `match` keys: by the plain text that its patterns begin with,
//! or by its networks.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use ipnet::IpNet;

use super::Rule;
use super::glob::Glob;
use crate::base::{Identity, TransactionalId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Field {
    Principal,
    TransactionalId,
    ClientId,
    Source,
}

/// A field, and how many of its first bytes or bits count.
type Cut = (Field, usize);

#[derive(Debug, Default)]
pub(super) struct Index {
    cuts: BTreeSet<Cut>,
    /// Rules' places in the policy, by the hash of a cut and its value.
    places: HashMap<u64, Vec<usize>>,
}

impl Index {
    pub fn new(rules: &[Arc<Rule>]) -> Self {
        let mut index = Self::default();
        for (place, rule) in rules.iter().enumerate() {
            for (cut, key) in index.best_keys(rule) {
                index.cuts.insert(cut);
                index.places.entry(key).or_default().push(place);
            }
        }
        index
    }

    /// In the policy's order. Every rule that matches is among them.
    pub fn candidates(&self, client: &Identity, id: Option<&TransactionalId>) -> Vec<usize> {
        let key = |cut @ (field, len): Cut| {
            let text = match field {
                Field::Principal => client.principal.name(),
                Field::TransactionalId => id?.as_str(),
                Field::ClientId => &client.client_id,
                Field::Source => {
                    let network = IpNet::new(client.source, len as u8).ok()?;
                    return Some(self.key(cut, network.trunc()));
                }
            };
            Some(self.key(cut, text.get(..len)?))
        };
        let filed = |cut: &Cut| self.places.get(&key(*cut)?);
        let found = self.cuts.iter().filter_map(filed).flatten();
        let mut places: Vec<_> = found.copied().collect();
        places.sort_unstable();
        places.dedup();
        places
    }

    /// Those of the `match` key that it shares with the fewest rules so far.
    fn best_keys(&self, Rule { matcher, .. }: &Rule) -> Vec<(Cut, u64)> {
        let head = |field: Field, head: &str| {
            let cut = (field, head.len());
            (cut, self.key(cut, head))
        };
        let heads = |field: Field, globs: &[Glob]| -> Vec<_> {
            globs.iter().map(|glob| head(field, glob.head())).collect()
        };
        let network = |network: &IpNet| {
            let cut = (Field::Source, network.prefix_len().into());
            (cut, self.key(cut, network.trunc()))
        };
        let choices = [
            heads(Field::TransactionalId, &matcher.transactional_id),
            heads(Field::Principal, &matcher.principal),
            heads(Field::ClientId, &matcher.client_id),
            matcher.source.iter().map(network).collect(),
        ];
        let sharers = |(_, key): &(Cut, u64)| self.places.get(key).map_or(0, Vec::len);
        let choices = choices.into_iter().filter(|keys| !keys.is_empty());
        let best = choices.min_by_key(|keys| keys.iter().map(sharers).max());
        best.unwrap_or_else(|| vec![head(Field::Principal, "")])
    }

    fn key(&self, cut: Cut, value: impl Hash) -> u64 {
        self.places.hasher().hash_one((cut, value))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};

    use super::*;
    use crate::base::Principal;
    use crate::policy::{Policy, Source};

    const PATTERNS: &[&str] = &["*", "a", "a*", "ab*", "é*", "*b", "a?", "{a,é}b", r"a\**"];
    const NETWORKS: &[&str] = &[
        "0.0.0.0/0",
        "10.0.0.0/8",
        "10.1.0.0/16",
        "::/0",
        "fd00::/64",
    ];
    const TEXTS: &[&str] = &["", "a", "ab", "abb", "a*", "b", "é", "éb"];
    const SOURCES: &[&str] = &["10.1.2.3", "10.2.0.1", "192.0.2.1", "fd00::1", "::1"];

    fn policy(matchers: impl IntoIterator<Item = String>) -> Policy {
        let rule = |(n, matcher)| format!("[[rule]]\nname = 'r{n}'\n{matcher}\n");
        let rules: String = matchers.into_iter().enumerate().map(rule).collect();
        Policy::compile(&[Source::new("p.toml", format!("version = 1\n{rules}"))]).unwrap()
    }

    fn client(principal: &str, source: &str, client_id: &str) -> Identity {
        Identity {
            principal: Principal::from_name(principal),
            source: source.parse().unwrap(),
            client_id: client_id.into(),
        }
    }

    fn matcher() -> impl Strategy<Value = String> {
        let key = |name: &'static str, values: &'static [&'static str]| {
            subsequence(values, 0..3).prop_map(move |list| match list.is_empty() {
                true => String::new(),
                false => format!("match.{name} = {list:?}"),
            })
        };
        let names = ["principal", "transactional_id", "client_id"].map(|it| key(it, PATTERNS));
        (names, key("source", NETWORKS))
            .prop_map(|(names, source)| names.join("\n") + "\n" + &source)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 60,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_rule_that_matches_is_a_candidate(
            matchers in prop::collection::vec(matcher(), 1..12),
            producers in prop::collection::vec(
                (select(TEXTS), select(SOURCES), select(TEXTS), prop::option::of(select(TEXTS))),
                200,
            ),
        ) {
            let policy = policy(matchers);
            for (principal, source, client_id, id) in producers {
                let (client, id) = (client(principal, source, client_id), id.map(Into::into));
                let matches = |place: &usize| policy.rules[*place].matcher.matches(&client, id.as_ref());
                let mut found = policy.index.candidates(&client, id.as_ref());
                found.retain(matches);
                prop_assert_eq!(found, (0..policy.rules.len()).filter(matches).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn rules_that_share_one_key_are_told_apart_by_another() {
        let matcher = |n| format!("match = {{ transactional_id = 'app-*', principal = 'p{n}.' }}");
        let policy = policy((0..100).map(matcher));
        let (client, id) = (client("p77.", "::1", ""), "app-1".into());
        assert_eq!(policy.index.candidates(&client, Some(&id)), [0, 77]);
    }
}
