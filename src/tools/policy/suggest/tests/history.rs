//! The clients that are judged by their history, and the budgets that they get.

use super::*;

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
