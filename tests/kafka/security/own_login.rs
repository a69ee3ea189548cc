//! The proxy's own login, and the ACLs that it needs.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use testbed::requests::{error, fresh_init, metadata, open, start};
use testbed::{Access, Api, Client, Cluster, Launch, Library, Proxy, Raw};

use crate::fixture::acls::{Resource, Right, allow, entitle, entitle_in};
use crate::fixture::sasl::{ask, authenticate, handshake, log_in, plain, unsigned_token};
use crate::fixture::secured::{
    PASSWORD, SECURED, SESSION_MS, SecuredCluster, launch, launch_as, upstream_tls,
};
use crate::fixture::{binary, new_topic, tunnel};

pub const ABORTS: &str = "[[rule]]
    name = 'r'
    match.transactional_id = '*test*'
    random_ids = 'reject'
    abort_disconnected_after = '1s'";

fn by_password(mechanism: &str) -> String {
    format!("[login]\nmechanism = '{mechanism}'\nusername = 'fencepost'\npassword_file = 'secret'")
}

fn with_password(launch: Launch, config: &str) -> Launch {
    // As an editor on Windows saves it.
    let launch = launch.file("secret", &format!("\u{feff}{PASSWORD}\r\n"));
    launch.config(config).policy(ABORTS)
}

/// Abandons a transaction of ada's, and gives the proxy's `abort` line.
pub fn abandon(cluster: &Cluster, proxy: &Proxy, name: &str) -> Value {
    entitle_in(cluster, "ada", name);
    log_in(&proxy.bootstrap(), "ada").call(Api::Metadata, 12, &metadata());
    let mut raw = log_in(&proxy.address(cluster.coordinator_of(name)), "ada");
    let producer = start(&mut raw, name);
    open(&mut raw, name, producer, name);
    testbed::crash(raw);
    proxy.event("abort")
}

/// A new topic. On ids of that name the proxy's user has this right, and it has no other.
pub fn name_with(cluster: &Cluster, user: &str, right: Right) -> String {
    let name = new_topic(cluster);
    allow(cluster, user, right, Resource::TransactionalId, &name);
    name
}

fn write_on_the_id_is_all_that_an_abort_needs(cluster: &Cluster, mechanism: &str, method: &str) {
    let name = name_with(cluster, "fencepost", Right::Write);
    let launch = Launch::new(binary(), &cluster.bootstrap_on("SASL"));
    let launch = with_password(launch, &by_password(mechanism));
    let proxy = launch.flags(&["--log-level", "trace"]).ready();

    let line = abandon(cluster, &proxy, &name);

    assert_eq!(line["outcome"], "aborted", "{line}");
    assert!(line["why"].to_string().contains(method), "{line}");
    assert!(!proxy.log().contains("hunter2"));
}
cases!(write_on_the_id_is_all_that_an_abort_needs:
    plain(&crate::fixture::secured::SECURED.cluster, "PLAIN", "EndTxn v5"),
    scram_sha_256(&crate::fixture::secured::SECURED.cluster, "SCRAM-SHA-256", "EndTxn v5"),
    scram_sha_512(&crate::fixture::secured::SECURED.cluster, "SCRAM-SHA-512", "EndTxn v5"),
    on_the_oldest_line(&crate::fixture::secured::SECURED_OLDEST, "SCRAM-SHA-512", "InitProducerId"));

#[test]
fn a_token_from_the_environment_logs_in() {
    let name = name_with(&SECURED.cluster, "fencepost", Right::Write);
    let token = unsigned_token(json!({"sub": "fencepost"}), 600);
    let login = "[login]
        mechanism = 'OAUTHBEARER'
        token_env = 'TOKEN'
        extensions = { logicalCluster = 'lkc-1' }";
    let launch = launch("SASL").config(login).env("TOKEN", &token);
    let proxy = launch.policy(ABORTS).ready();

    let line = abandon(&SECURED.cluster, &proxy, &name);

    assert_eq!(line["outcome"], "aborted", "{line}");
}

#[test]
fn a_certificate_logs_in() {
    let SecuredCluster {
        cluster, authority, ..
    } = &*SECURED;
    let name = name_with(cluster, "CN=fencepost", Right::Write);
    entitle("CN=clients", &name);
    let [own, shared] = ["/CN=fencepost", "/CN=clients"].map(|it| authority.client(it).toml());
    let config = format!("[login]\n{own}\n[upstream_identity.shared]\n{shared}\n");
    let launch = launch("MTLS").config(&(config + &upstream_tls()));
    let proxy = launch.policy(ABORTS).ready();

    let mut raw = Raw::connect(&proxy.address(cluster.coordinator_of(&name)));
    let producer = start(&mut raw, &name);
    open(&mut raw, &name, producer, &name);
    testbed::crash(raw);

    assert_eq!(proxy.event("abort")["outcome"], "aborted");
}

#[test]
fn with_describe_on_an_id_its_refusal_gives_the_reason_and_without_it_is_still_made() {
    let name = name_with(&SECURED.cluster, "fencepost", Right::Describe);
    let proxy = with_password(launch("SASL"), &by_password("SCRAM-SHA-256")).ready();
    let access = Access::default().sasl("PLAIN", "ada", PASSWORD);
    let mut client = Client::start_with(Library::Librdkafka, &proxy.bootstrap(), &access);

    for (prefix, words) in [
        (
            format!("hidden-{name}"),
            "Transactional Id authorization failed",
        ),
        (name, "Refused by fencepost"),
    ] {
        entitle("ada", &prefix);
        let refusal = client
            .init(&format!("{prefix}-1766664000000"), &[])
            .unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
    assert_eq!(proxy.metric("fencepost_verdicts_total", "random_id"), 2.0);
}

#[test]
fn describe_lists_an_id_and_cannot_abort_it() {
    let cluster = &SECURED.cluster;
    // No other test gives this user a right, so it lists only these ids.
    let name = name_with(cluster, "lister", Right::Describe);
    for id in [format!("{name}-old"), format!("hidden-{name}")] {
        start(
            &mut Raw::connect(&cluster.address(cluster.coordinator_of(&id))),
            &id,
        );
    }
    let proxy = launch_as("lister", "").policy(ABORTS).ready();
    assert_eq!(proxy.metric("fencepost_tracked_ids", ""), 1.0);

    let line = abandon(cluster, &proxy, &name);

    assert_eq!(line["outcome"], "failed");
    let lack = format!("User:lister lacks Write on the TransactionalId `{name}`");
    assert!(line["why"].to_string().contains(&lack), "{line}");
    assert_eq!(cluster.describe(&name)["transactionState"], "Ongoing");
}

#[test]
fn the_proxys_login_is_never_lent_to_a_client() {
    let proxy = with_password(launch("SASL"), &by_password("PLAIN")).ready();
    let mut raw = Raw::connect(&proxy.bootstrap());

    raw.send(Api::Metadata, 12, &metadata());

    assert!(raw.is_closed_next());
    let peer = raw.stream.local_addr().unwrap().to_string();
    assert_eq!(proxy.event("login_skipped")["peer"], peer);
}

#[test]
fn a_login_that_the_broker_ends_is_renewed_in_time() {
    let SecuredCluster {
        cluster, authority, ..
    } = &*SECURED;
    let name = name_with(cluster, "fencepost", Right::Write);
    entitle("ada", &name);
    let config = upstream_tls() + &by_password("SCRAM-SHA-256");
    let proxy = with_password(launch("EXPIRING"), &config).ready();
    let access = Access::default().sasl("PLAIN", "ada", PASSWORD);
    let mut client = Client::start_with(Library::Librdkafka, &proxy.bootstrap(), &access);

    sleep(Duration::from_millis(3 * SESSION_MS));
    client.init(&name, &[]).unwrap();
    client.begin().unwrap();
    client.send(&name, 0, "abandoned").unwrap();
    testbed::crash(client);

    assert_eq!(proxy.event("abort")["outcome"], "aborted");
    assert!(proxy.events("cluster_unreachable").is_empty());
    // A login that is not renewed does end there.
    let address = cluster.address_on("EXPIRING", 0);
    let tunnel = tunnel::open(&address, "localhost", &authority.root(), None);
    let mut raw = tunnel.unwrap().raw;
    for request in [handshake(1, "PLAIN"), authenticate(&plain("ada", PASSWORD))] {
        assert_eq!(error(&ask(&mut raw, &request)), 0);
    }
    sleep(Duration::from_millis(SESSION_MS + 100));
    raw.send(Api::Metadata, 12, &metadata());
    assert!(raw.is_closed_next());
}

#[test]
fn a_watcher_is_not_ready_until_its_password_is_right() {
    let launch = Launch::watcher(binary(), &SECURED.cluster.bootstrap_on("SASL"));
    let launch = with_password(launch, &by_password("SCRAM-SHA-512"));
    let watcher = launch.file("secret", "a-wrong-secret").spawn();
    watcher.event("locked_out");
    assert_eq!(watcher.command(&["ready"]).code, 1);
    watcher.command(&["status"]).assert(1, "NOT READY");

    fs::write(watcher.folder().join("secret"), PASSWORD).unwrap();

    watcher.event("ready");
    assert_eq!(watcher.command(&["ready"]).code, 0);
}

#[test]
fn a_wrong_password_is_named_and_can_be_mended_while_the_proxy_runs() {
    let name = name_with(&SECURED.cluster, "fencepost", Right::Write);
    let launch = with_password(launch("SASL"), &by_password("SCRAM-SHA-512"));
    let proxy = launch.file("secret", "a-wrong-secret").ready();
    let why = proxy.event("locked_out")["why"].to_string();
    assert!(why.contains("invalid credentials"), "{why}");
    assert_eq!(proxy.metric("fencepost_locked_out", ""), 1.0);
    // It has learnt all the same that a client which skips the login is not to be judged.
    let mut stranger = Raw::connect(&proxy.bootstrap());
    stranger.send(Api::InitProducerId, 4, &fresh_init("id-1766664000000"));
    assert!(stranger.is_closed_next());

    fs::write(proxy.folder().join("secret"), PASSWORD).unwrap();

    proxy.event("let_in");
    let line = abandon(&SECURED.cluster, &proxy, &name);
    assert_eq!(line["outcome"], "aborted", "{line}");
    assert_eq!(proxy.metric("fencepost_locked_out", ""), 0.0);
    assert!(!proxy.log().contains("a-wrong-secret"));
}

#[test]
fn an_abort_that_meets_a_wrong_password_is_made_once_that_is_mended() {
    let name = name_with(&SECURED.cluster, "fencepost", Right::Write);
    let proxy = with_password(launch("SASL"), &by_password("PLAIN")).ready();
    let secret = proxy.folder().join("secret");
    fs::write(&secret, "a-wrong-secret").unwrap();
    let line = abandon(&SECURED.cluster, &proxy, &name);
    assert_eq!(line["outcome"], "failed", "{line}");
    assert!(!line["fix"].to_string().contains("Write"), "{line}");

    fs::write(&secret, PASSWORD).unwrap();

    proxy.event_with("abort", "outcome", "aborted");
}
