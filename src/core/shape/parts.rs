//! Finds every random part of an id, where the detector finds the one that it is surest of.

use super::{RandomPart, random_part};

/// Each further part costs another scan of the id.
const MAX_PARTS: usize = 4;

/// The surest part comes first.
pub fn random_parts(id: &str) -> Vec<RandomPart> {
    let (mut parts, mut unscanned) = (Vec::new(), Vec::new());
    let mut next = Some(0..id.len());
    while let Some(piece) = next.filter(|_| parts.len() < MAX_PARTS) {
        if let Some(RandomPart { kind, range }) = random_part(&id[piece.clone()]) {
            let range = piece.start + range.start..piece.start + range.end;
            unscanned.extend([piece.start..range.start, range.end..piece.end]);
            parts.push(RandomPart { kind, range });
        }
        next = unscanned.pop();
    }
    parts
}
