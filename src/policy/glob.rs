//! Patterns over ids and names: `*`, `?`, `[a-z]`, `{one,other}`, and `\` to escape.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use globset::{GlobBuilder, GlobMatcher};
use regex::Regex;

use super::value::Value;
use crate::domain::Principal;
use crate::sync::lock;

const PRINCIPAL: &str = "{principal}";
/// For how many principals one pattern is kept compiled. Past this all are compiled anew.
const MAX_COMPILED: usize = 1024;

#[derive(Clone, Debug)]
pub struct Glob(GlobMatcher);

impl Glob {
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    pub fn matches_all(&self) -> bool {
        !self.as_str().is_empty() && self.as_str().bytes().all(|byte| byte == b'*')
    }

    /// True only if it matches all that `other` does. It may miss that it does.
    pub fn covers(&self, other: &Self) -> bool {
        static CHOICE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\[[^\[\]]+\]|\{[^{}]*\}").expect("a valid regex"));
        // Where it has only `*` to match a wildcard with, `other` can be read as plain text.
        let widened = CHOICE.replace_all(other.as_str(), "*");
        self.as_str() == other.as_str()
            || self.matches_all()
            || !self.as_str().contains(['?', '[', '\\'])
                && !other.as_str().contains('\\')
                && !widened.contains(['[', ']', '{', '}'])
                && self.matches(&widened)
    }
}

/// A pattern that matches `text` alone.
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
        // A choice of one would be read as its bare text, and hide a misspelt placeholder.
        static PLACEHOLDER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?:^|[^\\])(\{[^{},]*\})").expect("a valid regex"));
        if let Some(found) = PLACEHOLDER.captures(text) {
            return Err(format!(
                "`{}` means nothing here: the only placeholder is `{PRINCIPAL}`, in allowed_ids",
                &found[1]
            ));
        }
        let glob = GlobBuilder::new(text).backslash_escape(true).build();
        let glob = glob.map_err(|error| format!("invalid pattern {text:?}: {}", error.kind()))?;
        Ok(Self(glob.compile_matcher()))
    }
}

/// An entry of `allowed_ids`.
#[derive(Clone, Debug)]
pub enum IdPattern {
    Fixed(Glob),
    /// Has `{principal}` in it. With it, what it has been compiled to for each.
    PerPrincipal(String, Arc<Mutex<HashMap<Principal, Option<Glob>>>>),
}

impl IdPattern {
    pub fn matches(&self, id: &str, principal: &Principal) -> bool {
        match self {
            Self::Fixed(glob) => glob.matches(id),
            Self::PerPrincipal(pattern, compiled) => {
                let mut compiled = lock(compiled);
                if compiled.len() > MAX_COMPILED {
                    compiled.clear();
                }
                let glob = compiled.entry(principal.clone());
                let glob = glob.or_insert_with(|| expand(pattern, principal.name()).ok());
                glob.as_ref().is_some_and(|glob| glob.matches(id))
            }
        }
    }

    /// As it reads for one principal.
    pub fn shown_to(&self, principal: &Principal) -> String {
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

/// A principal's name is literal text, whatever it holds.
fn expand(pattern: &str, name: &str) -> Result<Glob, String> {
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
    fn a_principal_is_not_a_pattern() {
        let glob = expand("{principal}-*", "CN={a},O=[b]*").unwrap();
        assert!(glob.matches("CN={a},O=[b]*-1"));
        assert!(!glob.matches("CN=a,O=bb-1"));
    }
}
