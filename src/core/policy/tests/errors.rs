//! Policies that do not compile.

use super::*;

/// In each case, the mistake is on the last line.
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
            "holder_ttl = '18446744073709551615s 1000ms'",
            "a duration with its unit",
        ),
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
            "[default]\nabort_disconnected_after = '3s'\n",
            "accept_data_loss = true",
            "needs a rule with a `match`",
        ),
        (
            "[[rule]]\nname = 'r'\nmatch = {}\n",
            "abort_open_after = '3s'",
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
        (rule, "abort_mode = 'off'", "`observe`"),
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
        ("", "upstream = 'kafka:9092'", "belongs in the config file"),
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
        (rule, "expires = '2027-3-31'", "such as 2027-03-31"),
        (rule, "expires = '2027-03-31 '", "such as 2027-03-31"),
        (rule, "expires = 1969-12-31", "such as 2027-03-31"),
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
