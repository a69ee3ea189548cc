//! Ending mutual TLS must not change whom the brokers' ACLs apply to.

use std::fs;

use testbed::requests::{error, fresh_init, metadata};
use testbed::{
    Access, Api, Authority, Certificate, Client, Launch, Library, Proxy, Raw, wait_for, wait_until,
};

use crate::fixture::acls::entitle;
use crate::fixture::secured::{SECURED, launch, topic, upstream_tls};
use crate::fixture::tunnel;

/// Its clients' certificates are from an authority that the brokers do not know.
fn ending_mtls(clients: &Authority, tls: &str, identity: &str) -> Launch {
    let launch = launch("MTLS");
    fs::create_dir(launch.folder.join("identities")).unwrap();
    launch.config(&format!(
        "[tls]\n{}\nclient_ca = '{}'\n{tls}\n{}[upstream_identity]\n{identity}",
        clients.server().toml(),
        clients.root(),
        upstream_tls()
    ))
}

/// The answer to InitProducerId, or `None` if the connection is closed instead.
fn start(proxy: &Proxy, clients: &Authority, own: Option<&Certificate>, id: &str) -> Option<i64> {
    let open = |address: &str| {
        let mut raw = tunnel::open(address, "localhost", &clients.root(), own)
            .ok()?
            .raw;
        raw.send(Api::Metadata, 13, &metadata());
        raw.read_frame().ok().map(|_| raw)
    };
    open(&proxy.bootstrap())?;
    let mut raw = open(&proxy.address(SECURED.cluster.coordinator_of(id)))?;
    Some(wait_for("the coordinator", || {
        let code = error(&raw.call(Api::InitProducerId, 4, &fresh_init(id)));
        (!matches!(code, 14..=16 | 51)).then_some(code)
    }))
}

fn reasons(proxy: &Proxy, count: usize) -> Vec<String> {
    wait_until("the log", || proxy.events("client_rejected").len() >= count);
    let lines = proxy.events("client_rejected").into_iter();
    lines
        .map(|line| line["reason"].as_str().unwrap().to_owned())
        .collect()
}

fn each_client_keeps_its_own_rights(library: Library) {
    let (name, clients) = (topic(), Authority::new("clients"));
    let policy = "[default]\nallowed_ids = '*-{principal}'";
    let identity = "per_client = 'identities'
        [[principals.rewrite]]\nfrom = 'CN=(.*)'\nto = '$1'";
    let launch = ending_mtls(&clients, "", identity).policy(policy);
    for user in ["payments", "intruder"] {
        let upstream = SECURED.authority.client(&format!("/CN={user}"));
        upstream.copy_to(&launch.folder.join("identities"), user);
    }
    entitle("CN=payments", &name);
    let proxy = launch.ready();
    let client = |user: &str| {
        let own = clients.client(&format!("/CN={user}"));
        let access = Access::default().tls(&clients).certificate(&own);
        Client::start_with(library, &proxy.bootstrap(), &access)
    };

    let mut payments = client("payments");
    payments.init(&format!("{name}-payments"), &[]).unwrap();
    payments.transact(&name, "allowed").unwrap();

    let denied = client("intruder").init(&format!("{name}-intruder"), &[]);
    assert!(denied.unwrap_err().to_lowercase().contains("authoriz"));
    assert!(proxy.events("refusal").is_empty(), "that was the broker");

    payments.init(&format!("{name}-intruder"), &[]).unwrap_err();
    assert_eq!(proxy.event("refusal")["principal"], "payments");
}
cases!(each_client_keeps_its_own_rights:
    java(testbed::Library::Java), librdkafka(testbed::Library::Librdkafka));

#[test]
fn a_client_is_served_only_while_the_folder_has_its_subject() {
    let (name, clients) = (topic(), Authority::new("clients"));
    let login = SECURED.authority.client("/CN=fencepost").toml();
    let identity = format!("per_client = 'identities'\n[login]\n{login}");
    let proxy = ending_mtls(&clients, "", &identity).ready();
    let (own, folder) = (
        clients.client("/CN=late"),
        proxy.folder().join("identities"),
    );
    for user in ["CN=late", "CN=fencepost"] {
        entitle(user, &name);
    }
    let answer = |own| start(&proxy, &clients, own, &name);

    proxy.event("no_identities");
    let forged = Authority::new("clients").client("/CN=late");
    assert_eq!([Some(&own), Some(&forged), None].map(answer), [None; 3]);
    let expected = ["no_upstream_identity", "tls_handshake", "tls_handshake"];
    assert_eq!(reasons(&proxy, 3), expected);

    // As Kubernetes mounts a secret, beside one that is broken.
    fs::write(folder.join("broken.key"), "").unwrap();
    SECURED
        .authority
        .client("/CN=late")
        .copy_to(&folder.join("late"), "user");
    wait_until("the new identity", || answer(Some(&own)) == Some(0));
    assert!(
        proxy.event("certificate_rejected")["why"]
            .to_string()
            .contains("broken.crt")
    );

    // The status names what is still bad, whichever went bad last.
    let status = || proxy.api("status")["attention"].to_string();
    fs::write(folder.join("worse.key"), "").unwrap();
    wait_until("the second fault", || status().contains("worse.crt"));
    fs::remove_file(folder.join("worse.key")).unwrap();
    wait_until("its end", || !status().contains("worse.crt"));
    assert!(status().contains("broken.crt"));

    fs::remove_dir_all(folder.join("late")).unwrap();
    wait_until("its withdrawal", || answer(Some(&own)).is_none());
}

#[test]
fn the_proxys_own_certificate_is_never_lent_to_a_client() {
    let login = SECURED.authority.client("/CN=fencepost").toml();
    let config = format!("{}[login]\n{login}", upstream_tls());
    let proxy = launch("MTLS").config(&config).ready();
    assert_eq!(proxy.metric("fencepost_locked_out", ""), 0.0);

    let mut raw = Raw::connect(&proxy.bootstrap());
    raw.send(Api::Metadata, 13, &metadata());

    assert!(raw.is_closed_next());
    let fix = proxy.event("upstream_tls_failed")["fix"].to_string();
    assert!(fix.contains("shown no certificate"), "{fix}");
}

#[test]
fn a_shared_identity_is_for_those_without_their_own_and_is_warned_of() {
    let (name, clients) = (topic(), Authority::new("clients"));
    let shared = SECURED.authority.client("/CN=everyone").both();
    let identity = format!("per_client = 'identities'\nshared = {{ certificate = '{shared}' }}");
    let launch = ending_mtls(&clients, "client_certificates = 'optional'", &identity);
    let folder = launch.folder.join("identities");
    SECURED
        .authority
        .client("/CN=known")
        .copy_to(&folder, "known");
    entitle("CN=everyone", &name);
    let proxy = launch.ready();

    let (known, unknown) = (clients.client("/CN=known"), clients.client("/CN=unknown"));
    let answers =
        [Some(&known), Some(&unknown), None].map(|own| start(&proxy, &clients, own, &name));

    assert_eq!(answers, [Some(53), Some(0), Some(0)]);
    proxy.event("identity_shared");
}

#[test]
fn a_subject_reads_as_it_does_to_the_brokers() {
    let (name, clients) = (topic(), Authority::new("clients"));
    let subject = "/DC=example/C=CH/O=M\u{fc}ller, S\u{f6}hne \\+ Co; <#1>/OU= a=\"b\" \
        /emailAddress=ops@example.com/UID=7/CN=pay\\\\ments+OU=east";
    let launch = ending_mtls(&clients, "", "per_client = 'identities'");
    let upstream = SECURED.authority.client(subject);
    upstream.copy_to(&launch.folder.join("identities"), "odd");
    let proxy = launch
        .policy("[default]\nmode = 'observe'\nallowed_ids = 'none'")
        .ready();
    let own = clients.client(subject);
    assert_eq!(start(&proxy, &clients, Some(&own), &name), Some(53));

    entitle(proxy.event("refusal")["principal"].as_str().unwrap(), &name);

    assert_eq!(start(&proxy, &clients, Some(&own), &name), Some(0));
}

#[test]
fn an_upstream_certificate_that_the_brokers_refuse_is_named() {
    let clients = Authority::new("clients");
    let (launch, own) = (
        ending_mtls(&clients, "", "per_client = 'identities'"),
        clients.client("/CN=odd"),
    );
    own.copy_to(&launch.folder.join("identities"), "odd");
    let proxy = launch.ready();

    assert_eq!(start(&proxy, &clients, Some(&own), "id"), None);

    assert_eq!(proxy.event("upstream_tls_failed")["subject"], "CN=odd");
}
