use super::*;

const UUID_ID: &str = "cart-3f2b8c1e-5d4a-4b7e-9c60-1a2b3c4d5e6f";
const ALL_CHECKS: &str = r#"
    [default]
    random_ids = "reject"
    allowed_ids = ["cart-*", "{principal}.*"]
    max_transaction_timeout = "15m"
    duplicate_ids = "reject"
    producer_id_rate = "1/h"
"#;

#[test]
fn id_rules_come_before_the_timeout_and_a_refusal_leaves_no_trace() {
    let world = World::new(ALL_CHECKS);
    let verdict = |id: &str| {
        let timeout = Some(seconds(901));
        let start = Start {
            timeout,
            ..fresh(Some(id))
        };
        world.start(&world.connect(1), start, RequestOutcome::Failed)
    };
    let patterns = vec!["cart-*".into(), "ANONYMOUS.*".into()];
    assert_eq!(
        verdict("shop"),
        Verdict::Refuse(Reason::IdNotAllowed { patterns })
    );
    assert!(matches!(
        verdict(UUID_ID),
        Verdict::Refuse(Reason::RandomId(_))
    ));
    let (asked, limit) = (seconds(901), seconds(900));
    assert_eq!(
        verdict("ANONYMOUS.1"),
        Verdict::Refuse(Reason::Timeout { asked, limit })
    );
    assert_eq!(world.ledger.census().tracked_ids, 0);
    assert_eq!(world.init(&world.connect(1), "cart-1", 0), ADMIT);
}

#[test]
fn a_producer_recovering_from_an_error_is_never_refused_or_charged() {
    let world = World::new(ALL_CHECKS);
    world.init(&world.connect(1), "cart-1", 0);
    for id in ["cart-1", "shop", UUID_ID] {
        let start = Start {
            id: Some(id.into()),
            timeout: Some(seconds(9_000)),
            kind: StartKind::Recovery,
        };
        assert_eq!(
            world.start(&world.connect(1), start, RequestOutcome::Refused),
            ADMIT
        );
    }
}

#[test]
fn a_null_id_faces_only_the_producer_id_rate() {
    let world = World::new(&format!("{ALL_CHECKS}transactional_id_rate = '1/d'"));
    let granted = RequestOutcome::Accepted(Some(producer(0)));
    assert_eq!(world.start(&world.connect(1), fresh(None), granted), ADMIT);
    assert_eq!(
        world.start(&world.connect(1), fresh(None), granted),
        Verdict::Retry
    );
    world.skip(seconds(3_600));
    assert_eq!(world.init(&world.connect(1), "cart-1", 0), ADMIT);
}

#[test]
fn observe_mode_decides_alike_and_admits_at_once() {
    let world = World::new(&format!("{ALL_CHECKS}mode = 'observe'"));
    world.init(&world.connect(1), "cart-1", 0);
    let began = world.now();
    let objection = |id: &str| match world.init(&world.connect(1), id, 0) {
        Verdict::Admit { despite } => despite.map(|it| (it.action, it.reason)),
        verdict => panic!("{verdict:?}"),
    };
    assert!(matches!(
        objection(UUID_ID),
        Some((Action::Refuse, Reason::RandomId(_)))
    ));
    assert!(matches!(
        objection("cart-1"),
        Some((Action::Delay, Reason::Duplicate { .. }))
    ));
    assert!(matches!(
        objection("cart-2"),
        Some((Action::Delay, Reason::ProducerIdRate(_)))
    ));
    assert_eq!(world.now(), began);
}

#[test]
fn a_hold_is_shorter_for_a_short_transaction_timeout() {
    let world = World::new(ALL_CHECKS);
    world.init(&world.connect(1), "cart-1", 0);
    for (timeout_ms, hold_ms) in [(60_000, 5_000), (1_000, 500), (1, 250)] {
        let timeout = Some(Duration::from_millis(timeout_ms));
        let (start, began) = (
            Start {
                timeout,
                ..fresh(Some("cart-2"))
            },
            world.now(),
        );
        assert_eq!(
            world.start(&world.connect(1), start, RequestOutcome::Failed),
            Verdict::Retry
        );
        assert_eq!(world.now().since(began), Duration::from_millis(hold_ms));
    }
}

#[test]
fn the_streams_preset_allows_its_own_uuid_and_nothing_else_that_is_random() {
    let rule = "[[rule]]\nname = 'r'\nmatch.client_id = 'app'\npreset = 'kafka-streams'";
    let world = World::new(&format!("[default]\nrandom_ids = 'reject'\n{rule}"));
    assert!(!world.is_kept_out(1, &format!("{UUID_ID}-12")));
    assert!(world.is_kept_out(1, UUID_ID));
    assert!(world.is_kept_out(1, &format!("1773065133456-{UUID_ID}-12")));
}

#[test]
fn a_refusal_is_foreseen_only_for_an_unknown_id_that_breaks_an_enforced_id_rule() {
    let foreseen = |world: &World, id: &str| {
        let ledger = &world.ledger;
        (ledger.foresee_refusal(&world.connect(1), &id.into(), world.now())).is_some()
    };
    let world = World::new(ALL_CHECKS);
    assert!(foreseen(&world, UUID_ID) && foreseen(&world, "shop"));
    assert!(!foreseen(&world, "cart-1"));
    world.ledger.learn_id(&UUID_ID.into(), world.now());
    assert!(!foreseen(&world, UUID_ID));
    let observing = World::new(&format!("{ALL_CHECKS}mode = 'observe'"));
    assert!(!foreseen(&observing, UUID_ID));
}
