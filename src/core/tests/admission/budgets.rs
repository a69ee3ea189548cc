//! `producer_id_rate` and `transactional_id_rate`.

use std::time::Duration;

use crate::base::RequestOutcome;
use crate::tests::harness::*;

fn with_budget(keys: &str) -> Proxy {
    Proxy::new(&format!("[default]\n{keys}"))
}

/// How many new producers one host gets, if it starts them one after another for `duration`.
fn churn(proxy: &Proxy, duration: Duration) -> usize {
    let (client, end) = (proxy.connect(1), proxy.now() + duration);
    let mut count = 0;
    while proxy.now() < end {
        let is_admitted = client.init_with(Init::IDEMPOTENT, granted(0)) == Verdict::Admitted;
        count += usize::from(is_admitted && proxy.now() <= end);
    }
    count
}

#[test]
fn a_churning_client_gets_the_bucket_and_its_refill() {
    let proxy = with_budget("producer_id_rate = '20/s'");
    assert_eq!(churn(&proxy, seconds(10)), 20 + 200);
    let proxy = with_budget("producer_id_rate = '6/m'");
    assert_eq!(churn(&proxy, seconds(120)), 6 + 12);
}

#[test]
fn all_rates_of_a_list_apply() {
    let proxy = with_budget("producer_id_rate = ['2/s', '60/h']");
    assert_eq!(churn(&proxy, seconds(5)), 2 + 10);
    assert_eq!(churn(&proxy, seconds(595)), 60 + 10 - 12);
}

#[test]
fn a_quiet_spell_refills_the_bucket_and_no_more() {
    let proxy = with_budget("producer_id_rate = '5/s'");
    churn(&proxy, seconds(2));
    proxy.skip(seconds(1_000));
    assert_eq!(churn(&proxy, seconds(1)), 5 + 5);
}

#[test]
fn waiting_producers_are_served_in_the_order_they_came() {
    let proxy = with_budget("producer_id_rate = '1/s'");
    let holds = [(); 8].map(|()| match proxy.connect(1).send_init(Init::IDEMPOTENT) {
        Verdict::Held(until) => until.since(proxy.now()).as_secs(),
        _ => 0,
    });
    assert_eq!(holds, [0, 1, 2, 3, 4, 5, 5, 5]);
}

#[test]
fn anonymous_clients_have_a_budget_for_each_source_unless_the_rule_shares_one() {
    for (rate_per, is_shared) in [("principal", false), ("source", false), ("rule", true)] {
        let proxy = with_budget(&format!(
            "producer_id_rate = '1/h'\nrate_per = '{rate_per}'"
        ));
        proxy.connect(1).init("a", 0);
        assert!(proxy.keeps_out(1, "b"));
        assert_eq!(proxy.keeps_out(2, "b"), is_shared, "{rate_per}");
    }
}

#[test]
fn a_token_comes_back_unless_a_producer_id_was_given_out() {
    for (outcome, is_spent) in [
        (granted(0), true),
        (RequestOutcome::Unanswered, false),
        (RequestOutcome::Refused, false),
        (RequestOutcome::Failed, false),
        (RequestOutcome::Busy, false),
        (granted(4), false),
    ] {
        let proxy = with_budget("transactional_id_rate = '1/h'");
        proxy.connect(1).init_with(Init::of("a"), outcome);
        assert_eq!(proxy.keeps_out(1, "b"), is_spent, "{outcome:?}");
    }
}

#[test]
fn a_held_request_whose_client_leaves_gives_its_place_back() {
    let proxy = with_budget("producer_id_rate = '1/s'");
    proxy.connect(1).init("a", 0);
    let leaving = proxy.connect(1);
    assert!(matches!(
        leaving.send_init(Init::IDEMPOTENT),
        Verdict::Held(_)
    ));
    leaving.crash();
    proxy.wait(seconds(1));
    assert!(!proxy.keeps_out(1, "b"));
}

#[test]
fn a_known_id_is_free() {
    let proxy = with_budget("producer_id_rate = '1/h'\ntransactional_id_rate = '1/h'");
    proxy.learn_id("old");
    proxy.connect(1).init("a", 0);
    assert!(!proxy.keeps_out(1, "a") && !proxy.keeps_out(1, "old"));
    assert!(proxy.keeps_out(1, "b"));
}
