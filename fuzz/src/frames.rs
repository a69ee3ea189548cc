//! Frames as the relay meets them: in parts, with others behind them, and edited.

use std::fmt::Debug;

use fencepost_core::wire::{Edit, FrameError, SIZE_BYTES, set_size};

pub fn framed(payload: &[u8]) -> Vec<u8> {
    let mut frame = [&[0; SIZE_BYTES], payload].concat();
    set_size(&mut frame);
    frame
}

/// Of the frame that `bytes` start with, with its size.
pub fn declared_len(bytes: &[u8]) -> Option<usize> {
    Some(SIZE_BYTES + u32::from_be_bytes(*bytes.first_chunk()?) as usize)
}

/// A few places to cut at, since trying all would slow a fuzzer down. They move with the length.
pub fn some_cuts(bytes: &[u8]) -> impl Iterator<Item = usize> + use<> {
    let len = bytes.len();
    (0..len).step_by(len / 8 + 1).chain(len.checked_sub(1))
}

/// Gives what `read` makes of `bytes`. Up to each of the rising `cuts` it must wait or say the
/// same, and never go back to waiting. A whole frame must be decided on, whatever follows it.
pub fn read_in_parts<'a, T: Debug + PartialEq>(
    bytes: &'a [u8],
    cuts: impl Iterator<Item = usize>,
    read: impl Fn(&'a [u8]) -> Result<T, FrameError>,
) -> Result<T, FrameError> {
    let answer = read(bytes);
    let mut decided = false;
    for cut in cuts {
        let early = read(&bytes[..cut]);
        decided |= !matches!(early, Err(FrameError::Incomplete));
        if decided {
            assert_eq!(early, answer, "after {cut} of {} bytes", bytes.len());
        }
    }
    if let Some(frame) = declared_len(bytes).and_then(|len| bytes.get(..len)) {
        assert_ne!(answer, Err(FrameError::Incomplete), "of a whole frame");
        assert_eq!(read(frame), answer, "without what follows the frame");
    }
    answer
}

/// Panics unless the edits are in order, apart, and within `bytes`.
pub fn edited(bytes: &[u8], edits: &[Edit]) -> Vec<u8> {
    let (mut out, mut end) = (Vec::new(), 0);
    for edit in edits {
        out.extend(&bytes[end..edit.range.start]);
        out.extend(&edit.bytes);
        end = edit.range.end;
    }
    out.extend(&bytes[end..]);
    assert_eq!(out.len(), Edit::resized(bytes.len(), edits));
    out
}
