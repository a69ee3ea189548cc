//! Text for people: wrapped paragraphs, and commands to copy.

use std::borrow::Cow;

use fencepost_core::base::Partition;
use fencepost_core::base::text::printable;
use textwrap::WordSeparator;
use textwrap::core::Word;

/// Escapes and wraps a paragraph without splitting words or commands. `first` and `rest` are the prefixes of
/// its first line and its later lines.
pub fn wrapped(text: &str, width: usize, first: &str, rest: &str) -> String {
    let options = textwrap::Options::new(width)
        .initial_indent(first)
        .subsequent_indent(rest)
        .word_separator(WordSeparator::Custom(words))
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&printable(text), options) + "\n"
}

/// What stands between backticks is one word, so that a command can be copied.
fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let mut is_quoted = false;
    let ends_word = move |next: char| {
        is_quoted ^= next == '`';
        next == ' ' && !is_quoted
    };
    Box::new(line.split_inclusive(ends_word).map(Word::from))
}

/// Quotes text for a shell, if it needs that.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let quoted = shlex::Quoter::new().allow_nul(true).quote(text);
    quoted.expect("only a NUL can be refused")
}

/// Returns the command that ends a hanging transaction.
pub fn abort_command(Partition { topic, index }: &Partition, id: i64) -> String {
    format!("fencepost abort --topic {topic} --partition {index} --producer-id {id}")
}
