//! A policy that is being put together. It names the rules, and orders them so that each applies.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use fencepost_core::base::Principal;
use fencepost_core::policy::{Diagnostic, Policy, Preset, Rule, Source, literal};
use ipnet::IpNet;

use super::text::{Key, Toml};

const MAX_NAME_CHARS: usize = 60;
const MAX_NETWORKS: usize = 8;

pub(super) struct Draft {
    pub heading: String,
    pub top_level: Vec<Key>,
    pub default: Vec<Key>,
    /// The keys that each of a principal's rules repeats, since only one rule applies.
    pub shared: BTreeMap<Principal, Vec<Key>>,
    rules: BTreeMap<Order, DraftRule>,
    orders: HashMap<String, Order>,
    /// The names that are taken, each with the last number that was put after it.
    names: HashMap<String, usize>,
}

/// A rule's principal, its breadth, and the number of rules that were added before it.
type Order = (Principal, Breadth, usize);

/// How much of its principal's traffic a rule matches. The first rule that matches applies, so the
/// narrowest come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Breadth {
    Flink,
    OtherFramework,
    ListedIds,
    /// A stem can match all ids of another only if it has fewer literal bytes, which this counts.
    Stem(Reverse<usize>),
    Sources,
    Principal,
}

pub(super) struct DraftRule {
    pub breadth: Breadth,
    pub comment: String,
    /// The end of the rule's name, which begins with the principal's. For a framework it is the
    /// preset's name.
    pub kind: &'static str,
    /// The keys apart from `name` and `match.principal`.
    pub keys: Vec<Key>,
    /// The rule is only offered, and is written behind `#`.
    pub is_offer: bool,
}

impl Draft {
    pub fn new(heading: String) -> Self {
        Self {
            heading,
            top_level: Vec::new(),
            default: Vec::new(),
            shared: BTreeMap::new(),
            rules: BTreeMap::new(),
            orders: HashMap::new(),
            names: [(Rule::DEFAULT_NAME.to_owned(), 1), (String::new(), 1)].into(),
        }
    }

    /// Adds a rule, and returns its name.
    pub fn add(&mut self, principal: &Principal, mut rule: DraftRule) -> String {
        let name = self.new_name(principal, rule.kind);
        // Here `User:` is really part of the name, so it is escaped to keep the policy from
        // treating it as a mistake.
        let pattern = unlike_a_regex(literal(principal.name())).replacen("User:", "\\User:", 1);
        let first = [
            Key::new("name", &*name),
            Key::new("match.principal", pattern),
        ];
        rule.keys.splice(..0, first);
        // A rule's own keys would bring back the budgets and the aborts that this preset turns off.
        if rule.kind != Preset::Flink.name() {
            for key in self.shared.get(principal).into_iter().flatten() {
                if rule.keys.iter().all(|own| own.name != key.name) {
                    rule.keys.push(key.clone());
                }
            }
        }
        let order = (principal.clone(), rule.breadth, self.rules.len());
        self.orders.insert(name.clone(), order.clone());
        self.rules.insert(order, rule);
        name
    }

    pub fn rule_mut(&mut self, name: &str) -> Option<&mut DraftRule> {
        self.rules.get_mut(self.orders.get(name)?)
    }

    pub fn compile(&self) -> Result<Policy, Diagnostic> {
        Policy::compile(&[Source::new("the suggested policy", self.text())])
    }

    /// The policy once each rule that is offered has been uncommented.
    pub fn compile_with_offers(&self) -> Result<Policy, Diagnostic> {
        Policy::compile(&[Source::new("the suggested policy", self.write(true))])
    }

    pub fn text(&self) -> String {
        self.write(false)
    }

    fn write(&self, takes_offers: bool) -> String {
        let mut toml = Toml::default();
        toml.comment(&self.heading);
        toml.lines("version = 1", false);
        self.top_level.iter().for_each(|key| toml.key(key, false));
        toml.lines("\n[default]", false);
        self.default.iter().for_each(|key| toml.key(key, false));
        for rule in self.rules.values() {
            toml.gap();
            toml.comment(&rule.comment);
            let is_commented = rule.is_offer && !takes_offers;
            toml.lines("[[rule]]", is_commented);
            for key in &rule.keys {
                toml.key(key, is_commented);
            }
        }
        toml.0
    }

    fn new_name(&mut self, principal: &Principal, kind: &str) -> String {
        let whose = match principal {
            Principal::Named(name) => name,
            Principal::Anonymous if kind.is_empty() => "anonymous",
            Principal::Anonymous => "",
        };
        let base = as_name(&format!("{whose} {kind}"));
        let mut name = base.clone();
        while self.names.contains_key(&name) {
            let number = self.names.entry(base.clone()).or_default();
            *number += 1;
            name = format!("{base}-{number}");
        }
        self.names.insert(name.clone(), 1);
        name
    }
}

impl Breadth {
    pub fn of_stem(stem: &str) -> Self {
        Self::Stem(Reverse(stem.bytes().filter(|byte| *byte != b'*').count()))
    }
}

/// Joins the words of a client's text with hyphens, and leaves out all else.
pub(super) fn as_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("-").chars().take(MAX_NAME_CHARS).collect()
}

/// Makes `match.transactional_id`, in a form that `policy check` does not warn of.
pub(super) fn match_ids(patterns: impl IntoIterator<Item = impl Into<String>>) -> Key {
    let patterns = patterns.into_iter().map(|pattern| match pattern.into() {
        every_id if every_id == "*" => "?*".to_owned(),
        pattern => unlike_a_regex(pattern),
    });
    Key::list("match.transactional_id", patterns)
}

/// Makes `match.source` for a rule, if no login keeps other clients from falling under it.
/// It has the narrowest networks that are few enough to read.
pub(super) fn match_networks(principal: &Principal, sources: &BTreeSet<IpAddr>) -> Option<Key> {
    if *principal != Principal::Anonymous {
        return None;
    }
    let networks = |(v4_bits, v6_bits)| {
        let network = |source: &IpAddr| {
            let bits = if source.is_ipv4() { v4_bits } else { v6_bits };
            IpNet::new_assert(*source, bits).trunc()
        };
        sources.iter().map(network).collect::<BTreeSet<_>>()
    };
    let mut narrow = [(24, 64), (16, 48)].into_iter().map(networks);
    let few = narrow.find(|networks| networks.len() <= MAX_NETWORKS);
    let key = Key::list("match.source", few.unwrap_or_else(|| networks((8, 32))));
    Some(key.because(
        "These clients have no login, so the rule is kept to the networks that they were seen in. \
        Add any others that they may move to.",
    ))
}

fn unlike_a_regex(pattern: String) -> String {
    match pattern.starts_with('^') {
        true => format!("\\{pattern}"),
        false => pattern,
    }
}
