//! A shared table with a bound, which forgets the entry that was used longest ago.

use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};

#[derive(Debug)]
pub struct LruTable<K: Eq + Hash, V, const ENTRIES: usize> {
    entries: Mutex<LruCache<K, V>>,
    key: RandomState,
}

impl<K: Eq + Hash, V, const ENTRIES: usize> Default for LruTable<K, V, ENTRIES> {
    fn default() -> Self {
        let bound = const { NonZeroUsize::new(ENTRIES).unwrap() };
        Self {
            entries: Mutex::new(LruCache::sparse(bound)),
            key: RandomState::new(),
        }
    }
}

impl<K: Eq + Hash, V, const ENTRIES: usize> LruTable<K, V, ENTRIES> {
    pub fn lock(&self) -> MutexGuard<'_, LruCache<K, V>> {
        self.entries.lock()
    }

    /// A key of a fixed size, for text that a client chose.
    pub fn digest(&self, value: impl Hash) -> u64 {
        self.key.hash_one(value)
    }
}
