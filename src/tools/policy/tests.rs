use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fencepost_core::policy::{Policy, Source};
use serde_json::{Value, json};

use super::*;
use crate::observe::audit::AuditRecords;

pub(super) const UUIDS: [&str; 3] = [
    "3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f",
    "a81d07c4-92be-4f35-b6e8-70c5d3f9a214",
    "5c0e41d2-7b9a-4f63-8d15-e2a90b6c37f4",
];

pub(super) fn policy(text: &str) -> Arc<Policy> {
    let source = Source::new("p.toml", text);
    Policy::compile(&[source]).unwrap().into()
}

/// Builds a log of admitted starts of new ids, a second apart, unless their fields say otherwise.
pub(super) fn history(starts: impl IntoIterator<Item = Value>) -> AuditRecords {
    let mut text = String::new();
    for (second, fields) in (0..).zip(starts) {
        let at = Duration::from_millis(fields["at_ms"].as_u64().unwrap_or(second * 1_000));
        let time = humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + at).to_string();
        let mut record = json!({"version": 1, "event": "start", "time": time, "principal": "shop",
            "source": "10.0.0.1", "client_id": "app", "recovering": false, "known": false,
            "by_holder": false, "rule": "default", "mode": "observe", "verdict": "admit",
            "held_ms": 0, "outcome": "granted", "count": 1, "span_ms": 0});
        let fields = fields.as_object().unwrap().clone();
        record.as_object_mut().unwrap().extend(fields);
        text += &format!("{record}\n");
    }
    read(&text)
}

pub(super) fn read(text: &str) -> AuditRecords {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let history = AuditRecords::read(&[file.path().into()], None, &drop).unwrap();
    assert_eq!(history.first_skipped, None);
    history
}

pub(super) fn id(id: impl Into<String>) -> Value {
    json!({"transactional_id": id.into()})
}

/// Replays the log, and returns each change as `[shift, stem, starts, reason]`.
fn changes(history: &AuditRecords, keys: &str, enforce: bool) -> Value {
    let policy = policy(&format!("version = 1\n[default]\n{keys}"));
    let differences = replay(history, &policy, None, enforce, &drop).differences;
    let changes = differences.iter().flat_map(|difference| {
        difference.changes.iter().map(|change| {
            json!([
                change.shift,
                difference.who.stem,
                change.starts,
                change.now.reason
            ])
        })
    });
    changes.collect()
}

#[test]
fn a_replay_tells_worse_from_better_and_from_what_is_only_reported() {
    let refused = json!({"transactional_id": "old", "mode": "enforce", "verdict": "refuse",
        "reason": "id_not_allowed", "outcome": "not_forwarded"});
    let random = UUIDS.map(|uuid| id(format!("cart-{uuid}")));
    let log = history([id("stable"), refused].into_iter().chain(random));

    let enforced = json!([
        ["worse", "cart-*", 3, "random_id"],
        ["better", "old", 1, null]
    ]);
    assert_eq!(changes(&log, "random_ids = 'reject'", false), enforced);
    let observing = "random_ids = 'reject'\nmode = 'observe'";
    assert_eq!(changes(&log, observing, true), enforced);
    assert_eq!(changes(&log, observing, false)[0][0], "same");
}

#[test]
fn a_replay_spends_budgets_at_the_recorded_times_and_nothing_on_known_ids() {
    let burst = json!({"count": 4, "span_ms": 900, "offsets_ms": [0, 1, 2, 900]});
    let storm = json!({"principal": "storm", "count": 1_000, "span_ms": 999});
    let known =
        (0..9).map(|n| json!({"transactional_id": format!("k-{n}"), "known": true, "at_ms": 0}));
    let log = history([burst, storm].into_iter().chain(known));

    let expected = json!([
        ["worse", null, 2, "producer_id_rate"],
        ["worse", null, 998, "producer_id_rate"]
    ]);
    assert_eq!(changes(&log, "producer_id_rate = '2/s'", false), expected);
    assert_eq!(
        changes(&log, "producer_id_rate = '600/s'", false),
        json!([])
    );
}

#[test]
fn a_few_recorded_delays_do_not_hide_many_new_ones_nor_one_rule_another() {
    let delayed = json!({"verdict": "delay", "reason": "producer_id_rate", "mode": "enforce"});
    let log = history(vec![json!({}); 1_000].into_iter().chain([delayed]));
    assert_eq!(
        changes(&log, "producer_id_rate = '950/d'", false)[0][0],
        "worse"
    );

    let from = |n: usize| json!({"transactional_id": UUIDS[n], "source": format!("10.0.0.{n}")});
    let log = history([from(1), from(2)]);
    let rules = "random_ids = 'reject'\n[[rule]]\nname = 'eu'\nmatch.source = '10.0.0.1'";
    assert_eq!(changes(&log, rules, false).as_array().unwrap().len(), 2);
}

#[test]
fn a_replay_forgets_budgets_where_the_proxy_restarted() {
    let mut log = history((0..6).map(|n| id(format!("job-{n}"))));
    let keys = "transactional_id_rate = '3/h'";
    assert_eq!(changes(&log, keys, false)[0][2], 3);

    log.restarts = vec![SystemTime::UNIX_EPOCH + Duration::from_millis(2_500)];
    assert_eq!(changes(&log, keys, false), json!([]));
}

#[test]
fn against_a_baseline_only_what_the_change_does_is_shown() {
    let log = history([id(UUIDS[0]), json!({"count": 1_000, "span_ms": 999})]);
    let enforcing = |rate: &str| {
        policy(&format!(
            "version = 1\n[default]\nrandom_ids = 'reject'\nproducer_id_rate = '{rate}'"
        ))
    };
    let shifts = |rate: &str| -> Vec<_> {
        let replay = replay(
            &log,
            &enforcing(rate),
            Some(&enforcing("100/h")),
            false,
            &drop,
        );
        replay
            .differences
            .iter()
            .map(|difference| difference.shift())
            .collect()
    };

    assert_eq!(shifts("100/h"), []);
    assert_eq!(shifts("99/h"), [Shift::Worse]);
    assert_eq!(shifts("101/h"), [Shift::Better]);
}

#[test]
fn a_preset_is_offered_as_the_fix_only_where_it_is_one() {
    let policy = policy("version = 1\n[default]\nrandom_ids = 'reject'\nallowed_ids = 'a*'");
    for (id, is_the_fix) in [
        (format!("a-{}-1", UUIDS[0]), true),
        (format!("a-1773065133456-x-{}-1", UUIDS[0]), false),
        ("a-1773065133456_1".into(), false),
        ("orders-0-1".into(), false),
    ] {
        let id = Some(id);
        let advice = Trial {
            id,
            ..Trial::default()
        }
        .evaluate(&policy)
        .violation
        .unwrap();
        let fix = advice.explanation.fix;
        assert!(fix.contains(advice.preset.unwrap().name()));
        assert_eq!(fix.starts_with("if this is"), is_the_fix, "{fix}");
    }
}

#[test]
fn a_replay_evaluates_a_recorded_holder_by_the_new_ttl_and_counts_takeovers() {
    let takeover = |from: u8, by: u8| {
        let holder = json!({"principal": "shop", "source": format!("10.0.0.{from}"),
            "client_id": "app", "idle_ms": 8_000});
        json!({"transactional_id": "id", "known": true, "holder": holder, "source": format!("10.0.0.{by}")})
    };
    let log = history([takeover(1, 2)]);
    let delayed = json!([["worse", "id", 1, "duplicate_id"]]);
    assert_eq!(changes(&log, "duplicate_ids = 'reject'", false), delayed);
    let short = "duplicate_ids = 'reject'\nholder_ttl = '7s'";
    assert_eq!(changes(&log, short, false), json!([]));

    let flapping = "duplicate_ids = 'reject-flapping'";
    let mut fight = vec![takeover(1, 2), takeover(2, 1), takeover(1, 2)];
    assert_eq!(changes(&history(fight.clone()), flapping, false), json!([]));
    fight.push(takeover(2, 1));
    assert_eq!(changes(&history(fight), flapping, false), delayed);
}

#[test]
fn a_fight_is_remembered_through_a_flood_of_other_ids() {
    let takeover = |round: u64| {
        let [from, by] = [round, round + 1].map(|host| format!("10.0.0.{}", host % 2 + 1));
        let holder = json!({"principal": "shop", "source": from, "client_id": "app", "idle_ms": 5});
        json!({"transactional_id": "id", "known": true, "holder": holder, "source": by,
            "at_ms": round * 60_000})
    };
    let flood = (0..21_000).map(|n| json!({"transactional_id": format!("{n}x"), "at_ms": 130_000}));
    let log = history((0..4).map(takeover).chain(flood));

    let delayed = json!([["worse", "id", 1, "duplicate_id"]]);
    assert_eq!(
        changes(&log, "duplicate_ids = 'reject-flapping'", false),
        delayed
    );
}

#[test]
fn a_refusal_for_skipped_records_is_no_difference_under_any_policy() {
    let log = history([
        json!({"transactional_id": format!("tx-{}-9", UUIDS[0]), "mode": "enforce",
        "verdict": "refuse", "reason": "skipped_records", "outcome": "not_forwarded"}),
    ]);
    for keys in ["random_ids = 'reject'", "random_ids = 'allow'"] {
        assert_eq!(changes(&log, keys, false), json!([]));
    }
}
