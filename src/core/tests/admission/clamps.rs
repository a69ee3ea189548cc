//! `over_timeout = "clamp"`. `stragglers/proof.rs` tests which producers may be clamped.

use crate::abort::CoordinatorErrorKind;
use crate::admission::Action;
use crate::tests::harness::*;

const CLAMPS: &str = r#"
    [[rule]]
    name = "clamps"
    match.transactional_id = ["id", "other"]
    max_transaction_timeout = "1m"
    over_timeout = "clamp"
"#;

/// Gives the verdict, and whether a clamp is reported.
fn clamp(policy: &str, init: Init<'_>) -> (Verdict, bool) {
    let proxy = Proxy::new(policy);
    // The proxy takes a recovery on trust if it cannot ask the coordinator.
    proxy
        .coordinator
        .fail_with(CoordinatorErrorKind::Unanswered);
    let verdict = proxy.connect(1).send_init(init);
    let violations = proxy.events.take_violations();
    let mut actions = violations.iter().map(|violation| violation.action);
    (verdict, actions.any(|action| action == Action::Clamp))
}

#[test]
fn only_a_timeout_over_the_limit_is_lowered_and_so_is_that_of_a_recovering_producer() {
    for (timeout, current, is_lowered) in [
        (Some(61), None, true),
        (Some(61), Some(producer(0)), true),
        (Some(60), None, false),
        (None, None, false),
    ] {
        let init = Init {
            id: Some("id"),
            timeout: timeout.map(seconds),
            current,
        };
        let verdict = match is_lowered {
            true => Verdict::Clamped(seconds(60)),
            false => Verdict::Admitted,
        };
        assert_eq!(clamp(CLAMPS, init), (verdict, is_lowered), "{timeout:?}");
    }
}

#[test]
fn in_observe_mode_a_clamp_is_only_reported() {
    let policy = format!("{CLAMPS}mode = 'observe'");
    assert_eq!(clamp(&policy, Init::of("id")), (Verdict::Admitted, true));
}

#[test]
fn a_later_flink_rule_keeps_the_timeout_as_it_is() {
    let policy = format!("{CLAMPS}{}", rule("preset = 'flink'"));
    assert_eq!(clamp(&policy, Init::of("id")), (Verdict::Admitted, false));
    assert_eq!(
        clamp(&policy, Init::of("other")),
        (Verdict::Clamped(seconds(60)), true)
    );
}
