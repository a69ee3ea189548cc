//! A principal counts once the broker has accepted it, and then only for what ACLs allow it.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use testbed::requests::{
    error, fresh_init, init, metadata, open, produce, produce_in, start, succeed,
};
use testbed::{Access, Api, Client, Library, Proxy, Raw, Request, wait_until};

use super::sasl::{principal_of, traced};
use crate::fixture::acls::{Resource, Right, allow, entitle};
use crate::fixture::sasl::{ask, authenticate, bearer, handshake, log_in, plain, unsigned_token};
use crate::fixture::secured::{PASSWORD, SECURED, launch, topic};

/// One producer id an hour for everyone together, so that any that is spent shows.
const SCARCE: &str = "[default]
    duplicate_ids = 'reject-flapping'
    producer_id_rate = '1/h'
    rate_per = 'rule'";

fn to_coordinator(proxy: &Proxy, user: &str, id: &str) -> Raw {
    log_in(&proxy.bootstrap(), user).call(Api::Metadata, 13, &metadata());
    log_in(&proxy.address(SECURED.cluster.coordinator_of(id)), user)
}

#[test]
fn names_are_mapped_for_rules_and_budgets() {
    let config = "[principals]
        oauth_claims = ['azp', 'sub']
        names = { KEY123 = 'payments' }
        rewrite = [{ from = 'service-account-(.*)', to = '$1' }]";
    let policy = "[[rule]]
        name = 'teams'
        match.principal = ['payments', 'bob']
        producer_id_rate = '1/h'";
    let proxy = launch("SASL").config(config).policy(policy).ready();
    let name = topic();
    let by_token = || {
        let claims = json!({"sub": "ada", "azp": "service-account-payments"});
        let (mut raw, token) = (
            Raw::connect(&proxy.bootstrap()),
            unsigned_token(claims, 600),
        );
        ask(&mut raw, &handshake(1, "OAUTHBEARER"));
        ask(&mut raw, &authenticate(&bearer(&token)));
        raw
    };
    for user in ["KEY123", "ada", "bob"] {
        entitle(user, &name);
    }
    let idempotent = init(None, (-1, -1));

    for user in ["KEY123", "bob", "ada", "ada"] {
        succeed(
            &mut log_in(&proxy.bootstrap(), user),
            Api::InitProducerId,
            4,
            &idempotent,
        );
    }
    assert!(proxy.events("delay").is_empty());

    assert_eq!(
        error(&by_token().call(Api::InitProducerId, 4, &idempotent)),
        14
    );
    let line = proxy.event("delay");
    assert_eq!(
        (&line["principal"], &line["rule"]),
        (&json!("payments"), &json!("teams"))
    );
}

#[test]
fn a_delegation_token_shows_its_id() {
    let proxy = traced("SASL").ready();
    let request = json!({"renewers": [], "maxLifetimeMs": -1});
    let token = log_in(&proxy.bootstrap(), "ada").call(Api::CreateDelegationToken, 2, &request);
    let (id, hmac) = (
        token["tokenId"].as_str().unwrap(),
        token["hmac"].as_str().unwrap(),
    );
    let as_token = format!("{hmac}\" tokenauth=\"true");
    let access = Access::default().sasl("SCRAM-SHA-256", id, &as_token);
    let name = topic();
    entitle("ada", &name);

    let mut client = Client::start_with(Library::Java, &proxy.bootstrap(), &access);
    client.init(&format!("{name}-ada"), &[]).unwrap_err();

    assert_eq!(proxy.event("refusal")["principal"], id);
    assert!(!proxy.log().contains(hmac));
}

#[test]
fn a_client_that_has_not_logged_in_takes_nothing_and_is_told_nothing() {
    let name = topic();
    entitle("ada", &name);
    let proxy = launch("SASL")
        .policy(SCARCE)
        .flags(&["--log-level", "trace"])
        .ready();
    to_coordinator(&proxy, "ada", &name);
    let expired = bearer(&unsigned_token(json!({"sub": "ada"}), -60));
    let attempts = [
        vec![],
        vec![handshake(1, "PLAIN")],
        vec![handshake(1, "DIGEST-MD5")],
        vec![
            handshake(1, "PLAIN"),
            authenticate(&plain("ada", "a-wrong-secret")),
        ],
        vec![
            handshake(1, "SCRAM-SHA-256"),
            authenticate(b"n,,n=ada,r=nonce"),
        ],
        vec![handshake(1, "OAUTHBEARER"), authenticate(&expired)],
    ];
    for mut requests in attempts {
        requests.push(Request::new(
            Api::InitProducerId,
            4,
            "raw",
            &fresh_init(&name),
        ));
        let mut raw = Raw::connect(&proxy.address(SECURED.cluster.coordinator_of(&name)));
        let frames: Vec<_> = requests.iter().flat_map(|it| it.frame.clone()).collect();
        raw.stream.write_all(&frames).unwrap();
        while raw.read_frame().is_ok() {}
    }

    assert_eq!(proxy.metric("fencepost_logins_failed_total", ""), 3.0);
    assert_eq!(proxy.metric("fencepost_tracked_ids", ""), 0.0);
    start(&mut to_coordinator(&proxy, "ada", &name), &name);
    assert_eq!(proxy.metric("fencepost_verdicts_total", ""), 0.0);
    let (log, encoded) = (proxy.log(), BASE64_STANDARD.encode("a-wrong-secret"));
    assert!(
        ["a-wrong-secret", &encoded, "eyJ"]
            .iter()
            .all(|it| !log.contains(it))
    );
}

#[test]
fn a_client_that_acls_deny_changes_no_holder_and_spends_no_budget() {
    let (name, cluster) = (topic(), &SECURED.cluster);
    entitle("ada", &name);
    // She may write to the topic, and has no right to its ids.
    allow(cluster, "eve", Right::Write, Resource::Topic, &name);
    let aborts = "[[rule]]\nname = 'r'\nmatch.principal = '*'\nabort_disconnected_after = '1s'";
    let login = "[login]\nmechanism = 'PLAIN'\nusername = 'ada'\npassword_env = 'SECRET'";
    let proxy = launch("SASL")
        .policy(&format!("{SCARCE}\n{aborts}"))
        .config(login);
    let proxy = proxy.env("SECRET", PASSWORD).ready();
    let mut eve = to_coordinator(&proxy, "eve", &name);
    let mut challenge = || error(&eve.call(Api::InitProducerId, 4, &fresh_init(&name)));

    assert_eq!([(); 3].map(|()| challenge()), [53; 3]);
    // The broker hangs up on a write that it denies and cannot answer.
    let denied = Request::new(Api::Produce, 9, "raw", &produce(cluster, &topic(), 0, "x"));
    let behind = Request::new(Api::InitProducerId, 4, "raw", &init(None, (-1, -1)));
    let mut cut_off = log_in(&proxy.address(0), "eve");
    cut_off
        .stream
        .write_all(&[denied.frame, behind.frame].concat())
        .unwrap();
    assert!(cut_off.is_closed_next());
    let mut ada = to_coordinator(&proxy, "ada", &name);
    let producer = start(&mut ada, &name);
    open(&mut ada, &name, producer, &name);
    // Had these counted as takeovers, the third would be held.
    assert_eq!([(); 3].map(|()| challenge()), [53; 3]);
    let mut writer = log_in(&proxy.address(0), "eve");
    let mut write = produce_in(cluster, &name, producer, &name, 0);
    assert_eq!(error(&writer.call(Api::Produce, 9, &write)), 53);
    // The broker takes a plain batch under any id, since it checks none.
    write["topicData"][0]["partitionData"][0]["records"] = testbed::batch(None, 0, "x").into();
    assert_eq!(error(&writer.call(Api::Produce, 9, &write)), 0);

    assert_eq!(proxy.metric("fencepost_verdicts_total", ""), 0.0);
    // Her connections stay open, and are not taken for the holder's.
    testbed::crash(ada);
    let abort = proxy.event("abort");
    assert_eq!(
        (&abort["principal"], &abort["outcome"]),
        (&json!("ada"), &json!("aborted"))
    );
}

fn a_connection_that_is_still_logging_in_may_be_the_producer_coming_back(greets: bool) {
    let name = topic();
    entitle("ada", &name);
    let policy = "[[rule]]\nname = 'r'\nmatch.principal = 'ada'\nabort_disconnected_after = '2s'";
    let login = "[login]\nmechanism = 'PLAIN'\nusername = 'ada'\npassword_env = 'SECRET'";
    let proxy = launch("SASL")
        .policy(policy)
        .config(login)
        .env("SECRET", PASSWORD)
        .ready();
    let mut ada = to_coordinator(&proxy, "ada", &name);
    let producer = start(&mut ada, &name);
    open(&mut ada, &name, producer, &name);
    let greeting = Request::new(Api::ApiVersions, 0, "raw", &json!({}));
    let login = [handshake(1, "PLAIN"), authenticate(&plain("bob", PASSWORD))];
    let mut requests = greets.then_some(greeting).into_iter().chain(login);

    testbed::crash(ada);
    let mut returning = Raw::connect(&proxy.bootstrap());
    ask(&mut returning, &requests.next().unwrap());

    assert_eq!(proxy.event("spared")["reason"], "look_alike");
    // It turns out to be someone else.
    for request in requests {
        ask(&mut returning, &request);
    }
    wait_until("the abort", || {
        SECURED.cluster.describe(&name)["transactionState"] != "Ongoing"
    });
    assert_eq!(proxy.event("abort")["outcome"], "aborted");
}
cases!(a_connection_that_is_still_logging_in_may_be_the_producer_coming_back:
    after_api_versions(true), after_a_handshake_alone(false));

#[test]
fn a_token_without_the_claim_is_anonymous() {
    let proxy = traced("SASL")
        .config("principals.oauth_claims = 'azp'")
        .ready();
    let mut raw = Raw::connect(&proxy.bootstrap());
    ask(&mut raw, &handshake(1, "OAUTHBEARER"));
    ask(
        &mut raw,
        &authenticate(&bearer(&unsigned_token(json!({"sub": "ada"}), 600))),
    );
    assert_eq!(principal_of(&mut raw, &proxy), "ANONYMOUS");
}
