//! Finding the cluster, and following its brokers.

use std::net::{TcpListener, TcpStream};

use testbed::requests::{error, metadata, open, start};
use testbed::{Api, Client, Launch, Library, Proxy, Raw, free_ports, wait_until};

use crate::fixture::{Fixture, binary, clusters};

fn ports_in_metadata(proxy: &Proxy) -> Vec<u16> {
    let response = Raw::connect(&proxy.bootstrap()).call(Api::Metadata, 13, &metadata());
    let brokers = response["brokers"].as_array().unwrap().iter();
    let mut ports: Vec<_> = brokers
        .map(|it| it["port"].as_u64().unwrap() as u16)
        .collect();
    ports.sort();
    ports
}

#[test]
fn the_proxy_waits_for_the_cluster_and_follows_its_brokers() {
    let planned = clusters::plan(1, 2);
    let policy = "[[rule]]\nname = 'r'\nmatch.client_id = 'raw'\nabort_disconnected_after = '1s'";
    let proxy = Launch::new(binary(), &planned.bootstrap())
        .policy(policy)
        .spawn();
    let why = proxy.event("cluster_unreachable")["why"].to_string();
    assert!(
        why.contains(&planned.bootstrap()) && why.contains("refused"),
        "{why}"
    );
    assert_eq!(proxy.get("/healthz").unwrap().0, 200);
    assert_eq!(proxy.get("/readyz").unwrap().0, 503);
    assert!(TcpStream::connect(proxy.bootstrap()).is_err());

    let mut cluster = planned.start();
    let proxy = proxy.ready();
    cluster.create_topic("t", 1);
    let mut client = Client::start(Library::Librdkafka, &proxy.bootstrap());
    client.init("first", &[]).unwrap();
    client.transact("t", "served").unwrap();
    client.kill();

    // A broker joins, and gets its port though no client asks.
    cluster.add_broker(1);
    wait_until("node 1's port", || {
        TcpStream::connect(proxy.address(1)).is_ok()
    });
    assert_eq!(
        error(&Raw::connect(&proxy.address(1)).call(Api::Metadata, 13, &metadata())),
        0
    );

    // Another joins whose port is taken: clients are sent neither there nor round the proxy.
    let squatter = TcpListener::bind(proxy.address(2)).unwrap();
    cluster.add_broker(2);
    assert!(
        proxy.event("node_unserved")["why"]
            .to_string()
            .contains("in use")
    );
    assert_eq!(ports_in_metadata(&proxy), [0, proxy.port(0), proxy.port(1)]);
    let is_in_status = || proxy.api("status").to_string().contains("for node 2");
    assert!(is_in_status());
    drop(squatter);
    wait_until("the port", || !is_in_status());
    assert_eq!(
        ports_in_metadata(&proxy),
        [0, 1, 2].map(|node| proxy.port(node))
    );

    // A dead broker costs its own port's clients their connection, and bootstrapping ones nothing.
    cluster.kill(2);
    for _ in 0..6 {
        assert!(ports_in_metadata(&proxy).contains(&proxy.port(0)));
    }
    let mut raw = Raw::connect(&proxy.address(2));
    raw.send(Api::Metadata, 13, &metadata());
    assert!(raw.is_closed_next());
    assert_eq!(
        proxy.event("broker_unreachable")["broker"],
        cluster.address(2)
    );
    assert_eq!(proxy.events("broker_unreachable").len(), 1);

    // When the broker closes a producer's connections, that is no crash of the producer.
    let mut raw = Raw::connect(&proxy.address(0));
    let producer = start(&mut raw, "second");
    open(&mut raw, "second", producer, "t");
    drop(cluster);
    assert!(raw.is_closed_next());
    assert_eq!(proxy.event("spared")["reason"], "not_closed_by_client");
    wait_until("readiness to end", || {
        proxy.get("/readyz").unwrap().0 == 503
    });
}

#[test]
fn upstream_addresses_that_are_dead_or_no_broker_are_passed_over() {
    let fixture = Fixture::new("");
    let (controller, broker) = (
        fixture.cluster.controller_address(0),
        fixture.cluster.address(2),
    );
    let upstream = format!("127.0.0.1:{},{controller},{broker}", free_ports(1));
    let proxy = Launch::new(binary(), &upstream).ready();
    assert_eq!(
        ports_in_metadata(&proxy),
        [0, 1, 2].map(|node| proxy.port(node))
    );
}

#[test]
fn at_start_a_node_with_no_port_is_fatal_and_named() {
    let fixture = Fixture::new("");
    let flags = ["--first-node-id", "1"];
    let mut proxy = fixture.launch().flags(&flags).spawn();
    wait_until("the proxy to give up", || proxy.has_ended());
    assert!(
        proxy.log().contains("error: node 0 has no port"),
        "{}",
        proxy.log()
    );
}
