//! What works where the brokers demand a login, and the proxy has none of its own.

use std::io::Write;
use std::thread;

use testbed::requests::start;
use testbed::{Access, Api, Client, Launch, Library, PATIENCE, Raw, wait_until};

use super::own_login::ABORTS;
use crate::fixture::acls::entitle;
use crate::fixture::binary;
use crate::fixture::sasl::{ask, authenticate, handshake, log_in, plain};
use crate::fixture::secured::{KERBEROS_HOST, PASSWORD, SECURED, topic, upstream_tls};

fn without_a_login_it_relays_enforces_and_says_what_it_cannot_do(library: Library) {
    let (name, cluster) = (topic(), &SECURED.cluster);
    entitle("ada", &name);
    // One address, so that the other broker can only be learnt from the client's traffic.
    let launch = Launch::new(binary(), &cluster.address_on("SASL", 1));
    let proxy = launch.policy(ABORTS).ready();
    let line = proxy.event("locked_out");
    assert!(line["why"].to_string().contains("demand SASL"), "{line}");
    assert!(
        line["message"].to_string().contains("cannot abort"),
        "{line}"
    );
    let access = Access::default().sasl("SCRAM-SHA-512", "ada", PASSWORD);
    let mut client = Client::start_with(library, &proxy.bootstrap(), &access);

    client
        .init(&format!("{name}-1766664000000"), &[])
        .unwrap_err();
    assert_eq!(proxy.event("refusal")["reason"], "random_id");
    client.init(&name, &[]).unwrap();
    client.begin().unwrap();
    for partition in 0..2 {
        client.send(&name, partition, "abandoned").unwrap();
    }
    testbed::crash(client);

    let line = proxy.event("abort");
    assert_eq!(line["outcome"], "failed");
    assert!(line["why"].to_string().contains("[login]"), "{line}");
    assert_eq!(cluster.describe(&name)["transactionState"], "Ongoing");
    assert_eq!(proxy.events("locked_out").len(), 1);
}
cases!(without_a_login_it_relays_enforces_and_says_what_it_cannot_do:
    java(testbed::Library::Java), librdkafka(testbed::Library::Librdkafka));

#[test]
fn a_login_at_an_unknown_nodes_port_finds_the_node_and_is_never_confirmed() {
    let (name, cluster) = (topic(), &SECURED.cluster);
    entitle("ada", &name);
    let node = cluster.coordinator_of(&name);
    let proxy = Launch::new(binary(), &cluster.address_on("SASL", 1 - node)).ready();
    let mut raw = Raw::connect(&proxy.address(node));
    raw.call(Api::ApiVersions, 0, &serde_json::json!({}));
    ask(&mut raw, &handshake(1, "PLAIN"));

    let login = authenticate(&plain("ada", PASSWORD));
    raw.stream.write_all(&login.frame).unwrap();

    assert!(raw.is_closed_next());
    start(&mut log_in(&proxy.address(node), "ada"), &name);
}

fn no_write_with_acks_0_is_lost_after_a_restart(library: Library, mechanism: &str) {
    let (name, cluster) = (topic(), &SECURED.cluster);
    entitle("ada", &name);
    entitle("CN=clients", &name);
    let through = |listener| Launch::new(binary(), &cluster.address_on(listener, 0));
    let (launch, access) = match mechanism {
        "a certificate" => {
            let shared = SECURED.authority.client("/CN=clients").toml();
            let config = format!("[upstream_identity.shared]\n{shared}\n{}", upstream_tls());
            (through("MTLS").config(&config), Access::default())
        }
        "GSSAPI" => {
            let keytab = SECURED.logins.lock().unwrap().keytab();
            let access = Access::default().sasl(mechanism, "ada", &keytab);
            let launch = through("SASL")
                .policy("")
                .flags(&["--advertise", KERBEROS_HOST]);
            (launch, access.java_options(&SECURED.java_options))
        }
        _ => (
            through("SASL"),
            Access::default().sasl(mechanism, "ada", PASSWORD),
        ),
    };
    let mut proxy = launch.ready();
    proxy.event("locked_out");
    let bootstrap = match mechanism {
        "GSSAPI" => proxy.bootstrap().replace("127.0.0.1", KERBEROS_HOST),
        _ => proxy.bootstrap(),
    };
    let mut reader = Client::start(Library::Librdkafka, &cluster.bootstrap());
    reader.subscribe(&name, &name);
    let mut client = Client::start_with(library, &bootstrap, &access);
    client.new_producer(&["acks=0"]);
    client.send(&name, 1, "before").unwrap();
    assert_eq!(reader.poll_values(1, PATIENCE), ["before"]);

    // Node 1 leads that partition, and each new proxy knows only of node 0. A client that happens to ask
    // node 0 for its metadata first shows the proxy the way, so one restart would prove little.
    for restart in 0..5 {
        let (launch, value) = (proxy.stop("KILL"), restart.to_string());
        wait_until("the client to notice", || client.peers().is_empty());
        proxy = thread::scope(|scope| {
            scope.spawn(|| client.send(&name, 1, &value).unwrap());
            launch.ready()
        });

        assert_eq!(reader.poll_values(1, PATIENCE / 4), [value]);
    }
}
cases!(no_write_with_acks_0_is_lost_after_a_restart:
    kafka_python_by_plain(testbed::Library::KafkaPython, "PLAIN"),
    aiokafka_by_plain(testbed::Library::Aiokafka, "PLAIN"),
    java_by_scram(testbed::Library::Java, "SCRAM-SHA-512"),
    java_by_kerberos(testbed::Library::Java, "GSSAPI"),
    librdkafka_by_plain(testbed::Library::Librdkafka, "PLAIN"),
    librdkafka_by_certificate(testbed::Library::Librdkafka, "a certificate"));
