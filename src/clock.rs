//! The one place where real time becomes the decisions' [`Moment`].

use fencepost_core::base::Moment;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    start: Instant,
}

impl Clock {
    pub fn start() -> Self {
        let start = Instant::now();
        Self { start }
    }

    pub fn now(self) -> Moment {
        Moment::LAUNCH + self.start.elapsed()
    }

    pub fn instant(self, moment: Moment) -> Instant {
        self.start + moment.since(Moment::LAUNCH)
    }
}
