//! The state topic's traffic follows starts and suspicions, and not commits or heartbeats.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::policy::Trigger;

use crate::client::{Process, Role};
use crate::library::Library;
use crate::schedule::{finish, start_proxies};
use crate::time::ms;
use crate::topic::Topic;
use crate::world::{Trace, World};

/// By then the producer has all its connections, and has shown its heartbeat.
const SETTLED: Duration = ms(20_000);
const LENGTH: Duration = ms(60_000);

/// A world with no faults, in which a producer commits a few times a second and pushes telemetry.
fn calm(seed: u64, library: Library) -> World {
    let mut world = World::new(seed, None, Trace::Nothing);
    (world.long_pause_percent, world.network_faults_per_mille) = (0, 0);
    (world.lost_push_percent, world.moved_push_percent) = (0, 0);
    (world.usual_library, world.application_has_telemetry) = (library, true);
    world.topic = Topic::default();
    world
}

/// How many bytes the group appends once it has settled.
fn traffic(world: World, has_producer: bool) -> usize {
    let (world, before) = (Rc::new(world), Rc::new(Cell::new(0)));
    start_proxies(&world);
    if has_producer {
        let producer = Process::new(&world, Role::Producer, "app", false);
        world.time.spawn(producer.run_producer());
    }
    let (own_world, own_before) = (Rc::clone(&world), Rc::clone(&before));
    let measure = async move { own_before.set(own_world.topic.size()) };
    world.time.spawn_at(Moment::START + SETTLED, measure);
    finish(&world, LENGTH).unwrap();
    assert!(!has_producer || world.broker.borrow().commits() > 30);
    world.topic.size() - before.get()
}

fn a_busy_producer_adds_nothing_to_the_topics_traffic(library: Library) {
    let watches_heartbeats = |seed: &u64| {
        let world = calm(*seed, library);
        world.has_group() && world.rule.get().enforced(Trigger::Silent).is_some()
    };
    for seed in (0..).filter(watches_heartbeats).take(20) {
        let [idle, busy] = [false, true].map(|is_busy| traffic(calm(seed, library), is_busy));
        assert!(
            busy * 100 < idle * 105,
            "{busy} bytes against {idle}, at seed {seed}"
        );
    }
}
testbed::cases!(a_busy_producer_adds_nothing_to_the_topics_traffic:
    java(crate::library::Library::Java),
    librdkafka(crate::library::Library::Librdkafka),
    franz_go(crate::library::Library::FranzGo)
);
