//! Wraps a paragraph for a terminal.

use fencepost_core::base::text::printable;

/// The same for a paragraph, whose first line and later ones begin with these. No word is split.
pub fn wrapped(text: &str, width: usize, (first, rest): (&str, &str)) -> String {
    let options = textwrap::Options::new(width)
        .initial_indent(first)
        .subsequent_indent(rest)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&printable(text), options) + "\n"
}
