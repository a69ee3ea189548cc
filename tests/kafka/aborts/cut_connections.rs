//! Producers whose connections are cut on the way to the proxy, which looks to it like a crash.

use std::thread::sleep;
use std::time::Duration;

use testbed::{Client, Library, LossyNetwork, wait_until};

use crate::fixture::Fixture;

fn a_living_producer_whose_connections_are_all_cut_comes_back_and_is_left_alone(library: Library) {
    let fixture = Fixture::new("");
    let policy = "
        [[rule]]
        name = 'aborts'
        match.transactional_id = 'test*'
        abort_disconnected_after = '3s'";
    let proxy = fixture
        .launch()
        .policy(policy)
        .flags(&["--advertise", LossyNetwork::HOST])
        .ready();
    let network = LossyNetwork::before(
        (0..3)
            .map(|node| proxy.address(node))
            .chain([proxy.bootstrap()]),
    );
    let mut producer = Client::start(library, &LossyNetwork::way_to(&proxy.bootstrap()));
    producer.init(&fixture.name, &[]).unwrap();
    producer.begin().unwrap();
    producer.send(&fixture.name, 0, "before the cut").unwrap();

    network.reset(LossyNetwork::EVERYONE);
    wait_until("the closes to be seen", || {
        proxy.metric("fencepost_connections", "") == 0.0
    });
    network.mend(LossyNetwork::EVERYONE);
    sleep(Duration::from_secs(8));

    assert_eq!(proxy.event("spared")["reason"], "look_alike");
    producer.send(&fixture.name, 0, "after it").unwrap();
    producer.commit().unwrap();
    assert!(proxy.events("abort").is_empty());
}
with_each_client!(a_living_producer_whose_connections_are_all_cut_comes_back_and_is_left_alone);
