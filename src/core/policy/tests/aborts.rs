//! The abort keys that rules inherit from `[default]`.

use super::*;

fn rule_under(default: &str, keys: &str) -> MatchedRule {
    let rule = format!("[[rule]]\nname = 'r'\nmatch.source = '10.0.0.0/8'\n{keys}");
    matched_rule_for(&format!("[default]\n{default}\n{rule}"), "id")
}

#[test]
fn a_rule_inherits_a_threshold_unless_it_sets_its_own_or_is_for_flink() {
    for (keys, seconds) in [
        ("", Some(15)),
        ("preset = 'kafka-streams'", Some(15)),
        ("abort_silent_after = '1m'", Some(60)),
        ("abort_silent_after = 'off'", None),
        ("preset = 'flink'", None),
    ] {
        let thresholds = rule_under("abort_silent_after = '15s'", keys).thresholds();
        assert_eq!(
            thresholds[Trigger::Silent],
            seconds.map(Duration::from_secs),
            "{keys}"
        );
    }
}

#[test]
fn aborts_follow_the_mode_unless_they_have_their_own() {
    use Mode::{Enforce, Observe};
    let (observe, observe_aborts) = ("mode = 'observe'", "abort_mode = 'observe'");
    for (default, keys, modes) in [
        ("", "", (Enforce, Enforce)),
        (observe, "", (Observe, Observe)),
        (observe, "mode = 'enforce'", (Enforce, Enforce)),
        (observe, "abort_mode = 'enforce'", (Observe, Enforce)),
        (observe_aborts, "", (Enforce, Observe)),
        (observe_aborts, "mode = 'enforce'", (Enforce, Observe)),
        (observe_aborts, "abort_mode = 'enforce'", (Enforce, Enforce)),
        ("abort_mode = 'enforce'", observe, (Observe, Observe)),
    ] {
        let rule = rule_under(default, keys).rule;
        assert_eq!((rule.mode, rule.abort_mode()), modes, "{default} {keys}");
    }
}
