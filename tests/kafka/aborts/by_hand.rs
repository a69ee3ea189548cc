//! `fencepost abort --upstream`, for a transaction that its coordinator knows.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Command;

use testbed::requests::{end, open, start, succeed};
use testbed::{Api, Ended, Library, free_ports};

use crate::fixture::Fixture;

/// Answers the command's question, once `meanwhile` has run.
pub fn answer_after(mut command: Command, answer: &str, meanwhile: impl FnOnce()) -> Ended {
    let mut child = Ended::spawn(&mut command);
    let mut question = Vec::new();
    let mut stderr = BufReader::new(child.stderr.as_mut().unwrap());
    stderr.read_until(b']', &mut question).unwrap();
    assert_eq!(String::from_utf8_lossy(&question), "Abort it? [y/N]");
    meanwhile();
    Ended::answering(child, &format!("{answer}\r\n"))
}

fn it_shows_its_plan_and_aborts_only_with_consent(version: u8, method: &str) {
    let fixture = Fixture::at_version(version, "");
    let id = &fixture.name;
    fixture
        .abort(&["--id", id])
        .assert(1, "no such transactional id");
    let mut producer = fixture.in_transaction(Library::Librdkafka, id, &[]);
    let answer = |text| answer_after(fixture.abort_command(&["--id", id]), text, || ());

    let plan = fixture.abort(&["--id", id, "--dry-run", "--yes"]);
    for words in [&format!("{id}-0"), "timeout:          15m", "A dry run"] {
        plan.assert(0, words);
    }
    for refused in [answer("n"), answer(""), fixture.abort(&["--id", id])] {
        refused.assert(1, "not confirmed");
    }
    assert_eq!(fixture.state(id), "Ongoing");

    answer("Yes").assert(
        0,
        &format!("Aborted with {method}, as the coordinator confirms (CompleteAbort)"),
    );

    assert!(producer.commit().unwrap_err().contains("fenced"));
    assert_eq!(fixture.committed(), [""; 0]);
    fixture
        .abort(&["--id", id, "-y"])
        .assert(1, "no open transaction");
}
cases!(it_shows_its_plan_and_aborts_only_with_consent:
    at_2(2, "EndTxn v5"), at_0(0, "InitProducerId"));

fn a_transaction_begun_while_it_asks_is_left_alone(version: u8, new_epoch: bool) {
    let fixture = Fixture::at_version(version, "");
    let id = &fixture.name;
    let (mut raw, mut producer) = fixture.open_transaction(id);

    let ended = answer_after(fixture.abort_command(&["--id", id]), "y", || {
        if new_epoch {
            producer = start(&mut raw, id);
        } else {
            succeed(&mut raw, Api::EndTxn, 3, &end(id, producer, true));
        }
        open(&mut raw, id, producer, id);
    });

    ended.assert(1, "nothing was changed");
    succeed(&mut raw, Api::EndTxn, 3, &end(id, producer, true));
}
cases!(a_transaction_begun_while_it_asks_is_left_alone:
    by_a_successor_at_0(0, true), on_the_same_epoch_at_2(2, false));

#[test]
fn an_id_of_flinks_form_needs_the_loss_accepted_unless_the_proxy_has_proof() {
    let fixture = Fixture::new("");
    let id = |owner: &str| format!("{}-{owner}-orders-eu-west-1-0", fixture.name);
    let (of_go, of_java, direct) = (id("go"), id("java"), id("direct"));
    let _go = fixture.in_transaction(Library::FranzGo, &of_go, &[]);
    let _java = fixture.in_transaction(Library::Java, &of_java, &[]);
    let mut raw = fixture.direct_to_coordinator(&direct);
    let producer = start(&mut raw, &direct);
    open(&mut raw, &direct, producer, &fixture.name);

    let no_proxy = format!("127.0.0.1:{}", free_ports(1));
    let unasked = fixture.abort(&["--id", &of_go, "--yes", "--admin", &no_proxy]);
    unasked.assert(1, "no proxy could be asked");
    fixture
        .abort(&["--id", &of_go, "--yes"])
        .assert(0, "Aborted");

    for (id, sign) in [
        (of_java, "like Flink"),
        (direct, "has not seen this producer"),
    ] {
        fixture.abort(&["--id", &id, "--yes"]).assert(1, sign);
        assert_eq!(fixture.state(&id), "Ongoing");
        let accepted = fixture.abort(&["--id", &id, "--yes", "--accept-data-loss"]);
        accepted.assert(0, "Aborted");
    }
}

#[test]
fn a_flink_rule_is_heeded_whether_the_command_or_the_proxy_has_it() {
    let by_client = "[[rule]]\nname = 'jobs'\nmatch.client_id = 'raw'\npreset = 'flink'";
    let fixture = Fixture::new(by_client);
    let id = format!("{}-jet", fixture.name);
    fixture.open_transaction(&id);
    let policy = fixture.proxy.folder().join("flink.toml");
    let no_proxy = format!("127.0.0.1:{}", free_ports(1));
    let plan_under = |rule: &str| {
        fs::write(&policy, format!("version = 1\n{rule}")).unwrap();
        let flags = ["--admin", &no_proxy, "--policy", policy.to_str().unwrap()];
        fixture.abort(&[&["--id", &id, "--dry-run"], &flags[..]].concat())
    };

    fixture
        .abort(&["--id", &id, "-y"])
        .assert(1, "`flink` rule");
    let by_id = by_client.replace("client_id = 'raw'", "transactional_id = '*-jet'");
    plan_under(&by_id).assert(1, "rule \"jobs\" names this id");
    plan_under(by_client).assert(0, "goes by who the producer is");
    assert_eq!(fixture.state(&id), "Ongoing");
}

#[test]
fn an_ids_control_characters_do_not_reach_the_terminal() {
    let fixture = Fixture::new("");
    let id = format!("{}\u{1b}[2J\nAborted", fixture.name);
    fixture.open_transaction(&id);

    let plan = fixture.abort(&["--id", &id, "--dry-run"]);

    plan.assert(0, "[2J\\nAborted");
    assert!(!plan.stdout.contains('\u{1b}'));
}
