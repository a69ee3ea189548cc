//! GSSAPI passes through. Its tickets show no name, and are for the host that the client dialled.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use testbed::requests::error;
use testbed::{Access, Api, Client, Launch, Library, Raw, Request, framed};

use super::sasl::{OWN_IDS, principal_of, traced, trade};
use crate::fixture::acls::entitle;
use crate::fixture::binary;
use crate::fixture::sasl::{ask, authenticate, handshake};
use crate::fixture::secured::{KERBEROS_HOST, SECURED, SECURED_OLDEST, topic};

#[test]
fn a_client_logs_in_only_under_the_host_in_the_brokers_principal() {
    let name = topic();
    entitle("ada", &name);
    let keytab = SECURED.logins.lock().unwrap().keytab();
    let access = Access::default().sasl("GSSAPI", "ada", &keytab);
    let access = access.java_options(&SECURED.java_options);
    for (host, works) in [(KERBEROS_HOST, true), ("other.kafka.test", false)] {
        let proxy = traced("SASL").flags(&["--advertise", host]).ready();
        let bootstrap = proxy.bootstrap().replace("127.0.0.1", host);
        let mut client = Client::start_with(Library::Java, &bootstrap, &access);

        let started = client.init(&format!("{name}-ANONYMOUS"), &[]);

        if works {
            started.unwrap();
            client.transact(&name, "through Kerberos").unwrap();
        } else {
            let error = started.unwrap_err();
            assert!(error.contains("SaslAuthenticationException"), "{error}");
        }
    }
}

/// Trades tokens that have no headers. The last gets no answer.
fn log_in_bare(raw: &mut Raw) {
    let mut logins = SECURED.logins.lock().unwrap();
    let keytab = logins.keytab();
    logins.begin("GSSAPI", "ada", &keytab, KERBEROS_HOST);
    let (mut token, mut done) = logins.step(&[]);
    while !done {
        (token, done) = logins.step(&trade(raw, &token));
    }
    raw.stream.write_all(&framed(&token)).unwrap();
}

#[test]
fn after_handshake_v0_the_last_token_gets_no_answer_and_requests_follow() {
    let proxy = traced("SASL").ready();
    let mut raw = Raw::connect(&proxy.bootstrap());
    assert_eq!(error(&ask(&mut raw, &handshake(0, "GSSAPI"))), 0);

    log_in_bare(&mut raw);

    assert_eq!(principal_of(&mut raw, &proxy), "ANONYMOUS");
}

#[test]
fn an_old_broker_takes_tokens_with_no_handshake_at_all() {
    let launch = Launch::new(binary(), &SECURED_OLDEST.bootstrap_on("SASL"));
    let proxy = launch.policy(OWN_IDS).ready();
    let mut raw = Raw::connect(&proxy.bootstrap());

    log_in_bare(&mut raw);

    assert_eq!(principal_of(&mut raw, &proxy), "ANONYMOUS");
}

#[test]
fn a_stopping_proxy_lets_the_rest_of_a_login_through() {
    let launch = traced("SASL").config("shutdown = { notice = '0s', spread = '0s' }");
    let proxy = launch.ready();
    let (mut raw, mut logins) = (
        Raw::connect(&proxy.bootstrap()),
        SECURED.logins.lock().unwrap(),
    );
    let keytab = logins.keytab();
    logins.begin("GSSAPI", "ada", &keytab, KERBEROS_HOST);
    let trade = |raw: &mut Raw, token: &[u8]| {
        let answer = ask(raw, &authenticate(token));
        assert_eq!(error(&answer), 0, "{answer}");
        BASE64_STANDARD
            .decode(answer["authBytes"].as_str().unwrap())
            .unwrap()
    };
    ask(&mut raw, &handshake(1, "GSSAPI"));
    let challenge = trade(&mut raw, &logins.step(&[]).0);
    let last = authenticate(&logins.step(&challenge).0);
    let mut idle = Raw::connect(&proxy.bootstrap());
    ask(
        &mut idle,
        &Request::new(Api::ApiVersions, 0, "raw", &json!({})),
    );

    proxy.signal("TERM");

    assert!(idle.is_closed_next());
    assert_eq!(error(&ask(&mut raw, &last)), 0);
}
