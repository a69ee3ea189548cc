//! Finds the few rules that may match a producer, so that an InitProducerId costs about the same
//! under thousands of rules as under one.
//!
//! Each rule is indexed by one of its `match` keys: by the literal prefixes of that key's patterns,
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

/// A field and the length of a prefix of it. The length is in bits for a source address, and in
/// bytes otherwise.
type PrefixLen = (Field, usize);

#[derive(Debug, Default)]
pub(super) struct Index {
    /// Every prefix length by which some rule is indexed. A lookup tries each of them.
    prefix_lens: BTreeSet<PrefixLen>,
    /// The positions of rules in the policy, by the hash of a prefix length and a prefix.
    positions: HashMap<u64, Vec<usize>>,
}

impl Index {
    pub fn new(rules: &[Arc<Rule>]) -> Self {
        let mut index = Self::default();
        for (position, rule) in rules.iter().enumerate() {
            for (prefix_len, key) in index.best_keys(rule) {
                index.prefix_lens.insert(prefix_len);
                index.positions.entry(key).or_default().push(position);
            }
        }
        index
    }

    /// The positions of the rules that may match, in ascending order. Every rule that does match is
    /// among them.
    pub fn candidates(&self, client: &Identity, id: Option<&TransactionalId>) -> Vec<usize> {
        let key = |prefix_len @ (field, len): PrefixLen| {
            let text = match field {
                Field::Principal => client.principal.name(),
                Field::TransactionalId => id?.as_str(),
                Field::ClientId => &client.client_id,
                Field::Source => {
                    let network = IpNet::new(client.source, len as u8).ok()?;
                    return Some(self.key(prefix_len, network.trunc()));
                }
            };
            Some(self.key(prefix_len, text.get(..len)?))
        };
        let indexed = |prefix_len: &PrefixLen| self.positions.get(&key(*prefix_len)?);
        let found = self.prefix_lens.iter().filter_map(indexed).flatten();
        let mut positions: Vec<_> = found.copied().collect();
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// The index entries for a rule. Of the rule's `match` keys, this picks the one whose prefixes
    /// the fewest earlier rules share. A rule with no `match` gets the empty prefix, which every
    /// lookup finds.
    fn best_keys(&self, Rule { matcher, .. }: &Rule) -> Vec<(PrefixLen, u64)> {
        let prefix_key = |field: Field, prefix: &str| {
            let prefix_len = (field, prefix.len());
            (prefix_len, self.key(prefix_len, prefix))
        };
        let prefixes = |field: Field, globs: &[Glob]| -> Vec<_> {
            globs
                .iter()
                .map(|glob| prefix_key(field, glob.prefix()))
                .collect()
        };
        let network = |network: &IpNet| {
            let prefix_len = (Field::Source, network.prefix_len().into());
            (prefix_len, self.key(prefix_len, network.trunc()))
        };
        let choices = [
            prefixes(Field::TransactionalId, &matcher.transactional_id),
            prefixes(Field::Principal, &matcher.principal),
            prefixes(Field::ClientId, &matcher.client_id),
            matcher.source.iter().map(network).collect(),
        ];
        let rules_with_key =
            |(_, key): &(PrefixLen, u64)| self.positions.get(key).map_or(0, Vec::len);
        let choices = choices.into_iter().filter(|keys| !keys.is_empty());
        let best = choices.min_by_key(|keys| keys.iter().map(rules_with_key).max());
        best.unwrap_or_else(|| vec![prefix_key(Field::Principal, "")])
    }

    fn key(&self, prefix_len: PrefixLen, value: impl Hash) -> u64 {
        self.positions.hasher().hash_one((prefix_len, value))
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
        let names = ["principal", "transactional_id", "client_id"].map(|name| key(name, PATTERNS));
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
                let matches = |position: &usize| policy.rules[*position].matcher.matches(&client, id.as_ref());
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
