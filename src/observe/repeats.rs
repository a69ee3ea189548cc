//! Keeps a client that fails in a loop from filling the log. The metrics still count every failure.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_secs(10);
/// At most this many different lines are written in one interval.
const MAX_LINES: usize = 1024;

/// Remembers when each line was last written, by the hash of its key.
#[derive(Default)]
pub struct RepeatFilter(Mutex<HashMap<u64, Instant>>);

impl RepeatFilter {
    /// Returns whether to write the line with this key, and if so records that it was written.
    pub fn is_due(&self, line: impl Hash) -> bool {
        self.is_due_at(line, Instant::now())
    }

    fn is_due_at(&self, line: impl Hash, now: Instant) -> bool {
        let written = &mut *self.0.lock();
        let is_recent = |at: &Instant| now.saturating_duration_since(*at) < INTERVAL;
        let key = written.hasher().hash_one(line);
        if written.get(&key).is_some_and(is_recent) {
            return false;
        }
        written.retain(|_, at| is_recent(at));
        written.len() < MAX_LINES && written.insert(key, now).is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_written_once_in_an_interval_and_only_so_many_are() {
        let (repeats, start) = (RepeatFilter::default(), Instant::now());
        let due = |now| {
            (0..2_000)
                .filter(|n| repeats.is_due_at(n * 2 / 3, now))
                .count()
        };
        assert_eq!(due(start), MAX_LINES);
        assert_eq!(due(start + INTERVAL / 2), 0);
        assert_eq!(due(start + INTERVAL), MAX_LINES);
    }
}
