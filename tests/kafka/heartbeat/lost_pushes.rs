//! A producer whose pushes stop though its process runs.

use std::thread::sleep;

use testbed::{Direction, Library};

use super::tapped::{THRESHOLD, Tapped, await_pushes, freeze_until_aborted, history};

/// Java then pushes nothing for five minutes, or in the oldest line for good.
fn java_stops_pushing_and_is_not_aborted(library: Library, lost: Direction) {
    let tapped = Tapped::new("");
    let mut producer = tapped.in_transaction(library, &[]);
    await_pushes(&tapped.tap, 0, 2);

    tapped.tap.lose_next_push(lost);
    let before = history(&tapped.tap, 0).exchanges;
    sleep(3 * THRESHOLD);

    assert_eq!(history(&tapped.tap, 0).exchanges, before);
    let proxy = &tapped.fixture.proxy;
    proxy.event_with("spared", "reason", "no_heartbeat");
    producer.commit().unwrap();
    assert!(proxy.events("abort").is_empty());
}
cases!(java_stops_pushing_and_is_not_aborted:
    request(testbed::Library::Java, testbed::Direction::Request),
    response(testbed::Library::Java, testbed::Direction::Response),
    old_request(testbed::Library::OldJava, testbed::Direction::Request),
    old_response(testbed::Library::OldJava, testbed::Direction::Response));

fn the_other_libraries_push_again_and_keep_their_heartbeat(library: Library) {
    let tapped = Tapped::new("");
    let mut producer = tapped.in_transaction(library, &[]);
    await_pushes(&tapped.tap, 0, 2);

    tapped.tap.lose_next_push(Direction::Response);

    tapped.assert_commits_after_a_pause(&mut producer, 0);
    tapped.begin_again(&mut producer);
    await_pushes(&tapped.tap, 0, 1);
    freeze_until_aborted(&tapped.fixture.proxy, &producer);
}
cases!(the_other_libraries_push_again_and_keep_their_heartbeat:
    librdkafka(testbed::Library::Librdkafka), franz_go(testbed::Library::FranzGo));

/// A push shows only that the library runs. This producer can neither write nor commit any more.
#[test]
fn a_java_callback_that_blocks_the_sender_thread_counts_as_a_freeze() {
    let tapped = Tapped::new("");
    let mut producer = tapped.in_transaction(Library::Java, &["interceptor.classes=StuckCallback"]);
    await_pushes(&tapped.tap, 0, 2);

    producer.enqueue(&tapped.fixture.name, 1, "stuck").unwrap();

    let line = tapped.fixture.proxy.event("abort");
    assert_eq!([&line["outcome"], &line["reason"]], ["aborted", "silent"]);
}
