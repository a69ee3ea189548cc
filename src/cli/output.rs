//! How a command's answer is printed: as text for people, or as one JSON object for scripts.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use comfy_table::{Table, presets};
use fencepost_core::policy::Diagnostic;
use serde::Serialize;
use serde_json::{Value, json};

use super::Failure;
use crate::observe::{Concern, Severity, printable, printable_json, wrapped};

/// The exit code of a command that could not answer. It is the same as clap's for a bad flag.
const EXIT_ERROR: u8 = 2;
const WIDTH: usize = 110;

pub(super) struct Answer {
    pub text: String,
    pub json: Value,
    /// Whether the command exits with 0.
    pub passed: bool,
}

impl Answer {
    pub fn new(text: Text, found: &impl Serialize) -> Self {
        Self {
            text: text.0,
            json: json!(found),
            passed: true,
        }
    }

    /// Prints the failure on standard error, whatever the format.
    pub fn failed(failure: &Failure) -> Self {
        failure.print();
        let unplaced = || json!({"file": null, "line": null, "message": failure.to_string()});
        let error = failure.diagnostic().map_or_else(unplaced, diagnostic);
        Self {
            text: String::new(),
            json: json!({"errors": [error]}),
            passed: false,
        }
    }
}

pub(super) fn diagnostic(diagnostic: &Diagnostic) -> Value {
    json!({"file": diagnostic.file, "line": diagnostic.line, "message": diagnostic.cause})
}

pub(super) fn print(answer: Result<Answer, Failure>, as_json: bool) -> ExitCode {
    let (code, answer) = match answer {
        Ok(answer) => (u8::from(!answer.passed), answer),
        Err(failure) => (EXIT_ERROR, Answer::failed(&failure)),
    };
    let text = if as_json {
        printable_json(&format!("{:#}\n", answer.json))
    } else {
        answer.text
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("error: cannot write to standard output: {cause}");
            EXIT_ERROR.into()
        }
        // The exit code is the answer, even if nobody reads the output.
        _ => code.into(),
    }
}

/// A command's output for people. All text is escaped as it is added, since any of it may come from
/// a client.
#[derive(Default)]
pub(super) struct Text(String);

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Text {
    /// Adds an empty line, unless the text is still empty.
    pub fn gap(&mut self) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
    }

    pub fn heading(&mut self, words: &str) {
        self.gap();
        self.paragraph("", words);
    }

    /// Adds a labelled paragraph, whose later lines are indented past the label.
    pub fn paragraph(&mut self, label: &str, words: &str) {
        let indent = " ".repeat(label.len());
        if !words.is_empty() {
            self.0 += &wrapped(words, WIDTH, label, &indent);
        }
    }

    pub fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        self.indented_table("", header, rows);
    }

    pub fn indented_table<const N: usize>(
        &mut self,
        indent: &str,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(header);
        table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        self.0 += &textwrap::indent(&(table.trim_fmt() + "\n"), indent);
    }

    /// Adds a labelled line that is never wrapped, so that it can be copied.
    pub fn line(&mut self, label: &str, words: &str) {
        self.0 += &format!("{label}{}\n", printable(words));
    }

    /// `add_details` adds whatever belongs between the problem and its fix.
    pub fn concern(&mut self, concern: &Concern, add_details: impl FnOnce(&mut Self)) {
        let label = match concern.severity {
            Severity::Critical => "CRITICAL  ",
            Severity::Warning => "warning   ",
            Severity::Notice => "notice    ",
        };
        self.paragraph(label, &concern.why);
        add_details(self);
        self.paragraph("     fix  ", &concern.fix);
    }

    /// Adds a paragraph for each thing that is missing from the answer.
    pub fn gaps(&mut self, gaps: &[String]) {
        if !gaps.is_empty() {
            self.gap();
        }
        gaps.iter()
            .for_each(|gap| self.paragraph("Incomplete: ", gap));
    }
}

pub(super) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}
