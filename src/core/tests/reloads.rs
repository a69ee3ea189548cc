//! What a new policy changes for the budgets, holders and transactions that are already there.

use super::harness::*;
use super::stragglers::{DISCONNECTED_3S, after_a_crash, in_transaction};
use crate::abort::TriggerTerms;
use crate::admission::Reason;
use crate::base::RequestOutcome;
use crate::policy::{Mode, Trigger};

/// How many new producers host 1 gets at this moment.
fn tokens_left(proxy: &Proxy) -> usize {
    let is_admitted = || proxy.connect(1).send_init(Init::IDEMPOTENT) == Verdict::Admitted;
    (0..100).take_while(|_| is_admitted()).count()
}

#[test]
fn what_was_spent_stays_spent_when_a_rate_changes() {
    for (after, left) in [
        ("'10/h'", 4),
        ("'15/h'", 9),
        ("'3/h'", 0),
        ("['50/s', '10/h']", 4),
        ("'10/d'", 10),
    ] {
        let proxy = Proxy::new("[default]\nproducer_id_rate = '10/h'");
        for _ in 0..6 {
            proxy.connect(1).send_init(Init::IDEMPOTENT);
        }
        proxy.reload(&format!("[default]\nproducer_id_rate = {after}"));
        assert_eq!(tokens_left(&proxy), left, "{after}");
    }
}

#[test]
fn a_token_from_before_a_reload_comes_back_to_its_bucket() {
    let proxy = Proxy::new("[default]\nproducer_id_rate = '2/h'");
    let early = proxy.connect(1);
    early.send_init(Init::IDEMPOTENT);
    proxy.reload("[default]\nproducer_id_rate = ['9/s', '4/h']");
    assert_eq!(tokens_left(&proxy), 3);
    early.respond(RequestOutcome::Failed);
    assert_eq!(tokens_left(&proxy), 1);
}

#[test]
fn a_holder_from_before_a_reload_is_defended() {
    let proxy = Proxy::new("");
    proxy.connect(1).init("id", 0);
    proxy.reload("[default]\nduplicate_ids = 'reject'");
    assert!(proxy.keeps_out(2, "id"));
}

#[test]
fn a_held_request_is_evaluated_by_the_new_policy() {
    let proxy = Proxy::new("[default]\nduplicate_ids = 'reject'");
    proxy.connect(1).init("id", 0);
    let challenger = proxy.connect(2);
    let offer = || challenger.send_init(Init::of("id"));
    assert!(matches!(offer(), Verdict::Held(_)));
    proxy.reload("");
    assert_eq!(offer(), Verdict::Admitted);
}

#[test]
fn an_abort_needs_both_the_rule_at_the_opening_and_the_present_rule() {
    let aborting = &*rule(DISCONNECTED_3S);
    let observing = &*format!("{aborting}mode = 'observe'");
    let later = &*aborting.replace("3s", "9s");
    let terms = |after, mode| {
        Some(TriggerTerms {
            trigger: Trigger::Disconnected,
            after: seconds(after),
            mode,
        })
    };
    for (at_opening, present, expected) in [
        (aborting, "", None),
        ("", aborting, None),
        (observing, aborting, terms(3, Mode::Observe)),
        (aborting, observing, terms(3, Mode::Observe)),
        (aborting, later, terms(9, Mode::Enforce)),
        (later, aborting, terms(9, Mode::Enforce)),
    ] {
        // The producer is older than either policy.
        let proxy = Proxy::new("[default]");
        let client = proxy.connect(1);
        client.init("id", 0);
        proxy.reload(at_opening);
        client.write("id", 0);
        proxy.reload(present);
        proxy.wait(TICK);
        client.crash();
        let found = proxy.next_straggler().map(|found| found.unwrap().terms);
        assert_eq!(found, expected, "{at_opening} {present}");
    }
}

#[test]
fn a_reload_stops_an_abort_that_is_being_waited_for() {
    let (proxy, aborting) = (after_a_crash(), rule(DISCONNECTED_3S));

    proxy.reload(&format!("{aborting}[[rule]]\nname = 'other'"));
    proxy.assert_still_a_candidate_after(seconds(1));

    proxy.reload(&format!(
        "{aborting}[[rule]]\nname = 'job'\nmatch.client_id = 'app'\npreset = 'flink'"
    ));
    assert_eq!(proxy.next_outcome(), CALLED_OFF);
}

#[test]
fn a_running_producer_that_a_new_policy_would_refuse_is_listed_until_it_has_gone() {
    let (proxy, client) = in_transaction("max_transaction_timeout = '1m'\nover_timeout = 'clamp'");
    let reasons = || -> Vec<_> {
        let listed = proxy.core().inspector().would_be_refused().into_iter();
        listed.map(|producer| producer.violation.reason).collect()
    };
    assert_eq!(reasons(), []);

    proxy.reload("[default]\nmax_transaction_timeout = '1m'");

    let (asked, limit) = (seconds(900), seconds(60));
    assert_eq!(reasons(), [Reason::Timeout { asked, limit }]);
    client.crash();
    assert_eq!(reasons(), []);
}
