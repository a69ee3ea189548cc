//! The options of the login module in `sasl.jaas.config`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A comment, a string in either kind of quotes, a word, or any other sign, as Java's `StreamTokenizer` finds them.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[\w.$-]+|\S"#;
    Regex::new(pattern).expect("the pattern is valid")
});
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))").expect("the pattern is valid")
});

const FORM: &str = r#"`sasl.jaas.config` must have the form MODULE required name="value" ...;"#;

#[derive(Default)]
pub(super) struct Jaas(BTreeMap<String, String>);

impl Jaas {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let tokens = TOKEN.find_iter(text).map(|token| token.as_str());
        let is_comment = |token: &&str| token.starts_with("//") || token.starts_with("/*");
        let tokens = Vec::from_iter(tokens.filter(|token| !is_comment(token)));
        let [_module, _flag, options @ ..] = tokens.strip_suffix(&[";"]).unwrap_or(&tokens) else {
            return Err(FORM);
        };
        let option = |tokens: &[&str]| match tokens {
            [name, "=", value] => Ok((unquoted(name), unquoted(value))),
            _ => Err(FORM),
        };
        let options = options.chunks(3).map(option);
        options.collect::<Result<_, _>>().map(Self)
    }

    /// Returns the value of the first of `names` that has one.
    pub fn get(&self, names: &[&str]) -> Option<&str> {
        let mut values = names.iter().filter_map(|name| self.0.get(*name));
        values.find(|value| !value.is_empty()).map(String::as_str)
    }

    /// Returns the options whose names begin with `prefix`, without it.
    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        (self.0.iter())
            .filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, &**value)))
    }
}

fn unquoted(token: &str) -> String {
    let within = |quote: char| token.strip_prefix(quote)?.strip_suffix(quote);
    let Some(inner) = within('"').or(within('\'')) else {
        return token.to_owned();
    };
    let replace = |escape: &Captures<'_>| match escape.get(1) {
        Some(octal) => char::from(u8::from_str_radix(octal.as_str(), 8).unwrap_or(0)).to_string(),
        None => match &escape[2] {
            "a" => "\x07",
            "b" => "\x08",
            "f" => "\x0c",
            "n" => "\n",
            "r" => "\r",
            "t" => "\t",
            "v" => "\x0b",
            other => other,
        }
        .to_owned(),
    };
    ESCAPE.replace_all(inner, replace).into_owned()
}
