//! Counts new producer ids minute by minute, to size budgets and to tell deploys apart.

use std::num::NonZeroU32;
use std::time::Duration;

use fencepost_core::policy::Rate;

const DAY: Duration = Duration::from_secs(86_400);
/// A budget for ids that change lets at least this many start in a day.
const MIN_DAILY_IDS: NonZeroU32 = NonZeroU32::new(20).unwrap();
/// New ids belong to separate waves if more minutes than this lie between them.
const WAVE_GAP_MINUTES: u32 = 5;

#[derive(Default)]
pub(super) struct Timeline {
    /// Each minute of the log that had a new id, in order, with the count.
    minutes: Vec<(u32, u32)>,
    /// The last second that had a new id, and the counts of the second before it and of itself.
    second: (u64, [u32; 2]),
    /// The most new ids in two seconds in a row.
    burst: u32,
}

pub(super) fn minute(time: Duration) -> u32 {
    (time.as_secs() / 60) as u32
}

impl Timeline {
    /// `time` must not be earlier than the last.
    pub fn add(&mut self, time: Duration) {
        let (last, [before, count]) = self.second;
        let counts = match time.as_secs() - last {
            0 => [before, count.saturating_add(1)],
            1 => [count, 1],
            _ => [0, 1],
        };
        self.second = (time.as_secs(), counts);
        self.burst = self.burst.max(counts[0].saturating_add(counts[1]));
        match self.minutes.last_mut() {
            Some((last, count)) if *last == minute(time) => *count = count.saturating_add(1),
            _ => self.minutes.push((minute(time), 1)),
        }
    }

    pub fn sum<'a>(timelines: impl Iterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for own in timelines {
            sum.minutes.extend(&own.minutes);
            sum.burst = sum.burst.saturating_add(own.burst);
        }
        sum.minutes.sort_unstable();
        sum
    }

    pub fn waves(&self) -> usize {
        let waves = self.minutes.chunk_by(|a, b| b.0 - a.0 <= WAVE_GAP_MINUTES);
        waves.count()
    }

    /// The most new ids that any stretch as long as `period` can have had.
    pub fn peak(&self, period: Duration) -> u32 {
        let (mut first, mut sum, mut peak) = (0, 0_u64, 0);
        for (last, count) in &self.minutes {
            sum += u64::from(*count);
            while last - self.minutes[first].0 > minute(period).max(1) {
                sum -= u64::from(self.minutes[first].1);
                first += 1;
            }
            peak = sum.max(peak);
        }
        let by_bursts = u64::from(self.burst) * period.as_secs();
        peak.min(by_bursts).try_into().unwrap_or(u32::MAX)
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
