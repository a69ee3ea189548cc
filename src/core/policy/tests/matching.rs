//! Which rule applies to a producer, and what it inherits from `[default]` and its preset.

use std::time::Duration;

use super::*;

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
        assert_eq!(
            &*matched_rule(policy, source, client_id, id).rule.name,
            rule
        );
    }
}

#[test]
fn a_check_that_nothing_sets_is_off() {
    let rule = matched_rule_for("", "x").rule;
    assert_eq!(rule.mode, Mode::Enforce);
    assert_eq!(rule.random_ids, RandomIds::Allow);
    assert_eq!(rule.duplicate_ids, DuplicateIds::Allow);
    assert!(rule.allowed_ids.is_empty() && rule.producer_id_rate.is_empty());
    assert_eq!(rule.max_transaction_timeout, None);
    assert_eq!(rule.holder_ttl, Duration::from_secs(20));
}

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
    let rule = matched_rule_for(&format!("{STRICT_DEFAULT}{rule}"), "x").rule;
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
    let rule = matched_rule_for(&format!("{STRICT_DEFAULT}{rule}"), "x").rule;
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
        let after = |id| matched_rule_for(&policy, id).thresholds()[Trigger::Disconnected];
        assert_eq!(after("sink-1-1"), None);
        assert_eq!(after("other"), Some(Duration::from_secs(3)));
    }
    let accepted = format!("{flink}abort_disconnected_after = '9s'\naccept_data_loss = true");
    let after = matched_rule_for(&accepted, "sink-1-1").thresholds()[Trigger::Disconnected];
    assert_eq!(after, Some(Duration::from_secs(9)));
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
        let rule = matched_rule_for(&(default + &rule), "x").rule;
        assert_eq!(rule.duplicate_ids, duplicate_ids);
        assert_eq!(rule.max_transaction_timeout.unwrap().as_secs(), limit);
        assert_eq!(
            (rule.random_ids, rule.producer_id_rate.len()),
            (RandomIds::Reject, 2)
        );
    }
}
