//! A TOML file that a person wrote, and messages that point at a line of it.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use super::typo;

/// The format of policy and config files that this release reads.
const VERSION: i64 = 1;

#[derive(Debug, PartialEq, Eq)]
pub struct Source {
    name: String,
    text: String,
    line_ends: Vec<usize>,
    /// Lines with any of these words are never shown.
    unshown: &'static [&'static str],
}

/// An error or a warning. It prints for a terminal: its cause, file and line, then the line itself.
#[derive(Debug, thiserror::Error)]
#[error("{rendered}")]
pub struct Diagnostic {
    pub file: String,
    pub line: usize,
    pub cause: String,
    rendered: String,
}

impl Diagnostic {
    pub fn location(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        let (name, text) = (name.into(), text.into());
        Self {
            name,
            line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
            text,
            unshown: &[],
        }
    }

    /// For a file into which someone may have put a secret, on a line with one of these words.
    pub fn hiding(self, unshown: &'static [&'static str]) -> Self {
        Self { unshown, ..self }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `FILE:LINE`.
    pub fn location(&self, span: Range<usize>) -> String {
        format!("{}:{}", self.name, self.line(span.start))
    }

    /// Checks the version before the keys, so that a newer file is named as such, and not as a
    /// string of typos.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<Spanned<toml::Value>>,
        }
        match self.deserialize::<Versioned>()?.version {
            Some(version) if version.get_ref().as_integer() == Some(VERSION) => self.deserialize(),
            Some(version) => {
                let cause = format!("this release of fencepost reads `version = {VERSION}` only");
                Err(self.error(version.span(), &cause))
            }
            None => {
                let cause = format!("the file must begin with `version = {VERSION}`");
                Err(self.error(0..0, &cause))
            }
        }
    }

    pub fn error(&self, span: Range<usize>, cause: &str) -> Diagnostic {
        self.render(Level::ERROR, span, cause)
    }

    pub fn warning(&self, span: Range<usize>, cause: &str) -> Diagnostic {
        self.render(Level::WARNING, span, cause)
    }

    fn deserialize<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let mut message = error.message().to_owned();
            // As for `random_ids = true`. Only a wrong word gets the list of the right ones.
            if message == "wanted string or table" {
                let (mut text, word) = (self.text.clone(), &self.text[span.clone()]);
                text.replace_range(span.clone(), &toml::Value::from(word).to_string());
                let error = toml::from_str::<T>(&text).err();
                message = error.map_or(message, |error| error.message().to_owned());
            }
            if let Some((found, _)) = message.rsplit_once(", expected a nonzero ") {
                message = format!("{found}, expected a whole number, 1 or more, within range");
            }
            self.error(span, &typo::with_guess(&message))
        })
    }

    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    fn render(&self, level: Level<'static>, span: Range<usize>, cause: &str) -> Diagnostic {
        let line = self.line(span.start);
        let spanned = self.text.get(span.clone()).unwrap_or_default();
        let shown = self.text.lines().skip(line - 1);
        let mut shown = shown.take(spanned.lines().count().max(1));
        let is_secret = |line: &str| {
            let line = line.to_lowercase();
            self.unshown.iter().any(|word| line.contains(word))
        };
        let title = level.primary_title(cause);
        let report = if shown.any(is_secret) {
            title.element(Origin::path(&self.name).line(line))
        } else {
            let snippet = Snippet::source(&self.text).path(&self.name);
            title.element(snippet.annotation(AnnotationKind::Primary.span(span)))
        };
        Diagnostic {
            file: self.name.clone(),
            line,
            cause: cause.to_owned(),
            rendered: Renderer::plain().render(&[report]),
        }
    }
}
