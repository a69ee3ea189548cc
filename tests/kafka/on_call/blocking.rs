//! Which transactions count as blocking, and the advice that each kind gets.

use serde_json::{Value, json};
use testbed::{Library, crash, wait_for, wait_until};

use crate::fixture::{Fixture, clusters};
use crate::on_call::each;

const POLICY: &str = r#"[[rule]]
    name = 'jobs'
    match.transactional_id = 'job-*'
    preset = 'flink'
    [[rule]]
    name = 'apps'
    match.transactional_id = 'app-*'
    owner = 'the "apps" team \ {on call}'
    abort_silent_after = '15s'
    abort_mode = 'observe'"#;

fn critical(fixture: &Fixture) -> Vec<Value> {
    let mut items = fixture.proxy.api("status")["attention"]
        .as_array()
        .unwrap()
        .clone();
    items.retain(|item| item["severity"] == "critical");
    items
}

#[test]
fn a_frozen_producer_is_named_and_neither_an_idle_one_nor_a_flink_job_between_checkpoints() {
    let fixture = Fixture::on(&clusters::lax(1), POLICY);
    let name = &fixture.name;
    let job = fixture.in_transaction(Library::Java, "job-sink", &[]);
    let _direct_job = fixture.begin(fixture.direct_client(Library::Java), "job-direct", &[]);
    let _holds_nothing_back = fixture.open_transaction("app-empty");
    let mut idle = fixture.in_transaction(Library::Librdkafka, "app-idle", &[]);
    let frozen = fixture.in_transaction(Library::Librdkafka, "app-frozen it's", &[]);
    frozen.signal("STOP");

    let logged = fixture.proxy.event("blocking");

    assert_eq!(
        [&logged["transactional_id"], &logged["partitions"]],
        ["app-frozen it's", &format!("{name}-0")]
    );
    let [item] = &critical(&fixture)[..] else {
        panic!("{:?}", critical(&fixture))
    };
    assert_eq!(
        each(&item["transactions"], "transactional_id"),
        ["app-frozen it's"]
    );
    let gauge =
        |name: &str, labels: &str| fixture.proxy.metric(&format!("fencepost_{name}"), labels);
    assert_eq!(gauge("blocking_transactions", ""), 1.0);
    assert_eq!(
        gauge(
            "blocking_transactions",
            r#"owner="the \"apps\" team \\ {on call}""#
        ),
        1.0
    );
    assert!(gauge("longest_transaction_seconds", "apps") >= 15.0);
    assert_eq!(gauge("longest_transaction_seconds", "jobs"), 0.0);
    let pause = ["override", "--aborts", "--for", "1h"];
    fixture.proxy.command(&pause).assert(0, "aborts");
    fixture.proxy.command(&["status"]).assert(1, "--lift");
    let status = fixture
        .proxy
        .command(&["status", "--admin", &fixture.proxy.admin_address()])
        .stdout;
    let command = status
        .lines()
        .find_map(|line| line.trim().strip_prefix("run  "))
        .unwrap();
    assert!(
        command.ends_with(&fixture.proxy.admin_address()),
        "{status}"
    );
    fixture
        .proxy
        .shell(command, "y\n")
        .assert(0, "Aborted app-frozen it's.");
    assert_eq!(critical(&fixture), [Value::Null; 0]);
    idle.commit().unwrap();

    crash(job);

    let item = wait_for("the job to have gone", || critical(&fixture).pop());
    assert_eq!(
        each(&item["transactions"], "transactional_id"),
        ["job-sink"]
    );
    assert!(item["fix"].as_str().unwrap().starts_with("restore the job"));
    assert_eq!(item["command"], json!(null));
    assert!(
        !fixture
            .proxy
            .command(&["status", "--all"])
            .stdout
            .contains("fencepost abort -")
    );
    fixture
        .proxy
        .command(&["abort", "--blocking", "-y"])
        .assert(1, "an abort loses its data");
    wait_until("the alert's gauge", || {
        gauge("blocking_transactions", "jobs") == 1.0
    });
    assert_eq!(fixture.state("job-sink"), "Ongoing");
}
