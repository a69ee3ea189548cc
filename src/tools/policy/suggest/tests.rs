use std::sync::Arc;
use std::time::SystemTime;

use fencepost_core::policy::{Mode, Policy, Source, Trigger};
use serde_json::{Value, json};

use super::Suggestion;
use crate::observe::audit::AuditRecords;
use crate::tools::policy::tests::{UUIDS, history, id, policy, read};
use crate::tools::policy::{Shift, Trial, replay, run_cases, suggest};

const HOUR_MS: u64 = 3_600_000;

fn suggestion(log: &AuditRecords) -> Suggestion {
    suggest(log, SystemTime::UNIX_EPOCH, &drop).unwrap()
}

/// Compiles a policy, which must have no warning and must pass these cases.
fn checked(text: &str, cases: &str) -> Arc<Policy> {
    let policy = policy(text);
    let warnings: Vec<_> = policy.warnings(SystemTime::UNIX_EPOCH.into()).collect();
    assert!(warnings.is_empty(), "{warnings:?}\n{text}");
    let results = run_cases(&policy, &Source::new("cases.toml", cases)).unwrap();
    assert!(results.iter().all(|case| case.passed), "{results:?}");
    policy
}

/// Returns the suggested policy, and each offender as `[reason, stem]`.
fn suggested(log: &AuditRecords) -> (Arc<Policy>, Value) {
    let suggestion = suggestion(log);
    let offenders = suggestion.offenders.iter();
    let offenders =
        offenders.map(|offender| json!([offender.explanation.reason, offender.who.stem]));
    let policy = checked(&suggestion.policy, &suggestion.tests);
    (policy, offenders.collect())
}

/// Returns the suggested policy after every offer in it has been uncommented.
fn with_exceptions(log: &AuditRecords) -> Arc<Policy> {
    let (suggestion, mut lines) = (suggestion(log), Vec::new());
    for line in suggestion.policy.lines() {
        let offer = line.strip_prefix('#');
        let offer = offer.filter(|rest| rest.starts_with(|c: char| c != ' '));
        if let Some((key, _)) = offer.and_then(|offer| offer.split_once('=')) {
            let mut table = lines
                .iter()
                .rev()
                .take_while(|old: &&&str| !old.starts_with('['));
            if let Some(back) = table.position(|old| old.starts_with(key)) {
                lines.remove(lines.len() - 1 - back);
            }
        }
        lines.push(offer.unwrap_or(line));
    }
    checked(&lines.join("\n"), &suggestion.tests)
}

/// Counts the clients that would fare worse if the whole policy were enforced.
fn worse(log: &AuditRecords, policy: &Arc<Policy>) -> usize {
    let differences = replay(log, policy, None, true, &drop).differences;
    let shifts = differences.iter().map(|difference| difference.shift());
    shifts.filter(|shift| *shift == Shift::Worse).count()
}

/// Gives a UUID that no other id has. One that an older id shares would be a fixed name.
fn uuid(number: usize) -> String {
    format!("{number:08x}{}", &UUIDS[0][8..])
}

fn hourly(ids: impl IntoIterator<Item = String>) -> Vec<Value> {
    let start = |(hour, id)| json!({"transactional_id": id, "at_ms": hour * HOUR_MS});
    (0_u64..).zip(ids).map(start).collect()
}

fn finding(reason: &str, id: Option<&str>, source: &str) -> Value {
    json!({"event": "finding", "reason": reason, "transactional_id": id, "source": source,
        "client_id": "lambda"})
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
    let earlier = include_str!("../../../../tests/fixtures/v1/audit.jsonl");
    let log = read(&(earlier.to_owned() + &lines.concat()));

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
    let connect = by("connector-worker-adminclient-cdc-1", "ingest-cdc-1-0");
    let neighbours = ["sink-api", "fraud"].map(|name| id(format!("{name}-{}", uuid(name.len()))));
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
    let text = suggestion(&log).policy;
    for pattern in [
        "job-*-[0-9]{,?,??,???}-[0-9]*",
        "pool-[0-9]{,?,??,???}-[0-9]*",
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

    assert!(policy.rules().iter().all(|rule| rule.preset.is_none()));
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
        "^a",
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
    let text = suggestion(&log).policy;
    assert!(
        text.is_ascii()
            && !text.contains(['\u{1b}', '\u{7f}'])
            && !text.contains("\nname = 'evil'")
    );
}

#[test]
fn an_id_that_changes_at_each_restart_is_listed_and_budgeted_with_room() {
    type Shape = fn(u32) -> String;
    let shapes: [(Shape, _); 4] = [
        (|n| format!("webhook-{}", 7311 + n * 97), "webhook-*"),
        (|n| format!("10.20.{n}.{}_tx.0", 41 + n), "*.*.*.*_tx.*"),
        (|n| format!("Sink{}-1", 4821 + n * 97), "Sink*-*"),
        (|n| format!("{}", 7311 + n * 97), "*"),
    ];
    for (shape, stem) in shapes {
        let (_, offenders) = suggested(&history(hourly((0..3).map(shape))));
        assert_eq!(offenders, json!([]));

        let log = history(hourly((0..4).map(shape)));
        let (policy, offenders) = suggested(&log);

        assert_eq!(offenders, json!([["changing_id", stem]]));
        assert_eq!(&*suggestion(&log).offenders[0].rule, "shop-changing-ids");
        assert_eq!(worse(&log, &policy), 0);
        let leak = history((0..21).map(|n| id(shape(n))));
        assert_eq!(worse(&leak, &policy), 1);
    }
}

#[test]
fn a_first_deploy_a_fleet_that_grows_and_ids_that_come_back_do_not_count_as_changing() {
    let deploy = (0..9)
        .map(|n| id(format!("pod-{}", 1_000 + n * 97)))
        .collect();
    let growth = hourly((0..6).map(|ordinal| format!("web-{ordinal}")));
    let mut tenants = hourly((0..6).map(|n| format!("tenant-{}", 1_000 + n * 97)));
    tenants.push(json!({"transactional_id": "tenant-1000", "known": true, "at_ms": 9 * HOUR_MS}));

    for starts in [deploy, growth, tenants] {
        let (policy, offenders) = suggested(&history(starts));
        assert_eq!((policy.rules().len(), offenders), (1, json!([])));
    }
}

#[test]
fn a_recorded_changing_id_finding_is_enough_for_a_budget() {
    let found = finding("changing_id", Some("webhook-9100"), "10.0.0.1");
    for start in ["webhook-7311", "another"] {
        let (policy, offenders) = suggested(&history([id(start), found.clone()]));

        assert_eq!(offenders, json!([["changing_id", "webhook-*"]]));
        assert_eq!(
            policy.rules()[0].transactional_id_rate[0].to_string(),
            "20/d"
        );
    }
}

#[test]
fn a_stems_budget_has_room_for_its_neighbours_and_hides_no_narrower_stem() {
    let mut starts = hourly((0..4).map(|n| format!("job-{}", 1_000 + n * 97)));
    starts.extend(hourly((0..4).map(|n| format!("job-eu-{}", 1_000 + n * 97))));
    starts.extend(('a'..='z').map(|name| id(format!("job-{name}"))));
    let log = history(starts);

    let (policy, offenders) = suggested(&log);

    let rules = policy.rules().iter();
    let budgets = rules.flat_map(|rule| &rule.transactional_id_rate);
    let budgets: Vec<_> = budgets.map(ToString::to_string).collect();
    assert_eq!(budgets, ["20/d", "60/d"]);
    assert_eq!(
        (offenders.as_array().unwrap().len(), worse(&log, &policy)),
        (2, 0)
    );
}

#[test]
fn a_producer_per_message_is_listed_with_its_own_hosts() {
    let from =
        |source: &str, count: u32| json!({"source": source, "count": count, "span_ms": 60_000});
    let found = finding("producer_per_message", None, "10.0.0.9");
    let ignored = finding("a_later_finding", None, "10.0.0.1");
    let log = history([from("10.0.0.1", 2), from("10.0.0.9", 30), found, ignored]);

    let offenders = json!(suggestion(&log).offenders);

    let keys = [
        "reason",
        "sources",
        "example_client_id",
        "affected",
        "verdict",
    ];
    let expected = json!(["producer_per_message", ["10.0.0.9"], "lambda", 30, "admit"]);
    assert_eq!(json!(keys.map(|key| &offenders[0][key])), expected);
    assert_eq!(offenders.as_array().unwrap().len(), 1);
}

#[test]
fn a_preset_for_clients_with_no_login_is_kept_to_their_networks() {
    let streams = |uuid: &str, source: &str| {
        json!({"transactional_id": format!("fraud-{uuid}-1"), "principal": "ANONYMOUS",
            "client_id": "f-StreamThread-1-producer", "source": source})
    };
    let log = history([streams(UUIDS[0], "10.8.1.4"), streams(UUIDS[1], "fd00::7")]);

    let (policy, _) = suggested(&log);

    let rule_from = |source: &str| {
        let trial = Trial {
            id: Some(format!("fraud-{}-1", UUIDS[2])),
            source: source.parse().ok(),
            ..Trial::default()
        };
        trial.evaluate(&policy).rule.to_string()
    };
    let rules = ["10.8.1.200", "fd00::9", "10.8.2.4"].map(rule_from);
    assert_eq!(rules, ["kafka-streams", "kafka-streams", "default"]);
}

#[test]
fn what_the_proxy_recorded_as_flink_gets_its_preset_from_one_start() {
    let start = json!({"transactional_id": "sink-0-1", "framework": "flink"});
    let (policy, _) = suggested(&history([start]));
    assert_eq!(&*policy.rules()[0].name, "shop-flink");
}

#[test]
fn each_offenders_exception_lets_it_pass_once_it_is_uncommented() {
    for principal in ["shop", "ANONYMOUS"] {
        let random =
            ["cart-", "cart-eu-", ""].map(|name| id(format!("{name}{}", uuid(name.len()))));
        let fight = (0..5).map(|round| {
            let [from, by] = [round, round + 1].map(|host| format!("10.0.1.{}", host % 2));
            let holder =
                json!({"principal": principal, "source": from, "client_id": "app", "idle_ms": 5});
            json!({"transactional_id": "ledger", "known": true, "holder": holder, "source": by})
        });
        let storm = json!({"source": "10.0.2.1", "count": 300, "span_ms": 900, "at_ms": HOUR_MS});
        let starts = random.into_iter().chain(fight).chain([storm]);
        let log = history(starts.map(|mut start| {
            start["principal"] = principal.into();
            start
        }));

        assert_eq!(worse(&log, &suggested(&log).0), 5);
        assert_eq!(worse(&log, &with_exceptions(&log)), 0);
    }
}

#[test]
fn the_clusters_ceiling_is_carried_over_and_a_higher_one_is_offered_where_it_delays() {
    let tenant = |n: u32| json!({"principal": format!("team-{n}"), "count": 1_900, "span_ms": 120_000, "at_ms": 0});
    let log = history((0..12).map(tenant));

    let (policy, offenders) = suggested(&log);

    assert_eq!(
        policy.cluster_producer_id_rate,
        Policy::built_in().cluster_producer_id_rate
    );
    assert_eq!(offenders[0][0], "cluster_producer_id_rate");
    assert_eq!(worse(&log, &with_exceptions(&log)), 0);
}

#[test]
fn too_many_ids_to_list_are_allowed_by_their_stem_under_a_budget() {
    let tenant = |n| format!("tenant-{}", uuid(n));
    let log = history((0..1_001).map(|n| json!({"transactional_id": tenant(n), "known": true})));

    let (policy, offenders) = suggested(&log);

    assert_eq!(offenders, json!([]));
    assert_eq!(policy.rules()[0].transactional_id_rate.len(), 1);
    assert!(
        suggestion(&log)
            .policy
            .contains("match.transactional_id = \"tenant-*\"")
    );
}

#[test]
fn no_takeover_of_a_group_member_is_offered() {
    let holder = json!({"principal": "shop", "source": "10.0.0.2", "client_id": "app",
        "idle_ms": 5, "standing": "member"});
    let log = history([json!({"transactional_id": "tx-0", "known": true, "holder": holder})]);

    assert_eq!(suggested(&log).1, json!([["duplicate_id", "tx-*"]]));
    assert_eq!(worse(&log, &with_exceptions(&log)), 1);
}

#[test]
fn a_flink_jobs_rule_does_not_take_in_spring_with_the_same_prefix() {
    let flink = by("producer-tx-0-1", "tx-1999-2");
    let (_, offenders) = suggested(&history([flink, id(format!("tx-{}-0", UUIDS[0]))]));
    assert_eq!(offenders, json!([["random_id", "tx-*-*"]]));
}

#[test]
fn a_budget_for_clients_with_no_login_leaves_other_networks_alone() {
    let anonymous = |mut start: Value| {
        start["principal"] = "ANONYMOUS".into();
        start
    };
    let changing = hourly((0..4).map(|n| format!("{}-0", 7_311 + n * 97)));
    let (policy, _) = suggested(&history(changing.into_iter().map(anonymous)));

    let deploy =
        (0..40).map(|n| json!({"transactional_id": format!("search-{n}"), "source": "10.9.0.1"}));
    assert_eq!(policy.rules().len(), 1);
    assert_eq!(worse(&history(deploy.map(anonymous)), &policy), 0);
}

#[test]
fn an_exception_works_beside_a_stems_rule_and_for_a_client_that_is_over_budget_too() {
    let mut beside = hourly((0..4).map(|n| format!("{}-0", 7_311 + n * 97)));
    beside.push(id(UUIDS[0]));
    let wide = vec![id("ledger-0"), id(UUIDS[0])];
    let per_message =
        (0..300).map(|n| json!({"transactional_id": format!("fn-{}", uuid(n)), "at_ms": n}));
    for starts in [beside, wide, per_message.collect()] {
        let log = history(starts);
        assert_eq!(worse(&log, &with_exceptions(&log)), 0);
    }
}

#[test]
fn only_the_rate_that_a_client_exceeds_is_raised() {
    let log = history([json!({"count": 3_000, "span_ms": 600_000})]);
    let policy = with_exceptions(&log);
    let rates = policy.rules()[0].producer_id_rate.iter();
    let counts: Vec<_> = rates.map(|rate| rate.count.get()).collect();
    assert!(matches!(counts[..], [20..=22, 6_000]), "{counts:?}");
}

#[test]
fn one_restart_of_a_container_hides_no_changing_id_and_a_statefulset_gets_no_budget() {
    let mut pods = hourly((0..15).map(|n| format!("10.20.{n}.41_tx.0")));
    pods.push(json!({"transactional_id": "10.20.0.41_tx.0", "known": true}));
    assert_eq!(suggested(&history(pods)).1[0][0], "changing_id");

    let (policy, _) = suggested(&history((0..30).map(|n| id(format!("worker-{n}")))));
    assert_eq!(policy.rules().len(), 1);
}

#[test]
fn a_new_id_with_a_fixed_name_replaces_no_older_one() {
    let sink = |n: u32| format!("warehouse-{}-0-u{n}", UUIDS[0]);
    let starts = (431..434).flat_map(|n| {
        [false, true]
            .map(|known| json!({"transactional_id": sink(n), "known": known, "fixed_name": !known}))
    });
    assert_eq!(suggested(&history(starts)).1, json!([]));
}
