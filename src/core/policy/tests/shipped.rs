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
    assert_eq!(rule.duplicate_ids, DuplicateIds::RejectFlapping);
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
