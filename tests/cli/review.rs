//! `policy explain`, `test`, `replay` and `suggest`. tests/kafka/policy/audit.rs gives the last two a
//! running proxy's log.

use std::env;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::{BINARY, Ended, folder_with, repository, run_in};

const AUDIT: &str = include_str!("../fixtures/v1/audit.jsonl");
const RECOMMENDED: &[u8] = include_bytes!("../../policies/recommended.toml");

fn policy(arguments: &str) -> Ended {
    run_in(repository(), &format!("policy {arguments}"), &[])
}

#[test]
fn explain_gives_the_rule_the_verdict_and_where_each_key_came_from() {
    let arguments = "explain tests/fixtures/v1/policy --source 10.8.1.1 --principal a --json";
    let admitted = policy(&format!("{arguments} --id a-1773065133456"));
    let json = admitted.json();
    assert_eq!(
        (admitted.code, json!([json["rule"], json["verdict"]])),
        (0, json!(["clicks", "admit"]))
    );
    let setting = |key: &str| {
        let found = json["settings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["key"] == key)
            .unwrap();
        let at = found["at"].as_str().map(|at| at.rsplit('/').next());
        json!([found["value"], found["from"], at])
    };
    assert_eq!(
        setting("rate_per"),
        json!(["rule", "rule", "20-rules.toml:27"])
    );
    assert_eq!(
        setting("random_ids"),
        json!(["allow", "preset", "20-rules.toml:25"])
    );
    assert_eq!(
        setting("holder_ttl"),
        json!(["1m 30s", "default", "10-default.toml:12"])
    );
    assert_eq!(setting("expires"), json!([null, "unset", null]));

    let refused = policy("explain policies/teams --id \u{1b}[2J-1773065133456");
    assert_eq!(refused.code, 1);
    for words in [
        "refuse (random_id)",
        "`1773065133456`",
        "`\\u{1b}[2J-0`",
        "00-default.toml:8",
    ] {
        assert!(
            refused.stdout.contains(words),
            "{words}: {}",
            refused.stdout
        );
    }
    assert_eq!(policy("explain absent.toml").code, 2);
}

#[test]
fn the_cases_of_the_worked_example_and_of_the_fixture_pass() {
    for (folder, count) in [("policies/teams", 8), ("tests/fixtures/v1/policy", 2)] {
        let ended = policy(&format!("test {folder}"));
        assert_eq!(
            (ended.code, ended.stdout),
            (0, format!("{count} passed, 0 failed\n"))
        );
    }
}

#[test]
fn a_case_that_fails_exits_with_1_and_one_that_cannot_run_with_2() {
    let folder = folder_with(&[("p.toml", RECOMMENDED)]);
    let test = |case: &str| {
        fs::create_dir_all(folder.path().join("tests")).unwrap();
        fs::write(
            folder.path().join("tests/a.toml"),
            format!("version = 1\n{case}"),
        )
        .unwrap();
        run_in(folder.path(), "policy test p.toml", &[])
    };
    let ended = run_in(folder.path(), "policy test p.toml", &[]);
    assert!(ended.code == 2 && ended.stderr.contains("tests/*.toml"));

    let ended = test("[[case]]\ntransactional_id = 'a-1773065133456'\nexpect.verdict = 'admit'");
    assert_eq!(ended.code, 1);
    for words in [
        "tests/a.toml:2: failed",
        "verdict is \"refuse\", not \"admit\"",
        "0 passed, 1 failed",
    ] {
        assert!(ended.stdout.contains(words), "{}", ended.stdout);
    }
    let json = run_in(folder.path(), "policy test p.toml tests/a.toml --json", &[]).json();
    assert_eq!(json["cases"][0]["mismatches"][0]["found"], "refuse");
    let reversed = test("[[case]]\nexpect.producer_id_rate = ['2000/h', '20/s']");
    assert_eq!(reversed.code, 0, "{}", reversed.stdout);

    for (case, cause) in [
        ("", "no `[[case]]`"),
        ("[[case]]\nprincipal = 'a'", "must expect something"),
        ("[[case]]\nexpect = 'admit'", "expect.verdict"),
        (
            "[[case]]\nexpect.verdcit = 'admit'",
            "did you mean `verdict`?",
        ),
        ("[[case]]\nexpect.verdict = 'reject'", "`refuse`"),
        ("[[case]]\nexpect.verdict = 'delay'", "never delayed"),
        ("[[case]]\nprinciple = 'a'", "did you mean `principal`?"),
    ] {
        let ended = test(case);
        assert!(
            ended.code == 2 && ended.stderr.contains(cause),
            "{}",
            ended.stderr
        );
    }
}

fn replay(files: &[(&str, &[u8])]) -> Ended {
    let folder = folder_with(&[files, &[("p.toml", RECOMMENDED)]].concat());
    let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
    run_in(
        folder.path(),
        &format!("policy replay --json p.toml {}", names.join(" ")),
        &[],
    )
}

#[test]
fn the_version_1_audit_log_replays_whole_however_it_was_saved_or_split() {
    let clean = replay(&[("log", AUDIT.as_bytes())]);
    let json = clean.json();
    let counts =
        ["starts", "worse", "skipped_lines", "dropped_events"].map(|key| json[key].clone());
    assert_eq!((clean.code, json!(counts)), (1, json!([157, 1, 0, 7])));
    let differences = json["differences"].as_array().unwrap().iter();
    let shifts: Value = differences
        .map(|it| json!([it["stem"], it["changes"][0]["shift"]]))
        .collect();
    assert_eq!(
        shifts,
        json!([
            ["cart-*", "worse"],
            ["ledger-*", "better"],
            ["export-*", "better"]
        ])
    );
    assert!(clean.stderr.contains("dropped 7 events"));

    let saved = format!("\u{feff}{}\r\n", AUDIT.replace('\n', "\r\n"));
    assert_eq!(replay(&[("log", saved.as_bytes())]).stdout, clean.stdout);
    let (older, newer) = AUDIT.split_at(AUDIT.match_indices('\n').nth(3).unwrap().0);
    let rotated = [
        ("log", newer.as_bytes()),
        ("log.1", older.as_bytes()),
        ("log.2", b""),
    ];
    assert_eq!(replay(&rotated).stdout, clean.stdout);
    let later = AUDIT
        .replace("\"event\"", "\"new\":[1],\"event\"")
        .replace("straggler", "new");
    assert_eq!(replay(&[("log", later.as_bytes())]).stdout, clean.stdout);
}

#[test]
fn a_baseline_or_a_later_beginning_leaves_out_what_was_enforced_since() {
    let replay = |flags: &str| {
        let files = "policies/recommended.toml tests/fixtures/v1/audit.jsonl";
        policy(&format!("replay {files} --json {flags}"))
    };
    for (flags, code, starts) in [
        ("--baseline policies/recommended.toml", 0, 157),
        ("--since 2026-11-02", 1, 157),
        ("--since 1000y", 1, 157),
        ("--since 2026-11-02T09:01:00Z", 0, 2),
    ] {
        let ended = replay(flags);
        assert_eq!(
            (ended.code, &ended.json()["starts"]),
            (code, &json!(starts))
        );
    }
    for (flags, cause) in [
        ("--since 2026-11-03", "start since 2026-11-03T00:00:00Z"),
        ("--since 1s", "no producer's start since"),
        ("--since Monday", "such as 7d"),
        ("--baseline absent", "absent"),
    ] {
        let ended = replay(flags);
        assert!(
            ended.code == 2 && ended.stderr.contains(cause),
            "{}",
            ended.stderr
        );
    }
}

#[test]
fn a_line_that_was_cut_is_named_and_what_is_no_audit_log_is_refused() {
    let cut = format!("{AUDIT}{}", &AUDIT[..60]);
    let ended = replay(&[("log", cut.as_bytes())]);
    assert_eq!((ended.code, &ended.json()["starts"]), (1, &json!(157)));
    assert!(ended.stderr.contains("skipped 1 line") && ended.stderr.contains("log:15"));

    for (text, cause) in [
        (&b""[..], "no producer's start"),
        (b"\x1f\x8b\x08\0\x1b[2J", "zcat"),
        (RECOMMENDED, "log:1"),
        (AUDIT.replace("n\":1", "n\":2").as_bytes(), "version 1 only"),
        (&vec![b'x'; 2 << 20], "longer than 1 MiB"),
    ] {
        let ended = replay(&[("log", text)]);
        assert!(
            ended.code == 2 && ended.stderr.contains(cause),
            "{}",
            ended.stderr
        );
        assert!(ended.json()["errors"][0]["message"].is_string());
    }
}

#[test]
fn what_suggest_prints_is_a_valid_policy_with_its_offenders() {
    let ended = policy("suggest tests/fixtures/v1/audit.jsonl");
    assert_eq!(ended.code, 0);
    assert!(ended.stdout.contains("# 1 offender.") && ended.stdout.contains("`cart-0`"));
    let folder = folder_with(&[("p.toml", ended.stdout.as_bytes())]);
    let checked = run_in(folder.path(), "policy check p.toml --deny-warnings", &[]);
    assert!(
        checked.code == 0 && checked.stdout.contains("3 rules"),
        "{}",
        ended.stdout
    );
}

#[test]
fn suggest_gives_its_cases_in_json_and_says_so_if_it_cannot_write_them() {
    let json = policy("suggest tests/fixtures/v1/audit.jsonl --json").json();
    assert!(json["tests"].as_str().unwrap().contains("[[case]]"));

    policy("suggest tests/fixtures/v1/audit.jsonl --tests README.md/cases.toml")
        .assert(2, "cannot write README.md/cases.toml");
}

/// The commands that the rollout guide gives under one of its headings.
fn rollout_commands(heading: &str) -> Vec<&'static str> {
    let mut sections = include_str!("../../docs/rollout.md").split("\n## ");
    let section = sections.find(|text| text.starts_with(heading)).unwrap();
    let blocks = section.split("```sh\n").skip(1);
    let blocks = blocks.map(|block| block.split_once("```").unwrap().0);
    blocks.flat_map(str::lines).collect()
}

fn shell(folder: &Path, line: &str) -> Ended {
    let binaries = Path::new(BINARY).parent().unwrap().display();
    let mut command = Command::new("sh");
    command.env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap()));
    Ended::after(command.args(["-c", line]).current_dir(folder))
}

/// The last six hours of a cluster with Streams and no login, an id with a process id in it, a
/// producer per message, a random id and a healthy producer.
fn recent_log() -> String {
    let mut log = String::new();
    for hour in 0..6_u64 {
        let time = SystemTime::now() - Duration::from_secs((6 - hour) * 3_600);
        let uuid = format!("3f2b8c1{hour}-5d4a-4b7e-9c60-1a2b3c4d5e6f");
        for fields in [
            json!({"principal": "ANONYMOUS", "transactional_id": format!("fraud-{uuid}-1"),
                "client_id": "fraud-StreamThread-1-producer"}),
            json!({"principal": "hooks", "transactional_id": format!("webhook-{}", 7311 + hour * 97)}),
            json!({"principal": "thumbnails", "count": 30, "span_ms": 60_000}),
            json!({"principal": "thumbnails", "event": "finding", "reason": "producer_per_message"}),
            json!({"principal": "shop", "transactional_id": format!("cart-{uuid}")}),
            json!({"principal": "shop", "transactional_id": "ledger-0", "known": hour > 0}),
        ] {
            let mut record = json!({"version": 1, "event": "start", "source": "10.8.1.4",
                "time": humantime::format_rfc3339(time).to_string(), "client_id": "app",
                "recovering": false, "known": false, "by_holder": false, "rule": "default",
                "mode": "observe", "verdict": "admit", "held_ms": 0, "outcome": "granted",
                "count": 1, "span_ms": 0});
            let fields = fields.as_object().unwrap().clone();
            record.as_object_mut().unwrap().extend(fields);
            log += &format!("{record}\n");
        }
    }
    log
}

#[test]
fn the_commands_of_the_rollout_pass_as_they_are_written() {
    let log = recent_log();
    let (older, newer) = log.split_at(log.match_indices('\n').nth(17).unwrap().0 + 1);
    let files = [
        ("audit.log", newer.as_bytes()),
        ("audit.log.1", older.as_bytes()),
    ];
    let folder = folder_with(&files);
    let passes = |line: &str| {
        let ended = shell(folder.path(), line);
        assert_eq!(ended.code, 0, "{line}\n{}{}", ended.stdout, ended.stderr);
        ended.stdout
    };
    let step = |heading| {
        rollout_commands(heading)
            .into_iter()
            .map(passes)
            .collect::<String>()
    };

    step("2. Suggest");
    let text = passes("cat policy/90-suggested.toml");
    for words in [
        "(changing_id)",
        "(producer_per_message)",
        "(random_id)",
        "10.8.1.0/24",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
    passes("mkdir main && cp -R policy main/");
    let reviewed = step("3. Review");
    assert!(reviewed.contains("5 passed, 0 failed"), "{reviewed}");
    assert!(reviewed.contains("nobody would be treated differently"));

    let enforced = shell(folder.path(), rollout_commands("4. Enforce")[0]);
    enforced.assert(1, "worse: 6 ids like \"cart-*\"");
    enforced.assert(1, "1 of them worse");
    passes(r"sed 's/^#\([^ ]\)/\1/' main/policy/90-suggested.toml > policy/90-suggested.toml");
    step("3. Review");
    step("4. Enforce");
}

#[test]
fn suggest_never_writes_its_cases_over_a_file() {
    let log = recent_log();
    let folder = folder_with(&[("audit.log", log.as_bytes())]);
    let suggest = |file| {
        shell(
            folder.path(),
            &format!("fencepost policy suggest audit.log --tests {file}"),
        )
    };

    let refused = suggest("audit.log");

    assert_eq!(refused.code, 2);
    assert!(
        refused.stderr.contains("audit.log: File exists"),
        "{}",
        refused.stderr
    );
    assert_eq!(shell(folder.path(), "cat audit.log").stdout, log);
    assert_eq!(suggest("cases.toml").code, 0);
}
