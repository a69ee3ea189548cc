//! TCP keepalive, under real packet loss. sarama has no heartbeat, so the probes are all the evidence.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use testbed::{Library, Network};

use super::scenario::Scenario;
use super::site::{Site, short_thresholds, text};
use crate::fixture::{clusters, schedule};

const THRESHOLD: Duration = Duration::from_secs(6);

#[test]
fn a_lost_host_is_aborted_but_a_short_loss_and_a_freeze_are_not() {
    schedule::run_timed();
    Network::isolate(|network| {
        let cluster = clusters::plan(1, 2).start();
        let policy = short_thresholds(THRESHOLD);
        let site = Site::in_network(network, cluster, |launch| launch.policy(&policy));
        let in_transaction = || {
            let (host, mut scenario) = (network.add_host(), Scenario::new(&site));
            let mut producer = host.run(|| scenario.producer(Library::Sarama, &[]));
            scenario.open_transaction(&mut producer);
            (host, scenario, producer)
        };

        // A frozen process's kernel answers the probes. This one stays frozen until the end.
        let (_host, mut frozen, mut frozen_producer) = in_transaction();
        frozen_producer.signal("STOP");

        let (host, mut interrupted, mut interrupted_producer) = in_transaction();
        host.lose();
        sleep(THRESHOLD / 3);
        host.restore();

        let (host_for_good, mut lost, mut lost_producer) = in_transaction();
        // The probes must stay on through a pause that is longer than the threshold.
        sleep(THRESHOLD * 2);
        let struck = SystemTime::now();
        host_for_good.lose();

        let (abort, waited) = lost.assert_freed("silent", THRESHOLD, struck);
        println!("the consumer moved after {waited:?}");
        assert!(text(&abort["why"]).contains("keepalive"), "{abort}");
        host_for_good.restore();
        lost.assert_fenced(&mut lost_producer);
        interrupted.assert_commits(&mut interrupted_producer);
        frozen_producer.signal("CONT");
        frozen.assert_commits(&mut frozen_producer);
        assert_eq!(frozen.reasons("spared"), ["no_heartbeat"]);
    });
}
