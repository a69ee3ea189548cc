use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fencepost_core::policy::{Mode, Policy, Source, Trigger};
use serde_json::{Value, json};

use super::*;
use crate::observe::audit::AuditRecords;

const UUIDS: [&str; 3] = [
    "3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f",
    "a81d07c4-92be-4f35-b6e8-70c5d3f9a214",
    "5c0e41d2-7b9a-4f63-8d15-e2a90b6c37f4",
];

fn policy(text: &str) -> Arc<Policy> {
    let source = Source::new("p.toml", text);
    Policy::compile(&[source]).unwrap().into()
}

/// Builds a log of admitted starts of new ids, a second apart, unless their fields say otherwise.
fn history(starts: impl IntoIterator<Item = Value>) -> AuditRecords {
    let mut history = AuditRecords::default();
    for (second, fields) in (0..).zip(starts) {
        let mut record = json!({"principal": "shop", "source": "10.0.0.1", "client_id": "app",
            "recovering": false, "known": false, "by_holder": false, "rule": "default", "mode": "observe",
            "verdict": "admit", "held_ms": 0, "outcome": "granted", "count": 1, "span_ms": 0});
        let at = fields["at_ms"].as_u64().unwrap_or(second * 1_000);
        let fields = fields.as_object().unwrap().clone();
        record.as_object_mut().unwrap().extend(fields);
        let at = SystemTime::UNIX_EPOCH + Duration::from_millis(at);
        history
            .starts
            .push((at, serde_json::from_value(record).unwrap()));
    }
    history.starts.sort_by_key(|(at, _)| *at);
    history
}

fn id(id: impl Into<String>) -> Value {
    json!({"transactional_id": id.into()})
}

/// Replays the log, and returns each change as `[shift, stem, starts, reason]`.
fn changes(history: &AuditRecords, keys: &str, enforce: bool) -> Value {
    let policy = policy(&format!("version = 1\n[default]\n{keys}"));
    let differences = replay(history, &policy, None, enforce).differences;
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
        let replay = replay(&log, &enforcing(rate), Some(&enforcing("100/h")), false);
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

/// Returns the suggested policy, and each offender as `[reason, stem]`.
fn suggested(log: &AuditRecords) -> (Arc<Policy>, Value) {
    let suggestion = suggest(log).unwrap();
    let offenders = suggestion.offenders.iter();
    let offenders =
        offenders.map(|offender| json!([offender.explanation.reason, offender.who.stem]));
    (policy(&suggestion.policy), offenders.collect())
}

#[test]
fn an_id_that_came_back_gets_an_exception_and_its_like_do_not() {
    let back = |id: String| json!({"transactional_id": id, "known": true});
    let log = history([
        id(format!("tenant[{}]", UUIDS[0])),
        back(format!("tenant[{}]", UUIDS[0])),
        id(format!("cart-{}", UUIDS[1])),
        json!({"transactional_id": format!("cart-{}", UUIDS[1]), "known": true, "recovering": true}),
        back("web-6d4f9b7c58-x2kqp".into()),
    ]);
    let (policy, offenders) = suggested(&log);
    assert_eq!(
        offenders,
        json!([["random_id", "cart-*"], ["random_id", "web-*"]])
    );
    let rule = |uuid: &str| {
        let trial = Trial {
            id: Some(format!("tenant[{uuid}]")),
            principal: Some("User:shop".into()),
            ..Trial::default()
        };
        trial.evaluate(&policy).rule
    };
    assert_eq!(
        [&*rule(UUIDS[0]), &*rule(UUIDS[2])],
        ["shop-stable-ids", "shop"]
    );
}

#[test]
fn a_principal_whose_producer_went_on_gets_twice_its_longest_pause() {
    let hindsight = |principal, reason, outcome, longest_ms| {
        let record = json!({"version": 1, "time": "2026-11-02T09:04:12Z", "event": "hindsight",
            "principal": principal, "reason": reason, "outcome": outcome, "longest_ms": longest_ms});
        format!("{record}\n")
    };
    let lines = [
        hindsight("batch", "silent", "committed", 20_400),
        hindsight("batch", "silent", "rolled_back", 16_000),
        hindsight("batch", "disconnected", "expired", 900_000),
        hindsight("ANONYMOUS", "disconnected", "committed", 6_000),
        hindsight("reports", "silent", "replaced", 60_000),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    let earlier = include_str!("../../../tests/fixtures/v1/audit.jsonl");
    std::fs::write(&file, earlier.to_owned() + &lines.concat()).unwrap();
    let log = AuditRecords::read(&[file.path().into()], None).unwrap();

    let (policy, _) = suggested(&log);

    let thresholds = |name: &str| {
        let rule = policy
            .rules()
            .iter()
            .find(|rule| *rule.name == *name)
            .unwrap();
        assert_eq!(rule.abort_mode(), Mode::Observe);
        [Trigger::Disconnected, Trigger::Silent]
            .map(|trigger| rule.threshold(trigger).unwrap().as_secs())
    };
    assert_eq!(
        ["batch", "anonymous", "reports"].map(thresholds),
        [[5, 41], [12, 15], [5, 15]]
    );
}

#[test]
fn ids_that_come_back_only_until_the_next_deploy_are_listed() {
    let twice = |uuid| {
        [false, true]
            .map(|known| json!({"transactional_id": format!("job-{uuid}"), "known": known}))
    };
    let (_, offenders) = suggested(&history(UUIDS.into_iter().flat_map(twice)));
    assert_eq!(offenders, json!([["id_succession", "job-*"]]));

    let (first, again): (Vec<_>, Vec<_>) =
        UUIDS.map(twice).into_iter().map(|[a, b]| (a, b)).unzip();
    let (_, offenders) = suggested(&history(first.into_iter().chain(again)));
    assert_eq!(offenders, json!([]));
}

#[test]
fn two_instances_with_one_prefix_are_listed() {
    let holder =
        json!({"principal": "shop", "source": "10.0.0.1", "client_id": "app", "idle_ms": 5});
    let takeover =
        json!({"transactional_id": "tx-0", "known": true, "holder": holder, "source": "10.0.0.2"});
    let (_, offenders) = suggested(&history([id("tx-0"), takeover, id("tx-1")]));
    assert_eq!(offenders, json!([["shared_prefix", "tx-*"]]));
}

fn by(client_id: &str, id: impl Into<String>) -> Value {
    json!({"transactional_id": id.into(), "client_id": client_id})
}

#[test]
fn frameworks_get_their_presets_and_nobody_else_falls_under_them() {
    let streams = UUIDS.map(|uuid| by("f-StreamThread-1-producer", format!("fraud-{uuid}-1")));
    let incrementing = (1..30).map(|checkpoint| id(format!("sink-0-{checkpoint}")));
    let pooling = by("producer-pool-3-0", "pool-3-1");
    let renamed = UUIDS.map(|uuid| {
        by(
            &format!("producer-job-{uuid}-0-1"),
            format!("job-{uuid}-0-2"),
        )
    });
    let connect = by("connector-worker-adminclient-cdc", "ingest-cdc-1-0");
    let neighbours = ["sink-api", "fraud"].map(|name| id(format!("{name}-{}", UUIDS[0])));
    let starts = streams.into_iter().chain(incrementing).chain(renamed);
    let log = history(starts.chain([pooling, connect]).chain(neighbours));
    let (policy, offenders) = suggested(&log);

    let names: Vec<_> = policy.rules().iter().map(|rule| &*rule.name).collect();
    assert_eq!(
        names,
        [
            "shop-flink",
            "shop-kafka-connect",
            "shop-kafka-streams",
            "shop"
        ]
    );
    assert_eq!(
        offenders,
        json!([["random_id", "fraud-*"], ["random_id", "sink-api-*"]])
    );
    assert_eq!(policy.warnings(SystemTime::UNIX_EPOCH.into()).count(), 0);
    let text = suggest(&log).unwrap().policy;
    for pattern in [
        "job-*-[0-9]*-[0-9]*",
        "pool-[0-9]*-[0-9]*",
        "ingest-cdc-1-[0-9]*",
    ] {
        assert!(text.contains(pattern), "{text}");
    }
}

#[test]
fn look_alikes_get_no_preset_and_ids_with_a_process_id_are_listed_by_stem() {
    let spring = UUIDS.map(|uuid| id(format!("tx-{uuid}-0")));
    let hexadecimal = id(format!("job-{}-0", UUIDS[0].replace('-', "")));
    let pods =
        (0..9).map(|n| json!({"transactional_id": format!("web-0-{}", n % 3), "known": n > 2}));
    let pids = (1..30).map(|n| id(format!("export-0-{}", n * 977)));
    let starts = spring
        .into_iter()
        .chain([hexadecimal])
        .chain(pods)
        .chain(pids);
    let (policy, offenders) = suggested(&history(starts));

    assert_eq!(policy.rules().len(), 1);
    let expected = json!([
        ["random_id", "tx-*-*"],
        ["random_id", "job-*-*"],
        ["id_churn", "export-*-*"]
    ]);
    assert_eq!(offenders, expected);
}

#[test]
fn many_instances_starting_together_get_room_and_one_that_churns_does_not() {
    let pods = (0..250).map(|n| json!({"source": format!("10.1.0.{n}"), "at_ms": 59_900 + n}));
    let churn = json!({"principal": "leak", "count": 250, "span_ms": 250});
    let (policy, offenders) = suggested(&history(pods.chain([churn])));

    assert_eq!(offenders, json!([["producer_id_rate", null]]));
    let rates = policy
        .rules()
        .iter()
        .map(|rule| rule.producer_id_rate[0].count.get());
    let default = policy.default_rule().producer_id_rate[0].count.get();
    assert_eq!(rates.collect::<Vec<_>>(), [default, 500]);
}

#[test]
fn a_clients_text_cannot_write_a_suggested_policy() {
    let names = [
        "x\"\n[[rule]]\nname = 'evil'\u{1b}\u{9b}\u{202e}\u{7f}",
        "default",
        "User:a",
        "*",
        "",
        "{principal}",
    ];
    let starts = names.iter().flat_map(|name| {
        [true, false].map(|known| {
            let id = format!("{name}-{}", UUIDS[usize::from(known)]);
            json!({"principal": name, "client_id": name, "transactional_id": id, "known": known})
        })
    });
    let log = history(starts);
    let (policy, offenders) = suggested(&log);

    assert_eq!(policy.rules().len(), 2 * names.len());
    assert_eq!(offenders.as_array().unwrap().len(), names.len());
    let text = suggest(&log).unwrap().policy;
    assert!(
        text.is_ascii()
            && !text.contains(['\u{1b}', '\u{7f}'])
            && !text.contains("\nname = 'evil'")
    );
}
