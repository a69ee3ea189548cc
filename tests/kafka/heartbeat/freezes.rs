//! Pushes tell a frozen producer from one that only pauses.

use std::time::Duration;

use testbed::Library;

use super::tap::Exchange;
use super::tapped::{THRESHOLD, Tapped, await_pushes, freeze_until_aborted, history};
use crate::fixture::begin_timed_test;

fn a_pause_commits_and_a_freeze_is_aborted(library: Library) {
    begin_timed_test();
    let tapped = Tapped::new("");
    let mut producer = tapped.in_transaction(library, &[]);
    tapped.assert_commits_after_a_pause(&mut producer, 0);
    tapped.begin_again(&mut producer);
    await_pushes(&tapped.tap, 0, 1);

    let took = freeze_until_aborted(&tapped.fixture.proxy, &producer);

    let margin = Duration::from_secs(1);
    assert!(took.abs_diff(THRESHOLD) < margin, "{took:?}");
    assert_eq!(tapped.fixture.committed(), ["open"]);
    let exchanges = history(&tapped.tap, 0).exchanges;
    let (first, rest) = exchanges.split_first().unwrap();
    assert_eq!(*first, Exchange::Subscribe(0));
    assert!(rest.iter().all(|it| *it == Exchange::Push(0)), "{rest:?}");
}
with_each_pusher!(a_pause_commits_and_a_freeze_is_aborted);
