//! Shares out the files that the process may open, so that clients cannot take those that it needs
//! to reach a broker, abort a transaction or read its policy.

use std::fs::File;
use std::io;
use std::num::NonZeroUsize;

use parking_lot::Mutex;

/// For ports, pipes, the admin port's clients and the proxy's own connections.
const RESERVE: usize = 376;
/// What a thread's runtime takes.
const PER_THREAD: usize = 4;

pub struct Files {
    pub limit: usize,
    wanted_reserve: usize,
    /// Should they run out all the same, closing this makes room to turn a client away.
    spare: Mutex<Option<File>>,
}

impl Files {
    /// Raises the soft limit to the hard one. The usual 1024 would end at 500 connections.
    pub fn claim(threads: NonZeroUsize) -> io::Result<Self> {
        let limit = rlimit::increase_nofile_limit(u64::MAX)?;
        Ok(Self {
            limit: limit.try_into().unwrap_or(usize::MAX),
            wanted_reserve: RESERVE + PER_THREAD * threads.get(),
            spare: Mutex::new(spare()),
        })
    }

    fn reserve(&self) -> usize {
        self.wanted_reserve.min(self.limit / 2)
    }

    pub fn for_pipes(&self) -> usize {
        self.reserve() / 4
    }

    /// Each takes two.
    pub fn connections(&self) -> usize {
        (self.limit - self.reserve()) / 2
    }

    /// The limit that would do for so many.
    pub fn needed_for(&self, connections: usize) -> usize {
        connections
            .saturating_mul(2)
            .saturating_add(self.wanted_reserve)
    }

    /// Runs `work` with one more file to be had.
    pub(super) fn with_spare<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut kept = self.spare.lock();
        *kept = None;
        let result = work();
        *kept = spare();
        result
    }
}

fn spare() -> Option<File> {
    File::open("/dev/null").ok()
}
