//! Divides up the process's file descriptors, so that clients cannot take those that the proxy
//! needs to reach a broker, abort a transaction or read its policy.

use std::fs::File;
use std::io;
use std::num::NonZeroUsize;

use parking_lot::Mutex;
use rustix::io::fcntl_dupfd_cloexec;
use tracing::warn;

/// The descriptors kept for ports, pipes, the admin port's clients and the proxy's own connections.
const RESERVE: usize = 376;
/// The descriptors that one thread's runtime uses.
const PER_THREAD: usize = 4;

pub struct Files {
    limit: usize,
    wanted_reserve: usize,
    /// If the descriptors run out anyway, closing this file makes room to accept a client and
    /// close it.
    spare: Mutex<Option<File>>,
}

impl Files {
    /// Raises the soft limit on open files to the hard limit. The usual 1024 would allow only 500
    /// connections.
    pub fn claim(threads: NonZeroUsize, max_connections: usize) -> io::Result<Self> {
        let limit = rlimit::increase_nofile_limit(u64::MAX)?;
        let files = Self {
            limit: limit.try_into().unwrap_or(usize::MAX),
            wanted_reserve: RESERVE + PER_THREAD * threads.get(),
            spare: Mutex::new(spare()),
        };
        files.grow_table(max_connections);
        Ok(files)
    }

    /// Linux doubles its table of a process's descriptors as that fills, and every thread that opens one then sleeps
    /// for 10 to 30 ms. Opening the highest descriptor once makes the table its full size.
    fn grow_table(&self, max_connections: usize) {
        let needed = 2 * max_connections.min(self.connections()) + self.reserve();
        if let (Some(file), Ok(count)) = (&*self.spare.lock(), i32::try_from(needed)) {
            let _ = fcntl_dupfd_cloexec(file, count - 1);
        }
    }

    fn reserve(&self) -> usize {
        self.wanted_reserve.min(self.limit / 2)
    }

    pub(super) fn for_pipes(&self) -> usize {
        self.reserve() / 4
    }

    /// Returns how many client connections there is room for. Each takes two descriptors.
    pub(super) fn connections(&self) -> usize {
        (self.limit - self.reserve()) / 2
    }

    /// Logs a warning if the limit on open files allows fewer connections than `wanted`.
    pub(super) fn warn_if_short(&self, wanted: usize) {
        let (files, connections) = (self.limit, self.connections());
        if connections >= wanted {
            return;
        }
        let needed = wanted.saturating_mul(2).saturating_add(self.wanted_reserve);
        let fix = format!(
            "raise the hard limit on open files to {needed}, or lower limits.max_connections"
        );
        let message =
            "the limit on open files allows fewer connections than limits.max_connections";
        warn!(event = "few_files", files, connections, fix, "{message}");
    }

    /// Runs `work` with the spare descriptor released.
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
