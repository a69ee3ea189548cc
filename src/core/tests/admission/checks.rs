//! `allowed_ids`, `random_ids` and `max_transaction_timeout`, and the order of all the checks.

use std::time::Duration;

use crate::abort::CoordinatorErrorKind;
use crate::admission::{Action, Reason};
use crate::base::RequestOutcome;
use crate::tests::harness::*;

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
    let proxy = Proxy::new(ALL_CHECKS);
    let (asked, limit) = (seconds(901), seconds(900));
    let verdict = |id| proxy.connect(1).send_init(Init::of(id).with_timeout(asked));
    let patterns = vec!["cart-*".into(), "ANONYMOUS.*".into()];
    assert_eq!(
        verdict("shop"),
        Verdict::Refused(Reason::IdNotAllowed { patterns })
    );
    assert!(matches!(
        verdict(UUID_ID),
        Verdict::Refused(Reason::RandomId(_))
    ));
    assert_eq!(
        verdict("ANONYMOUS.1"),
        Verdict::Refused(Reason::Timeout { asked, limit })
    );
    assert_eq!(proxy.stats().tracked_ids, 0);
    assert_eq!(proxy.connect(1).init("cart-1", 0), Verdict::Admitted);
}

#[test]
fn a_producer_recovering_from_an_error_is_never_refused_or_charged() {
    let proxy = Proxy::new(ALL_CHECKS);
    proxy.connect(1).init("cart-1", 0);
    // The proxy takes each recovery on trust, and learns none of the ids from the coordinator.
    proxy
        .coordinator
        .fail_with(CoordinatorErrorKind::Unanswered);
    for id in ["cart-1", "shop", UUID_ID] {
        let init = Init::of(id).with_timeout(seconds(9_000));
        let client = proxy.connect(1);
        let verdict = client.init_with(init.recovering(producer(0)), RequestOutcome::Refused);
        assert_eq!(verdict, Verdict::Admitted, "{id}");
    }
}

#[test]
fn a_null_id_faces_only_the_producer_id_rate() {
    let proxy = Proxy::new(&format!("{ALL_CHECKS}transactional_id_rate = '1/d'"));
    let verdict = || proxy.connect(1).init_with(Init::IDEMPOTENT, granted(0));
    assert_eq!(verdict(), Verdict::Admitted);
    assert_eq!(verdict(), Verdict::Retry);
    proxy.skip(seconds(3_600));
    assert_eq!(proxy.connect(1).init("cart-1", 0), Verdict::Admitted);
}

#[test]
fn observe_mode_decides_alike_and_admits_at_once() {
    let proxy = Proxy::new(&format!("{ALL_CHECKS}mode = 'observe'"));
    proxy.connect(1).init("cart-1", 0);
    let began = proxy.now();
    let violation = |id| match proxy.connect(1).init(id, 0) {
        Verdict::Observed(violation) => (violation.action, violation.reason),
        verdict => panic!("{verdict:?}"),
    };
    assert!(matches!(
        violation(UUID_ID),
        (Action::Refuse, Reason::RandomId(_))
    ));
    assert!(matches!(
        violation("cart-1"),
        (Action::Delay, Reason::Duplicate { .. })
    ));
    assert!(matches!(
        violation("cart-2"),
        (Action::Delay, Reason::ProducerIdRate(_))
    ));
    assert_eq!(proxy.now(), began);
}

#[test]
fn a_hold_is_shorter_for_a_short_transaction_timeout() {
    let proxy = Proxy::new(ALL_CHECKS);
    proxy.connect(1).init("cart-1", 0);
    for (timeout_ms, hold_ms) in [(60_000, 5_000), (1_000, 500), (1, 250)] {
        let init = Init::of("cart-2").with_timeout(Duration::from_millis(timeout_ms));
        let began = proxy.now();
        assert_eq!(proxy.connect(1).init_with(init, granted(0)), Verdict::Retry);
        assert_eq!(proxy.now().since(began), Duration::from_millis(hold_ms));
    }
}

#[test]
fn the_streams_preset_allows_its_own_uuid_and_nothing_else_that_is_random() {
    let rule = "[[rule]]\nname = 'r'\nmatch.client_id = 'app'\npreset = 'kafka-streams'";
    let proxy = Proxy::new(&format!("[default]\nrandom_ids = 'reject'\n{rule}"));
    assert!(!proxy.keeps_out(1, &format!("{UUID_ID}-12")));
    assert!(proxy.keeps_out(1, UUID_ID));
    assert!(proxy.keeps_out(1, &format!("1773065133456-{UUID_ID}-12")));
}

#[test]
fn an_id_that_the_cluster_has_is_not_random_and_its_timeout_is_still_checked() {
    const ID: &str = "basket-6d4f9b7c58-q8w2n";
    let proxy = Proxy::new("[default]\nrandom_ids = 'reject'\nmax_transaction_timeout = '1m'");
    let verdict = |timeout| {
        let init = Init::of(ID).with_timeout(seconds(timeout));
        proxy.connect(1).send_init(init)
    };
    assert!(matches!(verdict(60), Verdict::Refused(Reason::RandomId(_))));

    proxy.learn_id(ID);

    assert!(matches!(
        verdict(61),
        Verdict::Refused(Reason::Timeout { .. })
    ));
    assert_eq!(verdict(60), Verdict::Admitted);
}

#[test]
fn find_coordinator_is_refused_only_for_an_unknown_id_that_breaks_an_enforced_id_rule() {
    let is_refused = |proxy: &Proxy, id| proxy.connect(1).is_refused_a_coordinator(id);
    let proxy = Proxy::new(ALL_CHECKS);
    assert!(is_refused(&proxy, UUID_ID) && is_refused(&proxy, "shop"));
    assert!(!is_refused(&proxy, "cart-1"));
    proxy.learn_id(UUID_ID);
    assert!(!is_refused(&proxy, UUID_ID));
    let observing = Proxy::new(&format!("{ALL_CHECKS}mode = 'observe'"));
    assert!(!is_refused(&observing, UUID_ID));
}
