//! A client with no transactional id stops at its first push.

use std::thread::sleep;
use std::time::Duration;

use testbed::{Client, Library, wait_until};

use super::tap::Exchange::{self, Push, Subscribe};
use super::tap::{INVALID_REQUEST, UNKNOWN_SUBSCRIPTION_ID};
use super::tapped::{THRESHOLD, Tapped};

/// Starts a producer with no transactional id and a consumer, in one process.
pub fn start_both(tapped: &Tapped, library: Library, client_id: Option<&str>) -> Client {
    let mut client = tapped.client(library);
    let setting = client_id.map(|id| format!("client.id={id}"));
    client.new_producer(setting.as_deref().as_slice());
    client.send(&tapped.fixture.name, 0, "first").unwrap();
    tapped.subscribe(&mut client, library, client_id);
    client
}

/// Lets some time pass. A Java consumer talks to the brokers only while it is polled.
pub fn keep_running(client: &mut Client, library: Library, time: Duration) {
    match library.is_java() {
        true => drop(client.poll(i32::MAX as usize, time)),
        false => sleep(time),
    }
}

/// Waits until so many clients have had exactly these exchanges, and checks that no more follow.
#[track_caller]
pub fn assert_quiet_after(
    tapped: &Tapped,
    mut run_for: impl FnMut(Duration),
    expected: &[&[Exchange]],
) {
    let seen = || Vec::from_iter(tapped.tap.histories().into_iter().map(|it| it.exchanges));
    wait_until("the first pushes", || {
        run_for(Duration::from_millis(200));
        seen().concat().len() >= expected.concat().len()
    });
    run_for(THRESHOLD);
    assert_eq!(seen(), expected);
}

fn quieting(library: Library) -> &'static [Exchange] {
    match library.is_java() {
        true => &[Subscribe(0), Push(INVALID_REQUEST)],
        false => &[Subscribe(0), Push(UNKNOWN_SUBSCRIPTION_ID), Subscribe(0)],
    }
}

/// librdkafka 2.5.0 would end its process at that push, if the subscription matched none of the
/// metrics of a consumer, or none of a producer's.
fn a_consumer_and_a_plain_producer_push_once(library: Library) {
    let tapped = Tapped::new("");
    let mut client = start_both(&tapped, library, Some("billing"));

    let run_for = |time| keep_running(&mut client, library, time);
    assert_quiet_after(&tapped, run_for, &[quieting(library); 2]);

    client.send(&tapped.fixture.name, 0, "last").unwrap();
    assert_eq!(tapped.fixture.committed(), ["first", "last"]);
}
with_each_pusher!(a_consumer_and_a_plain_producer_push_once);

fn with_javas_default_client_ids_they_never_subscribe(library: Library) {
    let tapped = Tapped::new("");
    let mut client = start_both(&tapped, library, None);
    assert_eq!(client.poll_values(1, testbed::PATIENCE), ["first"]);

    assert_quiet_after(
        &tapped,
        |time| keep_running(&mut client, library, time),
        &[],
    );
}
cases!(with_javas_default_client_ids_they_never_subscribe:
    java(testbed::Library::Java), old_java(testbed::Library::OldJava));

/// The subscription matches none of this consumer's metrics.
#[test]
fn a_share_consumer_of_librdkafka_pushes_once() {
    let tapped = Tapped::new("");
    let mut client = tapped.client(Library::Librdkafka);
    client.share(&tapped.fixture.name, &tapped.fixture.name);

    let run_for = |time| drop(client.take(time));
    assert_quiet_after(&tapped, run_for, &[quieting(Library::Librdkafka)]);
}
