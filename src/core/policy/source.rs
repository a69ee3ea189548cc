//! A TOML file that a person wrote, and messages that point at a line of it.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use serde::de::DeserializeOwned;
use toml::Spanned;

use super::deserializer::{self, Document};

/// The format of policy and config files that this release reads.
const VERSION: i64 = 1;

/// The name and the text of a policy file or a config file.
#[derive(Debug, PartialEq, Eq)]
pub struct Source {
    name: String,
    text: String,
    /// The byte offset of each newline.
    line_ends: Vec<usize>,
    /// A diagnostic never quotes a line that contains one of these words.
    secret_words: &'static [&'static str],
}

/// An error or a warning about a file. Displaying it gives the cause, the file and the line number,
/// and then quotes the line.
#[derive(Debug, thiserror::Error)]
#[error("{rendered}")]
pub struct Diagnostic {
    pub file: String,
    pub line: usize,
    pub cause: String,
    rendered: String,
}

impl Diagnostic {
    /// The `FILE:LINE` that the diagnostic points at.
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
            secret_words: &[],
        }
    }

    /// Keeps diagnostics from quoting any line that contains one of `secret_words`, because someone
    /// may have put a secret there. The words must be in lower case.
    pub fn hiding(self, secret_words: &'static [&'static str]) -> Self {
        Self {
            secret_words,
            ..self
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The `FILE:LINE` at which `span` starts.
    pub fn location(&self, span: Range<usize>) -> String {
        format!("{}:{}", self.name, self.line(span.start))
    }

    /// Deserializes the file. The version is checked first, so that a file for a newer release is
    /// reported as such, and not as having unknown keys.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        let diagnose =
            |error: deserializer::Error| self.error(error.span.unwrap_or(0..0), &error.message);
        let document = Document::parse(&self.text).map_err(diagnose)?;
        match document
            .get::<Spanned<toml::Value>>("version")
            .map_err(diagnose)?
        {
            Some(version) if version.get_ref().as_integer() == Some(VERSION) => {
                document.deserialize().map_err(diagnose)
            }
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

    /// The number of the line that contains the byte at `offset`, counting from 1.
    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    /// The bytes of the lines that `span` touches, and of one more line on each side.
    fn lines_around(&self, span: &Range<usize>) -> Range<usize> {
        let before = self.line(span.start).checked_sub(3);
        let after = self.line_ends.get(self.line(span.end));
        before.map_or(0, |line| self.line_ends[line] + 1)
            ..after.map_or(self.text.len(), |end| end + 1)
    }

    fn render(&self, level: Level<'static>, span: Range<usize>, cause: &str) -> Diagnostic {
        // The renderer reads all of the text that it is given, so it gets only an excerpt.
        let around = self.lines_around(&span);
        let (line, first_line) = (self.line(span.start), self.line(around.start));
        let span = span.start - around.start..span.end - around.start;
        let excerpt = &self.text[around];
        let spanned = excerpt.get(span.clone()).unwrap_or_default();
        let shown = excerpt.lines().skip(line - first_line);
        let mut shown = shown.take(spanned.lines().count().max(1));
        let is_secret = |line: &str| {
            let line = line.to_lowercase();
            self.secret_words.iter().any(|word| line.contains(word))
        };
        let title = level.primary_title(cause);
        let report = if shown.any(is_secret) {
            title.element(Origin::path(&self.name).line(line))
        } else {
            let snippet = Snippet::source(excerpt)
                .line_start(first_line)
                .path(&self.name);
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
