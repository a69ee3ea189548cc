//! Lets a relay thread that has nothing but telemetry to do answer the pushes in batches.
//!
//! Waking a thread costs more than answering a push does. A thread with other work is awake anyway.
//! A thread with none would wake for each push, so it pauses instead and lets the pushes gather.

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use fencepost_core::base::Moment;

/// The first request after a quiet time may wait this long. No later request waits at all.
const PAUSE: Duration = Duration::from_millis(20);
/// A thread must have had no other traffic for this long.
const QUIET: Duration = Duration::from_secs(1);

thread_local! {
    static LAST_TRAFFIC: Cell<Moment> = const { Cell::new(Moment::START) };
    static LAST_PUSH: Cell<Moment> = const { Cell::new(Moment::START) };
    static IS_PAUSE_DUE: Cell<bool> = const { Cell::new(false) };
}

/// Notes a request that is no push, or a part of a long frame.
pub(super) fn note_traffic(now: Moment) {
    LAST_TRAFFIC.set(now);
    IS_PAUSE_DUE.set(false);
}

/// A pause is due only if pushes come so often that it would gather several.
pub(super) fn note_push(now: Moment) {
    let gap = now.since(LAST_PUSH.replace(now));
    IS_PAUSE_DUE.set(gap < PAUSE / 4 && now.since(LAST_TRAFFIC.get()) >= QUIET);
}

/// Runs each time that a relay thread is about to wait for its sockets.
pub(super) fn pause_if_due() {
    if IS_PAUSE_DUE.take() {
        thread::sleep(PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Moment {
        Moment::START + Duration::from_millis(millis)
    }

    fn is_due_after_pushes(times: [u64; 2]) -> bool {
        times.map(at).into_iter().for_each(note_push);
        IS_PAUSE_DUE.get()
    }

    #[test]
    fn a_thread_pauses_only_for_frequent_pushes_after_a_second_with_no_other_traffic() {
        assert!(!is_due_after_pushes([5_000, 5_100]));
        assert!(is_due_after_pushes([5_200, 5_201]));

        note_traffic(at(5_202));

        assert!(!IS_PAUSE_DUE.get());
        assert!(!is_due_after_pushes([6_200, 6_201]));
        assert!(is_due_after_pushes([6_202, 6_203]));
    }
}
