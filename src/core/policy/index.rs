//! Finds the few rules that may match a producer, so that an InitProducerId costs about the same
//! under thousands of rules as under one.
//!
//! Each rule is indexed by one of its `match` keys: by its networks, or by literal text that each of
//! the key's patterns requires. That text is a prefix, or for `*-orders-*` an infix.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use ipnet::IpNet;

use super::Rule;
use super::expression::AnyOf;
use super::glob::Glob;
use super::matcher::Matcher;
use crate::base::{Identity, TransactionalId};

/// A `match` key that has patterns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Field {
    TransactionalId,
    Principal,
    ClientId,
}

impl Field {
    const ALL: [Self; 3] = [Self::TransactionalId, Self::Principal, Self::ClientId];

    fn patterns(self, matcher: &Matcher) -> &[Glob] {
        match self {
            Self::TransactionalId => &matcher.transactional_id,
            Self::Principal => &matcher.principal,
            Self::ClientId => &matcher.client_id,
        }
    }
}

/// Something that a producer must have for a rule to match it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    Prefix(Field, &'a str),
    Infix(Field, &'a str),
    Network(IpNet),
}

impl<'a> Key<'a> {
    /// The ways to index a pattern. A text that matches has at least one key of each way.
    fn choices(field: Field, glob: &'a Glob) -> Vec<Vec<Self>> {
        let infixes = |any_of: &'a AnyOf| {
            any_of
                .iter()
                .map(|literal| Self::Infix(field, literal))
                .collect()
        };
        let mut choices: Vec<_> = glob.required().iter().map(infixes).collect();
        if choices.is_empty() || !glob.prefix().is_empty() {
            choices.push(vec![Self::Prefix(field, glob.prefix())]);
        }
        choices
    }
}

/// How many of a policy's patterns could be indexed by each key.
struct Popularity<'a>(HashMap<Key<'a>, usize>);

impl<'a> Popularity<'a> {
    fn among(rules: &'a [Arc<Rule>]) -> Self {
        let mut counts = HashMap::new();
        for field in Field::ALL {
            let patterns = rules.iter().flat_map(|rule| field.patterns(&rule.matcher));
            for key in patterns.flat_map(|glob| Key::choices(field, glob).concat()) {
                *counts.entry(key).or_default() += 1;
            }
        }
        Self(counts)
    }

    /// Among choices that are equally rare, this takes the first, which has the longest literals.
    fn rarest_keys(&self, field: Field, glob: &'a Glob) -> Vec<Key<'a>> {
        let choices = Key::choices(field, glob).into_iter();
        let rarest = choices.min_by_key(|keys| keys.iter().map(|key| self.0[key]).max());
        rarest.unwrap_or_default()
    }
}

/// The infixes by which rules are indexed, for one field.
#[derive(Debug)]
struct Infixes {
    literals: Vec<String>,
    searcher: AhoCorasick,
}

#[derive(Debug, Default)]
pub(super) struct Index {
    /// Every length in bytes of a prefix by which some rule is indexed. A lookup tries each of them.
    prefix_lens: BTreeMap<Field, BTreeSet<usize>>,
    /// Every length in bits of a network by which some rule is indexed.
    network_lens: BTreeSet<u8>,
    infixes: BTreeMap<Field, Infixes>,
    /// The positions of rules in the policy, in ascending order, by the hash of a key.
    positions: HashMap<u64, Vec<usize>>,
}

impl Index {
    pub fn new(rules: &[Arc<Rule>]) -> Self {
        let mut index = Self::default();
        let mut infixes = BTreeMap::<Field, BTreeSet<&str>>::new();
        let popularity = Popularity::among(rules);
        for (position, rule) in rules.iter().enumerate() {
            for key in index.best_keys(&rule.matcher, &popularity) {
                match key {
                    Key::Prefix(field, prefix) => {
                        (index.prefix_lens.entry(field).or_default()).insert(prefix.len())
                    }
                    Key::Infix(field, infix) => infixes.entry(field).or_default().insert(infix),
                    Key::Network(network) => index.network_lens.insert(network.prefix_len()),
                };
                let hash = index.hash(key);
                index.positions.entry(hash).or_default().push(position);
            }
        }
        for (field, literals) in infixes {
            let searcher = AhoCorasick::new(&literals).expect("a policy is smaller than 2 GiB");
            let literals = literals.into_iter().map(str::to_owned).collect();
            index.infixes.insert(field, Infixes { literals, searcher });
        }
        index
    }

    /// The positions of the rules that may match, in ascending order. Every rule that does match is
    /// among them.
    pub fn candidates(&self, client: &Identity, id: Option<&TransactionalId>) -> Vec<usize> {
        let mut lists = self.by_source(client.source);
        lists.extend(self.by_text(Field::Principal, client.principal.name()));
        lists.extend(self.by_text(Field::ClientId, &client.client_id));
        if let Some(id) = id {
            lists.extend(self.by_text(Field::TransactionalId, id.as_str()));
        }
        let mut positions = lists.concat();
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// The position of the first of `rules` that covers `matcher`. `rules` are the indexed rules, or
    /// the first so many of them.
    pub fn first_covering(&self, rules: &[Arc<Rule>], matcher: &Matcher) -> Option<usize> {
        // Such a rule matches any producer that `matcher` does. This looks up one of those
        // producers, chosen to have few candidates.
        let mut lists = shortest(
            matcher
                .source
                .iter()
                .map(|network| self.by_source(network.addr())),
        )
        .unwrap_or_default();
        for field in Field::ALL {
            let examples = field.patterns(matcher).iter().map(Glob::example);
            let found = shortest(examples.map(|example| self.by_text(field, example)));
            lists.extend(found.unwrap_or_else(|| self.by_text(field, "")));
        }
        let first_in = |list: &[usize]| {
            let mut positions = list
                .iter()
                .copied()
                .take_while(|position| *position < rules.len());
            positions.find(|position| rules[*position].matcher.covers(matcher))
        };
        lists.into_iter().filter_map(first_in).min()
    }

    fn by_source(&self, source: IpAddr) -> Vec<&[usize]> {
        let networks = (self.network_lens.iter()).filter_map(|len| IpNet::new(source, *len).ok());
        self.by_keys(networks.map(|network| Key::Network(network.trunc())))
    }

    fn by_text(&self, field: Field, text: &str) -> Vec<&[usize]> {
        let lens = self.prefix_lens.get(&field).into_iter().flatten();
        let prefixes = lens.filter_map(|len| Some(Key::Prefix(field, text.get(..*len)?)));
        let infixes = self.infixes.get(&field).into_iter().flat_map(|infixes| {
            let found = infixes.searcher.find_overlapping_iter(text);
            let distinct = BTreeSet::from_iter(found.map(|found| found.pattern().as_usize()));
            distinct
                .into_iter()
                .map(|n| Key::Infix(field, &infixes.literals[n]))
        });
        self.by_keys(prefixes.chain(infixes))
    }

    fn by_keys<'a>(&self, keys: impl Iterator<Item = Key<'a>>) -> Vec<&[usize]> {
        keys.filter_map(|key| self.by_key(key)).collect()
    }

    fn by_key(&self, key: Key) -> Option<&[usize]> {
        self.positions.get(&self.hash(key)).map(Vec::as_slice)
    }

    /// The keys for a rule, of which each producer that it matches has at least one. They come from
    /// the `match` key whose keys the fewest earlier rules share. A rule with no `match` gets the empty
    /// prefix, which every lookup finds.
    fn best_keys<'a>(&self, matcher: &'a Matcher, popularity: &Popularity<'a>) -> Vec<Key<'a>> {
        let of_patterns = |field: Field| -> Vec<_> {
            let patterns = field.patterns(matcher).iter();
            patterns
                .flat_map(|glob| popularity.rarest_keys(field, glob))
                .collect()
        };
        let networks = matcher
            .source
            .iter()
            .map(|network| Key::Network(network.trunc()));
        let choices = Field::ALL
            .into_iter()
            .map(of_patterns)
            .chain([networks.collect()]);
        let rules_with = |key: &Key| self.by_key(*key).map_or(0, <[usize]>::len);
        choices
            .filter(|keys| !keys.is_empty())
            .min_by_key(|keys| keys.iter().map(rules_with).max())
            .unwrap_or_else(|| vec![Key::Prefix(Field::Principal, "")])
    }

    fn hash(&self, key: Key) -> u64 {
        self.positions.hasher().hash_one(key)
    }
}

/// The result of the lookup that found the fewest rules.
fn shortest<'a>(lookups: impl Iterator<Item = Vec<&'a [usize]>>) -> Option<Vec<&'a [usize]>> {
    lookups.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};

    use super::*;
    use crate::base::Principal;
    use crate::policy::{Policy, Source};

    const PATTERNS: &[&str] = &[
        "*", "a", "a*", "ab*", "é*", "*b", "a?", "{a,é}b", r"a\**", "*a*b", "?b*", "{ab,b}*",
        "{,a}b", "[ab]", "[é]?", "{a,b}",
    ];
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

        #[test]
        fn the_first_rule_that_covers_another_is_found(
            matchers in prop::collection::vec(matcher(), 80),
        ) {
            let Policy { rules, index, .. } = policy(matchers);
            for (position, rule) in rules.iter().enumerate() {
                let earlier = &rules[..position];
                for matcher in rule.matcher.parts().iter().chain([&rule.matcher]) {
                    let first = earlier.iter().position(|first| first.matcher.covers(matcher));
                    prop_assert_eq!(index.first_covering(earlier, matcher), first);
                }
            }
        }
    }

    #[test]
    fn patterns_with_no_prefix_are_told_apart_by_their_other_literals() {
        let matcher = |n| {
            format!(
                "match.transactional_id = ['*-app{n}-*', '{{eu,us}}-*-svc{n}-?', '{{a{n}.,b{n}.}}*']"
            )
        };
        let (policy, client) = (policy((0..100).map(matcher)), client("p", "::1", ""));
        for id in ["x-app77-1", "eu-x-svc77-1", "b77.x"] {
            assert_eq!(policy.index.candidates(&client, Some(&id.into())), [77]);
        }
    }

    #[test]
    fn a_pattern_that_every_rule_lists_makes_none_a_candidate_for_other_ids() {
        let matcher =
            |n| format!("match.transactional_id = ['{{eu,us}}-*-shared-?', '*-app{n}-*']");
        let (policy, client) = (policy((0..100).map(matcher)), client("p", "::1", ""));
        let id = "eu-app77-1".into();
        assert_eq!(policy.index.candidates(&client, Some(&id)), [77]);
    }

    #[test]
    fn rules_that_share_one_key_are_told_apart_by_another() {
        let matcher = |n| format!("match = {{ transactional_id = 'app-*', principal = 'p{n}.' }}");
        let policy = policy((0..100).map(matcher));
        let (client, id) = (client("p77.", "::1", ""), "app-1".into());
        assert_eq!(policy.index.candidates(&client, Some(&id)), [0, 77]);
    }
}
