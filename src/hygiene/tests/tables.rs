use super::*;

const REJECT: &str = "[default]\nduplicate_ids = 'reject'";

#[test]
fn a_full_table_admits_and_counts_and_keeps_what_it_has() {
    let world = World::with_room(REJECT, 2);
    for id in ["a", "b", "c"] {
        assert_eq!(world.init(&world.connect(1), id, 0), ADMIT);
    }
    let census = world.ledger.census();
    assert!(
        census.tracked_ids == 2 && census.id_overflows > 0,
        "{census:?}"
    );
    assert!(world.is_kept_out(2, "a") && !world.is_kept_out(2, "c"));
}

#[test]
fn a_long_id_takes_room_by_its_length() {
    let world = World::with_room(REJECT, 100);
    world.init(&world.connect(1), &"x".repeat(30_000), 0);
    assert_eq!(world.ledger.census().tracked_ids, 0);
}

#[test]
fn a_full_table_makes_room_but_keeps_open_transactions_and_connected_holders() {
    let world = World::with_room(REJECT, 3);
    let callers = ["open", "connected", "gone"].map(|id| {
        let caller = world.connect(1);
        world.init(&caller, id, 0);
        caller
    });
    world.write(&callers[0], "open", 0);
    world.crash(&callers[0]);
    world.crash(&callers[2]);
    world.skip(seconds(61));
    world.ledger.tidy(world.now());
    let census = world.ledger.census();
    assert_eq!((census.tracked_ids, census.open_transactions), (2, 1));
}

#[test]
fn a_transaction_ends_at_its_timeout_and_an_unused_id_after_a_week() {
    let world = World::new(REJECT);
    let caller = world.connect(1);
    world.init(&caller, "id", 0);
    world.write(&caller, "id", 0);
    world.crash(&caller);
    for (pause, expected) in [(900, (1, 1)), (31, (1, 0)), (7 * 86_400, (0, 0))] {
        world.skip(seconds(pause));
        world.ledger.tidy(world.now());
        let census = world.ledger.census();
        assert_eq!((census.tracked_ids, census.open_transactions), expected);
    }
}

#[test]
fn writes_that_a_full_table_missed_do_not_go_on_past_it() {
    let world = World::with_room(REJECT, 1);
    let caller = world.connect(1);
    assert!(world.write(&caller, "kept", 0).is_some());
    assert!(world.write(&caller, "missed", 0).is_none());
}
