//! The presets that are suggested, and the look-alikes that get none.

use super::*;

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
fn a_flink_jobs_rule_does_not_take_in_spring_with_the_same_prefix() {
    let flink = by("producer-tx-0-1", "tx-1999-2");
    let (_, offenders) = suggested(&history([flink, id(format!("tx-{}-0", UUIDS[0]))]));
    assert_eq!(offenders, json!([["random_id", "tx-*-*"]]));
}
