//! The regular expression that a pattern stands for, and the literal text that it requires.
//!
//! Compiling a regex costs far more than parsing one, and a policy may have thousands. So a regex is
//! compiled only when a text contains all of its literals, which few of a policy's patterns meet.

use std::cmp::Reverse;
use std::sync::OnceLock;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_syntax::hir::{Class, Hir, HirKind, Literal};

/// Literals of which a matching text contains at least one.
pub(super) type AnyOf = Vec<String>;

#[derive(Debug)]
pub(super) struct Expression {
    source: String,
    /// A matching text meets every entry. The entries with the longest literals come first.
    required: Vec<AnyOf>,
    example: String,
    compiled: OnceLock<Regex>,
}

impl Expression {
    /// Gives `None` if the regex is invalid or too deeply nested.
    pub fn parse(source: &str) -> Option<Self> {
        let parsed = syntax::parse_with(source, &dialect()).ok()?;
        let expression = Self {
            source: source.to_owned(),
            required: required_literals(&parsed),
            example: String::from_utf8_lossy(&example(&parsed)).into_owned(),
            compiled: OnceLock::new(),
        };
        // With no literal to rule texts out, the first producer would pay for compiling it.
        if expression.required.is_empty() {
            expression.regex();
        }
        Some(expression)
    }

    pub fn matches(&self, text: &str) -> bool {
        let is_met = |any_of: &AnyOf| any_of.iter().any(|literal| text.contains(literal));
        self.required.iter().all(is_met) && self.regex().is_match(text)
    }

    pub fn required(&self) -> &[AnyOf] {
        &self.required
    }

    /// One text that matches, except that bytes which are not UTF-8 are replaced.
    pub fn example(&self) -> &str {
        &self.example
    }

    fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| {
            // The regex's own search for literals is slow to build, and would repeat `required`.
            let config = Regex::config()
                .auto_prefilter(false)
                .onepass(false)
                .utf8_empty(false)
                .nfa_size_limit(None);
            let built = Regex::builder()
                .configure(config)
                .syntax(dialect())
                .build(&self.source);
            built.expect("the regex has been parsed, and has no limit on its size")
        })
    }
}

fn dialect() -> syntax::Config {
    syntax::Config::new().utf8(false).dot_matches_new_line(true)
}

fn required_literals(regex: &Hir) -> Vec<AnyOf> {
    let mut required = match regex.kind() {
        HirKind::Literal(Literal(bytes)) => {
            Vec::from_iter(str::from_utf8(bytes).map(|literal| vec![literal.to_owned()]))
        }
        HirKind::Concat(parts) => parts.iter().flat_map(required_literals).collect(),
        HirKind::Alternation(choices) => {
            let longest = |choice| required_literals(choice).into_iter().next();
            let of_each: Option<Vec<AnyOf>> = choices.iter().map(longest).collect();
            Vec::from_iter(of_each.map(|literals| literals.concat()))
        }
        _ => Vec::new(),
    };
    required.sort_by_key(|any_of| Reverse(any_of.iter().map(String::len).min()));
    required
}

/// Takes the first of each choice, and nothing for each star.
fn example(regex: &Hir) -> Vec<u8> {
    match regex.kind() {
        HirKind::Literal(Literal(bytes)) => bytes.to_vec(),
        HirKind::Class(Class::Bytes(class)) => {
            Vec::from_iter(class.iter().next().map(|range| range.start()))
        }
        HirKind::Class(Class::Unicode(class)) => {
            String::from_iter(class.iter().next().map(|range| range.start())).into_bytes()
        }
        HirKind::Concat(parts) => parts.iter().flat_map(example).collect(),
        HirKind::Alternation(choices) => example(&choices[0]),
        _ => Vec::new(),
    }
}
