use super::triggers::{WRITTEN, opened, rule};
use super::*;
use crate::hygiene::holder::MAX_LINKS;
use crate::policy::Trigger;

const SILENT: &str = "abort_silent_after = '10s'";
const PERIOD: Duration = Duration::from_secs(3);

impl World {
    pub(super) fn beat(&self, on: &Caller) {
        let errand = on.errand(true, self.now());
        on.link.traffic(false, self.now());
        errand.end(RequestOutcome::Accepted(None), Duration::ZERO, self.now());
    }

    /// Ends with a beat. Nothing is aborted meanwhile.
    fn beat_for(&self, on: &Caller, duration: Duration) {
        self.beat(on);
        for _ in 0..duration.as_secs() / PERIOD.as_secs() {
            assert!(self.abort_within(PERIOD).is_none());
            self.beat(on);
        }
    }

    pub(super) fn bootstrap(&self, client_id: &str) -> Caller {
        let mut identity = self.connect_as(2, client_id, "").identity().clone();
        identity.source = [10, 0, 0, 1].into();
        self.ledger.caller(&Link::new(true), identity, self.now())
    }
}

#[test]
fn a_healthy_pause_goes_on_and_a_frozen_producer_is_aborted_at_the_threshold() {
    for on_its_own_connection in [true, false] {
        let (world, producer, _) = opened(SILENT);
        let other = world.connect(1);
        world.beat_for(
            if on_its_own_connection {
                &producer
            } else {
                &other
            },
            seconds(600),
        );
        world.assert_aborted_in(seconds(10), Trigger::Silent);
    }
}

#[test]
fn beats_must_last_twice_the_threshold_with_no_gap_as_long_as_it() {
    let (world, producer, _) = opened(SILENT);
    world.beat_for(&producer, seconds(18));
    world.wait(seconds(10));
    world.beat_for(&producer, seconds(18));
    assert_eq!(world.assert_spared(), [Doubt::NoHeartbeat]);
    world.beat_for(&producer, seconds(21));
    world.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn a_heartbeat_from_an_earlier_transaction_counts_and_a_predecessors_does_not() {
    for restarted in [false, true] {
        let (world, mut producer, _) = opened(SILENT);
        world.commit(&producer, "id", 0);
        world.beat_for(&producer, seconds(60));
        if restarted {
            world.crash(&producer);
            producer = world.connect(1);
            world.init(&producer, "id", 1);
        }
        world.write(&producer, "id", restarted.into());
        assert_eq!(world.abort_within(seconds(60)).is_none(), restarted);
    }
}

#[test]
fn a_crash_is_silence_too() {
    let (world, producer, _) = opened(SILENT);
    let other = world.connect(1);
    world.beat_for(&other, seconds(60));
    world.crash(&other);
    world.wait(TICK);
    world.crash(&producer);
    world.assert_aborted_in(seconds(10) - TICK, Trigger::Silent);
}

#[test]
fn a_neighbour_that_leaves_takes_its_heartbeat_along() {
    for reaped in [false, true] {
        let (world, producer, _) = opened(SILENT);
        let neighbour = world.connect(1);
        if reaped {
            world.crash(&producer);
        }
        world.beat_for(&neighbour, seconds(60));
        world.crash(&neighbour);
        assert_eq!(world.assert_spared(), [Doubt::NoHeartbeat]);
    }
}

#[test]
fn a_heartbeat_on_a_connection_past_the_limit_is_not_the_producers_own() {
    let (world, _producer, _) = opened(SILENT);
    let more = [(); MAX_LINKS].map(|()| world.connect(1));
    more.iter().for_each(|it| drop(world.write(it, "id", 0)));
    let last = more.last().unwrap();
    world.beat_for(last, seconds(60));
    world.crash(last);
    assert_eq!(world.assert_spared(), [Doubt::NoHeartbeat]);
}

#[test]
fn a_neighbour_that_freezes_causes_no_abort() {
    let neighbours: [fn(&World) -> Caller; 2] = [
        |world| {
            let consumer = world.connect(1);
            consumer.worked();
            consumer
        },
        |world| world.bootstrap("app"),
    ];
    for neighbour in neighbours {
        let (world, _producer, _) = opened(SILENT);
        world.beat_for(&neighbour(&world), seconds(60));
        assert_eq!(world.assert_spared(), [Doubt::SharedHeartbeat]);
    }
}

#[test]
fn a_neighbour_from_before_the_proxy_or_a_cut_causes_no_abort() {
    let arrivals: [fn(&World) -> Caller; 3] = [
        |world| {
            let (neighbour, _) = (world.connect(1), world.bootstrap("app"));
            world.init(&world.connect(1), "id", 0);
            neighbour
        },
        |world| {
            world.bootstrap("app").close(Close::ByBroker, world.now());
            world.wait(seconds(5));
            world.bootstrap("app");
            world.init(&world.connect(1), "id", 0);
            world.connect(1)
        },
        // The producer is the one from before.
        |world| world.bootstrap("app"),
    ];
    for arrive in arrivals {
        let world = World::new(&rule(SILENT));
        let neighbour = arrive(&world);
        world.write(&world.connect(1), "id", 0);
        world.beat_for(&neighbour, seconds(60));
        assert_eq!(world.assert_spared(), [Doubt::SharedHeartbeat]);
    }
}

#[test]
fn a_fenced_predecessor_with_the_same_default_client_id_causes_no_abort() {
    let world = World::new(&rule(SILENT));
    let [old, new] = [0, 1].map(|epoch| {
        let producer = world.connect_as(1, "producer-id", "apache-kafka-java");
        world.init(&producer, "id", epoch);
        producer
    });
    world.write(&new, "id", 1);
    world.beat_for(&old, seconds(60));
    assert_eq!(world.assert_spared(), [Doubt::SharedHeartbeat]);
}

#[test]
fn a_neighbour_only_puts_off_the_abort_of_a_producer_that_beats_on_its_own_connection() {
    let (world, producer, _) = opened(SILENT);
    let neighbour = world.connect(1);
    neighbour.worked();
    world.beat_for(&producer, seconds(60));
    world.beat_for(&neighbour, seconds(60));
    world.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn with_javas_default_client_id_a_second_bootstrap_connection_is_its_own() {
    let world = World::new(&rule(SILENT));
    let [first, _second] = [(); 2].map(|()| world.bootstrap("producer-id"));
    let producer = world.connect_as(1, "producer-id", "apache-kafka-java");
    world.init(&producer, "id", 0);
    world.write(&producer, "id", 0);
    world.beat_for(&first, seconds(60));
    world.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn metadata_that_only_comes_with_writes_is_a_heartbeat_only_from_a_library_with_a_timer() {
    for (software, idles, aborted) in [("", false, false), ("", true, true), ("kgo", false, true)] {
        let world = World::new(&rule(SILENT));
        let producer = world.connect_as(1, "app", software);
        world.init(&producer, "id", 0);
        let writer = world.write(&producer, "id", 0).unwrap();
        for round in 0..20 {
            world.wait(PERIOD);
            world.beat(&producer);
            if !(idles && round == 5) {
                world.produce(&producer, &writer, TICK, WRITTEN);
            }
        }
        assert_eq!(
            world.abort_within(seconds(60)).is_some(),
            aborted,
            "{software}"
        );
    }
}

#[test]
fn after_trouble_a_heartbeat_must_be_shown_again() {
    let troubles: [fn(&World, &Caller, &Writer); 3] = [
        |world, _, _| world.connect(1).close(Close::ByBroker, world.now()),
        |world, on, writer| {
            world.produce(on, writer, TICK, (RequestOutcome::Failed, Duration::ZERO))
        },
        |world, on, _| {
            let errand = on.errand(true, world.now());
            errand.end(RequestOutcome::Failed, Duration::ZERO, world.now());
        },
    ];
    for trouble in troubles {
        let (world, producer, writer) = opened(SILENT);
        world.beat_for(&producer, seconds(60));
        trouble(&world, &producer, &writer);
        world.beat_for(&producer, seconds(18));
        assert_eq!(world.assert_spared(), [Doubt::NoHeartbeat]);
    }
}

#[test]
fn a_lookup_that_waits_or_is_throttled_is_a_sign_of_life() {
    let (world, producer, _) = opened(SILENT);
    world.beat_for(&producer, seconds(60));
    let errand = world.connect(1).errand(false, world.now());
    assert!(world.abort_within(seconds(60)).is_none());
    errand.end(RequestOutcome::Failed, seconds(30), world.now());
    world.assert_aborted_in(seconds(40), Trigger::Silent);
}

#[test]
fn a_producer_that_works_on_without_its_heartbeat_has_none() {
    let (world, producer, writer) = opened(SILENT);
    world.beat_for(&producer, seconds(60));
    for _ in 0..4 {
        world.wait(PERIOD);
        world.produce(&producer, &writer, TICK, WRITTEN);
    }
    assert_eq!(world.assert_spared(), [Doubt::NoHeartbeat]);
}

#[test]
fn a_crash_in_the_middle_of_a_long_fetch_is_no_trouble_of_the_clusters() {
    let (world, producer, _) = opened(SILENT);
    let consumer = world.connect(1);
    consumer.worked();
    world.beat_for(&producer, seconds(60));
    consumer.close(Close::AfterWait, world.now());
    world.crash(&producer);
    world.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn a_heartbeat_must_be_shown_again_after_a_throttle() {
    let (world, producer, _) = opened(SILENT);
    world.beat_for(&producer, seconds(30));
    producer.throttled(world.now() + seconds(8));
    assert_eq!(world.assert_spared(), [Doubt::NoHeartbeat]);
    world.beat_for(&producer, seconds(21));
    world.assert_aborted_in(seconds(10), Trigger::Silent);
}

#[test]
fn a_java_neighbour_lends_no_timer_to_a_producer_that_asks_for_metadata_only_to_write() {
    let world = World::new(&rule(SILENT));
    world.crash(&world.connect(1));
    let producer = world.connect_as(1, "app", "");
    world.init(&producer, "id", 0);
    for _ in 0..10 {
        world.wait(PERIOD);
        world.beat(&producer);
        world.skip(TICK);
        world.write(&producer, "id", 0);
    }
    assert_eq!(world.assert_spared(), [Doubt::NoHeartbeat]);
}
