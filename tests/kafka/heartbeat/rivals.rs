//! A zombie or a waiting duplicate pushes the holder's transactional id, from the same address and
//! with the same client id.

use std::time::Duration;

use testbed::{Access, Client, Driver, Library};

use super::tapped::{THRESHOLD, Tapped, await_pushes, freeze_until_aborted};
use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::rule;

macro_rules! with_each_library {
    ($test:ident) => {
        cases!($test: java(testbed::Library::Java), librdkafka(testbed::Library::Librdkafka),
            franz_go(testbed::Library::FranzGo));
    };
}

/// Gives the zombie, which has the number 0, and the holder that has fenced it.
fn zombie_and_holder(tapped: &Tapped, library: Library) -> (Client, Client) {
    let mut zombie = tapped.in_transaction(library, &[]);
    zombie.commit().unwrap();
    // After only one push, the proxy could not tell the zombie from a successor that is waiting.
    await_pushes(&tapped.tap, 0, 2);
    let holder = tapped.in_transaction(library, &[]);
    for number in [1, 0] {
        await_pushes(&tapped.tap, number, 1);
    }
    (zombie, holder)
}

fn a_zombie_that_freezes_causes_no_abort(library: Library) {
    let tapped = Tapped::new("");
    let (zombie, mut holder) = zombie_and_holder(&tapped, library);

    zombie.signal("STOP");

    tapped.assert_commits_after_a_pause(&mut holder, 1);
}
with_each_library!(a_zombie_that_freezes_causes_no_abort);

fn a_zombie_does_not_hide_a_freeze(library: Library) {
    let tapped = Tapped::new("");
    let (_zombie, holder) = zombie_and_holder(&tapped, library);

    let took = freeze_until_aborted(&tapped.fixture.proxy, &holder);

    assert!(took < 2 * THRESHOLD, "{took:?}");
    await_pushes(&tapped.tap, 0, 1);
}
with_each_library!(a_zombie_does_not_hide_a_freeze);

/// Gives a holder, which has the number 0, and a duplicate that is waiting for the id.
fn holder_and_duplicate(library: Library, threshold: Duration) -> (Tapped, Client, Driver) {
    let keys = format!(
        "abort_silent_after = '{threshold:?}'\nduplicate_ids = 'reject'\nholder_ttl = '10m'"
    );
    let tapped = Tapped::on(&THREE_BROKERS, "", &rule(&keys));
    let holder = tapped.in_transaction(library, &[]);
    await_pushes(&tapped.tap, 0, 2);
    let mut duplicate = library.start_driver(&Access::default());
    let servers = format!("bootstrap.servers={}", tapped.tap.address());
    let id = format!("transactional.id={}", tapped.fixture.name);
    duplicate.ask(&["producer", &servers, &id]).unwrap();
    duplicate.process.tell(&["init"]);
    tapped.fixture.proxy.event("delay");
    // franz-go pushes nothing until it has connected to write or to fetch.
    if library != Library::FranzGo {
        await_pushes(&tapped.tap, 1, 1);
    }
    (tapped, holder, duplicate)
}

fn a_duplicate_that_freezes_causes_no_abort(library: Library) {
    let (tapped, mut holder, duplicate) = holder_and_duplicate(library, THRESHOLD);

    duplicate.process.signal("STOP");

    tapped.assert_commits_after_a_pause(&mut holder, 0);
}
with_each_library!(a_duplicate_that_freezes_causes_no_abort);

fn a_duplicate_does_not_hide_a_freeze(library: Library) {
    // With this interval the duplicate asks for the id before its first push, even on a busy machine.
    let threshold = Duration::from_secs(15);
    let (tapped, holder, _duplicate) = holder_and_duplicate(library, threshold);

    let took = freeze_until_aborted(&tapped.fixture.proxy, &holder);

    assert!(took < threshold + THRESHOLD, "{took:?}");
}
with_each_library!(a_duplicate_does_not_hide_a_freeze);
