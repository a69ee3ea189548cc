use super::*;

/// A producer on host 1 that holds `id` at epoch 0.
fn held(duplicate_ids: &str) -> (World, Caller) {
    let world = World::new(&format!("[default]\nduplicate_ids = '{duplicate_ids}'"));
    let holder = world.connect(1);
    assert_eq!(world.init(&holder, "id", 0), ADMIT);
    (world, holder)
}

#[test]
fn a_restart_after_a_crash_is_not_a_duplicate() {
    let (world, holder) = held("reject");
    world.write(&holder, "id", 0);
    assert!(world.is_kept_out(2, "id"));
    world.crash(&holder);
    assert!(!world.is_kept_out(2, "id"));
}

#[test]
fn a_holder_is_live_while_any_of_its_connections_is_open() {
    let (world, coordinator) = held("reject");
    let leader = world.connect(1);
    world.write(&leader, "id", 0);
    world.crash(&coordinator);
    assert!(world.is_kept_out(2, "id"));
}

#[test]
fn a_challenger_is_refused_after_holder_ttl_on_a_clock_that_survives_its_reconnects() {
    let (world, holder) = held("reject");
    let began = world.now();
    let verdicts = [(); 4].map(|()| {
        world.write(&holder, "id", 0);
        world.init(&world.connect(2), "id", 1)
    });
    assert_eq!(
        verdicts[..3],
        [Verdict::Retry, Verdict::Retry, Verdict::Retry]
    );
    assert!(matches!(
        verdicts[3],
        Verdict::Refuse(Reason::Duplicate { .. })
    ));
    assert_eq!(world.now().since(began), seconds(20));

    world.skip(seconds(3_600));
    world.write(&holder, "id", 0);
    assert_eq!(world.init(&world.connect(3), "id", 1), Verdict::Retry);
}

#[test]
fn a_held_challenger_passes_as_soon_as_the_holder_stops_being_live() {
    let (world, _holder) = held("reject");
    let last_work = world.now();
    world.wait(seconds(18));
    assert_eq!(world.init(&world.connect(2), "id", 1), ADMIT);
    assert_eq!(world.now().since(last_work), seconds(20));
}

#[test]
fn time_spent_held_does_not_shorten_a_new_holders_life() {
    let (world, _holder) = held("reject");
    world.wait(seconds(16));
    assert_eq!(world.init(&world.connect(2), "id", 1), ADMIT);
    world.wait(seconds(19));
    assert!(world.is_kept_out(3, "id"));
}

#[test]
fn a_writer_keeps_its_holder_live_without_the_ledger() {
    let (world, holder) = held("reject");
    let writer = world.write(&holder, "id", 0).unwrap();
    world.skip(seconds(60));
    assert!(!world.is_kept_out(2, "id"));
    let write = writer.write(b"id", producer(0), world.now()).unwrap();
    write.end(RequestOutcome::Accepted(None), Duration::ZERO, world.now());
    assert!(world.is_kept_out(2, "id"));
}

#[test]
fn a_sign_of_life_counts_only_inside_an_open_transaction() {
    for open in [true, false] {
        let (world, holder) = held("reject");
        world.write(&holder, "id", 0);
        if !open {
            world.commit(&holder, "id", 0);
        }
        world.skip(seconds(60));
        world.connect(1);
        assert_eq!(world.is_kept_out(2, "id"), open);
        world.skip(seconds(60));
        holder.link.traffic(true, world.now());
        world.skip(seconds(60));
        assert_eq!(world.is_kept_out(2, "id"), open, "awaiting a response");
    }
}

#[test]
fn a_look_alike_challenger_does_not_keep_a_frozen_holder_live() {
    let (world, holder) = held("reject");
    world.write(&holder, "id", 0);
    world.skip(seconds(20));
    assert!(!world.is_kept_out(1, "id"));
}

#[test]
fn the_holder_may_start_again_on_its_own_connection() {
    let (world, holder) = held("reject");
    assert_eq!(world.init(&holder, "id", 1), ADMIT);
}

#[test]
fn of_two_producers_starting_at_once_the_second_waits_for_the_first() {
    let world = World::new("[default]\nduplicate_ids = 'reject'");
    let first = world.connect(1);
    let (_application, verdict) = world.ask(&first, fresh(Some("id")));
    assert_eq!(verdict, ADMIT);
    assert!(world.is_kept_out(2, "id"));
    world.crash(&first);
    assert!(!world.is_kept_out(2, "id"));
}

#[test]
fn only_what_the_broker_accepts_makes_a_holder() {
    let world = World::new("[default]\nduplicate_ids = 'reject'");
    let client = world.connect(1);
    for outcome in [
        RequestOutcome::Refused,
        RequestOutcome::Failed,
        RequestOutcome::Unanswered,
    ] {
        world.start(&client, fresh(Some("id")), outcome);
        world.work(&client, "id", 0, TxnOperation::Write, outcome);
        world.work(&client, "id", 0, COMMIT, outcome);
    }
    assert_eq!(world.ledger.census(), Census::default());
    world.write(&client, "id", 0);
    assert!(world.is_kept_out(2, "id"));
}

#[test]
fn a_late_answer_to_a_zombie_does_not_make_it_the_holder_again() {
    let (world, zombie) = held("reject-flapping");
    let successor = world.connect(2);
    world.init(&successor, "id", 1);
    assert!(world.write(&zombie, "id", 0).is_none());
    assert_eq!(world.ledger.census().open_transactions, 0);
}

#[test]
fn a_fencing_loop_ends_with_the_newer_instance() {
    let (world, _old) = held("reject-flapping");
    let take = |host: u8, epoch: i16| {
        world.wait(seconds(1));
        world.init(&world.connect(host), "id", epoch)
    };
    assert_eq!([take(2, 1), take(1, 2), take(2, 3)], [ADMIT; 3]);
    assert_eq!(take(1, 4), Verdict::Retry);
    assert_eq!(take(2, 4), Verdict::Retry, "the same instance is not newer");
    assert_eq!(take(3, 4), ADMIT);
}

#[test]
fn flapping_lasts_until_ten_minutes_after_the_last_challenge() {
    let (world, _first) = held("reject-flapping");
    world.init(&world.connect(1), "id", 1);
    let holder = world.connect(1);
    world.init(&holder, "id", 2);
    for (pause, kept_out) in [(599, true), (599, true), (600, false)] {
        world.skip(seconds(pause));
        world.write(&holder, "id", 2);
        assert_eq!(world.is_kept_out(1, "id"), kept_out);
    }
}

#[test]
fn a_takeover_counts_once_and_its_retries_pass() {
    let (world, _first) = held("reject-flapping");
    for epoch in [2, 4] {
        let challenger = world.connect(1);
        for _ in 0..3 {
            assert_eq!(
                world.start(&challenger, fresh(Some("id")), RequestOutcome::Busy),
                ADMIT
            );
        }
        assert_eq!(world.init(&challenger, "id", epoch), ADMIT);
    }
    assert!(world.is_kept_out(1, "id"));
}

/// A challenger on host 2 that has fenced the holder, and was told to retry.
fn half_taken() -> (World, Caller, Caller) {
    let (world, holder) = held("reject-flapping");
    let taker = world.connect(2);
    assert_eq!(
        world.start(&taker, fresh(Some("id")), RequestOutcome::Busy),
        ADMIT
    );
    (world, holder, taker)
}

#[test]
fn a_fenced_holder_cannot_slip_back_in_before_its_challenger_retries() {
    let (world, holder, taker) = half_taken();
    let (again, verdict) = world.ask(&holder, fresh(Some("id")));
    assert_ne!(verdict, ADMIT, "on its own connection");
    world.ledger.withdraw(again);
    world.crash(&holder);
    assert!(world.is_kept_out(1, "id"));

    assert_eq!(world.init(&taker, "id", 2), ADMIT);

    assert!(!world.is_kept_out(1, "id"), "the second takeover");
}

#[test]
fn an_id_is_not_kept_for_a_challenger_that_has_left_or_does_not_retry() {
    for leaves in [true, false] {
        let (world, holder, taker) = half_taken();
        world.crash(&holder);
        if leaves {
            world.crash(&taker);
        } else {
            world.skip(seconds(5));
        }
        assert!(!world.is_kept_out(1, "id"));
    }
}

#[test]
fn a_crash_loop_is_not_flapping() {
    let (world, mut holder) = held("reject-flapping");
    for epoch in 1..20 {
        world.crash(&holder);
        holder = world.connect(1);
        assert_eq!(world.init(&holder, "id", epoch), ADMIT);
    }
    assert!(!world.is_kept_out(1, "id"));
}

#[test]
fn a_fenced_instance_that_goes_on_with_a_later_number_shares_a_prefix() {
    let world = World::new("[default]\nduplicate_ids = 'reject-flapping'");
    let (first, other) = (world.connect(1), world.connect(1));
    world.init(&first, "tx-0", 0);
    world.init(&other, "tx-1", 0);
    world.init(&world.connect(2), "tx-0", 1);
    let lost = |host: u8, id: &str| {
        let (application, _) = world.ask(&world.connect(host), fresh(Some(id)));
        let (ledger, granted) = (&world.ledger, RequestOutcome::Accepted(None));
        let lost = ledger.shared_prefix(&application, granted, world.now());
        ledger.conclude(application, RequestOutcome::Refused, world.now());
        lost
    };
    assert_eq!(lost(1, "tx-2"), Some("tx-0".into()));
    assert_eq!(
        [lost(2, "tx-2"), lost(1, "tx-1"), lost(1, "other-1")],
        [None, None, None]
    );
    world.skip(seconds(300));
    assert_eq!(lost(1, "tx-2"), None);
}
