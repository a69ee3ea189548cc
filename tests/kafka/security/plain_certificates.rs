//! Certificates as public scripts make them. Java and librdkafka take each with their default settings.

use testbed::{Access, Authority, Certificate, Client, Launch, Library, NEW_KEY, Raw};

use super::client_properties::assert_java_and_scan_take;
use super::tls::answers;
use crate::fixture::secured::launch;
use crate::fixture::{binary, clusters, new_topic, unique_name};

#[test]
fn a_broker_may_have_a_version_1_or_a_self_signed_certificate_or_only_a_common_name() {
    let (authority, name) = (Authority::new("brokers"), "/CN=localhost");
    let own = Certificate::self_signed(name, "basicConstraints=critical,CA:TRUE", 2);
    let common = authority.issue(name, NEW_KEY, "basicConstraints=CA:FALSE", 2);
    let kinds = [
        (
            "first",
            authority.version_1(name),
            authority.root(),
            "TLSv1.3",
        ),
        (
            "older",
            authority.version_1(name),
            authority.root(),
            "TLSv1.2",
        ),
        ("own", own.clone(), own.chain(), "TLSv1.3"),
        ("common", common, authority.root(), "TLSv1.3"),
    ];
    let mut cluster = clusters::plan(1, 2).with_properties("ssl.keystore.type=PEM");
    for (listener, own, _, version) in &kinds {
        let keys = format!(
            "listener.name.{listener}.ssl.keystore.location={}
            listener.name.{listener}.ssl.enabled.protocols={version}",
            own.both()
        );
        cluster = cluster.with_listener(&listener.to_uppercase(), "SSL", "localhost");
        cluster = cluster.with_properties(&keys);
    }
    let cluster = cluster.start();

    for (listener, _, trusted, _) in kinds {
        let bootstrap = cluster.bootstrap_on(&listener.to_uppercase());
        let keys = "security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location";
        assert_java_and_scan_take(&bootstrap, &format!("{keys}={trusted}"));
        let access = Access::default().setting("security.protocol=SSL");
        let access = access.setting(&format!("ssl.ca.location={trusted}"));
        let mut client = Client::start_with(Library::Librdkafka, &bootstrap, &access);
        client.init(&unique_name(), &[]).unwrap();

        let trusting = |ca: &str| {
            Launch::new(binary(), &bootstrap).config(&format!("upstream_tls.ca = '{ca}'"))
        };
        assert!(answers(&mut Raw::connect(
            &trusting(&trusted).ready().address(0)
        )));
        let stranger = Certificate::self_signed(name, "basicConstraints=critical,CA:TRUE", 2);
        for ca in [Authority::new("brokers").root(), stranger.chain()] {
            let why = trusting(&ca).spawn().event("cluster_unreachable")["why"].to_string();
            assert!(why.contains("invalid peer certificate"), "{why}");
        }
    }
}

fn a_client_may_have_a_version_1_certificate_from_the_trusted_authority_alone(library: Library) {
    let (authority, topic) = (
        Authority::new("clients"),
        new_topic(&crate::fixture::secured::SECURED.cluster),
    );
    let config = format!(
        "upstream_identity.shared = 'none'\n[tls]\n{}\nclient_ca = '{}'",
        authority.version_1("/CN=localhost").toml(),
        authority.root()
    );
    let proxy = launch("PLAINTEXT").config(&config);
    let proxy = proxy
        .flags(&["--advertise=localhost", "--log-level=debug"])
        .ready();
    let connect = |own: &Certificate| {
        let access = Access::default().tls(&authority).certificate(own);
        Client::start_with(
            library,
            &proxy.bootstrap().replace("127.0.0.1", "localhost"),
            &access,
        )
    };

    let mut client = connect(&authority.version_1("/CN=payments"));
    client.init(&topic, &[]).unwrap();
    client.transact(&topic, "paid").unwrap();
    assert_eq!(proxy.event("connected")["principal"], "CN=payments");
    assert_eq!(proxy.events("certificate_lacks_name").len(), 0);

    let mut impostor = connect(&Authority::new("clients").version_1("/CN=admin"));
    impostor.new_producer(&[]);
    let why = proxy.event_with("client_rejected", "reason", "tls_handshake")["why"].to_string();
    assert!(why.contains("BadSignature"), "{why}");
    assert!(!proxy.log().contains("CN=admin"));
}
cases!(a_client_may_have_a_version_1_certificate_from_the_trusted_authority_alone:
    java(testbed::Library::Java),
    librdkafka(testbed::Library::Librdkafka));
