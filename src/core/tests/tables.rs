//! The limits of the tables, and what is evicted from them.

use super::harness::*;
use super::stragglers::DISCONNECTED_3S;
use crate::abort::SkipReason;
use crate::base::RequestOutcome;
use crate::ids::{TableLimits, TableStats};

const REJECT: &str = "[default]\nduplicate_ids = 'reject'";
const BUDGET: &str = "[default]\nproducer_id_rate = '1/d'";

fn with_max_holders(policy: &str, holders: usize) -> Proxy {
    let limits = TableLimits::of(1_000);
    Proxy::with_limits(policy, TableLimits { holders, ..limits })
}

fn evict_after(proxy: &Proxy, pause_s: u64) -> TableStats {
    proxy.skip(seconds(pause_s));
    proxy.evict();
    proxy.stats()
}

/// Whether the proxy remembers that the cluster has this id, as the audit log would show.
fn knows(proxy: &Proxy, id: &str) -> bool {
    let client = proxy.connect(1);
    client.init_with(Init::of(id), RequestOutcome::Refused);
    proxy
        .events
        .take_init_records()
        .pop()
        .unwrap()
        .context
        .known
}

fn has_holder(proxy: &Proxy, id: &str) -> bool {
    let inspector = proxy.core().inspector();
    inspector.holder(&id.into(), proxy.now()).is_some()
}

#[test]
fn a_full_table_admits_and_counts_and_keeps_what_it_has() {
    let two_ids = TableLimits {
        ids: 2,
        ..TableLimits::of(9)
    };
    for (proxy, tracked) in [
        (Proxy::with_limits(REJECT, two_ids), 2),
        (with_max_holders(REJECT, 2), 3),
    ] {
        for id in ["a", "b", "c"] {
            assert_eq!(proxy.connect(1).init(id, 0), Verdict::Admitted);
        }
        let stats = proxy.stats();
        assert_eq!((stats.tracked_ids, stats.holders), (tracked, 2));
        assert_eq!(stats.id_overflows > 0, tracked == 2);
        assert_eq!(stats.holder_overflows > 0, tracked == 3);
        assert!(proxy.keeps_out(2, "a") && !proxy.keeps_out(2, "c"));
    }
}

#[test]
fn a_long_ids_holder_takes_room_by_its_length() {
    let proxy = with_max_holders(REJECT, 200);
    for letter in ["x", "y"] {
        let client = proxy.connect(1);
        client.init(&letter.repeat(30_000), 0);
        client.crash();
    }
    assert_eq!(proxy.stats().holders, 118);
    assert_eq!(evict_after(&proxy, 0).holders, 0);
}

#[test]
fn a_full_table_makes_room_but_keeps_open_transactions_and_connected_holders() {
    let proxy = Proxy::with_limits(REJECT, TableLimits::of(3));
    let [open, _connected, gone] = ["open", "connected", "gone"].map(|id| {
        let client = proxy.connect(1);
        client.init(id, 0);
        client
    });
    open.write("open", 0);
    open.crash();
    gone.crash();
    let stats = evict_after(&proxy, 61);
    assert_eq!((stats.tracked_ids, stats.open_transactions), (2, 1));
    assert!(!knows(&proxy, "gone"));
}

#[test]
fn the_ids_that_go_first_are_the_longest_unused_and_no_more_go_than_need_to() {
    let proxy = Proxy::with_limits(REJECT, TableLimits::of(100));
    for n in 0..100 {
        // A listing of the cluster's ids gives many at one moment.
        proxy.skip(seconds((n < 5).into()));
        proxy.learn_id(&format!("id-{n}"));
    }
    assert_eq!(evict_after(&proxy, 1).tracked_ids, 90);
    let known: Vec<_> = (0..100)
        .filter(|n| knows(&proxy, &format!("id-{n}")))
        .collect();
    assert_eq!(known.len(), 90);
    assert!(known[0] >= 4, "{known:?}");
}

#[test]
fn an_id_whose_holder_has_been_evicted_is_still_free_to_start() {
    let (proxy, ids) = (with_max_holders(BUDGET, 10), ["old", "new"]);
    for id in ids {
        let client = proxy.connect(1);
        assert_eq!(client.init(id, 0), Verdict::Admitted);
        client.crash();
        proxy.skip(seconds(86_400));
    }
    assert_eq!(evict_after(&proxy, 0).tracked_ids, 2);
    assert_eq!(ids.map(|id| has_holder(&proxy, id)), [false, true]);
    assert_eq!(proxy.connect(1).init("spends", 0), Verdict::Admitted);
    assert!(proxy.keeps_out(1, "unknown") && !proxy.keeps_out(1, "old"));
}

#[test]
fn a_connection_that_starts_id_after_id_keeps_its_last_and_those_that_it_may_still_write_with() {
    let (proxy, ids) = (with_max_holders(REJECT, 9), ["probed", "written", "last"]);
    let client = proxy.connect(1);
    for id in ids {
        client.init(id, 0);
    }
    client.write("written", 0);
    // A commit on the first connection would close that connection's fast path.
    let to_coordinator = proxy.connect(1);
    to_coordinator.commit("written", 0);
    to_coordinator.crash();

    assert_eq!(evict_after(&proxy, 19).holders, 3);
    evict_after(&proxy, 2);
    assert_eq!(ids.map(|id| has_holder(&proxy, id)), [false, true, true]);
}

#[test]
fn a_producer_that_returns_after_its_holder_was_evicted_is_not_taken_for_crashed() {
    let proxy = with_max_holders(&rule(DISCONNECTED_3S), 9);
    let before = proxy.connect(1);
    before.init("id", 0);
    before.crash();
    assert_eq!(evict_after(&proxy, 0).holders, 0);
    let to_leader = proxy.connect(1);
    to_leader.write("id", 0);
    to_leader.crash();
    assert_eq!(proxy.next_skip_reason(), Some(SkipReason::StartNotSeen));
}

#[test]
fn a_transaction_ends_at_its_timeout_and_an_unused_id_after_a_week() {
    let proxy = Proxy::new(REJECT);
    let client = proxy.connect(1);
    client.init("id", 0);
    client.write("id", 0);
    client.crash();
    for (pause_s, expected) in [(900, (1, 1)), (31, (1, 0)), (7 * 86_400, (0, 0))] {
        let stats = evict_after(&proxy, pause_s);
        assert_eq!((stats.tracked_ids, stats.open_transactions), expected);
    }
}

#[test]
fn a_produce_takes_the_fast_path_only_for_an_id_that_found_room() {
    let proxy = with_max_holders(REJECT, 1);
    let client = proxy.connect(1);

    // A Produce that went through the id table would open a transaction here.
    client.write("kept", 0);
    proxy.connect(1).commit("kept", 0);
    client.produce("kept", 0);
    assert_eq!(proxy.stats().open_transactions, 0);

    client.write("missed", 0);
    let overflows = proxy.stats().holder_overflows;
    client.produce("missed", 0);
    assert_eq!(proxy.stats().holder_overflows, overflows + 1);
}
