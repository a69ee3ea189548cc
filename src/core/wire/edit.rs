//! Changes to a frame that is otherwise relayed as it is.

use std::ops::Range;

/// Replaces a range of a frame. A list of them is in the frame's order, and none overlap.
#[derive(Debug, PartialEq, Eq)]
pub struct Edit {
    pub range: Range<usize>,
    pub bytes: Vec<u8>,
}

impl Edit {
    /// The length of something that was `len` bytes long and holds all of `edits`.
    pub fn resized(len: usize, edits: &[Edit]) -> usize {
        edits
            .iter()
            .fold(len, |len, edit| len + edit.bytes.len() - edit.range.len())
    }
}
