//! Keeps millions of short texts with a few bytes of overhead each.

use std::hash::{BuildHasher, Hash, RandomState};

use hashbrown::HashTable;

/// Texts are kept in chunks, so that growing never copies them. A text is shorter than a chunk,
/// because a line of the log is.
const CHUNK_BYTES: usize = 1 << 20;
/// A position is a `u32`.
const MAX_CHUNKS: usize = (u32::MAX as usize) / CHUNK_BYTES;

/// Gives each distinct text an index, from zero. Equal texts are distinct if their scopes differ.
#[derive(Debug, Default)]
pub(super) struct Texts<Scope> {
    chunks: Vec<String>,
    /// Each text's scope, and the position at which the text begins.
    entries: Vec<(Scope, u32)>,
    /// Each index has part of its text's hash beside it, so that growing reads no text.
    indexes: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl<Scope: Copy + Eq + Hash> Texts<Scope> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether a further line's texts may not fit.
    pub fn is_full(&self) -> bool {
        self.chunks.len() + 2 > MAX_CHUNKS
    }

    pub fn get(&self, index: u32) -> &str {
        let locate = |(_, position): &(Scope, u32)| {
            let position = *position as usize;
            (position / CHUNK_BYTES, position % CHUNK_BYTES)
        };
        let (chunk, start) = locate(&self.entries[index as usize]);
        match self.entries.get(index as usize + 1).map(locate) {
            Some((next_chunk, end)) if next_chunk == chunk => &self.chunks[chunk][start..end],
            _ => &self.chunks[chunk][start..],
        }
    }

    pub fn intern(&mut self, scope: Scope, text: &str) -> u32 {
        let hash = self.hasher.hash_one((scope, text)) as u32;
        let widened = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let is_equal = |&(index, own_hash): &(u32, u32)| {
            own_hash == hash && self.entries[index as usize].0 == scope && self.get(index) == text
        };
        if let Some((index, _)) = self.indexes.find(widened(hash), is_equal) {
            return *index;
        }
        let index = self.entries.len() as u32;
        let position = self.append(text);
        self.entries.push((scope, position));
        self.indexes
            .insert_unique(widened(hash), (index, hash), |(_, hash)| widened(*hash));
        index
    }

    /// Frees what only [`Self::intern`] needs.
    pub fn seal(&mut self) {
        self.indexes = HashTable::new();
    }

    fn append(&mut self, text: &str) -> u32 {
        let has_room = |chunk: &String| chunk.len() + text.len() < CHUNK_BYTES;
        if !self.chunks.last().is_some_and(has_room) {
            self.chunks.push(String::with_capacity(CHUNK_BYTES));
        }
        let last = self.chunks.len() - 1;
        let position = last * CHUNK_BYTES + self.chunks[last].len();
        self.chunks[last].push_str(text);
        position as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_text_of_each_scope_is_kept_once_across_chunks() {
        let mut texts = Texts::default();
        let all: Vec<_> = (0..300).map(|n| "é".repeat(n * 97)).collect();
        for scope in [0, 1, 0] {
            for (n, text) in (0..).zip(&all) {
                assert_eq!(texts.intern(scope, text), scope * 300 + n);
            }
        }
        texts.seal();

        assert!(texts.chunks.len() > 2);
        assert!((0..600).map(|n| texts.get(n)).eq(all.iter().chain(&all)));
    }
}
