//! TLS on either side or both, and what the log says when the two ends disagree.

use std::fs;
use std::io::Write;

use testbed::requests::{error, metadata, produce};
use testbed::{
    Access, Api, Authority, Client, Launch, Library, PATIENCE, Proxy, Raw, Request, wait_until,
};

use crate::fixture::binary;
use crate::fixture::secured::{SECURED, SecuredCluster, launch, topic, upstream_tls};
use crate::fixture::tunnel::{self, Tunnel, first_certificate};

pub fn connect(proxy: &Proxy, authority: &Authority) -> Tunnel {
    tunnel::open(&proxy.address(0), "localhost", &authority.root(), None).unwrap()
}

pub fn answers(raw: &mut Raw) -> bool {
    error(&raw.call(Api::Metadata, 13, &metadata())) == 0
}

fn a_crash_is_aborted_and_large_records_pass(library: Library, clients: bool, brokers: bool) {
    let (name, authority) = (topic(), Authority::new("clients"));
    let (mut config, mut access) = (String::new(), Access::default());
    if clients {
        config += &format!("[tls]\n{}\n", authority.server().toml());
        access = access.tls(&authority);
    }
    if brokers {
        config += &upstream_tls();
    }
    let policy =
        "[[rule]]\nname = 'r'\nmatch.transactional_id = 'test*'\nabort_disconnected_after = '1s'";
    let proxy = launch(if brokers { "TLS" } else { "PLAINTEXT" });
    let proxy = proxy.config(&config).policy(policy).ready();
    let client = || Client::start_with(library, &proxy.bootstrap(), &access);
    let values = ["a", "b"].map(|letter| letter.repeat(900_000));

    // SIGKILL sends no TLS goodbye, which must not pass for a fault of the network.
    let mut crashing = client();
    crashing.init(&format!("{name}-crashing"), &[]).unwrap();
    crashing.begin().unwrap();
    crashing.send(&name, 0, "abandoned").unwrap();
    testbed::crash(crashing);
    assert_eq!(proxy.event("abort")["outcome"], "aborted");
    let mut client = client();
    client.init(&name, &[]).unwrap();
    for value in &values {
        client.transact(&name, value).unwrap();
    }

    client.subscribe(&name, &name);
    assert!(client.poll_values(2, PATIENCE) == values);
}
cases!(a_crash_is_aborted_and_large_records_pass:
    java_with_tls_to_the_proxy(testbed::Library::Java, true, false),
    java_with_tls_on_both_sides(testbed::Library::Java, true, true),
    librdkafka_with_tls_to_the_brokers(testbed::Library::Librdkafka, false, true),
    librdkafka_with_tls_on_both_sides(testbed::Library::Librdkafka, true, true));

/// As those do that have waited for a stalled broker. The proxy's goodbye then follows its handshake at once.
#[test]
fn clients_that_leave_before_the_brokers_handshake_has_ended_do_no_harm() {
    let proxy = launch("TLS").config(&upstream_tls()).ready();
    let request = Request::new(Api::Metadata, 13, "raw", &metadata());

    for _ in 0..100 {
        let mut raw = Raw::connect(&proxy.address(0));
        raw.stream.write_all(&request.frame).unwrap();
    }

    assert!(answers(&mut Raw::connect(&proxy.address(0))));
    wait_until("them to end", || {
        proxy.metric("fencepost_connections", "") == 0.0
    });
    assert!(!proxy.log().contains("panicked"), "{}", proxy.log());
}

#[test]
fn everything_sent_with_acks_0_before_a_close_reaches_the_broker() {
    let (
        name,
        SecuredCluster {
            cluster, authority, ..
        },
    ) = (topic(), &*SECURED);
    let config = format!("[tls]\n{}\n{}", authority.server().toml(), upstream_tls());
    let proxy = launch("TLS").config(&config).ready();
    let body = produce(cluster, &name, 0, &"x".repeat(20_000));
    let bytes = Request::new(Api::Produce, 13, "raw", &body)
        .frame
        .repeat(500);

    connect(&proxy, authority)
        .raw
        .stream
        .write_all(&bytes)
        .unwrap();

    wait_until("every record", || cluster.end_offset(&name, 0) == 500);
}

#[test]
fn a_new_certificate_drops_no_connection_and_a_bad_one_leaves_the_old_in_force() {
    let (authority, launch) = (Authority::new("clients"), launch("PLAINTEXT"));
    let (first, second) = (authority.server(), authority.server());
    first.copy_to(&launch.folder, "own");
    let proxy = launch
        .config("[tls]\ncertificate = 'own.crt'\nkey = 'own.key'")
        .ready();
    let mut old = connect(&proxy, &authority);
    assert!(answers(&mut old.raw) && old.served == first_certificate(&first.chain()));
    let served = || connect(&proxy, &authority).served;

    second.copy_to(proxy.folder(), "own");
    wait_until("the new one", || {
        served() == first_certificate(&second.chain())
    });

    let (chain, key) = (
        proxy.folder().join("own.crt"),
        proxy.folder().join("own.key"),
    );
    let expired = authority.server_with("genpkey -algorithm ed25519 -out tls.key", -1);
    let faults: [(&dyn Fn(), &str); 4] = [
        (
            &|| drop(fs::copy(first.chain(), &chain)),
            "no certificate for the key",
        ),
        (&|| fs::write(&chain, "").unwrap(), "no PEM certificate"),
        (&|| fs::remove_file(&key).unwrap(), "cannot read"),
        (
            &|| expired.copy_to(proxy.folder(), "own"),
            "is valid only from",
        ),
    ];
    for (damage, cause) in faults {
        damage();
        wait_until(cause, || {
            let last = proxy.events("certificate_rejected").pop();
            last.is_some_and(|line| line["why"].to_string().contains(cause))
        });
        assert_eq!(served(), first_certificate(&second.chain()), "{cause}");
    }
    let rejected = || proxy.metric("fencepost_certificates_rejected", "");
    assert_eq!(rejected(), 1.0);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let expiry = proxy.metric("fencepost_certificate_expiry_timestamp_seconds", "server");
    assert_eq!(((expiry - now) / 86_400.0).round(), 2.0);

    first.copy_to(proxy.folder(), "own");
    wait_until("the mended files", || rejected() == 0.0);
    assert_eq!(served(), first_certificate(&first.chain()));
    assert!(answers(&mut old.raw));
}

fn a_client_that_disagrees_with_its_port_is_named(library: Library) {
    let (authority, stranger) = (Authority::new("clients"), Authority::new("stranger"));
    let tls = format!("[tls]\n{}", authority.server().toml());
    for (config, access, reason) in [
        (&*tls, Access::default(), "plaintext_on_tls_port"),
        (
            "",
            Access::default().tls(&authority),
            "tls_on_plaintext_port",
        ),
        (&*tls, Access::default().tls(&stranger), "tls_handshake"),
    ] {
        let proxy = launch("PLAINTEXT").config(config).ready();
        let mut client = Client::start_with(library, &proxy.bootstrap(), &access);

        client.new_producer(&["enable.idempotence=true"]);

        assert_eq!(proxy.event("client_rejected")["reason"], reason);
        assert!(proxy.events("bad_request").is_empty());
        if reason != "tls_handshake" {
            let tries = || proxy.metric("fencepost_connection_failures_total", reason);
            wait_until("it to try again", || tries() >= 4.0);
            assert!(proxy.events("client_rejected").len() < 3);
        }
    }
}
cases!(a_client_that_disagrees_with_its_port_is_named:
    java(testbed::Library::Java), librdkafka(testbed::Library::Librdkafka));

#[test]
fn a_broker_that_disagrees_with_the_proxy_is_named() {
    let stranger = format!(
        "[upstream_tls]\nca = '{}'",
        Authority::new("stranger").root()
    );
    for (listener, config, cause) in [
        ("TLS", "", "speaks TLS: add an [upstream_tls]"),
        ("PLAINTEXT", &*upstream_tls(), "remove [upstream_tls]"),
        ("TLS", &*stranger, "set upstream_tls.ca"),
    ] {
        let proxy = launch(listener).config(config).spawn();
        let why = proxy.event("cluster_unreachable")["why"].to_string();
        assert!(why.contains(cause), "{why}");
        assert_eq!(proxy.get("/readyz").unwrap().0, 503);
    }
}

#[test]
fn a_brokers_name_is_checked_unless_that_is_turned_off() {
    // Another way to write its address, which its certificate does not have.
    let upstream = SECURED.cluster.address_on("TLS", 0);
    let upstream = upstream.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    let launch = || Launch::new(binary(), &upstream);

    let checking = launch().config(&upstream_tls()).spawn();
    let why = checking.event("cluster_unreachable")["why"].to_string();
    assert!(why.contains("verify_hostname = false"), "{why}");

    let trusting = launch().config(&(upstream_tls() + "verify_hostname = false"));
    assert!(answers(&mut Raw::connect(&trusting.ready().bootstrap())));
}

#[test]
fn with_no_ca_the_systems_authorities_are_trusted() {
    let launch = launch("TLS").env("SSL_CERT_FILE", &SECURED.authority.root());
    let proxy = launch.config("[upstream_tls]").ready();
    assert!(answers(&mut Raw::connect(&proxy.bootstrap())));
}

#[test]
fn a_certificate_that_lacks_the_advertised_name_is_warned_of() {
    let config = format!("[tls]\n{}", SECURED.authority.server().toml());
    for (host, warnings) in [("b-{node}.kafka.test", 0), ("kafka.test", 1)] {
        let proxy = launch("PLAINTEXT")
            .config(&config)
            .policy("")
            .flags(&["--advertise", host])
            .ready();
        proxy.event("ready");
        assert_eq!(proxy.events("certificate_lacks_name").len(), warnings);
    }
}
