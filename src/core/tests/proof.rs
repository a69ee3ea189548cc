use super::*;

const JAVA: &str = "apache-kafka-java";
const BY_SOURCE: &str = "match.source = '10.0.0.0/8'";
const BY_STAR: &str = "match.transactional_id = ['sink-*', '*']";
const BY_PREFIX: &str = "match.transactional_id = ['sink-*', 'jet.*', 'arroyo-*']";

fn world(matching: &str) -> World {
    World::new(&format!(
        "[[rule]]\nname = 'r'\n{matching}\nabort_disconnected_after = '1s'
        max_transaction_timeout = '1m'\nover_timeout = 'clamp'"
    ))
}

impl World {
    fn started(&self, id: &str, software: &str) -> Caller {
        let caller = self.connect_as(1, id, software);
        self.wait(TICK);
        self.init(&caller, id, 0);
        caller
    }

    /// Why the producer's open transaction is left alone once it has crashed.
    fn doubt_after_crash(&self, caller: &Caller) -> Option<Doubt> {
        self.crash(caller);
        self.sighting().unwrap().err()
    }
}

#[test]
fn in_its_first_transaction_a_producer_is_judged_by_its_library_its_id_and_its_rule() {
    let accepting = format!("{BY_SOURCE}\naccept_data_loss = true");
    for (matching, id, software, doubt) in [
        (BY_SOURCE, "sink-7", JAVA, Some(Doubt::NoProof)),
        (BY_SOURCE, "sink-7", "", Some(Doubt::NoProof)),
        (BY_SOURCE, "sink-7", "librdkafka", None),
        (BY_STAR, "sink-7", JAVA, Some(Doubt::NoProof)),
        (BY_PREFIX, "sink-7", JAVA, None),
        (BY_PREFIX, "sink-0-7", JAVA, Some(Doubt::MayCommitLate)),
        (BY_SOURCE, "orders-eu-west-1-0", "kgo", None),
        (
            BY_PREFIX,
            "arroyo-id-job-3",
            "librdkafka",
            Some(Doubt::MayCommitLate),
        ),
        (&accepting, "sink-0-7", JAVA, None),
    ] {
        let (world, case) = (world(matching), (matching, id, software));
        let caller = world.connect_as(1, "app", software);
        let (start, _) = world.ask(&caller, fresh(Some(id)));
        assert_eq!(start.unclamped(), doubt, "{case:?}");
        assert_eq!(
            start.lowered_timeout().is_none(),
            doubt.is_some(),
            "{case:?}"
        );
        (world.ledger).conclude(
            start,
            RequestOutcome::Accepted(Some(producer(0))),
            world.now(),
        );

        world.write(&caller, id, 0);

        assert_eq!(world.doubt_after_crash(&caller), doubt, "{case:?}");
    }
}

#[test]
fn offsets_in_a_transaction_are_proof() {
    let world = world(BY_SOURCE);
    let caller = world.started("sink-0-7", JAVA);
    world.work(
        &caller,
        "sink-0-7",
        0,
        TxnOperation::Offsets,
        RequestOutcome::Accepted(None),
    );
    assert_eq!(world.doubt_after_crash(&caller), None);
}

#[test]
fn a_second_transaction_is_proof_unless_a_start_came_between_or_the_id_is_jets() {
    for (id, starts_again, doubt) in [
        ("sink-0-1", false, None),
        ("sink-0-1", true, Some(Doubt::MayCommitLate)),
        ("jet.job-1.a.b.0-1", false, Some(Doubt::MayCommitLate)),
    ] {
        let world = world(BY_SOURCE);
        let caller = world.started(id, JAVA);
        world.write(&caller, id, 0);
        world.commit(&caller, id, 0);
        // Flink commits twice as it recycles a producer.
        world.commit(&caller, id, 0);
        if starts_again {
            world.init(&caller, id, 1);
        }
        world.write(&caller, id, starts_again.into());
        assert_eq!(world.doubt_after_crash(&caller), doubt, "{id}");
    }
}

#[test]
fn a_family_that_starts_its_next_id_before_it_commits_behaves_like_a_late_committer() {
    for (goes_on, doubt) in [(false, Some(Doubt::MayCommitLate)), (true, None)] {
        let world = world(BY_PREFIX);
        let first = world.started("sink-1", JAVA);
        world.write(&first, "sink-1", 0);
        let second = world.started("sink-2", JAVA);
        world.commit(&first, "sink-1", 0);
        if goes_on {
            world.write(&first, "sink-1", 0);
        }
        world.write(&second, "sink-2", 0);
        assert_eq!(world.doubt_after_crash(&second), doubt);
    }
}

#[test]
fn a_neighbours_library_is_no_proof() {
    let world = world(BY_SOURCE);
    world.connect_as(1, "sink-7", "kgo");
    let caller = world.started("sink-7", JAVA);
    world.connect_as(1, "sink-7", "librdkafka");
    world.write(&caller, "sink-7", 0);
    assert_eq!(world.doubt_after_crash(&caller), Some(Doubt::NoProof));
}
