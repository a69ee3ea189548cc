//! `policy check`.

use std::fs;

use serde_json::json;

use crate::{folder_with, repository, run_in};

#[test]
fn the_shipped_policies_and_the_version_1_fixture_are_valid() {
    for (path, summary) in [
        ("policies/recommended.toml", "0 rules"),
        ("policies/strict.toml", "0 rules"),
        ("tests/fixtures/v1/policy", "5 rules"),
        ("policies/teams", "8 rules"),
    ] {
        let ended = run_in(repository(), &format!("policy check {path}"), &[]);
        assert_eq!(ended.code, 0);
        // The worked example has a date that will come.
        let mut warnings = ended.stderr.lines().filter(|it| it.starts_with("warning"));
        assert!(
            warnings.all(|it| it.contains("legacy-export")),
            "{}",
            ended.stderr
        );
        let summary = format!("{path} is valid: {summary},");
        assert!(ended.stdout.starts_with(&summary), "{}", ended.stdout);
    }
}

#[test]
fn a_bad_policy_exits_with_1_and_its_file_line_and_cause_as_plain_text() {
    let text = b"version = 1\r\n\r\n[default]\r\n\"mode\\u001b[2J\" = 'observe'\r\n";
    let folder = folder_with(&[("team.toml", text)]);
    let run = format!("run --upstream {} --policy", testbed::unused_address());
    for command in ["policy check", &run] {
        let ended = run_in(folder.path(), &format!("{command} team.toml"), &[]);
        assert_eq!((ended.code, &*ended.stdout), (1, ""));
        assert!(
            ended.stderr.starts_with("error: unknown field `mode"),
            "{}",
            ended.stderr
        );
        assert!(ended.stderr.contains("team.toml:4:1"), "{}", ended.stderr);
        assert!(!ended.stderr.contains('\u{1b}'));
    }
}

#[test]
fn a_folder_is_its_visible_toml_files_and_a_warning_does_not_fail_it() {
    let rule = b"version = 1\n[[rule]]\nname = 'r'\nmatch.client_id = 'job'\npreset = 'flink'";
    let folder = folder_with(&[
        ("a.toml", rule),
        ("._a.toml", b"\0\xff"),
        ("a.toml~", rule),
        ("README.md", b"#"),
    ]);

    let ended = run_in(folder.path(), "policy check .", &[]);

    assert_eq!(ended.code, 0);
    assert!(ended.stdout.starts_with(". is valid: 1 rule, 1 warning,"));
    assert!(ended.stderr.starts_with("warning: ") && ended.stderr.contains("a.toml:5"));
}

#[test]
fn no_toml_file_is_left_out_in_silence() {
    let rule = b"version = 1\n[[rule]]\nname = 'r'\nmatch.principal = 'a'";
    let folder = folder_with(&[("A.TOML", rule)]);
    for inner in ["tests", "payments", ".git"].map(|name| folder.path().join(name)) {
        fs::create_dir(&inner).unwrap();
        fs::write(inner.join("b.toml"), rule).unwrap();
    }

    let json = run_in(folder.path(), "policy check . --json", &[]).json();

    let [warning] = &json["warnings"].as_array().unwrap()[..] else {
        panic!("{json}");
    };
    assert_eq!(
        json!([json["rules"], warning["kind"], warning["file"]]),
        json!([1, "unread", "./payments/b.toml"])
    );
}

#[test]
fn json_gives_each_error_and_warning_with_its_place_and_warnings_can_fail_it() {
    let risky =
        b"version = 1\n[[rule]]\nname = 'all'\nexpires = 2020-01-01\n[[rule]]\nname = 'late'\nmatch.client_id = 'a'";
    let folder = folder_with(&[
        ("risky.toml", risky),
        ("bad.toml", b"version = 1\n[defaults]"),
    ]);
    let check = |arguments: &str| run_in(folder.path(), &format!("policy check {arguments}"), &[]);

    let ended = check("risky.toml --json");
    let warnings = ended.json()["warnings"].as_array().unwrap().clone();
    let warnings: Vec<_> = warnings
        .iter()
        .map(|it| json!([it["kind"], it["line"]]))
        .collect();
    assert_eq!(
        json!(warnings),
        json!([["unsafe_match", 3], ["expired", 4], ["shadowed", 6]])
    );
    assert_eq!((ended.code, &ended.json()["valid"]), (0, &json!(true)));
    assert_eq!(check("risky.toml --deny-warnings").code, 1);

    let ended = check("--json bad.toml");
    let message = "unknown field `defaults`: did you mean `default`?";
    let errors = json!([{"file": "bad.toml", "line": 2, "message": message}]);
    assert_eq!(
        ended.json(),
        json!({"valid": false, "errors": errors, "warnings": []})
    );
    assert_eq!(ended.code, 1);
    assert!(ended.stderr.contains("bad.toml:2"));
}

#[test]
fn a_policy_past_its_limits_is_refused_unless_the_config_file_raises_them() {
    let rule = |name: &str| {
        format!("version = 1\n[[rule]]\nname = '{name}'\nmatch.principal = '{name}'\n")
    };
    let folder = folder_with(&[
        ("a.toml", rule("a").as_bytes()),
        ("b.toml", rule("b").as_bytes()),
    ]);
    let bytes = 2 * rule("a").len();
    for (limits, cause) in [
        (
            format!("max_policy_bytes = {}", bytes - 1),
            "limits.max_policy_bytes",
        ),
        ("max_policy_rules = 1".to_owned(), "limits.max_policy_rules"),
        (
            format!("max_policy_bytes = {bytes}\nmax_policy_rules = 2"),
            "",
        ),
    ] {
        fs::write(
            folder.path().join("config"),
            format!("version = 1\n[limits]\n{limits}"),
        )
        .unwrap();
        let ended = run_in(folder.path(), "policy check . --config config", &[]);
        assert_eq!(ended.code, i32::from(!cause.is_empty()), "{}", ended.stderr);
        assert!(ended.stderr.contains(cause), "{}", ended.stderr);
    }
}
