//! Where nodes are served: behind NAT, by a list, by name on one port, and over IPv6.

use std::net::TcpStream;

use serde_json::json;
use testbed::requests::{api_versions, error, metadata};
use testbed::{
    Access, Api, Client, Forwarder, Launch, Library, PATIENCE, Raw, free_ports, wait_until,
};

use crate::fixture::secured::{SECURED, launch, topic};
use crate::fixture::{binary, clusters, tunnel};

/// Commits a record to each broker, and reads them back.
pub fn use_both_brokers(client: &mut Client) {
    let name = topic();
    client.init(&name, &[]).unwrap();
    client.begin().unwrap();
    for partition in 0..2 {
        client.send(&name, partition, "value").unwrap();
    }
    client.commit().unwrap();
    client.subscribe(&name, &name);
    assert_eq!(client.poll_values(2, PATIENCE), ["value"; 2]);
}

/// Each node's id and address, in order.
fn advertised(raw: &mut Raw) -> Vec<String> {
    let response = raw.call(Api::Metadata, 12, &metadata());
    let brokers = response["brokers"].as_array().unwrap().iter();
    let brokers = brokers.map(|it| {
        let host = it["host"].as_str().unwrap();
        format!("{} {host}:{}", it["nodeId"], it["port"])
    });
    let mut brokers: Vec<_> = brokers.collect();
    brokers.sort();
    brokers
}

/// A broker refuses this greeting unless it is the node that is named.
fn leads_to(raw: &mut Raw, node: i64) -> bool {
    let cluster = raw.call(Api::Metadata, 12, &metadata())["clusterId"].take();
    let mut greeting = api_versions();
    (greeting["clusterId"], greeting["nodeId"]) = (cluster, json!(node));
    error(&raw.call(Api::ApiVersions, 5, &greeting)) == 0
}

fn behind_nat_clients_use_only_the_outer_ports(library: Library) {
    let outer = free_ports(3);
    let flags = ["--advertise", &format!("127.0.0.1:{outer}")];
    let proxy = launch("PLAINTEXT").flags(&flags).ready();
    let inner = [proxy.bootstrap(), proxy.address(0), proxy.address(1)];
    let nat = (outer..)
        .zip(inner)
        .map(|(port, to)| Forwarder::start(port, &to, b""));
    let nat: Vec<_> = nat.collect();
    let mut client = Client::start(library, &nat[0].address);

    use_both_brokers(&mut client);

    let peers = client.peers();
    assert!(peers.contains(&(outer + 1)) && peers.contains(&(outer + 2)));
    assert!(
        peers.iter().all(|port| (outer..outer + 3).contains(port)),
        "{peers:?}"
    );
}
cases!(behind_nat_clients_use_only_the_outer_ports:
    java(testbed::Library::Java), librdkafka(testbed::Library::Librdkafka));

#[test]
fn a_list_serves_sparse_ids_and_one_that_it_lacks_is_named() {
    let (mut cluster, first) = (clusters::plan(1, 2).start(), free_ports(2));
    let launch = |nodes: &str| {
        let config = format!("nodes = [{{ id = 0, port = {first} }}, {nodes}]");
        Launch::new(binary(), &cluster.bootstrap()).config(&config)
    };
    let whole = launch(&format!(
        "{{ id = 1001, port = {}, advertise = 'b:443' }}",
        first + 1
    ));
    let (running, starting) = (launch("").ready(), launch(""));
    let fix = "node 1001 has no port: add it to `nodes`";

    cluster.add_broker(1001);

    assert!(
        running.event("node_unserved")["why"]
            .to_string()
            .contains(fix)
    );
    let seen = advertised(&mut Raw::connect(&running.bootstrap()));
    assert_eq!(
        seen,
        [format!("0 127.0.0.1:{first}"), "1001 127.0.0.1:0".into()]
    );
    running.stop("KILL");
    let mut starting = starting.spawn();
    assert_eq!(starting.exit_code(), Some(1));
    assert!(starting.log().contains(fix), "{}", starting.log());

    let _proxy = whole.ready();
    let mut raw = Raw::connect(&format!("127.0.0.1:{}", first + 1));
    assert_eq!(advertised(&mut raw)[1], "1001 b:443");
    assert!(leads_to(&mut raw, 1001) && !leads_to(&mut raw, 0));
}

#[test]
fn with_a_name_for_each_node_one_port_serves_them_all() {
    let authority = &SECURED.authority;
    let launch = launch("PLAINTEXT").config(&format!("[tls]\n{}", authority.server().toml()));
    let port = launch.port;
    let proxy = launch
        .policy("")
        .flags(&["--advertise", "b-{node}.kafka.test"])
        .ready();
    let open = |name: &str| tunnel::open(&proxy.bootstrap(), name, &authority.root(), None);

    let seen = advertised(&mut open("127.0.0.1").unwrap().raw);
    assert_eq!(
        seen,
        [0, 1].map(|node| format!("{node} b-{node}.kafka.test:{port}"))
    );
    for node in [0, 0, 1, 1] {
        let mut raw = open(&format!("B-{node}.kafka.test")).unwrap().raw;
        assert!(leads_to(&mut raw, node));
        assert!(TcpStream::connect(proxy.address(node)).is_err());
    }

    let access = Access::default()
        .tls(authority)
        .java_options(&SECURED.java_options);
    let bootstrap = proxy.event("ready")["bootstrap"].take();
    let mut client = Client::start_with(Library::Java, bootstrap.as_str().unwrap(), &access);
    use_both_brokers(&mut client);
    assert!(client.peers().iter().all(|peer| *peer == port));
}

fn both_sides_may_be_ipv6(library: Library) {
    let launch = launch("SIX");
    let listen = format!("[::1]:{}", launch.port);
    let policy = "[[rule]]\nname = 'six'\nmatch.source = '::1'\nallowed_ids = 'test*'";
    let proxy = launch.policy(policy).flags(&["--listen", &listen]).ready();
    let mut client = Client::start(library, &listen);

    use_both_brokers(&mut client);

    client.init("foreign", &[]).unwrap_err();
    assert_eq!(proxy.event("refusal")["source"], "::1");
    wait_until("both nodes", || proxy.events("node_served").len() == 2);
    assert!(TcpStream::connect(proxy.bootstrap()).is_err());
}
cases!(both_sides_may_be_ipv6:
    java(testbed::Library::Java), librdkafka(testbed::Library::Librdkafka));
