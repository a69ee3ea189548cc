//! Clients' logins pass through untouched, and show the proxy who they are.

use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use testbed::requests::{error, fresh_init, metadata};
use testbed::{Access, Api, Client, Launch, Library, PATIENCE, Proxy, Raw, Request, framed};

use crate::fixture::acls::entitle;
use crate::fixture::sasl::{ask, authenticate, bearer, handshake, plain, unsigned_token};
use crate::fixture::secured::{PASSWORD, SECURED, SESSION_MS, launch, topic, upstream_tls};

pub const OWN_IDS: &str = "[default]\nallowed_ids = '*-{principal}'";

pub fn traced(listener: &str) -> Launch {
    launch(listener)
        .policy(OWN_IDS)
        .flags(&["--log-level", "trace"])
}

/// The principal that the proxy holds a connection to, as its refusal of a foreign id shows.
pub fn principal_of(raw: &mut Raw, proxy: &Proxy) -> String {
    let before = proxy.events("refusal").len();
    assert_eq!(error(&raw.call(Api::Metadata, 12, &metadata())), 0);
    assert_eq!(
        error(&raw.call(Api::InitProducerId, 4, &fresh_init("foreign"))),
        53
    );
    let line = testbed::wait_for("the log", || {
        proxy.events("refusal").into_iter().nth(before)
    });
    line["principal"].as_str().unwrap().to_owned()
}

/// Sends a token as it follows SaslHandshake v0, and gives the broker's.
pub fn trade(raw: &mut Raw, token: &[u8]) -> Vec<u8> {
    raw.stream.write_all(&framed(token)).unwrap();
    raw.read_frame().unwrap()
}

fn a_login_names_the_principal_and_leaves_no_secret_in_the_log(library: Library, mechanism: &str) {
    let name = topic();
    entitle("ada", &name);
    let proxy = traced("SASL").ready();
    let password = if mechanism == "OAUTHBEARER" {
        ""
    } else {
        PASSWORD
    };
    let access = Access::default().sasl(mechanism, "ada", password);
    let mut client = Client::start_with(library, &proxy.bootstrap(), &access);

    client.init(&format!("{name}-bob"), &[]).unwrap_err();
    client.init(&format!("{name}-ada"), &[]).unwrap();
    client.transact(&name, "mine").unwrap();
    client.subscribe(&name, &name);

    assert_eq!(client.poll_values(1, PATIENCE), ["mine"]);
    assert_eq!(proxy.event("refusal")["principal"], "ada");
    proxy.event("request");
    // `eyJ` begins each part of a token, and `104, 117` is the password as a list of bytes.
    let log = proxy.log();
    assert!(
        ["hunter2", "eyJ", "104, 117", "p="]
            .iter()
            .all(|it| !log.contains(it))
    );
}
cases!(a_login_names_the_principal_and_leaves_no_secret_in_the_log:
    java_plain(testbed::Library::Java, "PLAIN"),
    java_scram(testbed::Library::Java, "SCRAM-SHA-256"),
    java_oauthbearer(testbed::Library::Java, "OAUTHBEARER"),
    librdkafka_plain(testbed::Library::Librdkafka, "PLAIN"),
    librdkafka_scram(testbed::Library::Librdkafka, "SCRAM-SHA-512"));

#[test]
fn after_handshake_v0_tokens_pass_without_headers() {
    let proxy = traced("SASL").ready();
    let greeted = |mechanism: &str| {
        let mut raw = Raw::connect(&proxy.bootstrap());
        assert_eq!(error(&ask(&mut raw, &handshake(0, mechanism))), 0);
        raw
    };

    let mut raw = greeted("PLAIN");
    assert_eq!(trade(&mut raw, &plain("ada", PASSWORD)), b"");
    assert_eq!(principal_of(&mut raw, &proxy), "ada");

    let mut raw = greeted("OAUTHBEARER");
    let token = |user: &str, seconds| bearer(&unsigned_token(json!({"sub": user}), seconds));
    assert_ne!(trade(&mut raw, &token("ada", -60)), b"");
    assert_eq!(trade(&mut raw, &token("bob", 600)), b"");
    assert_eq!(principal_of(&mut raw, &proxy), "bob");

    let (mut raw, mut logins) = (greeted("SCRAM-SHA-512"), SECURED.logins.lock().unwrap());
    logins.begin("SCRAM-SHA-512", "eve", PASSWORD, "localhost");
    let challenge = trade(&mut raw, &logins.step(&[]).0);
    let last = trade(&mut raw, &logins.step(&challenge).0);
    assert!(logins.step(&last).1);
    assert_eq!(principal_of(&mut raw, &proxy), "eve");
}

#[test]
fn a_request_sent_behind_a_login_is_judged_under_its_principal() {
    let proxy = traced("SASL").ready();
    for version in [0, 1] {
        let (greeting, token) = (handshake(version, "PLAIN"), plain("bob", PASSWORD));
        let token = if version == 0 {
            framed(&token)
        } else {
            authenticate(&token).frame
        };
        let init = Request::new(Api::InitProducerId, 4, "raw", &fresh_init("x-ada"));
        let mut raw = Raw::connect(&proxy.bootstrap());

        let pipeline = [&greeting.frame[..], &token, &init.frame].concat();
        raw.stream.write_all(&pipeline).unwrap();

        assert_eq!(error(&raw.receive(&greeting)), 0);
        raw.read_frame().unwrap();
        assert_eq!(error(&raw.receive(&init)), 53);
        let nth = || proxy.events("refusal").into_iter().nth(version as usize);
        assert_eq!(testbed::wait_for("the log", nth)["principal"], "bob");
    }
}

/// aiokafka never logs in again, so the broker closes its connection at the first request past the session's end.
#[test]
fn a_commit_that_comes_after_the_end_of_its_session_costs_no_epoch() {
    let (name, authority) = (topic(), &SECURED.authority);
    entitle("ada", &name);
    let config = format!("[tls]\n{}\n{}", authority.server().toml(), upstream_tls());
    let proxy = traced("EXPIRING").config(&config).ready();
    let access = Access::default()
        .tls(authority)
        .sasl("PLAIN", "ada", PASSWORD);
    let mut client = Client::start_with(Library::Aiokafka, &proxy.bootstrap(), &access);
    client.init(&format!("{name}-ada"), &[]).unwrap();
    client.begin().unwrap();
    client.send(&name, 0, "first").unwrap();

    sleep(Duration::from_millis(SESSION_MS + 500));
    client.commit().unwrap();

    client.transact(&name, "second").unwrap();
    assert!(proxy.events("late_request").is_empty());
}

fn a_transaction_outlives_its_clients_logins(library: Library, mechanism: &str) {
    let (name, authority) = (topic(), &SECURED.authority);
    entitle("ada", &name);
    let config = format!("[tls]\n{}\n{}", authority.server().toml(), upstream_tls());
    let proxy = traced("EXPIRING").config(&config).ready();
    let password = if mechanism == "OAUTHBEARER" {
        ""
    } else {
        PASSWORD
    };
    let access = Access::default()
        .tls(authority)
        .sasl(mechanism, "ada", password);
    let mut client = Client::start_with(library, &proxy.bootstrap(), &access);
    client.init(&format!("{name}-ada"), &[]).unwrap();

    client.begin().unwrap();
    for n in 0..8 {
        client.send(&name, 0, &n.to_string()).unwrap();
        sleep(Duration::from_millis(SESSION_MS / 3));
    }
    client.commit().unwrap();

    testbed::wait_until("the marker", || {
        SECURED.cluster.last_stable_offset(&name, 0) == 9
    });
    let logins = proxy.events("logged_in");
    let on_one_connection = |one: &serde_json::Value| {
        logins
            .iter()
            .filter(|other| other["peer"] == one["peer"])
            .count()
    };
    assert!(logins.iter().map(on_one_connection).max() >= Some(2));
    assert!(logins.iter().all(|line| line["principal"] == "ada"));
    assert_eq!(proxy.metric("fencepost_connection_failures_total", ""), 0.0);
}
cases!(a_transaction_outlives_its_clients_logins:
    java(testbed::Library::Java, "OAUTHBEARER"),
    librdkafka(testbed::Library::Librdkafka, "SCRAM-SHA-256"));

#[test]
fn a_login_on_a_listener_without_sasl_names_nobody_and_evades_nothing() {
    let proxy = traced("PLAINTEXT").ready();
    for version in [0, 1] {
        let mut raw = Raw::connect(&proxy.bootstrap());
        for request in [
            handshake(version, "PLAIN"),
            authenticate(&plain("ada", PASSWORD)),
        ] {
            assert_eq!(error(&ask(&mut raw, &request)), 34);
        }
        assert_eq!(principal_of(&mut raw, &proxy), "ANONYMOUS");
    }
}

#[test]
fn no_answer_is_taken_for_that_to_a_later_step_of_a_login() {
    let proxy = traced("EXPIRING").config(&upstream_tls()).ready();
    let token = |seconds| authenticate(&bearer(&unsigned_token(json!({"sub": "ada"}), seconds)));
    let mut raw = Raw::connect(&proxy.bootstrap());
    let mut pipeline = |requests: &[Request]| -> Vec<i64> {
        let frames: Vec<_> = requests.iter().flat_map(|it| it.frame.clone()).collect();
        raw.stream.write_all(&frames).unwrap();
        requests.iter().map(|it| error(&raw.receive(it))).collect()
    };

    assert_eq!(pipeline(&[handshake(1, "OAUTHBEARER"), token(600)]), [0, 0]);
    assert_eq!(
        pipeline(&[token(600), handshake(1, "OAUTHBEARER")]),
        [34, 0]
    );
    let as_bob = authenticate(&plain("bob", "unknown"));
    let last = [token(-60), token(600), handshake(1, "PLAIN"), as_bob];
    assert_eq!(pipeline(&last), [0, 0, 34, 34]);

    let principals = || {
        proxy
            .events("logged_in")
            .into_iter()
            .map(|mut it| it["principal"].take())
    };
    testbed::wait_until("the log", || principals().count() >= 2);
    assert_eq!(principals().collect::<Vec<_>>(), ["ada"; 2]);
}
