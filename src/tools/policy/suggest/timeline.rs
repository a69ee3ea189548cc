//! Counts new producer ids minute by minute, to size budgets and to tell deploys apart.

use std::num::NonZeroU32;
use std::time::Duration;

use fencepost_core::policy::Rate;

const DAY: Duration = Duration::from_secs(86_400);
/// A budget for ids that change lets at least this many start in a day.
const MIN_DAILY_IDS: NonZeroU32 = NonZeroU32::new(20).unwrap();
/// New ids belong to separate waves if more minutes than this lie between them.
const WAVE_GAP_MINUTES: u32 = 5;

/// Each minute of the log that had a new id, in order, with the count.
#[derive(Default)]
pub(super) struct Timeline(Vec<(u32, u32)>);

pub(super) fn minute(time: Duration) -> u32 {
    (time.as_secs() / 60) as u32
}

impl Timeline {
    /// `time` must not be earlier than the last.
    pub fn add(&mut self, time: Duration) {
        match self.0.last_mut() {
            Some((last, count)) if *last == minute(time) => *count = count.saturating_add(1),
            _ => self.0.push((minute(time), 1)),
        }
    }

    pub fn sum<'a>(timelines: impl Iterator<Item = &'a Self>) -> Self {
        let mut minutes: Vec<_> = timelines.flat_map(|own| own.0.iter().copied()).collect();
        minutes.sort_unstable();
        Self(minutes)
    }

    pub fn waves(&self) -> usize {
        let waves = self.0.chunk_by(|a, b| b.0 - a.0 <= WAVE_GAP_MINUTES);
        waves.count()
    }

    /// The most new ids that any stretch as long as `period` can have had.
    pub fn peak(&self, period: Duration) -> u32 {
        let (mut first, mut sum, mut peak) = (0, 0_u64, 0);
        for (last, count) in &self.0 {
            sum += u64::from(*count);
            while last - self.0[first].0 > minute(period).max(1) {
                sum -= u64::from(self.0[first].1);
                first += 1;
            }
            peak = sum.max(peak);
        }
        peak.try_into().unwrap_or(u32::MAX)
    }

    /// Raises `rate` to twice the peak of its period.
    pub fn with_room(&self, rate: Rate) -> Rate {
        let twice = NonZeroU32::new(self.peak(rate.period).saturating_mul(2));
        Rate {
            count: twice.map_or(rate.count, |twice| twice.max(rate.count)),
            ..rate
        }
    }

    /// A budget of twice the busiest day.
    pub fn daily_budget(&self) -> Rate {
        self.with_room(Rate {
            count: MIN_DAILY_IDS,
            period: DAY,
        })
    }
}
