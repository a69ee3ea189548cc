use super::*;

fn said(state: &str, producer: Option<Producer>) -> Word {
    Word::Said(Box::new(Description {
        state: state.into(),
        producer,
        ..Description::default()
    }))
}

impl World {
    fn kind(&self, claimed: Option<Producer>, word: &Word) -> Option<StartKind> {
        self.ledger.start_kind(Some(&"id".into()), claimed, word)
    }
}

#[test]
fn a_holder_that_has_lost_the_answer_with_its_new_epoch_is_no_zombie_until_that_epoch_is_used() {
    let world = World::new("");
    let caller = world.connect(1);
    let kind = |epoch| world.kind(Some(producer(epoch)), &Word::NotAsked).unwrap();
    world.init(&caller, "id", 3);
    assert_eq!([kind(2), kind(3)], [StartKind::Zombie, StartKind::Recovery]);

    world.write(&caller, "id", 3);
    world.work(
        &caller,
        "id",
        3,
        COMMIT,
        RequestOutcome::Accepted(Some(producer(4))),
    );
    assert_eq!([kind(3), kind(4)], [StartKind::Recovery; 2]);

    world.write(&caller, "id", 4);
    assert_eq!([kind(3), kind(4)], [StartKind::Zombie, StartKind::Recovery]);
}

#[test]
fn without_a_holder_the_coordinator_says_whether_the_id_has_had_the_producer_id() {
    let (world, nobody) = (World::new(""), Producer::new(0, 0));
    let (old, exhausted) = (Some(producer(1)), Producer::new(6, i16::MAX - 1));
    for (claimed, word, kind) in [
        (old, Word::NotAsked, None),
        (old, said("CompleteCommit", old), Some(StartKind::Recovery)),
        (old, said("Ongoing", old), Some(StartKind::Recovery)),
        (
            old,
            said("Ongoing", Some(producer(2))),
            Some(StartKind::Zombie),
        ),
        (old, said("", None), Some(StartKind::Fresh)),
        (nobody, said("Empty", old), Some(StartKind::Fresh)),
        (exhausted, said("Empty", old), Some(StartKind::Recovery)),
        (old, Word::Unavailable, Some(StartKind::Recovery)),
        (nobody, Word::Unavailable, Some(StartKind::Fresh)),
    ] {
        assert_eq!(world.kind(claimed, &word), kind, "{claimed:?} {word:?}");
    }
}

#[test]
fn a_producer_that_a_broker_has_told_of_its_expiry_may_recover() {
    let world = World::new("");
    world.ledger.note_expiry(&"id".into(), producer(5));
    let kind = world.kind(Some(producer(5)), &said("", None));
    assert_eq!(kind, Some(StartKind::Recovery));
}

#[test]
fn an_id_that_the_cluster_has_is_not_random_and_its_timeout_is_still_checked() {
    const ID: &str = "basket-6d4f9b7c58-q8w2n";
    let world = World::new("[default]\nrandom_ids = 'reject'\nmax_transaction_timeout = '1m'");
    let verdict = |timeout| {
        let timeout = Some(seconds(timeout));
        world
            .ask(
                &world.connect(1),
                Start {
                    timeout,
                    ..fresh(Some(ID))
                },
            )
            .1
    };
    assert!(matches!(verdict(60), Verdict::Refuse(Reason::RandomId(_))));

    world.ledger.learn_id(&ID.into(), world.now());

    assert!(matches!(
        verdict(61),
        Verdict::Refuse(Reason::Timeout { .. })
    ));
    assert_eq!(verdict(60), ADMIT);
}
