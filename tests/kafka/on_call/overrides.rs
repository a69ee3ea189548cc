//! `fencepost override`: no pull request and no restart.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use serde_json::json;
use testbed::{Library, crash};

use crate::fixture::clusters::LAX_PAIR;
use crate::fixture::{Fixture, new_uuid};
use crate::on_call::{RANDOM_IDS, each};

fn admits_a_random_id(fixture: &Fixture) -> bool {
    let id = format!("{}-{}", fixture.name, new_uuid());
    fixture.client(Library::Librdkafka).init(&id, &[]).is_ok()
}

fn run_override(fixture: &Fixture, words: &str) -> testbed::Ended {
    (fixture.proxy).command(&Vec::from_iter(
        ["override"].into_iter().chain(words.split(' ')),
    ))
}

fn restart(fixture: Fixture) -> Fixture {
    let proxy = fixture.proxy.stop("KILL").ready();
    Fixture { proxy, ..fixture }
}

#[test]
fn one_is_audited_shown_and_in_force_after_a_restart_until_it_is_lifted() {
    let fixture = Fixture::on(&LAX_PAIR, RANDOM_IDS);
    assert!(!admits_a_random_id(&fixture));

    run_override(
        &fixture,
        "--principal User:ANONYMOUS --for 1h --note outage --by oncall",
    )
    .assert(0, "outage");

    assert!(admits_a_random_id(&fixture));
    let line = &fixture.audited("override", 1)[0];
    let fields = ["action", "scope", "name", "note", "by"].map(|field| &line[field]);
    assert_eq!(
        fields,
        [
            "set",
            "principal",
            "ANONYMOUS",
            "outage",
            "oncall at 127.0.0.1"
        ]
    );
    let fixture = restart(fixture);
    assert!(admits_a_random_id(&fixture));
    let status = fixture.command_json(&["status"]);
    assert_eq!(status["overrides"][0]["until"], line["until"]);
    assert!(each(&status["attention"], "reason").contains(&&json!("override")));
    assert_eq!(fixture.proxy.metric("fencepost_overrides", ""), 1.0);

    let advice = status["attention"].to_string();
    let advice = advice.split("`fencepost override ").nth(1).unwrap();
    run_override(&fixture, advice.split('`').next().unwrap()).assert(0, "No override");

    assert!(!admits_a_random_id(&fixture));
    let lines = json!(fixture.audited("override", 3));
    assert_eq!(each(&lines, "action"), ["set", "restored", "lifted"]);
    assert!(!admits_a_random_id(&restart(fixture)));
}

#[test]
fn the_command_that_lifts_one_can_be_pasted_whatever_the_name() {
    let (fixture, name) = (
        Fixture::on(&LAX_PAIR, RANDOM_IDS),
        "CN=O'Neil App,O=$(acme)",
    );
    let set = ["override", "--principal", name, "--for", "1h"];
    fixture.proxy.command(&set).assert(0, name);

    let status = fixture.command_json(&["status"]);
    let mut attention = status["attention"].as_array().unwrap().iter();
    let advice = &attention.find(|it| it["reason"] == "override").unwrap()["fix"];
    let command = advice.as_str().unwrap().split('`').nth(1).unwrap();
    let script = format!("fencepost() {{ printf '%s\\n' \"$@\"; }}; {command}");
    let shell = Command::new("sh").args(["-c", &script]).output().unwrap();
    let words = String::from_utf8(shell.stdout).unwrap();
    assert_eq!(words, format!("override\n--principal\n{name}\n--lift\n"));
}

#[test]
fn paused_aborts_leave_a_transaction_open_and_go_on_when_the_time_is_up() {
    let rule =
        "[[rule]]\nname = 'jobs'\nmatch.transactional_id = 'NAME'\nabort_disconnected_after = '1s'";
    let fixture = Fixture::on(&LAX_PAIR, &format!("{RANDOM_IDS}{rule}"));
    let state = || fixture.cluster.describe(&fixture.name)["transactionState"].take();
    let producer = fixture.begin(fixture.client(Library::Librdkafka), &fixture.name, &[]);
    run_override(&fixture, "--aborts --for 1h").assert(0, "aborts");

    crash(producer);

    assert_eq!(fixture.proxy.event("abort")["outcome"], "observed");
    assert!(!admits_a_random_id(&fixture));
    assert_eq!(state(), "Ongoing");
    fixture
        .proxy
        .command(&["why", &fixture.name])
        .assert(0, "override");
    run_override(&fixture, "--aborts --for 1s").assert(0, "aborts");
    fixture.proxy.event_with("override", "action", "expired");
    fixture.proxy.event_with("abort", "outcome", "aborted");
    assert_eq!(state(), "CompleteAbort");
}

#[test]
fn one_that_would_do_nothing_is_refused_or_warned_of() {
    let fixture = Fixture::on(&LAX_PAIR, RANDOM_IDS);
    for (words, code, cause) in [
        ("--rule defualt --for 1h", 2, "did you mean `default`"),
        ("--all", 2, "--for"),
        ("--for 1h", 2, "--principal"),
        ("--all --aborts --for 1h", 2, "cannot be used with"),
        ("--all --for 60", 2, "with its unit"),
        ("--all --for 8d", 2, "at most 7d"),
        ("--all --lift", 2, "no such override"),
        (
            "--principal paymnets --for 1h",
            0,
            "no client with the principal `paymnets`",
        ),
    ] {
        run_override(&fixture, words).assert(code, cause);
    }
    assert!(!admits_a_random_id(&fixture));
}

#[test]
fn with_a_folder_that_cannot_be_written_it_still_works_and_says_that_it_will_not_last() {
    let token = "sixteen-or-more-characters";
    let fixture = Fixture::with(&LAX_PAIR, RANDOM_IDS, |launch| {
        let launch = launch.file("token", &format!("\u{feff}{token}\r\n"));
        launch.flags(&["--state-dir", "token/state", "--admin-token-file", "token"])
    });

    let ended = run_override(&fixture, "--all --for 1h --admin-token-file token");

    ended.assert(0, "warning: the change will not survive a restart");
    assert!(admits_a_random_id(&fixture));
    assert!(!fixture.proxy.log().contains(token));
}

#[test]
fn a_file_that_cannot_be_read_stops_the_start_and_is_left_as_it_is() {
    let fixture = Fixture::on(&LAX_PAIR, "");
    run_override(&fixture, "--all --for 1h").assert(0, "all");
    let name = format!(
        "overrides-{}.json",
        fixture.proxy.bootstrap().replace(':', "-")
    );
    let file = fixture.proxy.folder().join(name);
    let newer = fs::read_to_string(&file)
        .unwrap()
        .replace("\"version\": 1", "\"version\": 2");
    fs::write(&file, &newer).unwrap();

    let mut proxy = fixture.proxy.stop("KILL").spawn();

    assert_eq!(proxy.exit_code(), Some(1));
    assert!(proxy.log().contains("it has version 2"), "{}", proxy.log());
    assert_eq!(fs::read_to_string(file).unwrap(), newer);
}

#[test]
fn a_proxy_that_has_closed_its_ports_takes_none_since_its_successor_would_not_hear_of_it() {
    let fixture = Fixture::with(&LAX_PAIR, "", |launch| {
        launch.config("[shutdown]\nnotice = '0s'")
    });
    let mut writer = fixture.raw_to_coordinator(&fixture.name);
    let write = testbed::requests::produce(&fixture.cluster, &fixture.name, -1, "half");
    let frame = testbed::Request::new(testbed::Api::Produce, 9, "raw", &write).frame;
    writer.call(testbed::Api::Metadata, 12, &testbed::requests::metadata());
    writer.stream.write_all(&frame[..frame.len() - 1]).unwrap();

    fixture.proxy.signal("TERM");

    let bootstrap = fixture.proxy.bootstrap();
    testbed::wait_until("its ports to close", || {
        TcpStream::connect(&bootstrap).is_err()
    });
    run_override(&fixture, "--all --for 1h").assert(2, "give the override to its successor");
}
