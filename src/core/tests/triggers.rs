use super::*;
use crate::hygiene::straggler::Resolution;
use crate::policy::Trigger;

pub(super) fn rule(keys: &str) -> String {
    format!("[[rule]]\nname = 'r'\nmatch.transactional_id = 'id'\n{keys}\n")
}

/// A Java producer that has just opened a transaction, on the one connection that it has left.
pub(super) fn opened(keys: &str) -> (World, Caller, Writer) {
    let world = World::new(&rule(keys));
    world.crash(&world.bootstrap("app"));
    let producer = world.connect(1);
    world.init(&producer, "id", 0);
    let writer = world.write(&producer, "id", 0).unwrap();
    (world, producer, writer)
}

impl World {
    /// Lets up to `limit` pass, and gives the first suspect whose evidence stands at its time.
    pub(super) fn abort_within(&self, limit: Duration) -> Option<Suspect> {
        let end = self.now() + limit;
        while self.now() < end {
            self.wait(TICK);
            let mut sightings = self.sightings.borrow_mut();
            let Some(at) = sightings
                .iter()
                .position(|it| matches!(it, Sighting::Suspect(_)))
            else {
                continue;
            };
            let Sighting::Suspect(suspect) = sightings.remove(at) else {
                continue;
            };
            if self.ledger.evidence_stands(&suspect, self.now()).is_err() {
                self.ledger
                    .resolve(&suspect, Resolution::Dropped, self.now());
            } else if self.now() < suspect.due() {
                sightings.push(Sighting::Suspect(suspect));
            } else {
                return Some(suspect);
            }
        }
        None
    }

    /// The next abort is for `trigger`, and comes this long from now.
    #[track_caller]
    pub(super) fn assert_aborted_in(&self, wait: Duration, trigger: Trigger) -> Suspect {
        let began = self.now();
        let suspect = self.abort_within(seconds(3_600)).expect("no abort");
        assert_eq!(
            (self.now().since(began), suspect.terms.trigger),
            (wait, trigger)
        );
        suspect
    }

    /// It is not aborted within an hour. Gives what was reported.
    #[track_caller]
    pub(super) fn assert_spared(&self) -> Vec<Doubt> {
        let aborted = self.abort_within(seconds(3_600));
        assert!(aborted.is_none(), "{aborted:?}");
        let doubt = |sighting| match sighting {
            Sighting::Spared(_, doubt) => doubt,
            other => panic!("{other:?}"),
        };
        self.sightings.take().into_iter().map(doubt).collect()
    }

    /// A further Produce, which the broker answers after `wait`.
    pub(super) fn produce(
        &self,
        on: &Caller,
        writer: &Writer,
        wait: Duration,
        answer: (RequestOutcome, Duration),
    ) {
        let write = writer.write(b"id", producer(0), self.now()).unwrap();
        on.link.traffic(true, self.now());
        assert!(self.abort_within(wait).is_none());
        write.end(answer.0, answer.1, self.now());
        on.link.traffic(false, self.now());
    }
}

pub(super) const WRITTEN: (RequestOutcome, Duration) =
    (RequestOutcome::Accepted(None), Duration::ZERO);

#[test]
fn each_write_restarts_the_clock_for_no_writes_and_lookups_do_not() {
    let (world, producer, writer) = opened("abort_no_writes_after = '10s'");
    for _ in 0..10 {
        assert!(world.abort_within(seconds(9)).is_none());
        world.produce(&producer, &writer, TICK, WRITTEN);
    }
    world.wait(seconds(4));
    world.beat(&producer);
    world.assert_aborted_in(seconds(6), Trigger::NoWrites);
}

#[test]
fn a_busy_transaction_is_aborted_for_being_open_with_a_write_in_flight() {
    let (world, producer, writer) = opened("abort_open_after = '10s'");
    for _ in 0..19 {
        world.produce(&producer, &writer, TICK * 5, WRITTEN);
        world.write(&producer, "id", 0);
    }
    let ledger = &world.ledger;
    producer.link.traffic(true, world.now());
    ledger.begin_work(
        &producer,
        "id".into(),
        super::producer(0),
        TxnOperation::Write,
        world.now(),
    );
    world.assert_aborted_in(TICK * 5, Trigger::Open);
}

#[test]
fn a_commit_in_flight_stops_it_and_one_of_unknown_outcome_restarts_its_clock() {
    let (world, producer, _) = opened("abort_open_after = '10s'");
    world.wait(seconds(10) - TICK);
    let ledger = &world.ledger;
    let end = ledger.begin_work(
        &producer,
        "id".into(),
        super::producer(0),
        COMMIT,
        world.now(),
    );
    assert!(world.abort_within(TICK * 5).is_none());
    ledger.finish_work(end, RequestOutcome::Busy, Duration::ZERO, world.now());
    world.assert_aborted_in(seconds(10), Trigger::Open);
}

#[test]
fn the_next_transaction_on_the_same_epoch_has_clocks_of_its_own() {
    let (world, producer, _) = opened("abort_open_after = '10s'");
    world.wait(seconds(10) - TICK);
    world.commit(&producer, "id", 0);
    world.write(&producer, "id", 0);
    world.assert_aborted_in(seconds(10), Trigger::Open);
}

#[test]
fn the_trigger_that_is_due_first_fires() {
    let keys =
        "abort_disconnected_after = '1h'\nabort_no_writes_after = '20s'\nabort_open_after = '1m'";
    let (world, producer, _) = opened(keys);
    world.wait(TICK);
    world.crash(&producer);
    world.assert_aborted_in(seconds(20) - TICK, Trigger::NoWrites);
}

#[test]
fn a_stall_or_a_throttle_of_the_broker_restarts_each_clock() {
    for trigger in [Trigger::NoWrites, Trigger::Open] {
        for (wait, throttle) in [(seconds(60), Duration::ZERO), (TICK, seconds(60))] {
            let (world, producer, writer) = opened(&format!("{} = '10s'", trigger.key()));
            world.wait(seconds(5));
            world.produce(
                &producer,
                &writer,
                wait,
                (RequestOutcome::Accepted(None), throttle),
            );
            world.assert_aborted_in(throttle + seconds(10), trigger);
        }
    }
}

#[test]
fn so_does_a_stall_of_the_proxy_and_metadata_that_is_slow_or_lacks_a_leader() {
    let troubles: [fn(&World, &Caller); 3] = [
        |world, _| {
            world.skip(seconds(60));
            world.ledger.sweep(world.now());
        },
        |world, producer| {
            let errand = producer.errand(true, world.now());
            assert!(world.abort_within(seconds(60)).is_none());
            errand.end(RequestOutcome::Accepted(None), Duration::ZERO, world.now());
        },
        |world, producer| {
            let errand = producer.errand(true, world.now());
            errand.end(RequestOutcome::Failed, Duration::ZERO, world.now());
        },
    ];
    for trigger in [Trigger::NoWrites, Trigger::Open] {
        for trouble in troubles {
            let (world, producer, _) = opened(&format!("{} = '10s'", trigger.key()));
            world.wait(seconds(5));
            trouble(&world, &producer);
            world.assert_aborted_in(seconds(10), trigger);
        }
    }
}

#[test]
fn after_a_cut_or_a_failed_write_it_may_be_backing_off_until_it_has_written() {
    for cut in [true, false] {
        let (world, producer, writer) = opened("abort_no_writes_after = '10s'");
        world.wait(TICK);
        match cut {
            true => world.connect(1).close(Close::ByBroker, world.now()),
            false => world.produce(
                &producer,
                &writer,
                TICK,
                (RequestOutcome::Failed, Duration::ZERO),
            ),
        }
        assert_eq!(world.assert_spared(), [Doubt::BrokerTrouble]);
        world.produce(&producer, &writer, TICK, WRITTEN);
        world.assert_aborted_in(seconds(10), Trigger::NoWrites);
    }
}

#[test]
fn a_producer_that_stops_in_mid_request_is_not_waiting_for_the_broker() {
    let (world, producer, writer) = opened("abort_no_writes_after = '10s'");
    writer.write(b"id", super::producer(0), world.now());
    world.wait(seconds(5));
    producer.link.traffic(false, world.now());
    world.assert_aborted_in(seconds(10), Trigger::NoWrites);
}

#[test]
fn a_producer_from_before_the_proxy_is_timed_from_its_first_write() {
    let world = World::new(&rule("abort_open_after = '10s'"));
    world.ledger.learn_id(&"id".into(), world.now());
    assert_eq!(world.assert_spared(), []);
    world.write(&world.connect(1), "id", 0);
    world.assert_aborted_in(seconds(10), Trigger::Open);
}

#[test]
fn a_transaction_that_no_rule_aborts_is_reported_once_its_producer_has_gone() {
    let flink = "[[rule]]\nname = 'f'\nmatch.client_id = 'app'\npreset = 'flink'";
    for (keys, doubt) in [
        (String::new(), Doubt::NoRule),
        ("preset = 'flink'".to_owned(), Doubt::CommitsLate),
        (
            format!("abort_open_after = '1s'\n{flink}"),
            Doubt::CommitsLate,
        ),
    ] {
        let (world, producer, _) = opened(&keys);
        assert_eq!(world.assert_spared(), []);
        world.write(&producer, "id", 0);
        world.crash(&producer);
        assert_eq!(world.assert_spared(), [doubt]);
    }
}

#[test]
fn a_write_that_a_broker_holds_counts_after_its_connection_has_closed() {
    let (world, client, writer) = opened("abort_no_writes_after = '10s'");
    let write = writer.write(b"id", producer(0), world.now()).unwrap();
    client.link.traffic(true, world.now());
    world.crash(&client);
    assert!(world.abort_within(seconds(60)).is_none());
    write.end(WRITTEN.0, WRITTEN.1, world.now());
    world.assert_aborted_in(seconds(10), Trigger::NoWrites);
}

#[test]
fn nor_is_one_that_stops_in_its_first_write_on_a_connection() {
    for trigger in [Trigger::NoWrites, Trigger::Open] {
        for sent_whole in [false, true] {
            let (world, ..) = opened(&format!("{} = '10s'", trigger.key()));
            let (leader, now) = (world.connect(1), world.now());
            (world.ledger).begin_work(&leader, "id".into(), producer(0), TxnOperation::Write, now);
            leader.link.traffic(sent_whole, now);
            assert_eq!(world.abort_within(seconds(10)).is_none(), sent_whole);
        }
    }
}

#[test]
fn a_transaction_does_not_inherit_the_clock_of_one_that_never_was() {
    let ghosts: [fn(&World, &Caller); 2] = [
        |world, on| {
            world.commit(on, "id", 0);
            world.work(on, "id", 0, TxnOperation::Write, RequestOutcome::Busy);
        },
        |world, on| {
            let ledger = &world.ledger;
            let late = ledger.begin_work(
                on,
                "id".into(),
                producer(0),
                TxnOperation::Write,
                world.now(),
            );
            world.wait(TICK);
            world.commit(on, "id", 0);
            ledger.finish_work(late, WRITTEN.0, WRITTEN.1, world.now());
        },
    ];
    for ghost in ghosts {
        let (world, producer, _) = opened("abort_open_after = '10s'");
        ghost(&world, &producer);
        world.wait(seconds(8));
        world.write(&producer, "id", 0);
        world.assert_aborted_in(seconds(10), Trigger::Open);
    }
}

#[test]
fn a_missing_topic_stops_no_clock_and_a_lasting_lack_of_a_leader_is_reported() {
    for trigger in [Trigger::NoWrites, Trigger::Open] {
        for (answer, aborted) in [
            (RequestOutcome::Refused, true),
            (RequestOutcome::Failed, false),
        ] {
            let (world, producer, _) = opened(&format!("{} = '10s'", trigger.key()));
            let abort = (0..9).find_map(|_| {
                let errand = producer.errand(true, world.now());
                errand.end(answer, Duration::ZERO, world.now());
                world.abort_within(seconds(3))
            });
            let sightings = world.sightings.take();
            let reported = matches!(sightings[..], [Sighting::Spared(_, Doubt::ClockRestarted)]);
            assert_eq!((abort.is_some(), reported), (aborted, !aborted));
        }
    }
}
