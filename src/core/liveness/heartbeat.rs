//! A series of heartbeats, kept in a form that can be tested against any threshold.
//!
//! A Metadata request that a library sends on a timer serves as a heartbeat, for a producer that
//! pushes no telemetry.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::Moment;

/// Thinning keeps the beats of an hour within this.
const MAX_BEATS: usize = 48;
/// A library that refreshes its metadata in order to send a record does so within this time.
const PROMPTED: Duration = Duration::from_millis(250);

/// The state topic has only the beats.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct HeartbeatHistory {
    /// The oldest comes first. A beat is dropped once the gap that this leaves is less than half of
    /// its age, because no threshold can then tell.
    beats: Vec<Moment>,
    /// The first beat since the producer last worked.
    #[serde(skip)]
    idle_from: Moment,
    /// The last beat that no write can have caused, and the longest gap from just before it on.
    #[serde(skip)]
    last_unprompted: Option<(Moment, Duration)>,
}

impl HeartbeatHistory {
    pub(super) fn note_beat(&mut self, last_work: Moment, now: Moment) {
        let (now, gap, beats) = (
            now.max(self.last()),
            now.since(self.last()),
            &mut self.beats,
        );
        beats.reserve_exact(1);
        beats.push(now);
        for place in (1..beats.len() - 1).rev() {
            let (before, after) = (beats[place - 1], beats[place + 1]);
            if after.since(before) * 2 < now.since(after).max(PROMPTED) {
                beats.remove(place);
            }
        }
        beats.drain(..beats.len().saturating_sub(MAX_BEATS));
        if self.idle_from <= last_work {
            self.idle_from = now;
        } else if now.since(self.idle_from) >= PROMPTED {
            self.last_unprompted = Some((now, gap));
        }
        if let Some((_, longest)) = &mut self.last_unprompted {
            *longest = gap.max(*longest);
        }
    }

    /// Adds the beats that another replica has seen. Neither replica has seen all of the writes, so
    /// any beat may have been caused by one.
    pub(super) fn merge(&mut self, other: &Self) {
        self.beats.extend(&other.beats);
        self.beats.sort_unstable();
        self.last_unprompted = None;
    }

    pub(super) fn last(&self) -> Moment {
        self.beats.last().copied().unwrap_or_default()
    }

    /// Whether the beats are regular enough that a silence of `threshold` means something.
    ///
    /// The last run of beats after `from` must have lasted twice the threshold, with no gap as long
    /// as the threshold. The producer must not have gone on working that long without a beat.
    /// Unless its library `has_timer`, some of the beats must have come while the producer was
    /// idle.
    pub(super) fn is_steady(
        &self,
        threshold: Duration,
        from: Moment,
        last_work: Moment,
        has_timer: bool,
    ) -> bool {
        let mut runs = (self.beats).chunk_by(|before, after| after.since(*before) < threshold);
        let Some(run) = runs.next_back() else {
            return false;
        };
        let start = from.max(run[0]);
        self.last().since(start) >= threshold * 2
            && last_work.since(self.last()) < threshold
            && (has_timer
                || (self.last_unprompted)
                    .is_some_and(|(at, longest)| at > from && longest < threshold))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn thinned_histories_of_any_replicas_together_agree_with_the_whole_list_of_beats(
            beats in prop::collection::vec((1..4_000_u64, 0..3_usize), 1..200),
            threshold in 250..5_000_u64,
        ) {
            let (mut replicas, mut now) = (<[HeartbeatHistory; 3]>::default(), Moment::LAUNCH);
            for (gap, replica) in &beats {
                now = now + Duration::from_millis(*gap);
                replicas[*replica].note_beat(Moment::START, now);
            }
            let [mut all, second, third] = replicas;
            all.merge(&second);
            all.merge(&third);
            let gaps = beats[1..].iter().map(|(gap, _)| gap);
            let run: u64 = gaps.rev().take_while(|gap| **gap < threshold).sum();
            let steady = all.is_steady(Duration::from_millis(threshold), Moment::START, now, true);
            prop_assert_eq!(steady, run >= threshold * 2);
        }
    }
}
