use super::stragglers::ABORTS;
use super::*;

impl World {
    fn log_in(&self, host: u8, principal: &str) -> Caller {
        let identity = Identity {
            principal: Principal::Named(principal.into()),
            source: [10, 0, 0, host].into(),
            client_id: "app".into(),
        };
        self.ledger.caller(&Arc::default(), identity, self.now())
    }
}

#[test]
fn a_principal_has_one_budget_on_all_its_hosts_unless_the_rule_counts_by_source() {
    for (rate_per, admitted) in [
        ("principal", [true, false, true]),
        ("source", [true, true, false]),
    ] {
        let keys = format!("producer_id_rate = '1/h'\nrate_per = '{rate_per}'");
        let world = World::new(&format!("[default]\n{keys}"));
        let verdicts = [(1, "ada"), (2, "ada"), (1, "bob")].map(|(host, principal)| {
            let granted = RequestOutcome::Accepted(Some(producer(0)));
            world.start(&world.log_in(host, principal), fresh(None), granted) == ADMIT
        });
        assert_eq!(verdicts, admitted, "{rate_per}");
    }
}

#[test]
fn one_principals_challenges_do_not_run_down_anothers_clock() {
    let world = World::new("[default]\nduplicate_ids = 'reject'");
    let holder = world.log_in(1, "ada");
    world.init(&holder, "id", 0);
    let challenge = |principal| {
        world.write(&holder, "id", 0);
        world.init(&world.log_in(2, principal), "id", 1)
    };

    let last = [(); 4].map(|()| challenge("eve")).into_iter().next_back();

    assert!(matches!(last, Some(Verdict::Refuse(_))));
    assert_eq!(challenge("ada"), Verdict::Retry);
}

#[test]
fn a_principal_that_never_held_the_id_does_not_keep_it_flapping() {
    let world = World::new("[default]\nduplicate_ids = 'reject-flapping'");
    let holders = [0, 1, 2].map(|epoch| {
        let holder = world.log_in(1, "ada");
        assert_eq!(world.init(&holder, "id", epoch), ADMIT);
        holder
    });

    for _ in 0..11 {
        world.skip(seconds(60));
        world.write(&holders[2], "id", 2);
        world.start(
            &world.log_in(9, "eve"),
            fresh(Some("id")),
            RequestOutcome::Refused,
        );
    }

    assert_eq!(world.init(&world.log_in(1, "ada"), "id", 3), ADMIT);
}

/// With a connection from the producer's host that has come since, and has not logged in.
fn crashed_with_a_stranger() -> (World, Caller) {
    let world = World::new(ABORTS);
    let producer = world.log_in(1, "ada");
    world.init(&producer, "id", 0);
    world.write(&producer, "id", 0);
    world.wait(TICK);
    world.crash(&producer);

    world.skip(TICK);
    let unknown = world.connect(1);
    (world, unknown)
}

#[test]
fn another_principal_on_the_host_hides_a_crash_only_until_it_has_logged_in() {
    let (world, unknown) = crashed_with_a_stranger();
    assert_eq!(world.doubt(), Doubt::LookAlike);

    let logged_in_at = world.now();
    unknown.leave(logged_in_at);
    world.log_in(1, "bob").looked_up(logged_in_at);
    let suspect = world.sighting().unwrap().unwrap();
    assert_eq!(suspect.due(), logged_in_at + seconds(3));
}

#[test]
fn a_producer_that_may_have_been_cut_off_as_it_logged_in_again_is_left_alone() {
    let (world, unknown) = crashed_with_a_stranger();

    unknown.close(Close::ByBroker, world.now());

    assert_eq!(world.doubt(), Doubt::NotClosedByClient);
}
