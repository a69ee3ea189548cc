//! A series of heartbeats, kept so that it can be judged by any threshold.

use std::time::Duration;

use super::Moment;

const MAX_GAPS: usize = 16;
/// A library that refreshes its metadata in order to send does so within this time.
const PROMPTED: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Pulse {
    /// Each gap that no later one has equalled, with the beat that ended it. The longest is first.
    gaps: Vec<(Duration, Moment)>,
    last: Moment,
    /// The first beat since the producer last worked.
    idle_from: Moment,
    /// The last beat that no write can have called for.
    last_unprompted: Moment,
}

impl Pulse {
    pub fn beat(&mut self, last_work: Moment, now: Moment) {
        let mut gap = if self.gaps.is_empty() {
            Duration::MAX
        } else {
            now.since(self.last)
        };
        self.gaps.retain(|(earlier, _)| *earlier > gap);
        if self.gaps.len() == MAX_GAPS {
            // The shortest is taken to have come now, which can only shorten a run.
            gap = self.gaps.pop().map_or(gap, |(shortest, _)| shortest);
        }
        self.gaps.push((gap, now));
        if self.idle_from <= last_work {
            self.idle_from = now;
        } else if now.since(self.idle_from) >= PROMPTED {
            self.last_unprompted = now;
        }
        self.last = self.last.max(now);
    }

    /// Whether the last beats, after `from`, kept coming for twice `threshold` with no gap as long
    /// as it, and the producer has not worked on for as long without one. Unless its library has a
    /// `timer` for them, some must have come while it was idle.
    pub fn is_steady(
        &self,
        threshold: Duration,
        (from, last_work): (Moment, Moment),
        timer: bool,
    ) -> bool {
        let Some((_, start)) = self.gaps.iter().rfind(|(gap, _)| *gap >= threshold) else {
            return false;
        };
        let start = from.max(*start);
        self.last.since(start) >= threshold * 2
            && last_work.since(self.last) < threshold
            && (timer || self.last_unprompted > start)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_the_whole_list_of_beats_or_errs_towards_no_heartbeat(
            gaps in prop::collection::vec(1..400_u64, 1..60),
            falling in any::<bool>(),
            threshold in 1..500_u64,
        ) {
            let (mut gaps, mut pulse, mut now) = (gaps, Pulse::default(), Moment::START);
            if falling {
                gaps.sort_by(|a, b| b.cmp(a));
            }
            for gap in &gaps {
                now = now + Duration::from_millis(*gap);
                pulse.beat(Moment::START, now);
            }
            let run: u64 = gaps[1..].iter().rev().take_while(|gap| **gap < threshold).sum();
            let steady = pulse.is_steady(Duration::from_millis(threshold), (Moment::START, now), true);
            prop_assert!(pulse.gaps.len() <= MAX_GAPS);
            prop_assert!(steady == (run >= threshold * 2) || !steady && falling);
        }
    }
}
