//! Policies that compile with a warning.

use super::*;

/// The causes of the warnings that the policy `text` draws on 1 June 2030.
fn warnings(text: &str) -> Vec<String> {
    let today = humantime::parse_rfc3339("2030-06-01T23:59:59Z").unwrap();
    let policy = compile(text).unwrap();
    let warnings = policy.warnings(today.into());
    warnings
        .map(|warning| warning.diagnostic.cause.clone())
        .collect()
}

#[test]
fn a_risky_rule_is_valid_with_a_warning() {
    for (keys, cause) in [
        (
            "match.transactional_id = '*'\nabort_disconnected_after = '3s'\naccept_data_loss = true",
            "loses its data",
        ),
        (
            "match.principal = '*'\nabort_disconnected_after = '3s'\naccept_data_loss = true",
            "loses its data",
        ),
        (
            "match.source = '0.0.0.0/0'\nabort_disconnected_after = '3s'\naccept_data_loss = true",
            "loses its data",
        ),
        (
            "match.principal = '*'\nmax_transaction_timeout = '1m'\nover_timeout = 'clamp'\naccept_data_loss = true",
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
        (
            "match.transactional_id = ['a', '^pay.*']",
            "patterns are globs",
        ),
        (
            "match.principal = 'ANONYMOUS'\npreset = 'flink'",
            "other than ANONYMOUS",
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
        ("{ transactional_id = 'a*' }", "{ principal = 'a' }", false),
    ] {
        let text = format!(
            "[[rule]]\nname = 'one'\nmatch = {first}\n[[rule]]\nname = 'two'\nmatch = {second}"
        );
        let found = warnings(&text)
            .iter()
            .any(|warning| warning.contains("the earlier rule \"one\""));
        assert_eq!(found, shadowed, "{first} {second}");
    }
}

/// The warnings for rules named 0, 1 and so on, which have these keys.
fn warnings_of_rules(rules: &[&str]) -> String {
    let rule = |(name, keys)| format!("[[rule]]\nname = '{name}'\n{keys}\n");
    warnings(&rules.iter().enumerate().map(rule).collect::<String>()).join("\n")
}

#[test]
fn a_rule_that_several_earlier_ones_cover_is_shadowed() {
    for (last, is_shadowed) in [("['a', 'b']", true), ("['a', 'b', 'c']", false)] {
        let last = format!("match.principal = {last}");
        let found = warnings_of_rules(&["match.principal = 'a'", "match.principal = 'b'", &last]);
        assert_eq!(
            found.contains("\"0\", \"1\" together"),
            is_shadowed,
            "{found}"
        );
    }
}

#[test]
fn a_catch_all_is_told_to_move_to_default_whether_it_comes_first_or_last() {
    let team = "match.principal = 'payments'";
    for catch_all in ["match.transactional_id = '*'", "match.principal = '*'", ""] {
        let catch_all = format!("{catch_all}\nabort_silent_after = '15s'");
        let first = warnings_of_rules(&[&catch_all, team]);
        assert!(first.contains("the earlier rule \"0\" matches"), "{first}");
        let last = warnings_of_rules(&[team, &catch_all]);
        let advice = "does nothing for the producers of \"0\": set it in `[default]`";
        assert!(last.contains(advice), "{last}");
    }
}

#[test]
fn a_hasty_threshold_in_default_is_warned_of_once() {
    let text =
        "[default]\nabort_silent_after = '500ms'\n[[rule]]\nname = 'r'\nmatch.principal = 'a'";
    assert_eq!(warnings(text).len(), 1);
}

#[test]
fn an_exception_warns_from_the_day_after_its_date_and_still_applies() {
    for (date, count) in [("2030-06-01", 0), ("2030-05-31", 1), ("'2001-01-01'", 1)] {
        let policy = format!(
            "{STRICT_DEFAULT}[[rule]]\nname = 'r'\nowner = 'Carts'\nmatch.client_id = 'app'\nrandom_ids = 'allow'\nexpires = {date}"
        );
        let warnings = warnings(&policy);
        assert_eq!(warnings.len(), count, "{date}");
        assert!(
            warnings
                .iter()
                .all(|warning| warning.contains("of Carts expired"))
        );
        assert_eq!(
            matched_rule_for(&policy, "x").rule.random_ids,
            RandomIds::Allow
        );
    }
}
