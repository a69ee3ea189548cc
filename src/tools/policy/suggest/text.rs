//! Writes TOML as a person would. Text from a client is quoted, or is escaped in a comment.

use serde_json::Value;

use crate::observe::{printable_json, wrapped};

const WIDTH: usize = 100;

#[derive(Default)]
pub(super) struct Toml(pub String);

/// A key with its value, which must be a string or a list of strings.
#[derive(Clone)]
pub(super) struct Key {
    pub name: &'static str,
    value: Value,
    comment: Option<String>,
    /// The key is only offered, and is written behind a `#`.
    pub is_offer: bool,
}

impl Key {
    pub fn new(name: &'static str, value: impl Into<Value>) -> Self {
        Self {
            name,
            value: value.into(),
            comment: None,
            is_offer: false,
        }
    }

    /// Makes a key with a list, or with a single value if there is one entry.
    pub fn list(name: &'static str, entries: impl IntoIterator<Item = impl ToString>) -> Self {
        let entries = entries.into_iter().map(|entry| entry.to_string());
        match <[String; 1]>::try_from(entries.collect::<Vec<_>>()) {
            Ok([only]) => Self::new(name, only),
            Err(entries) => Self::new(name, entries),
        }
    }

    pub fn because(self, comment: impl Into<String>) -> Self {
        let comment = Some(comment.into());
        Self { comment, ..self }
    }
}

impl Toml {
    /// Writes lines of TOML. The lines of an offer begin with `#` and no space, unlike a comment's.
    pub fn lines(&mut self, text: &str, is_offer: bool) {
        for line in text.split('\n') {
            self.0.extend([if is_offer { "#" } else { "" }, line, "\n"]);
        }
    }

    /// `in_offer` says that the key's whole rule is only offered.
    pub fn key(&mut self, key: &Key, in_offer: bool) {
        if let Some(comment) = &key.comment {
            self.comment(comment);
        }
        let quote = |text: &Value| printable_json(&text.to_string());
        let (name, is_offer) = (key.name, in_offer || key.is_offer);
        let written = match &key.value {
            Value::Array(items) => {
                let items: Vec<_> = items.iter().map(quote).collect();
                match items.join(", ") {
                    line if is_offer || name.len() + line.len() < WIDTH => format!("[{line}]"),
                    _ => format!("[\n    {},\n]", items.join(",\n    ")),
                }
            }
            text => quote(text),
        };
        self.lines(&format!("{name} = {written}"), is_offer);
    }

    pub fn gap(&mut self) {
        self.0.push('\n');
    }

    pub fn comment(&mut self, text: &str) {
        self.wrap("# ", "# ", text);
    }

    pub fn wrap(&mut self, first: &str, rest: &str, text: &str) {
        self.0 += &wrapped(text, WIDTH, first, rest);
    }
}
