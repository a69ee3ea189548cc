//! Patterns over ids and names: `*`, `?`, `[a-z]`, `{one,other}`, and `\` to escape.

use std::fmt;
use std::sync::Arc;

use globset::GlobBuilder;
use regex::regex;

use super::expression::{AnyOf, Expression};
use super::value::Value;
use crate::base::{LruTable, Principal};

const PRINCIPAL: &str = "{principal}";
const MAX_BYTES_FROM_WILDCARD: usize = 4096;
/// How many principals' compiled forms of one `{principal}` pattern are cached.
const MAX_CACHED_PRINCIPALS: usize = 1024;

/// A compiled pattern.
#[derive(Clone, Debug)]
pub struct Glob {
    text: String,
    /// The literal text before the first wildcard. Comparing it rules out most ids without running
    /// a regex.
    prefix: String,
    rest: Rest,
}

/// What may follow a pattern's literal prefix.
#[derive(Clone, Debug)]
enum Rest {
    Nothing,
    Anything,
    /// Whatever this regex allows. The regex matches the whole text, including the prefix.
    Regex(Arc<Expression>),
}

impl Glob {
    pub fn matches(&self, text: &str) -> bool {
        text.strip_prefix(&self.prefix)
            .is_some_and(|rest| match &self.rest {
                Rest::Nothing => rest.is_empty(),
                Rest::Anything => true,
                Rest::Regex(regex) => regex.matches(text),
            })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Literals that a matching text must contain somewhere. A pattern that is only a prefix has none.
    pub(super) fn required(&self) -> &[AnyOf] {
        match &self.rest {
            Rest::Nothing | Rest::Anything => &[],
            Rest::Regex(regex) => regex.required(),
        }
    }

    /// One text that the pattern matches.
    pub fn example(&self) -> &str {
        match &self.rest {
            Rest::Nothing | Rest::Anything => &self.prefix,
            Rest::Regex(regex) => regex.example(),
        }
    }

    /// Whether the pattern consists only of stars, and so matches any text.
    pub fn matches_all(&self) -> bool {
        !self.as_str().is_empty() && self.as_str().bytes().all(|byte| byte == b'*')
    }

    /// Whether this pattern matches every text that `other` matches. A true answer is certain, but
    /// a false answer may be wrong.
    pub fn covers(&self, other: &Self) -> bool {
        if !other.prefix.starts_with(&self.prefix) {
            return false;
        }
        match (&self.rest, &other.rest) {
            (Rest::Anything, _) => true,
            (_, Rest::Nothing) => self.matches(&other.prefix),
            _ if self.text == other.text => true,
            // If only a `*` of this pattern can match a wildcard character, then `other` can be
            // tested as if it were plain text.
            _ => {
                let widened = regex!(r"\[[^\[\]]+\]|\{[^{}]*\}").replace_all(&other.text, "*");
                !self.text.contains(['?', '[', '\\'])
                    && !other.text.contains('\\')
                    && !widened.contains(['[', ']', '{', '}'])
                    && self.matches(&widened)
            }
        }
    }
}

/// Splits a pattern into its literal prefix, with escapes removed, and the rest from the first
/// wildcard on.
fn split_prefix(pattern: &str) -> (String, &str) {
    let (mut prefix, mut rest) = (String::new(), pattern.chars());
    loop {
        let before = rest.as_str();
        match rest.next() {
            Some('\\') => prefix.extend(rest.next()),
            None | Some('*' | '?' | '[' | '{') => return (prefix, before),
            Some(plain) => prefix.push(plain),
        }
    }
}

/// Replaces each run of stars with one star. globset gives `**` beside a slash the meaning that it
/// has in paths, so `**/` would match any id.
fn collapse_stars(pattern: &str) -> String {
    let (mut collapsed, mut rest) = (String::new(), pattern.chars().peekable());
    while let Some(next) = rest.next() {
        collapsed.push(next);
        match next {
            '\\' => collapsed.extend(rest.next()),
            '*' => while rest.next_if_eq(&'*').is_some() {},
            _ => {}
        }
    }
    collapsed
}

/// Escapes `text` into a pattern that matches only that text.
pub fn literal(text: &str) -> String {
    let escape = |c: char| {
        r"\*?[]{}"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    text.chars().flat_map(escape).collect()
}

impl Value for Glob {
    const EXPECTED: &str = r#"a pattern such as "orders-*", or a list of them"#;

    fn from_text(text: &str) -> Result<Self, String> {
        // globset would read braces without a comma as their bare text, which would hide a misspelt
        // placeholder.
        if let Some(found) = regex!(r"(?:^|[^\\])(\{[^{},]*\})").captures(text) {
            return Err(format!(
                "`{}` means nothing here: the only placeholder is `{PRINCIPAL}`, in allowed_ids",
                &found[1]
            ));
        }
        let (prefix, rest) = split_prefix(text);
        if rest.len() > MAX_BYTES_FROM_WILDCARD {
            let limit = MAX_BYTES_FROM_WILDCARD;
            return Err(format!(
                "a pattern has at most {limit} bytes from its first wildcard on: write it as a list"
            ));
        }
        let glob = GlobBuilder::new(&collapse_stars(text))
            .backslash_escape(true)
            .empty_alternates(true)
            .build();
        let glob = glob.map_err(|error| format!("invalid pattern {text:?}: {}", error.kind()))?;
        let rest = match rest {
            "" => Rest::Nothing,
            "*" => Rest::Anything,
            _ => Rest::Regex(Arc::new(
                Expression::parse(glob.regex())
                    .ok_or("the pattern is too deeply nested: write it as a list")?,
            )),
        };
        let text = text.to_owned();
        Ok(Self { text, prefix, rest })
    }
}

/// An entry of `allowed_ids`.
#[derive(Clone, Debug)]
pub enum IdPattern {
    Fixed(Glob),
    /// A pattern that contains `{principal}`, and a cache of its compiled form for each principal.
    PerPrincipal(
        String,
        Arc<LruTable<Principal, Option<Glob>, MAX_CACHED_PRINCIPALS>>,
    ),
}

impl IdPattern {
    pub fn matches(&self, id: &str, principal: &Principal) -> bool {
        match self {
            Self::Fixed(glob) => glob.matches(id),
            Self::PerPrincipal(pattern, compiled) => {
                let mut compiled = compiled.lock();
                let glob = compiled
                    .get_or_insert_ref(principal, || expand(pattern, principal.name()).ok());
                glob.as_ref().is_some_and(|glob| glob.matches(id))
            }
        }
    }

    /// The pattern with `{principal}` filled in, for the message that explains a refusal.
    pub fn display_for(&self, principal: &Principal) -> String {
        match self {
            Self::Fixed(glob) => glob.as_str().to_owned(),
            Self::PerPrincipal(pattern, _) => pattern.replace(PRINCIPAL, principal.name()),
        }
    }
}

impl fmt::Display for IdPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fixed(glob) => glob.as_str(),
            Self::PerPrincipal(pattern, _) => pattern,
        })
    }
}

impl Value for IdPattern {
    const EXPECTED: &str = Glob::EXPECTED;

    fn from_text(text: &str) -> Result<Self, String> {
        if !text.contains(PRINCIPAL) {
            return Glob::from_text(text).map(Self::Fixed);
        }
        Glob::from_text(&text.replace(PRINCIPAL, "PRINCIPAL"))?;
        Ok(Self::PerPrincipal(text.to_owned(), Arc::default()))
    }
}

/// Compiles `pattern` for the principal `name`. Wildcard characters in the name match only
/// themselves.
fn expand(pattern: &str, name: &str) -> Result<Glob, String> {
    // Every character is escaped. Even a comma matters, because the placeholder may be inside
    // `{one,other}`.
    let literal: String = name.chars().flat_map(|c| ['\\', c]).collect();
    Glob::from_text(&pattern.replace(PRINCIPAL, &literal))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_crosses_any_character() {
        let glob = Glob::from_text("a*z").unwrap();
        for text in ["az", "a/b/z", "a.\n.z", "a订单z"] {
            assert!(glob.matches(text), "{text:?}");
        }
        assert!(!glob.matches("az/"));
    }

    #[test]
    fn two_stars_mean_what_one_does_and_a_choice_may_be_empty() {
        for (pattern, matched, unmatched) in [
            ("**/", "a/", "a"),
            ("**/b", "a/b", "b"),
            ("a/**/b", "a/x/y/b", "a/b"),
            (r"?\**", "a*b", "ab"),
            ("pay{,-eu}", "pay", "pay-"),
        ] {
            let glob = Glob::from_text(pattern).unwrap();
            assert!(
                glob.matches(matched) && !glob.matches(unmatched),
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_pattern_matches_just_what_its_regex_does() {
        let pieces = [
            "",
            "a",
            "é",
            "*",
            "?",
            "[!a]",
            "[é]",
            "{ab,b}",
            "{,a}",
            "{a*,{b,é}a}",
        ];
        let pairs = |words: &[&str]| -> Vec<String> {
            let after = |first| words.iter().map(move |second| format!("{first}{second}"));
            words.iter().flat_map(after).collect()
        };
        let texts = pairs(&["", "a", "b", "é", "ab", "ba", "\n"]);
        for pattern in pairs(&pieces)
            .into_iter()
            .flat_map(|pair| [format!("{pair}b*"), pair])
        {
            let reference = GlobBuilder::new(&pattern).empty_alternates(true).build();
            let reference = reference.unwrap().compile_matcher();
            let glob = Glob::from_text(&pattern).unwrap();
            for text in &texts {
                assert_eq!(
                    glob.matches(text),
                    reference.is_match(text),
                    "{pattern} {text:?}"
                );
            }
        }
    }

    #[test]
    fn a_literal_matches_its_own_text_and_no_other() {
        for text in ["a*", "{tenant}-[1]", r"a\b?", "{a,b}", "订单"] {
            let glob = Glob::from_text(&literal(text)).unwrap();
            assert!(glob.matches(text) && !glob.matches("a"), "{text}");
        }
    }

    #[test]
    fn one_pattern_covers_another_only_if_it_matches_all_that_the_other_does() {
        for (wide, narrow, covers) in [
            ("pay-*", "pay-eu-*", true),
            ("pay-*", "pay-{eu,us}-[0-9]?", true),
            ("{pay,cart}-*", "cart-1", true),
            ("*", r"a\*", true),
            ("pay-?", "pay-?", true),
            ("pay-eu-*", "pay-*", false),
            ("pay-?", "pay-*", false),
            ("*a*", "[ab]", false),
            ("*d*", "{a,{b,c}d}", false),
        ] {
            let [a, b] = [wide, narrow].map(|text| Glob::from_text(text).unwrap());
            assert_eq!(a.covers(&b), covers, "{wide} {narrow}");
        }
    }

    #[test]
    fn a_pattern_that_is_too_large_or_too_deep_is_an_error() {
        let tenants: Vec<_> = (0..20_000).map(|n| format!("{n:x}-{n:030}")).collect();
        let large = format!("{{{}}}", tenants.join(","));
        for pattern in [
            large,
            "{a,".repeat(300) + &"}".repeat(300),
            "{a,".repeat(200_000) + &"}".repeat(200_000),
        ] {
            assert!(Glob::from_text(&pattern).is_err());
        }
    }

    #[test]
    fn a_principal_is_not_a_pattern() {
        let glob = expand("{principal}-*", "CN={a},O=[b]*").unwrap();
        assert!(glob.matches("CN={a},O=[b]*-1"));
        assert!(!glob.matches("CN=a,O=bb-1"));
    }
}
