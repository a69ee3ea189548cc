use super::*;

const CLAMPS: &str = r#"
    [[rule]]
    name = "clamps"
    match.transactional_id = ["id", "other"]
    max_transaction_timeout = "1m"
    over_timeout = "clamp"
"#;

/// The verdict is to admit. Gives whether a clamp is reported, and the timeout that is forwarded.
fn clamp(policy: &str, start: Start) -> (bool, Option<Duration>) {
    let world = World::new(policy);
    let (application, verdict) = world.ask(&world.connect(1), start);
    assert_eq!(verdict, ADMIT);
    (application.clamp().is_some(), application.lowered_timeout())
}

#[test]
fn only_a_timeout_over_the_limit_is_lowered_and_so_is_that_of_a_recovering_producer() {
    for (timeout, kind, lowered) in [
        (Some(61), StartKind::Fresh, true),
        (Some(61), StartKind::Recovery, true),
        (Some(60), StartKind::Fresh, false),
        (None, StartKind::Fresh, false),
    ] {
        let start = Start {
            timeout: timeout.map(seconds),
            kind,
            ..fresh(Some("id"))
        };
        let expected = (lowered, lowered.then_some(seconds(60)));
        assert_eq!(clamp(CLAMPS, start), expected, "{timeout:?}");
    }
}

#[test]
fn in_observe_mode_a_clamp_is_only_reported() {
    let policy = format!("{CLAMPS}mode = 'observe'");
    assert_eq!(clamp(&policy, fresh(Some("id"))), (true, None));
}

#[test]
fn a_later_flink_rule_keeps_the_timeout_as_it_is() {
    let policy =
        format!("{CLAMPS}[[rule]]\nname = 'f'\nmatch.transactional_id = 'id'\npreset = 'flink'");
    assert_eq!(clamp(&policy, fresh(Some("id"))), (false, None));
    assert!(clamp(&policy, fresh(Some("other"))).0);
}
