//! A series of heartbeats, kept in a form that can be tested against any threshold.
//!
//! A Metadata request that a library sends on a timer serves as a heartbeat, for a producer that
//! pushes no telemetry.

use std::time::Duration;

use crate::base::Moment;

const MAX_GAPS: usize = 16;
/// A library that refreshes its metadata in order to send a record does so within this time.
const PROMPTED: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct HeartbeatHistory {
    /// Each gap that no later gap has equalled, with the beat that ended it. The longest is first.
    gaps: Vec<(Duration, Moment)>,
    last: Moment,
    /// The first beat since the producer last worked.
    idle_from: Moment,
    /// The last beat that no write can have caused.
    last_unprompted: Moment,
}

impl HeartbeatHistory {
    pub fn note_beat(&mut self, last_work: Moment, now: Moment) {
        let mut gap = if self.gaps.is_empty() {
            Duration::MAX
        } else {
            now.since(self.last)
        };
        self.gaps.retain(|(earlier, _)| *earlier > gap);
        if self.gaps.len() == MAX_GAPS {
            // The shortest gap is taken to have ended now, which can only shorten a run of beats.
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

    /// Whether the beats are regular enough that a silence of `threshold` means something.
    ///
    /// The last run of beats after `from` must have lasted twice the threshold, with no gap as long
    /// as the threshold. The producer must not have gone on working that long without a beat.
    /// Unless its library `has_timer`, some of the beats must have come while the producer was
    /// idle.
    pub fn is_steady(
        &self,
        threshold: Duration,
        from: Moment,
        last_work: Moment,
        has_timer: bool,
    ) -> bool {
        let Some((_, start)) = self.gaps.iter().rfind(|(gap, _)| *gap >= threshold) else {
            return false;
        };
        let start = from.max(*start);
        self.last.since(start) >= threshold * 2
            && last_work.since(self.last) < threshold
            && (has_timer || self.last_unprompted > start)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_history_agrees_with_the_whole_list_of_beats_or_errs_towards_no_heartbeat(
            gaps in prop::collection::vec(1..400_u64, 1..60),
            falling in any::<bool>(),
            threshold in 1..500_u64,
        ) {
            let (mut gaps, mut history, mut now) = (gaps, HeartbeatHistory::default(), Moment::START);
            if falling {
                gaps.sort_by(|a, b| b.cmp(a));
            }
            for gap in &gaps {
                now = now + Duration::from_millis(*gap);
                history.note_beat(Moment::START, now);
            }
            let run: u64 = gaps[1..].iter().rev().take_while(|gap| **gap < threshold).sum();
            let steady = history.is_steady(Duration::from_millis(threshold), Moment::START, now, true);
            prop_assert!(history.gaps.len() <= MAX_GAPS);
            prop_assert!(steady == (run >= threshold * 2) || !steady && falling);
        }
    }
}
