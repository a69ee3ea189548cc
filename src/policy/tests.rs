use std::time::Duration;

use super::*;
use crate::domain::Principal;

fn compile(text: &str) -> Result<Policy, Diagnostic> {
    Policy::compile(&[Source::new("p.toml", format!("version = 1\n{text}"))])
}

fn ruling(policy: &str, source: &str, client_id: &str, id: Option<&str>) -> Ruling {
    let client = Identity {
        principal: Principal::Anonymous,
        source: source.parse().unwrap(),
        client_id: client_id.into(),
    };
    let policy = compile(policy).unwrap();
    policy.ruling(&client, id.map(Into::into).as_ref())
}

/// As of 1 June 2030.
fn warnings(text: &str) -> Vec<String> {
    let today = humantime::parse_rfc3339("2030-06-01T23:59:59Z").unwrap();
    let policy = compile(text).unwrap();
    let warnings = policy.warnings(today.into());
    warnings.map(|it| it.diagnostic.cause.clone()).collect()
}

fn ruling_for(policy: &str, id: &str) -> Ruling {
    ruling(policy, "10.0.0.1", "app", Some(id))
}

#[test]
fn the_first_rule_whose_every_condition_holds_applies() {
    let policy = r#"
        [[rule]]
        name = "all-four"
        match = { principal = "ANON*", source = "10.1.0.0/16", client_id = "a", transactional_id = "x-*" }
        [[rule]]
        name = "lists"
        match.source = ["10.1.0.9", "fd00::/8"]
        [[rule]]
        name = "any-id"
        match.transactional_id = "*"
    "#;
    for (source, client_id, id, rule) in [
        ("10.1.0.9", "a", Some("x-1"), "all-four"),
        ("10.1.0.9", "b", Some("x-1"), "lists"),
        ("10.1.0.9", "a", None, "lists"),
        ("fd00::1", "a", Some("x-1"), "lists"),
        ("10.2.0.9", "a", Some("x-1"), "any-id"),
        ("10.2.0.9", "a", None, "default"),
    ] {
        assert_eq!(&*ruling(policy, source, client_id, id).rule.name, rule);
    }
}

#[test]
fn a_check_that_nothing_sets_is_off() {
    let rule = ruling_for("", "x").rule;
    assert_eq!(rule.mode, Mode::Enforce);
    assert_eq!(rule.random_ids, RandomIds::Allow);
    assert_eq!(rule.duplicate_ids, DuplicateIds::Allow);
    assert!(rule.allowed_ids.is_empty() && rule.producer_id_rate.is_empty());
    assert_eq!(rule.max_transaction_timeout, None);
    assert_eq!(rule.holder_ttl, Duration::from_secs(20));
}

const STRICT_DEFAULT: &str = r#"
    [default]
    mode = "observe"
    random_ids = "reject"
    allowed_ids = "x-*"
    duplicate_ids = "reject"
    producer_id_rate = ["2/s", "9/h"]
    transactional_id_rate = "3/m"
    max_transaction_timeout = "1m"
"#;

#[test]
fn a_rule_inherits_what_it_does_not_set_or_switch_off() {
    let rule = r#"
        [[rule]]
        name = "r"
        duplicate_ids = "allow"
        producer_id_rate = "off"
        max_transaction_timeout = "off"
        allowed_ids = "off"
    "#;
    let rule = ruling_for(&format!("{STRICT_DEFAULT}{rule}"), "x").rule;
    assert_eq!(
        (rule.mode, rule.random_ids),
        (Mode::Observe, RandomIds::Reject)
    );
    assert_eq!(rule.transactional_id_rate[0].to_string(), "3/m");
    assert_eq!(rule.duplicate_ids, DuplicateIds::Allow);
    assert!(rule.producer_id_rate.is_empty() && rule.allowed_ids.is_empty());
    assert_eq!(rule.max_transaction_timeout, None);
}

#[test]
fn flink_turns_off_every_inherited_check_but_allowed_ids_and_its_own_keys_win() {
    let rule = r#"
        [[rule]]
        name = "r"
        match.source = "10.0.0.0/8"
        preset = "flink"
        transactional_id_rate = "7/s"
    "#;
    let rule = ruling_for(&format!("{STRICT_DEFAULT}{rule}"), "x").rule;
    assert_eq!((rule.mode, rule.allowed_ids.len()), (Mode::Observe, 1));
    assert_eq!(rule.random_ids, RandomIds::Allow);
    assert_eq!(rule.duplicate_ids, DuplicateIds::Allow);
    assert!(rule.producer_id_rate.is_empty());
    assert_eq!(rule.max_transaction_timeout, None);
    assert_eq!(rule.transactional_id_rate[0].to_string(), "7/s");
}

#[test]
fn a_flink_rule_protects_from_aborts_wherever_it_stands() {
    let aborts = "[[rule]]\nname = 'a'\nmatch.client_id = 'app'\nabort_disconnected_after = '3s'\n";
    let flink = "[[rule]]\nname = 'f'\nmatch.transactional_id = 'sink-*'\npreset = 'flink'\n";
    for policy in [format!("{aborts}{flink}"), format!("{flink}{aborts}")] {
        let after = |id| ruling_for(&policy, id).thresholds()[Trigger::Disconnected];
        assert_eq!(after("sink-1-1"), None);
        assert_eq!(after("other"), Some(Duration::from_secs(3)));
    }
    let accepted = format!("{flink}abort_disconnected_after = '9s'\naccept_data_loss = true");
    let after = ruling_for(&accepted, "sink-1-1").thresholds()[Trigger::Disconnected];
    assert_eq!(after, Some(Duration::from_secs(9)));
}

/// Each case's fault is on its last line.
#[test]
fn an_error_names_its_line_and_cause() {
    let rule = "[[rule]]\nname = 'r'\nmatch.client_id = 'a'\n";
    for (before, line, cause) in [
        (
            "[default]\n",
            "random_id = 'reject'",
            "unknown field `random_id`: did you mean `random_ids`?",
        ),
        ("[default]\n", "random_ids = 'deny'", "`allow` or `reject`"),
        ("[default]\n", "holder_ttl = 20", "a duration with its unit"),
        (
            "[default]\n",
            "holder_ttl = '20'",
            "a duration with its unit",
        ),
        ("[default]\n", "holder_ttl = '5M'", "between 1ms and 30d"),
        (
            "[default]\n",
            "holder_ttl = 'off'",
            "a duration with its unit",
        ),
        ("[default]\n", "producer_id_rate = '0/s'", "1 or more"),
        (
            "[default]\nproducer_id_rate = [\n'1/s',\n",
            "'2/week']",
            "\"2/week\"",
        ),
        ("[default]\n", "allowed_ids = []", "at least one value"),
        ("[default]\n", "allowed_ids = 'a['", "invalid pattern"),
        (
            "[default]\n",
            "allowed_ids = '{principle}-*'",
            "`{principle}` means nothing",
        ),
        ("[default]\n", "name = 'd'", "belongs in a `[[rule]]`"),
        (
            "[default]\n",
            "match.source = '::1'",
            "belongs in a `[[rule]]`",
        ),
        (
            "[default]\n",
            "preset = 'flink'",
            "needs a rule with a `match`",
        ),
        (
            "[default]\n",
            "abort_disconnected_after = '3s'",
            "needs a rule with a `match`",
        ),
        (
            "[[rule]]\nname = 'r'\nmatch = {}\n",
            "abort_disconnected_after = '3s'",
            "with a `match`",
        ),
        ("", "[rule]", "double brackets"),
        ("", "[[rule]]", "needs a `name`"),
        ("", "max_aborts_per_minute = 0", "a whole number, 1 or more"),
        ("[[rule]]\n", "name = 'default'", "pick another name"),
        ("[[rule]]\n", "name = \"a\\nb\"", "one line"),
        (
            "[[rule]]\nname = 'r'\n[[rule]]\n",
            "name = 'r'",
            "already has a rule named",
        ),
        (
            rule,
            "match.source = '10.0.0.0/33'",
            "an IP address or a network",
        ),
        (rule, "match.principal = 'User:a'", "without `User:`"),
        (
            rule,
            "match.transactional_id = '{principal}-*'",
            "means nothing here",
        ),
        (rule, "match.topic = 'a'", "unknown field `topic`"),
        (rule, "accept_data_loss = true", "does nothing here"),
        (rule, "abort_idle_after = '9s'", "unknown field"),
        (
            "[default]\n",
            "abort_silent_after = '9s'",
            "`abort_silent_after` needs a rule",
        ),
        (
            "[default]\n",
            "abort_no_writes_after = '9s'",
            "`abort_no_writes_after` needs a rule",
        ),
        (
            "[default]\n",
            "abort_open_after = '9s'",
            "`abort_open_after` needs a rule",
        ),
        (
            "[default]\n",
            "over_timeout = 'clamp'",
            "needs a rule with a `match`",
        ),
        (
            &format!("{rule}preset = 'flink'\n"),
            "over_timeout = 'clamp'",
            "accept_data_loss",
        ),
        (
            &format!("{rule}preset = 'flink'\n"),
            "abort_open_after = '1h'",
            "accept_data_loss",
        ),
        (rule, "preset = 'streams'", "`kafka-streams`"),
        (rule, "random_ids = true", "expected `allow` or `reject`"),
        (rule, "mode = ['observe']", "did you mean `observe`?"),
        (rule, "max_aborts_per_minute = 5", "goes at the top"),
        (rule, "preset = 'flnk'", "did you mean `flink`?"),
        (rule, "mode = 'Observe'", "did you mean `observe`?"),
        (
            rule,
            "duplicate_ids = 'reject_flapping'",
            "did you mean `reject-flapping`?",
        ),
        (
            rule,
            "producer_ids_rate = '1/s'",
            "did you mean `producer_id_rate`?",
        ),
        (
            rule,
            "match.transaction_id = 'a'",
            "did you mean `transactional_id`?",
        ),
        (rule, "principal = 'a'", "did you mean `match.principal`?"),
        (rule, "producer_id_rate = 'none'", "\"off\" turns it off"),
        (rule, "help = \"a\\nb\"", "one line"),
        (rule, "expires = '31.03.2027'", "such as 2027-03-31"),
        (rule, "expires = '2027-02-30'", "such as 2027-03-31"),
        (rule, "expires = 2027-03-31T10:00:00Z", "such as 2027-03-31"),
        ("", "[[rules]]", "did you mean `rule`?"),
        (
            "[default]\n",
            "expires = 2027-03-31",
            "belongs in a `[[rule]]`",
        ),
        (
            &format!("{rule}preset = 'flink'\n"),
            "abort_disconnected_after = '3s'",
            "accept_data_loss",
        ),
    ] {
        let error = compile(&format!("{before}{line}")).expect_err(line);
        let number = 2 + before.lines().count();
        assert_eq!(error.location(), format!("p.toml:{number}"), "{error}");
        assert!(error.cause.contains(cause), "{error}");
    }
}

#[test]
fn a_missing_or_newer_version_is_named_before_any_unknown_key() {
    for (text, cause) in [
        ("", "must begin with"),
        ("version = '1'", "reads `version = 1`"),
        ("version = 2\nnew = 1", "reads `version = 1`"),
    ] {
        let error = Policy::compile(&[Source::new("p.toml", text)]).unwrap_err();
        assert!(error.cause.contains(cause), "{error}");
    }
}

#[test]
fn a_risky_rule_is_valid_with_a_warning() {
    for (keys, cause) in [
        (
            "match.transactional_id = '*'\nabort_disconnected_after = '3s'",
            "loses its data",
        ),
        (
            "match.principal = '*'\nabort_disconnected_after = '3s'",
            "loses its data",
        ),
        (
            "match.source = '0.0.0.0/0'\nabort_disconnected_after = '3s'",
            "loses its data",
        ),
        (
            "match.principal = '*'\nmax_transaction_timeout = '1m'\nover_timeout = 'clamp'",
            "loses its data",
        ),
        (
            "match.client_id = 'a'\nover_timeout = 'clamp'",
            "nothing to clamp to",
        ),
        (
            "match.client_id = 'a'\nabort_silent_after = '900ms'",
            "to reconnect",
        ),
        (
            "match.client_id = 'a'\nover_timeout = 'clamp'\nmax_transaction_timeout = '1ms'",
            "to reconnect",
        ),
        (
            "match.client_id = 'a'\nabort_silent_after = '20s'\nabort_open_after = '5s'",
            "`abort_open_after` is shorter",
        ),
        (
            "match.client_id = 'a'\nabort_open_after = '5m'\nmax_transaction_timeout = '1m'",
            "`max_transaction_timeout` is shorter",
        ),
        ("random_ids = 'allow'", "applies to every producer"),
        (
            "match.client_id = 'job'\npreset = 'flink'",
            "any client can claim",
        ),
        (
            "match.client_id = 'a'\nabort_disconnected_after = '200ms'",
            "to reconnect",
        ),
    ] {
        let warnings = warnings(&format!("[[rule]]\nname = 'r'\n{keys}"));
        assert_eq!(warnings.len(), 1, "{keys}");
        assert!(warnings[0].contains(cause), "{}", warnings[0]);
    }
}

#[test]
fn a_match_that_anyone_meets_does_not_guard_a_preset() {
    for (keys, count) in [
        ("match.principal = '*'", 1),
        ("match.principal = ['a', 'ANONYMOUS']", 1),
        ("match.source = '0.0.0.0/0'", 1),
        ("match.source = '10.0.0.0/8'", 0),
        ("match.principal = 'a*'", 0),
    ] {
        let rule = format!("[[rule]]\nname = 'r'\npreset = 'rebalancing'\n{keys}");
        assert_eq!(warnings(&rule).len(), count, "{keys}");
    }
}

#[test]
fn a_rule_is_shadowed_only_if_an_earlier_one_matches_all_that_it_does() {
    for (first, second, shadowed) in [
        ("{}", "{ client_id = 'a' }", true),
        (
            "{ principal = 'a*' }",
            "{ principal = ['a1', 'a2*'], client_id = 'x' }",
            true,
        ),
        ("{ principal = '*' }", "{ client_id = 'x' }", true),
        (
            "{ source = '10.0.0.0/8' }",
            "{ source = '10.1.0.0/16' }",
            true,
        ),
        (
            "{ source = '10.1.0.0/16' }",
            "{ source = '10.0.0.0/8' }",
            false,
        ),
        ("{ principal = 'a*' }", "{ principal = ['a1', 'b'] }", false),
        (
            "{ principal = 'a', client_id = 'x' }",
            "{ principal = 'a' }",
            false,
        ),
        ("{ transactional_id = '*' }", "{ principal = 'a' }", false),
    ] {
        let text = format!(
            "[[rule]]\nname = 'one'\nmatch = {first}\n[[rule]]\nname = 'two'\nmatch = {second}"
        );
        let found = warnings(&text)
            .iter()
            .any(|it| it.contains("the earlier rule \"one\""));
        assert_eq!(found, shadowed, "{first} {second}");
    }
}

#[test]
fn an_exception_warns_from_the_day_after_its_date_and_still_applies() {
    for (date, count) in [("2030-06-01", 0), ("2030-05-31", 1), ("'2001-01-01'", 1)] {
        let policy = format!(
            "{STRICT_DEFAULT}[[rule]]\nname = 'r'\nowner = 'Carts'\nmatch.client_id = 'app'\nrandom_ids = 'allow'\nexpires = {date}"
        );
        let warnings = warnings(&policy);
        assert_eq!(warnings.len(), count, "{date}");
        assert!(warnings.iter().all(|it| it.contains("of Carts expired")));
        assert_eq!(ruling_for(&policy, "x").rule.random_ids, RandomIds::Allow);
    }
}

#[test]
fn connect_and_rebalancing_allow_takeovers_and_connect_its_timeout() {
    for (preset, inherited, duplicate_ids, limit) in [
        ("kafka-connect", "1m", DuplicateIds::Allow, 90),
        ("kafka-connect", "5m", DuplicateIds::Allow, 300),
        ("rebalancing", "1m", DuplicateIds::Allow, 60),
        ("kafka-streams", "1m", DuplicateIds::Reject, 60),
    ] {
        let default = STRICT_DEFAULT.replace("1m", inherited);
        let rule = format!("[[rule]]\nname = 'r'\nmatch.client_id = 'app'\npreset = '{preset}'");
        let rule = ruling_for(&(default + &rule), "x").rule;
        assert_eq!(rule.duplicate_ids, duplicate_ids);
        assert_eq!(rule.max_transaction_timeout.unwrap().as_secs(), limit);
        assert_eq!(
            (rule.random_ids, rule.producer_id_rate.len()),
            (RandomIds::Reject, 2)
        );
    }
}

#[test]
fn the_hash_is_of_keys_and_values_and_is_the_same_in_every_release() {
    let hash = |name: &str, text: &str| Policy::compile(&[Source::new(name, text)]).unwrap().hash;
    assert_eq!(hash("a/p.toml", RECOMMENDED), hash("b/q.toml", RECOMMENDED));
    for text in [
        "version = 1\n[default]\nmode = 'observe'\nrandom_ids = 'reject'",
        "version=1  # Note\n\ndefault = { random_ids = \"reject\", mode = 'observe' }\n",
    ] {
        assert_eq!(hash("p.toml", text).to_string(), "d1c88de69b39efe1");
    }
    assert_ne!(hash("p.toml", RECOMMENDED), Policy::built_in().hash);
    assert_ne!(
        hash("p.toml", "version = 1"),
        hash("p.toml", "version = 1\n[default]")
    );
}

#[test]
fn files_share_one_default_and_one_set_of_names() {
    let file = |name: &str, text: &str| Source::new(name, format!("version = 1\n{text}"));
    let (rule, default) = ("[[rule]]\nname = 'r'", "[default]\nrandom_ids = 'reject'");
    let policy = Policy::compile(&[file("a", rule), file("b", default)]).unwrap();
    assert_eq!(policy.rules()[0].random_ids, RandomIds::Reject);
    for text in [rule, default, "max_aborts_per_minute = 5"] {
        let error = Policy::compile(&[file("a.toml", text), file("b.toml", text)]).unwrap_err();
        assert!(error.file.starts_with("b.toml"), "{error}");
        assert!(error.cause.contains("a.toml"), "{error}");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let saved = format!("\u{feff}{}", RECOMMENDED.replace('\n', "\r\n"));
    let [clean, saved] = [RECOMMENDED, &saved].map(|text| {
        let compiled = Policy::compile(&[Source::new("p.toml", text)]);
        format!("{:?}", compiled.unwrap())
    });
    assert_eq!(clean, saved);
}

#[test]
fn the_built_in_policy_is_the_recommended_one_observing() {
    let policy = Policy::built_in();
    let rule = policy.default_rule();
    assert_eq!(
        (rule.mode, rule.random_ids),
        (Mode::Observe, RandomIds::Reject)
    );
    assert_eq!(rule.duplicate_ids, DuplicateIds::RejectFlapping);
    assert!(policy.rules().is_empty());
}

#[test]
fn the_shipped_policies_are_clean_with_their_examples_uncommented() {
    let setting = regex::Regex::new(r"(?m)^# (\[\[rule\]\]|[a-z_.]+ = .*)$").unwrap();
    for text in [RECOMMENDED, include_str!("../../policies/strict.toml")] {
        let text = setting.replace_all(text, "$1");
        let policy = Policy::compile(&[Source::new("p.toml", text)]).unwrap();
        assert_eq!((policy.rules().len(), policy.warnings.len()), (3, 0));
    }
}
