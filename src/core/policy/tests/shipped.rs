//! The policies that come with the proxy.

use super::*;

#[test]
fn the_built_in_policy_is_the_recommended_one_observing() {
    let policy = Policy::built_in();
    let rule = policy.default_rule();
    assert_eq!(
        (rule.mode, rule.random_ids),
        (Mode::Observe, RandomIds::Reject)
    );
    assert_eq!(rule.duplicate_ids, DuplicateIds::ProtectGroupMembers);
    assert_eq!(rule.abort_mode(), Mode::Observe);
    let seconds = Trigger::ALL.map(|trigger| Some(rule.threshold(trigger)?.as_secs()));
    assert_eq!(seconds, [Some(5), Some(15), None, None]);
    assert!(policy.rules().is_empty());
}

#[test]
fn the_shipped_policies_are_clean_with_their_examples_uncommented() {
    let setting = regex::Regex::new(r"(?m)^# (\[\[rule\]\]|[a-z_.]+ = .*)$").unwrap();
    for text in [
        RECOMMENDED,
        include_str!("../../../../policies/strict.toml"),
    ] {
        let text = setting.replace_all(text, "$1");
        let policy = Policy::compile(&[Source::new("p.toml", text)]).unwrap();
        assert_eq!((policy.rules().len(), policy.warnings.len()), (3, 0));
    }
}
