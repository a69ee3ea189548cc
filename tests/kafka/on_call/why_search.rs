//! `fencepost why`, asked by something other than an id.

use serde_json::{Value, json};
use testbed::requests::init;
use testbed::{Api, Library, wait_until};

use crate::fixture::clusters::{self, LAX_BROKER};
use crate::fixture::{Fixture, connect_from};
use crate::on_call::each;

fn why(fixture: &Fixture, words: &str) -> Value {
    fixture.command_json(&Vec::from_iter(["why"].into_iter().chain(words.split(' '))))
}

#[test]
fn a_producer_with_no_id_is_found_by_its_principal_its_client_id_its_host_and_a_pattern() {
    let policy =
        "[[rule]]\nname = 'mailers'\nmatch.client_id = 'mailer-*'\nproducer_id_rate = '1/h'";
    let fixture = Fixture::on(&LAX_BROKER, policy);
    let _held = [(); 4].map(|()| {
        let mut raw = connect_from("127.0.0.7", &fixture.proxy.address(0));
        raw.client_id = "mailer-1".to_owned();
        raw.send(Api::InitProducerId, 4, &init(None, (-1, -1)));
        raw
    });
    fixture.proxy.event("delay");
    let mut calm = fixture.client(Library::Librdkafka);
    calm.init(&fixture.name, &["client.id=calm"]).unwrap();

    for words in [
        "ANONYMOUS",
        "User:ANONYMOUS",
        "mailer-1",
        "127.0.0.7",
        "mail*",
        "--principal ANON*",
        "--client-id mailer-2",
        "--host 127.0.0.4/30",
    ] {
        let summary = why(&fixture, words)["summary"].take();
        assert_eq!(summary["reason"], "producer_id_rate", "{words}: {summary}");
    }
    fixture
        .proxy
        .command(&["why", "mailer-1"])
        .assert(0, "a producer with no id of ANONYMOUS at 127.0.0.7");
    for words in ["calm", "--host localhost", &format!("{}*", fixture.name)] {
        let found = why(&fixture, words);
        assert_eq!(found["summary"]["reason"], "no_trouble", "{words}");
        assert_eq!(
            each(&found["producers"], "transactional_id"),
            [&json!(fixture.name)]
        );
    }
    for words in ["--principal mailer-1", "--host 127.0.0.8", "nobody*"] {
        assert_eq!(
            why(&fixture, words)["summary"]["reason"],
            "not_seen",
            "{words}"
        );
    }
}

#[test]
fn an_id_that_has_expired_is_not_taken_for_a_misspelling_or_a_fencing() {
    let expiry = "transactional.id.expiration.ms=2000\ntransaction.remove.expired.transaction.cleanup.interval.ms=200";
    let cluster = clusters::plan(1, 2).with_properties(expiry).start();
    let fixture = Fixture::on(&cluster.into(), "");
    let mut client = fixture.client(Library::Java);
    client.init("idle", &[]).unwrap();
    client.transact(&fixture.name, "first").unwrap();

    wait_until("the id to expire", || {
        why(&fixture, "idle")["summary"]["reason"] == "expired"
    });

    client.transact(&fixture.name, "second").unwrap_err();
    assert_eq!(why(&fixture, "idle")["summary"]["reason"], "expired");
    assert_eq!(why(&fixture, "idel")["summary"]["reason"], "unknown_id");
}
