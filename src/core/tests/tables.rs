use super::stragglers::ABORTS;
use super::*;

const REJECT: &str = "[default]\nduplicate_ids = 'reject'";
const BUDGET: &str = "[default]\nproducer_id_rate = '1/d'";

fn with_holders(policy: &str, holders: usize) -> World {
    let room = Room::of(1_000);
    World::with_room(policy, Room { holders, ..room })
}

impl World {
    fn tidy_after(&self, pause: u64) -> Census {
        self.skip(seconds(pause));
        self.ledger.tidy(self.now());
        self.ledger.census()
    }

    fn knows(&self, id: &str) -> bool {
        self.ledger.upsert(&id.into(), |record| record.known)
    }

    fn has_holder(&self, id: &str) -> bool {
        self.ledger.update(&id.into(), |_| ()).is_some()
    }
}

#[test]
fn a_full_table_admits_and_counts_and_keeps_what_it_has() {
    let ids = World::with_room(
        REJECT,
        Room {
            ids: 2,
            ..Room::of(9)
        },
    );
    for (world, tracked) in [(ids, 2), (with_holders(REJECT, 2), 3)] {
        for id in ["a", "b", "c"] {
            assert_eq!(world.init(&world.connect(1), id, 0), ADMIT);
        }
        let census = world.ledger.census();
        assert_eq!((census.tracked_ids, census.holders), (tracked, 2));
        assert_eq!(census.id_overflows > 0, tracked == 2);
        assert_eq!(census.holder_overflows > 0, tracked == 3);
        assert!(world.is_kept_out(2, "a") && !world.is_kept_out(2, "c"));
    }
}

#[test]
fn a_long_ids_holder_takes_room_by_its_length() {
    let world = with_holders(REJECT, 200);
    for letter in ["x", "y"] {
        let caller = world.connect(1);
        world.init(&caller, &letter.repeat(30_000), 0);
        world.crash(&caller);
    }
    assert_eq!(world.ledger.census().holders, 118);
    assert_eq!(world.tidy_after(0).holders, 0);
}

#[test]
fn a_full_table_makes_room_but_keeps_open_transactions_and_connected_holders() {
    let world = World::with_room(REJECT, Room::of(3));
    let callers = ["open", "connected", "gone"].map(|id| {
        let caller = world.connect(1);
        world.init(&caller, id, 0);
        caller
    });
    world.write(&callers[0], "open", 0);
    world.crash(&callers[0]);
    world.crash(&callers[2]);
    let census = world.tidy_after(61);
    assert_eq!((census.tracked_ids, census.open_transactions), (2, 1));
    assert!(!world.knows("gone"));
}

#[test]
fn the_ids_that_go_first_are_the_longest_unused_and_no_more_go_than_need_to() {
    let world = World::with_room(REJECT, Room::of(100));
    for n in 0..100 {
        // A listing of the cluster's ids gives many at one moment.
        world.skip(seconds((n < 5).into()));
        world
            .ledger
            .learn_id(&format!("id-{n}").as_str().into(), world.now());
    }
    assert_eq!(world.tidy_after(1).tracked_ids, 90);
    assert!((0..4).all(|n| !world.knows(&format!("id-{n}"))));
}

#[test]
fn an_id_whose_holder_has_been_let_go_is_still_free_to_start() {
    let (world, ids) = (with_holders(BUDGET, 10), ["old", "new"]);
    for id in ids {
        let caller = world.connect(1);
        assert_eq!(world.init(&caller, id, 0), ADMIT);
        world.crash(&caller);
        world.skip(seconds(86_400));
    }
    assert_eq!(world.tidy_after(0).tracked_ids, 2);
    assert_eq!(ids.map(|id| world.has_holder(id)), [false, true]);
    assert_eq!(world.init(&world.connect(1), "spends", 0), ADMIT);
    assert!(world.is_kept_out(1, "unknown") && !world.is_kept_out(1, "old"));
}

#[test]
fn a_connection_that_starts_id_after_id_keeps_its_last_and_those_that_it_may_still_write_with() {
    let (world, ids) = (with_holders(REJECT, 9), ["probed", "written", "last"]);
    let caller = world.connect(1);
    ids.iter().for_each(|id| drop(world.init(&caller, id, 0)));
    let _writer = world.write(&caller, "written", 0);
    world.commit(&caller, "written", 0);
    assert_eq!(world.tidy_after(19).holders, 3);
    world.tidy_after(2);
    assert_eq!(ids.map(|id| world.has_holder(id)), [false, true, true]);
}

#[test]
fn a_producer_that_returns_after_its_holder_was_let_go_is_not_taken_for_crashed() {
    let world = with_holders(ABORTS, 9);
    let before = world.connect(1);
    world.init(&before, "id", 0);
    world.crash(&before);
    assert_eq!(world.tidy_after(0).holders, 0);
    let leader = world.connect(1);
    world.write(&leader, "id", 0);
    world.crash(&leader);
    assert_eq!(world.doubt(), Doubt::StartNotSeen);
}

#[test]
fn a_transaction_ends_at_its_timeout_and_an_unused_id_after_a_week() {
    let world = World::new(REJECT);
    let caller = world.connect(1);
    world.init(&caller, "id", 0);
    world.write(&caller, "id", 0);
    world.crash(&caller);
    for (pause, expected) in [(900, (1, 1)), (31, (1, 0)), (7 * 86_400, (0, 0))] {
        let census = world.tidy_after(pause);
        assert_eq!((census.tracked_ids, census.open_transactions), expected);
    }
}

#[test]
fn writes_that_a_full_table_missed_do_not_go_on_past_it() {
    let world = with_holders(REJECT, 1);
    let caller = world.connect(1);
    assert!(world.write(&caller, "kept", 0).is_some());
    assert!(world.write(&caller, "missed", 0).is_none());
}
