//! Spaces out the retries of a listing that fails, since each try may cost a broker the whole
//! listing.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Backoff {
    last: Duration,
}

impl Backoff {
    /// Each pause is twice as long as the one before.
    pub fn next_pause(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(FIRST, LONGEST);
        self.last
    }
}
