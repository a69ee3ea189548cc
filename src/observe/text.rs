//! Text for people: wrapped paragraphs, and commands to copy.

use fencepost_core::abort::PartitionTransaction;
use fencepost_core::base::Partition;
use fencepost_core::base::text::printable;

/// Escapes and wraps a paragraph without splitting words. `first` and `rest` are the prefixes of
/// its first line and its later lines.
pub fn wrapped(text: &str, width: usize, first: &str, rest: &str) -> String {
    let options = textwrap::Options::new(width)
        .initial_indent(first)
        .subsequent_indent(rest)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&printable(text), options) + "\n"
}

/// Returns the command that ends a hanging transaction.
pub fn abort_command(blockage: &PartitionTransaction) -> String {
    let (Partition { topic, index }, id) = (&blockage.partition, blockage.producer.id.0);
    format!("fencepost abort --topic {topic} --partition {index} --producer-id {id}")
}
