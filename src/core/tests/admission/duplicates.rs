//! `duplicate_ids`: whether a challenger may take an id from its holder.

use crate::admission::Reason;
use crate::base::{RequestOutcome, TxnOperation};
use crate::ids::TableStats;
use crate::tests::harness::*;

/// Gives a producer on host 1 that holds `id` at epoch 0.
fn with_holder(duplicate_ids: &str) -> (Proxy, Client) {
    let proxy = Proxy::new(&format!("[default]\nduplicate_ids = '{duplicate_ids}'"));
    let holder = proxy.connect(1);
    assert_eq!(holder.init("id", 0), Verdict::Admitted);
    (proxy, holder)
}

#[test]
fn a_restart_after_a_crash_is_not_a_duplicate() {
    let (proxy, holder) = with_holder("reject");
    holder.write("id", 0);
    assert!(proxy.keeps_out(2, "id"));
    holder.crash();
    assert!(!proxy.keeps_out(2, "id"));
}

#[test]
fn a_holder_is_live_while_any_of_its_connections_is_open() {
    let (proxy, to_coordinator) = with_holder("reject");
    let to_leader = proxy.connect(1);
    to_leader.write("id", 0);
    to_coordinator.crash();
    assert!(proxy.keeps_out(2, "id"));
}

#[test]
fn a_challenger_is_refused_after_holder_ttl_on_a_clock_that_survives_its_reconnects() {
    let (proxy, holder) = with_holder("reject");
    let began = proxy.now();
    let verdicts = [(); 4].map(|()| {
        holder.write("id", 0);
        proxy.connect(2).init("id", 1)
    });
    assert_eq!(
        verdicts[..3],
        [Verdict::Retry, Verdict::Retry, Verdict::Retry]
    );
    assert!(matches!(
        verdicts[3],
        Verdict::Refused(Reason::Duplicate { .. })
    ));
    assert_eq!(proxy.now().since(began), seconds(20));

    proxy.skip(seconds(3_600));
    holder.write("id", 0);
    assert_eq!(proxy.connect(3).init("id", 1), Verdict::Retry);
}

#[test]
fn a_held_challenger_passes_as_soon_as_the_holder_stops_being_live() {
    let (proxy, _holder) = with_holder("reject");
    let last_work = proxy.now();
    proxy.wait(seconds(18));
    assert_eq!(proxy.connect(2).init("id", 1), Verdict::Admitted);
    assert_eq!(proxy.now().since(last_work), seconds(20));
}

#[test]
fn time_spent_held_does_not_shorten_a_new_holders_life() {
    let (proxy, _holder) = with_holder("reject");
    proxy.wait(seconds(16));
    assert_eq!(proxy.connect(2).init("id", 1), Verdict::Admitted);
    proxy.wait(seconds(19));
    assert!(proxy.keeps_out(3, "id"));
}

#[test]
fn a_produce_on_the_fast_path_keeps_its_holder_live() {
    let (proxy, holder) = with_holder("reject");
    holder.write("id", 0);
    proxy.skip(seconds(60));
    assert!(!proxy.keeps_out(2, "id"));
    holder.produce("id", 0);
    assert!(proxy.keeps_out(2, "id"));
    let view = proxy.core().inspector().holder(&"id".into(), proxy.now());
    assert_eq!(view.unwrap().last_work, proxy.now());
}

#[test]
fn a_sign_of_life_counts_only_inside_an_open_transaction() {
    for is_open in [true, false] {
        let (proxy, holder) = with_holder("reject");
        holder.write("id", 0);
        if !is_open {
            holder.commit("id", 0);
        }
        proxy.skip(seconds(60));
        proxy.connect(1);
        assert_eq!(proxy.keeps_out(2, "id"), is_open);
        proxy.skip(seconds(60));
        holder.send_fetch();
        proxy.skip(seconds(60));
        assert_eq!(proxy.keeps_out(2, "id"), is_open, "awaiting a response");
    }
}

#[test]
fn a_look_alike_challenger_does_not_keep_a_frozen_holder_live() {
    let (proxy, holder) = with_holder("reject");
    holder.write("id", 0);
    proxy.skip(seconds(20));
    assert!(!proxy.keeps_out(1, "id"));
}

#[test]
fn the_holder_may_start_again_on_its_own_connection() {
    let (_proxy, holder) = with_holder("reject");
    assert_eq!(holder.init("id", 1), Verdict::Admitted);
}

#[test]
fn of_two_producers_starting_at_once_the_second_waits_for_the_first() {
    let proxy = Proxy::new("[default]\nduplicate_ids = 'reject'");
    let first = proxy.connect(1);
    assert_eq!(first.send_init(Init::of("id")), Verdict::Admitted);
    assert!(proxy.keeps_out(2, "id"));
    first.crash();
    assert!(!proxy.keeps_out(2, "id"));
}

#[test]
fn only_what_the_broker_accepts_makes_a_holder() {
    let proxy = Proxy::new("[default]\nduplicate_ids = 'reject'");
    for outcome in [
        RequestOutcome::Refused,
        RequestOutcome::Failed,
        RequestOutcome::Unanswered,
    ] {
        proxy.connect(1).init_with(Init::of("id"), outcome);
        for operation in [TxnOperation::Write, COMMIT] {
            proxy.connect(1).txn_request("id", 0, operation, outcome);
        }
    }
    assert_eq!(proxy.stats(), TableStats::default());
    proxy.connect(1).write("id", 0);
    assert!(proxy.keeps_out(2, "id"));
}

#[test]
fn a_late_response_to_a_zombie_does_not_make_it_the_holder_again() {
    let (proxy, zombie) = with_holder("reject-flapping");
    proxy.connect(2).init("id", 1);
    let taken_at = proxy.now();
    proxy.wait(seconds(1));

    zombie.write("id", 0);
    zombie.produce("id", 0);

    let holder = proxy.core().inspector().holder(&"id".into(), proxy.now());
    let holder = holder.unwrap();
    assert_eq!((holder.producer, holder.last_work), (producer(1), taken_at));
    assert_eq!(proxy.stats().open_transactions, 0);
}

#[test]
fn a_fencing_loop_ends_with_the_newer_instance() {
    let (proxy, _old) = with_holder("reject-flapping");
    let take = |host, epoch| {
        proxy.wait(seconds(1));
        proxy.connect(host).init("id", epoch)
    };
    for (host, epoch) in [(2, 1), (1, 2), (2, 3)] {
        assert_eq!(take(host, epoch), Verdict::Admitted);
    }
    assert_eq!(take(1, 4), Verdict::Retry);
    assert_eq!(take(2, 4), Verdict::Retry, "the same instance is not newer");
    assert_eq!(take(3, 4), Verdict::Admitted);
}

#[test]
fn flapping_lasts_until_ten_minutes_after_the_last_challenge() {
    let (proxy, _first) = with_holder("reject-flapping");
    proxy.connect(1).init("id", 1);
    let holder = proxy.connect(1);
    holder.init("id", 2);
    for (pause, is_kept_out) in [(599, true), (599, true), (600, false)] {
        proxy.skip(seconds(pause));
        holder.write("id", 2);
        assert_eq!(proxy.keeps_out(1, "id"), is_kept_out);
    }
}

#[test]
fn a_takeover_counts_once_and_its_retries_pass() {
    let (proxy, _first) = with_holder("reject-flapping");
    for epoch in [2, 4] {
        let challenger = proxy.connect(1);
        for _ in 0..3 {
            let verdict = challenger.init_with(Init::of("id"), RequestOutcome::Busy);
            assert_eq!(verdict, Verdict::Admitted);
        }
        assert_eq!(challenger.init("id", epoch), Verdict::Admitted);
    }
    assert!(proxy.keeps_out(1, "id"));
}

/// Gives a holder, and a challenger on host 2 that has fenced it and that the broker told to retry.
fn in_mid_takeover() -> (Proxy, Client, Client) {
    let (proxy, holder) = with_holder("reject-flapping");
    let challenger = proxy.connect(2);
    let verdict = challenger.init_with(Init::of("id"), RequestOutcome::Busy);
    assert_eq!(verdict, Verdict::Admitted);
    (proxy, holder, challenger)
}

#[test]
fn a_fenced_holder_cannot_slip_back_in_before_its_challenger_retries() {
    let (proxy, holder, challenger) = in_mid_takeover();
    let verdict = holder.send_init(Init::of("id"));
    assert!(!verdict.is_forwarded(), "on its own connection");
    holder.crash();
    assert!(proxy.keeps_out(1, "id"));

    assert_eq!(challenger.init("id", 2), Verdict::Admitted);

    assert!(!proxy.keeps_out(1, "id"), "the second takeover");
}

#[test]
fn an_id_is_not_kept_for_a_challenger_that_has_left_or_does_not_retry() {
    for leaves in [true, false] {
        let (proxy, holder, challenger) = in_mid_takeover();
        holder.crash();
        if leaves {
            challenger.crash();
        } else {
            proxy.skip(seconds(5));
        }
        assert!(!proxy.keeps_out(1, "id"));
    }
}

#[test]
fn a_crash_loop_is_not_flapping() {
    let (proxy, mut holder) = with_holder("reject-flapping");
    for epoch in 1..20 {
        holder.crash();
        holder = proxy.connect(1);
        assert_eq!(holder.init("id", epoch), Verdict::Admitted);
    }
    assert!(!proxy.keeps_out(1, "id"));
}
