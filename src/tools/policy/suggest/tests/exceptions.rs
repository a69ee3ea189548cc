//! The exceptions that are offered as comments, and what they do once they are uncommented.

use super::*;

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
fn no_takeover_of_a_group_member_is_offered() {
    let holder = json!({"principal": "shop", "source": "10.0.0.2", "client_id": "app",
        "idle_ms": 5, "standing": "member"});
    let log = history([json!({"transactional_id": "tx-0", "known": true, "holder": holder})]);

    assert_eq!(suggested(&log).1, json!([["duplicate_id", "tx-*"]]));
    assert_eq!(worse(&log, &with_exceptions(&log)), 1);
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
