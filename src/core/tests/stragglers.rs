use super::*;
use crate::hygiene::straggler::Resolution;

pub(super) const ABORTS: &str = r#"
    max_aborts_per_minute = 2
    [[rule]]
    name = "aborts"
    match.transactional_id = "id"
    abort_disconnected_after = "3s"
"#;

/// A producer in mid-transaction, with its connections to the coordinator and to a leader.
fn writing(software: &str) -> (World, [Caller; 2]) {
    let world = World::new(ABORTS);
    let links = [(); 2].map(|()| world.connect_as(1, "app", software));
    world.init(&links[0], "id", 0);
    world.write(&links[1], "id", 0);
    world.wait(TICK);
    (world, links)
}

fn crashed() -> (World, Suspect) {
    let (world, links) = writing("apache-kafka-java");
    links.iter().for_each(|link| world.crash(link));
    let suspect = world.sighting().unwrap().unwrap();
    (world, suspect)
}

fn ongoing() -> Description {
    Description {
        state: "Ongoing".into(),
        producer: Some(producer(0)),
        start_time_ms: 1_000,
        timeout_ms: 900_000,
        partitions: Vec::new(),
    }
}

impl World {
    /// What the next sweep, and any since the last call, found.
    pub(super) fn sighting(&self) -> Option<Result<Suspect, Doubt>> {
        self.wait(TICK);
        let mut sightings = self.sightings.take();
        assert!(sightings.len() <= 1, "{sightings:?}");
        sightings.pop().map(|sighting| match sighting {
            Sighting::Suspect(suspect) => Ok(suspect),
            Sighting::Spared(_, doubt) => Err(doubt),
            other => panic!("{other:?}"),
        })
    }

    pub(super) fn doubt(&self) -> Doubt {
        self.sighting().unwrap().unwrap_err()
    }

    /// Whether it would be aborted now, if the coordinator agreed.
    pub(super) fn confirm(&self, suspect: &Suspect) -> Result<(), Obstacle> {
        if self.now() < suspect.due() {
            return Err(Obstacle::EvidenceGone);
        }
        self.ledger.evidence_stands(suspect, self.now())
    }
}

#[test]
fn a_crashed_producer_is_abortable_at_its_threshold_and_not_before() {
    let (world, suspect) = crashed();
    assert_eq!(suspect.due(), world.now() - TICK + seconds(3));
    world.wait(seconds(3) - TICK * 2);
    assert_eq!(world.confirm(&suspect), Err(Obstacle::EvidenceGone));
    world.wait(TICK);
    assert_eq!(world.confirm(&suspect), Ok(()));
    world
        .ledger
        .resolve(&suspect, Resolution::Ended, world.now());
    assert_eq!(world.ledger.census().open_transactions, 0);
    assert!(world.sighting().is_none());
}

#[test]
fn a_quiet_producer_with_one_connection_left_is_not_suspected() {
    let (world, links) = writing("apache-kafka-java");
    world.crash(&links[1]);
    world.wait(seconds(600));
    assert!(world.sighting().is_none());
}

#[test]
fn a_producer_that_crashes_between_transactions_is_not_suspected() {
    let (world, links) = writing("apache-kafka-java");
    world.commit(&links[0], "id", 0);
    links.iter().for_each(|link| world.crash(link));
    assert!(world.sighting().is_none());
}

#[test]
fn a_write_that_timed_out_opens_a_transaction_at_the_epoch_that_end_txn_gave() {
    let (world, links) = writing("apache-kafka-java");
    let next = RequestOutcome::Accepted(Producer::new(7, 1));
    world.work(&links[0], "id", 0, COMMIT, next);
    world.work(
        &links[1],
        "id",
        1,
        TxnOperation::Write,
        RequestOutcome::Failed,
    );
    links.iter().for_each(|link| world.crash(link));
    assert_eq!(world.sighting().unwrap().unwrap().producer, producer(1));
}

#[test]
fn a_close_that_was_not_plainly_the_clients_is_no_evidence() {
    for (how, doubt) in [
        (Close::ByBroker, Doubt::NotClosedByClient),
        (Close::ByProxy, Doubt::NotClosedByClient),
        (Close::AfterWait, Doubt::RequestWaited),
    ] {
        let (world, links) = writing("apache-kafka-java");
        links[0].close(how, world.now());
        world.crash(&links[1]);
        assert_eq!(world.doubt(), doubt);
        world.wait(seconds(60));
        assert!(world.sighting().is_none(), "it is reported once");
    }
}

#[test]
fn a_brokers_close_is_forgotten_once_the_producer_has_worked_again() {
    let (world, links) = writing("apache-kafka-java");
    links[0].close(Close::ByBroker, world.now());
    world.wait(seconds(1));
    world.write(&links[1], "id", 0);
    world.crash(&links[1]);
    assert!(world.sighting().unwrap().is_ok());
}

#[test]
fn a_close_after_a_long_wait_or_a_stall_may_be_the_client_giving_up() {
    let world = World::new(ABORTS);
    let close = |waited, unanswered| world.ledger.client_close(waited, unanswered, world.now());
    assert_eq!(close(seconds(1), true), Close::ByClient);
    assert_eq!(close(seconds(1) + TICK, false), Close::AfterWait);
    world.skip(seconds(30));
    assert_eq!(close(Duration::ZERO, true), Close::AfterWait);
    world.wait(TICK);
    assert_eq!(close(Duration::ZERO, true), Close::AfterWait);
    assert_eq!(close(Duration::ZERO, false), Close::ByClient);
    world.wait(seconds(1));
    assert_eq!(close(Duration::ZERO, true), Close::ByClient);
}

#[test]
fn a_proxy_that_has_just_started_has_not_stalled() {
    let ledger = Ledger::new(compile(ABORTS), Room::of(10));
    ledger.sweep(Moment::LAUNCH + TICK);

    let close = ledger.client_close(Duration::ZERO, true, Moment::LAUNCH + TICK * 2);

    assert_eq!(close, Close::ByClient);
}

#[test]
fn a_close_at_the_librarys_idle_limit_is_no_evidence() {
    for (software, idle, may_be_reaping) in [
        ("kgo", 10, false),
        ("kgo", 30, true),
        ("renamed", 30, true),
        ("", 30, true),
        ("confluent-kafka-python", 200, false),
        ("librdkafka", 230, true),
        ("apache-kafka-java", 500, false),
        ("apache-kafka-java", 540, true),
    ] {
        let (world, links) = writing(software);
        world.wait(seconds(idle));
        links.iter().for_each(|link| world.crash(link));
        let doubt = may_be_reaping.then_some(Doubt::MayBeIdleReaping);
        assert_eq!(world.sighting().unwrap().err(), doubt, "{software} {idle}");
    }
}

#[test]
fn a_library_that_names_itself_only_once_keeps_its_idle_limit() {
    for (software, spared) in [("kgo", true), ("apache-kafka-java", false)] {
        let (world, links) = writing(software);
        world.commit(&links[0], "id", 0);
        links.iter().for_each(|link| world.crash(link));
        world.wait(seconds(60));
        let identity = links[0].identity().clone();
        let unnamed = world.ledger.caller(&Arc::default(), identity, world.now());
        world.write(&unnamed, "id", 0);
        world.wait(seconds(30));
        world.crash(&unnamed);
        assert_eq!(world.sighting().unwrap().is_err(), spared, "{software}");
    }
}

#[test]
fn a_lookup_noted_just_before_the_close_counts_if_its_connection_stays() {
    for stays in [true, false] {
        let (world, links) = writing("apache-kafka-java");
        let other = world.connect(1);
        world.wait(seconds(5));
        if stays { &other } else { &links[0] }.looked_up(world.now());
        world.wait(TICK);
        links.iter().for_each(|link| world.crash(link));
        let doubt = stays.then_some(Doubt::LookAlike);
        assert_eq!(world.sighting().unwrap().err(), doubt);
    }
}

#[test]
fn the_clock_restarts_when_the_proxy_turns_a_connection_away() {
    let (world, suspect) = crashed();
    world.wait(seconds(3));
    world.ledger.turned_away(world.now());
    assert_eq!(world.confirm(&suspect), Err(Obstacle::EvidenceGone));
}

#[test]
fn the_clock_restarts_when_one_thread_has_not_relayed_though_sweeps_went_on() {
    let (world, suspect) = crashed();
    world.ledger.relayed_until(world.now());
    world.wait(seconds(3));
    world.ledger.relayed_until(world.now());
    assert_eq!(world.confirm(&suspect), Err(Obstacle::EvidenceGone));
}

#[test]
fn a_source_that_is_turned_away_puts_off_no_abort_but_its_own() {
    let (world, suspect) = crashed();
    world.wait(seconds(3));
    for (host, expected) in [(2, Ok(())), (1, Err(Obstacle::EvidenceGone))] {
        (world.ledger).turned_away_from([10, 0, 0, host].into(), world.now());
        assert_eq!(
            world.ledger.evidence_stands(&suspect, world.now()),
            expected
        );
    }
}

#[test]
fn a_producer_whose_identity_found_no_room_is_not_taken_for_crashed() {
    let world = World::with_room(ABORTS, Room::of(1));
    let (_first, second) = (world.connect(1), world.connect(2));
    world.init(&second, "id", 0);
    world.write(&second, "id", 0);
    world.crash(&second);
    assert_eq!(world.doubt(), Doubt::StartNotSeen);
}

#[test]
fn a_producer_that_started_before_the_proxy_is_not_taken_for_crashed() {
    let world = World::new(ABORTS);
    let leader = world.connect(1);
    world.write(&leader, "id", 0);
    world.crash(&leader);
    assert_eq!(world.doubt(), Doubt::StartNotSeen);
}

#[test]
fn once_it_has_been_seen_to_end_a_transaction_it_is() {
    let world = World::new(ABORTS);
    let links = [(); 2].map(|()| world.connect(1));
    world.commit(&links[0], "id", 0);
    world.write(&links[1], "id", 0);
    world.wait(TICK);
    links.iter().for_each(|link| world.crash(link));
    assert!(world.sighting().unwrap().is_ok());
}

#[test]
fn one_lookup_after_the_close_puts_the_abort_off_for_as_long_as_its_sender_stays() {
    let (world, suspect) = crashed();
    let returned = world.connect(1);
    world.wait(seconds(3));
    assert_eq!(world.confirm(&suspect), Err(Obstacle::EvidenceGone));
    world
        .ledger
        .resolve(&suspect, Resolution::Dropped, world.now());
    assert_eq!(world.doubt(), Doubt::LookAlike);
    world.wait(seconds(300));
    world.crash(&returned);
    let left_at = world.now();
    assert_eq!(
        world.sighting().unwrap().unwrap().due(),
        left_at + seconds(3)
    );
}

#[test]
fn clients_with_another_source_or_client_id_put_nothing_off() {
    let (world, suspect) = crashed();
    world.connect(2);
    world.connect_as(1, "other", "apache-kafka-java");
    world.wait(seconds(3));
    assert_eq!(world.confirm(&suspect), Ok(()));
}

#[test]
fn the_clock_restarts_after_the_proxy_itself_stalls() {
    let (world, suspect) = crashed();
    world.skip(seconds(10));
    assert_eq!(world.confirm(&suspect), Err(Obstacle::EvidenceGone));
    world.wait(TICK);
    assert_eq!(world.confirm(&suspect), Err(Obstacle::EvidenceGone));
    world
        .ledger
        .resolve(&suspect, Resolution::Dropped, world.now());
    let due = world.now() + seconds(3);
    assert_eq!(world.sighting().unwrap().unwrap().due(), due);
}

#[test]
fn a_request_in_flight_or_an_end_in_between_stops_the_abort() {
    let (world, suspect) = crashed();
    let (ledger, stranger) = (&world.ledger, world.connect(2));
    world.wait(seconds(3));

    let (application, _) = world.ask(&stranger, fresh(Some("id")));
    assert_eq!(
        ledger.begin_abort(&suspect, world.now()),
        Err(Obstacle::EvidenceGone)
    );
    ledger.conclude(application, RequestOutcome::Refused, world.now());
    assert_eq!(world.confirm(&suspect), Ok(()), "a refusal changes nothing");

    let end = ledger.begin_work(&stranger, "id".into(), producer(0), COMMIT, world.now());
    assert_eq!(world.confirm(&suspect), Err(Obstacle::EvidenceGone));
    world.crash(&stranger);
    ledger.finish_work(end, RequestOutcome::Unanswered, Duration::ZERO, world.now());
    assert_eq!(world.confirm(&suspect), Err(Obstacle::EvidenceGone));
}

#[test]
fn both_descriptions_must_show_the_same_ordinary_transaction() {
    let changes: [(fn(&mut Description), _); 5] = [
        (|it| it.state = "PrepareCommit".into(), Obstacle::NotOngoing),
        (|it| it.producer = Producer::new(7, 1), Obstacle::NotOngoing),
        (|it| it.producer = Producer::new(8, 0), Obstacle::NotOngoing),
        (|it| it.start_time_ms += 1, Obstacle::AnotherTransaction),
        (|it| it.timeout_ms = i32::MAX, Obstacle::TwoPhase),
    ];
    for (change, obstacle) in changes {
        let (same, mut changed) = (ongoing(), ongoing());
        change(&mut changed);
        assert_eq!(same.confirm(&same, producer(0)), Ok(()));
        assert_eq!(same.confirm(&changed, producer(0)), Err(obstacle.clone()));
        assert_eq!(changed.confirm(&same, producer(0)), Err(obstacle));
    }
}

#[test]
fn every_start_waits_while_an_abort_is_under_way() {
    let (world, suspect) = crashed();
    world.ledger.begin_abort(&suspect, world.now()).unwrap();
    for kind in [StartKind::Fresh, StartKind::Recovery] {
        let start = Start {
            kind,
            ..fresh(Some("id"))
        };
        let (_, verdict) = world.ask(&world.connect(2), start);
        assert!(matches!(
            verdict,
            Verdict::Hold {
                reason: Reason::Aborting,
                ..
            }
        ));
    }
    world.ledger.end_abort(&suspect, None);
    assert!(!world.is_kept_out(2, "id"));
}

#[test]
fn a_verdict_on_one_transaction_does_not_touch_the_next_on_the_same_epoch() {
    let (world, suspect) = crashed();
    let woken = world.connect(1);
    world.commit(&woken, "id", 0);
    world.write(&woken, "id", 0);
    world
        .ledger
        .resolve(&suspect, Resolution::Ended, world.now());
    assert_eq!(world.ledger.census().open_transactions, 1);
}

#[test]
fn an_abort_that_failed_is_tried_again_after_a_pause_that_doubles() {
    let (world, mut suspect) = crashed();
    world.wait(seconds(3));
    for pause in [1, 2, 4, 8, 16, 30, 30] {
        (world.ledger).resolve(&suspect, Resolution::Retry, world.now());
        world.wait(seconds(pause) - TICK * 2);
        assert!(world.sighting().is_none());
        suspect = world.sighting().unwrap().unwrap();
        world.wait(seconds(1));
    }
    assert_eq!(world.confirm(&suspect), Ok(()));
}

#[test]
fn a_transaction_that_was_left_is_never_tried_again() {
    let (world, suspect) = crashed();
    world
        .ledger
        .resolve(&suspect, Resolution::Left, world.now());
    world.wait(seconds(60));
    assert!(world.sighting().is_none());
}
