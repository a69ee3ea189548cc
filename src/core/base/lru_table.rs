//! A least-recently-used cache that threads can share.

use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};

/// A table of at most `ENTRIES` entries behind a lock. When it is full, an insert evicts the least
/// recently used entry.
#[derive(Debug)]
pub struct LruTable<K: Eq + Hash, V, const ENTRIES: usize> {
    entries: Mutex<LruCache<K, V>>,
    hasher: RandomState,
}

impl<K: Eq + Hash, V, const ENTRIES: usize> Default for LruTable<K, V, ENTRIES> {
    fn default() -> Self {
        let capacity = const { NonZeroUsize::new(ENTRIES).unwrap() };
        Self {
            entries: Mutex::new(LruCache::sparse(capacity)),
            hasher: RandomState::new(),
        }
    }
}

impl<K: Eq + Hash, V, const ENTRIES: usize> LruTable<K, V, ENTRIES> {
    pub fn lock(&self) -> MutexGuard<'_, LruCache<K, V>> {
        self.entries.lock()
    }

    /// Hashes `value` into a key of a fixed size, so that a long text from a client takes no extra
    /// memory. The hash is seeded at random for each table.
    pub fn digest(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }
}
