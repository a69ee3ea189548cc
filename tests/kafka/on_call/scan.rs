//! `fencepost scan`, with no proxy in its way. `security::on_call` has what it says under ACLs.

use std::process::Command;

use serde_json::json;
use testbed::{Cluster, Dice, Ended, Library, crowd};

use crate::fixture::clusters;
use crate::fixture::{Fixture, binary, new_uuid};
use crate::on_call::{HOSTILE, assert_printable, each};

fn scan(cluster: &Cluster, flags: &[&str]) -> Ended {
    let mut command = Command::new(binary());
    Ended::after(
        command
            .args(["scan", "--upstream", &cluster.bootstrap()])
            .args(flags),
    )
}

fn it_reports_on_a_cluster_and_changes_nothing(count: usize) {
    let uuid = new_uuid();
    let fixture = Fixture::on(&clusters::lax(1), "");
    let (cluster, mut dice) = (&*fixture.cluster, Dice::new("scan"));
    let id = |n: usize| match n % 4 {
        0 => format!("clicks-{}-{}", n % 64, n / 64),
        1 => format!("export-{}", 1_773_065_133_456 + n),
        _ => format!("cart-{}{}", &uuid[..24], dice.text("0123456789abcdef", 12)),
    };
    crowd::start(
        &cluster.address(0),
        &Vec::from_iter((0..count).map(id)),
        None,
    );
    let mut client = fixture.direct_client(Library::Librdkafka);
    for _ in 0..3 {
        client.new_producer(&["enable.idempotence=true"]);
        client.send(&fixture.name, 1, "plain").unwrap();
    }
    let _long = fixture.begin(client, "slow", &[]);
    let (hanging, _) = fixture.hang(HOSTILE);
    let ends = || {
        (0..3)
            .map(|n| cluster.end_offset("__transaction_state", n))
            .sum::<i64>()
    };
    let before = ends();

    let ended = scan(cluster, &["--longer-than", "1ms", "--json"]);

    ended.assert(0, "reading partitions");
    let found = ended.json();
    let ids = &found["transactional_ids"];
    assert_eq!([&ids["total"], &ids["random"]], [count + 2, count * 3 / 4]);
    assert_eq!(each(&ids["random_stems"], "stem"), ["cart-*", "export-*"]);
    assert_eq!(each(&ids["random_stems"], "count"), [count / 2, count / 4]);
    assert_eq!(each(&ids["other_large_stems"], "stem"), ["clicks-*-*"]);
    assert_eq!(ids["other_large_stems"][0]["preset"], "flink");
    let most = &found["producer_ids"]["most"];
    assert_eq!(
        [each(most, "partition"), each(most, "producer_ids")],
        [[1, 0], [3, 2]]
    );
    let transactions = &found["transactions"];
    assert_eq!(each(&transactions["long"], "transactional_id"), ["slow"]);
    assert_eq!(each(&transactions["hanging"], "producer_id"), [hanging]);
    let mut settings = found["settings"].as_array().unwrap().clone();
    settings.retain(|it| !it["risk"].is_null());
    assert_eq!(each(&json!(settings), "value"), ["1", "1", "false"]);
    assert_eq!(found["gaps"], json!([]));

    let text = scan(cluster, &[]);
    text.assert(0, "Open transactions: 1, of which");
    text.assert(
        0,
        &format!("fencepost abort --topic {} --partition 0", fixture.name),
    );
    text.assert(0, "transaction.partition.verification.enable false yes");
    text.assert(0, "transaction.max.timeout.ms 900000 no");
    text.assert(0, "use a stable one");
    assert_printable(&text.stdout);
    assert_eq!(ends(), before);
}

#[test]
fn ids_that_a_framework_chose_get_no_advice_to_be_stable() {
    let cluster = clusters::lax(1);
    let ids = [(); 3].map(|()| format!("clicks-{}-1", new_uuid()));
    crowd::start(&cluster.address(0), &ids, None);

    let text = scan(&cluster, &[]);

    text.assert(0, "a framework chooses the ids");
    assert!(!text.stdout.contains("stable"), "{text:?}");
}

cases!(it_reports_on_a_cluster_and_changes_nothing: with_a_few_ids(800));

#[test]
#[ignore = "slow: scripts/test --slow on_call:: runs it"]
fn it_copes_with_a_hundred_thousand_ids() {
    it_reports_on_a_cluster_and_changes_nothing(100_000);
}
