//! Two proxies that share no state topic, so that each sees only some of a producer's connections.

use std::thread::sleep;
use std::time::Duration;

use testbed::requests::{end, open, produce_in, start, succeed};
use testbed::{Api, Balancer, Client, Library, Proxy, Raw, wait_until};

use crate::fixture::{Fixture, rule};

fn reasons(proxies: &[Proxy], event: &str) -> Vec<serde_json::Value> {
    let lines = proxies.iter().flat_map(|proxy| proxy.events(event));
    lines.map(|mut line| line["reason"].take()).collect()
}

#[test]
fn a_producer_that_writes_through_the_other_is_not_aborted_until_it_stops() {
    let fixture = Fixture::new("");
    let policy = rule("abort_no_writes_after = '2s'").replace("NAME", &fixture.name);
    let launches = [(); 2].map(|()| fixture.launch().policy(&policy).config(Balancer::CONFIG));
    let (mut balancer, launches) = Balancer::before(launches.into());
    let proxies: Vec<_> = launches.into_iter().map(|launch| launch.ready()).collect();
    balancer.await_healthy(2);
    // librdkafka has two connections to a broker that both leads and coordinates, and the balancer parts them.
    let mut ids = (0..).map(|n| format!("{}-{n}", fixture.name));
    let id = ids
        .find(|id| fixture.cluster.coordinator_of(id) == 0)
        .unwrap();
    let mut producer = Client::start(Library::Librdkafka, &balancer.bootstrap());
    producer.init(&id, &[]).unwrap();
    producer.begin().unwrap();

    wait_until("a proxy to find out", || {
        producer.send(&fixture.name, 0, "busy").unwrap();
        reasons(&proxies, "spared").contains(&"writes_elsewhere".into())
    });

    assert_eq!(fixture.state(&id), "Ongoing");
    wait_until("the abort", || fixture.state(&id) == "CompleteAbort");
}

#[test]
fn short_transactions_that_end_through_the_other_are_not_one_long_one() {
    let fixture = Fixture::new(&rule("abort_open_after = '2s'"));
    let (id, other) = (&fixture.name, fixture.launch().ready());
    let mut coordinator = Raw::connect(&other.address(fixture.cluster.coordinator_of(id)));
    let (producer, mut leader) = (start(&mut coordinator, id), fixture.raw(0));

    for sequence in 0..6 {
        open(&mut coordinator, id, producer, id);
        let write = produce_in(&fixture.cluster, id, producer, id, sequence);
        succeed(&mut leader, Api::Produce, 9, &write);
        sleep(Duration::from_millis(1_300));
        succeed(&mut coordinator, Api::EndTxn, 3, &end(id, producer, true));
    }

    assert_eq!(reasons(&[fixture.proxy], "abort"), [""; 0]);
}

#[test]
fn a_producer_that_moves_to_the_other_in_mid_transaction_is_not_aborted() {
    let fixture = Fixture::new(&rule("abort_no_writes_after = '2s'"));
    let (id, other) = (&fixture.name, fixture.launch().ready());
    let (coordinator, producer) = fixture.open_transaction(id);
    let mut sequences = 0..;
    let mut write_through = |leader: &mut Raw| {
        let write = produce_in(
            &fixture.cluster,
            id,
            producer,
            id,
            sequences.next().unwrap(),
        );
        succeed(leader, Api::Produce, 9, &write);
    };
    write_through(&mut fixture.raw(0));

    drop(coordinator);

    let mut leader = Raw::connect(&other.address(0));
    wait_until("the first proxy to find out", || {
        write_through(&mut leader);
        !fixture.proxy.events("spared").is_empty()
    });
    assert_eq!(fixture.proxy.event("spared")["reason"], "writes_elsewhere");
    assert_eq!(fixture.state(id), "Ongoing");
}
