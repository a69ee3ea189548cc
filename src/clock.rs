//! The one place where real time becomes the decisions' [`Moment`].

use tokio::time::Instant;

use crate::hygiene::Moment;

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
