//! Changes to a frame that is otherwise relayed as it is.

use std::ops::Range;

/// Replaces a range of a frame with other bytes. In a list of edits, the ranges are in ascending
/// order and do not overlap.
#[derive(Debug, PartialEq, Eq)]
pub struct Edit {
    pub range: Range<usize>,
    pub bytes: Vec<u8>,
}

impl Edit {
    /// The length, after `edits`, of a frame or a field that has `len` bytes and contains them all.
    pub fn resized(len: usize, edits: &[Edit]) -> usize {
        edits
            .iter()
            .fold(len, |len, edit| len + edit.bytes.len() - edit.range.len())
    }
}
