//! Wraps a paragraph for a terminal.

use fencepost_core::base::Partition;
use fencepost_core::base::text::printable;
use fencepost_core::hygiene::Blockage;

/// The same for a paragraph, whose first line and later ones begin with these. No word is split.
pub fn wrapped(text: &str, width: usize, (first, rest): (&str, &str)) -> String {
    let options = textwrap::Options::new(width)
        .initial_indent(first)
        .subsequent_indent(rest)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&printable(text), options) + "\n"
}

/// What ends it, if it hangs.
pub fn abort_command(blockage: &Blockage) -> String {
    let (Partition { topic, index }, id) = (&blockage.partition, blockage.producer.id.0);
    format!("fencepost abort --topic {topic} --partition {index} --producer-id {id}")
}
