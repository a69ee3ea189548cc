use super::*;

fn budget(keys: &str) -> World {
    World::new(&format!("[default]\n{keys}"))
}

fn granted() -> RequestOutcome {
    RequestOutcome::Accepted(Some(producer(0)))
}

/// How many new producers one host gets, starting them one after another for `duration`.
fn churn(world: &World, host: u8, duration: Duration) -> usize {
    let (caller, end) = (world.connect(host), world.now() + duration);
    let mut count = 0;
    while world.now() < end {
        let admitted = world.start(&caller, fresh(None), granted()) == ADMIT;
        count += usize::from(admitted && world.now() <= end);
    }
    count
}

#[test]
fn a_churning_client_gets_the_bucket_and_its_refill() {
    assert_eq!(
        churn(&budget("producer_id_rate = '20/s'"), 1, seconds(10)),
        20 + 200
    );
    assert_eq!(
        churn(&budget("producer_id_rate = '6/m'"), 1, seconds(120)),
        6 + 12
    );
}

#[test]
fn all_rates_of_a_list_apply() {
    let world = budget("producer_id_rate = ['2/s', '60/h']");
    assert_eq!(churn(&world, 1, seconds(5)), 2 + 10);
    assert_eq!(churn(&world, 1, seconds(595)), 60 + 10 - 12);
}

#[test]
fn a_quiet_spell_refills_the_bucket_and_no_more() {
    let world = budget("producer_id_rate = '5/s'");
    churn(&world, 1, seconds(2));
    world.skip(seconds(1_000));
    assert_eq!(churn(&world, 1, seconds(1)), 5 + 5);
}

#[test]
fn waiting_producers_are_served_in_the_order_they_came() {
    let world = budget("producer_id_rate = '1/s'");
    let holds = [(); 8].map(|()| match world.ask(&world.connect(1), fresh(None)).1 {
        Verdict::Hold { until, .. } => until.since(world.now()).as_secs(),
        _ => 0,
    });
    assert_eq!(holds, [0, 1, 2, 3, 4, 5, 5, 5]);
}

#[test]
fn anonymous_clients_have_a_budget_for_each_source_unless_the_rule_shares_one() {
    for (rate_per, shared) in [("principal", false), ("source", false), ("rule", true)] {
        let world = budget(&format!(
            "producer_id_rate = '1/h'\nrate_per = '{rate_per}'"
        ));
        world.init(&world.connect(1), "a", 0);
        assert!(world.is_kept_out(1, "b"));
        assert_eq!(world.is_kept_out(2, "b"), shared, "{rate_per}");
    }
}

#[test]
fn a_token_comes_back_unless_a_producer_id_was_given_out() {
    for (outcome, spent) in [
        (granted(), true),
        (RequestOutcome::Unanswered, false),
        (RequestOutcome::Refused, false),
        (RequestOutcome::Failed, false),
        (RequestOutcome::Busy, false),
        (RequestOutcome::Accepted(Some(producer(4))), false),
    ] {
        let world = budget("transactional_id_rate = '1/h'");
        world.start(&world.connect(1), fresh(Some("a")), outcome);
        assert_eq!(world.is_kept_out(1, "b"), spent, "{outcome:?}");
    }
}

#[test]
fn a_held_request_that_dies_gives_its_place_back() {
    let world = budget("producer_id_rate = '1/s'");
    world.init(&world.connect(1), "a", 0);
    let (held, _) = world.ask(&world.connect(1), fresh(None));
    world.ledger.withdraw(held);
    world.wait(seconds(1));
    assert!(!world.is_kept_out(1, "b"));
}

#[test]
fn a_known_id_is_free() {
    let world = budget("producer_id_rate = '1/h'\ntransactional_id_rate = '1/h'");
    world.ledger.learn_id(&"old".into(), world.now());
    world.init(&world.connect(1), "a", 0);
    assert!(!world.is_kept_out(1, "a") && !world.is_kept_out(1, "old"));
    assert!(world.is_kept_out(1, "b"));
}
