//! A Spring listener that has been refused until it skips records.

use crate::admission::Reason;
use crate::policy::Scope;
use crate::tests::harness::*;

/// Refuses each id, and then stops enforcing.
fn after_refusing(ids: impl Iterator<Item = String>) -> Proxy {
    let proxy = Proxy::new("[default]\nallowed_ids = 'none'");
    for id in ids {
        assert!(proxy.connect(1).is_refused_a_coordinator(&id));
    }
    proxy.core().policy().set_overrides(vec![Scope::Everything]);
    proxy
}

#[test]
fn a_listener_that_may_have_skipped_a_record_stays_refused_until_it_restarts() {
    // The second prefix ends in digits of its own.
    for prefix in [format!("tx-{UUID}-"), format!("tx-{}77", &UUID[..34])] {
        let id = |number: u32| format!("{prefix}{number}");
        assert!(!after_refusing((0..9).map(id)).keeps_out(1, &id(9)));

        let proxy = after_refusing((0..50).filter(|number| *number != 48).map(id));
        for number in [50, 48, 51] {
            let verdict = proxy.connect(1).init(&id(number), 0);
            assert_eq!(verdict, Verdict::Refused(Reason::SkippedRecords));
        }
        assert!(!proxy.keeps_out(2, &id(52)));
        for number in [0, 1, 60] {
            assert!(proxy.connect(1).init(&id(number), 0).is_forwarded());
        }
    }
}

#[test]
fn ids_that_count_up_across_restarts_or_are_asked_for_again_pass_once_allowed() {
    for (first, next) in [(1_773_065_133, 1_773_065_199), (7_311, 7_400), (0, 7)] {
        let id = |number: u64| format!("job-{number}");
        assert!(!after_refusing((first..first + 20).map(id)).keeps_out(1, &id(next)));
    }
}
