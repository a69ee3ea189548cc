//! Starts that give a producer id, and starts with an id that the cluster already has.

use std::fs;

use testbed::requests::{add_offsets, end, error, init, start, succeed};
use testbed::{Api, Client, Launch, Library, Raw, tool, wait_until};

use crate::fixture::{Fixture, binary, clusters, new_uuid};

const NO_RANDOM_IDS: &str = "[default]\nrandom_ids = 'reject'";
const INVALID_PRODUCER_ID_MAPPING: i64 = 49;
const TRANSACTIONAL_ID_NOT_FOUND: i64 = 105;

fn a_zombie_is_fenced_and_its_successors_transaction_commits(restarts: bool) {
    let mut fixture = Fixture::new("");
    let id = &fixture.name.clone();
    let stale = start(&mut fixture.raw_to_coordinator(id), id);
    let (_, successor) = fixture.open_transaction(id);
    if restarts {
        fixture.proxy = fixture.proxy.stop("KILL").ready();
    }
    let mut raw = fixture.raw_to_coordinator(id);

    for (version, fenced) in [(3, 47), (4, 90)] {
        let response = raw.call(Api::InitProducerId, version, &init(Some(id), stale));
        assert_eq!(error(&response), fenced);
    }

    assert_eq!(fixture.proxy.event("refusal")["reason"], "zombie");
    succeed(&mut raw, Api::EndTxn, 3, &end(id, successor, true));
}
cases!(a_zombie_is_fenced_and_its_successors_transaction_commits:
    seen_by_the_proxy(false), after_a_restart(true));

#[test]
fn a_kafka_python_zombie_that_recovers_by_itself_does_not_abort_its_successor() {
    let fixture = Fixture::new("");
    let (id, topic) = (&fixture.name, &fixture.name);
    let mut zombie = fixture.in_transaction(Library::KafkaPython, id, &[]);
    let mut successor = fixture.client(Library::Librdkafka);
    successor.init(id, &[]).unwrap();
    successor.begin().unwrap();
    successor.send(topic, 0, "successor").unwrap();

    zombie.send(topic, 0, "zombie").unwrap_err();
    let _ = zombie.abort();

    assert_eq!(fixture.proxy.event("refusal")["reason"], "zombie");
    successor.commit().unwrap();
    assert_eq!(fixture.committed(), ["successor"]);
}

#[test]
fn a_producer_id_that_the_id_never_had_makes_no_recovery() {
    let fixture = Fixture::new(NO_RANDOM_IDS);
    let id = format!("{}-{}", fixture.name, new_uuid());
    let mut raw = fixture.raw_to_coordinator(&id);

    for made_up in [(0, 0), (4_711, 3)] {
        let response = raw.call(Api::InitProducerId, 4, &init(Some(&id), made_up));
        assert_eq!(error(&response), 53);
    }

    assert_eq!(fixture.proxy.event("refusal")["reason"], "random_id");
    assert_eq!(
        error(&fixture.cluster.describe(&id)),
        TRANSACTIONAL_ID_NOT_FOUND
    );
}

#[test]
fn a_producer_whose_id_has_expired_recovers_even_after_a_restart_of_the_proxy() {
    let uuid = new_uuid();
    let expiry = "transactional.id.expiration.ms=1500
        transaction.remove.expired.transaction.cleanup.interval.ms=200";
    let cluster = clusters::plan(1, 2).with_properties(expiry).start();
    cluster.create_topic("expiry", 1);
    let proxy = Launch::new(binary(), &cluster.bootstrap());
    let proxy = proxy.policy("").ready();
    let mut client = Client::start(Library::Librdkafka, &proxy.bootstrap());
    client.init(&uuid, &[]).unwrap();
    client.transact("expiry", "before").unwrap();
    let other_id = format!("other-{uuid}");
    let other = start(&mut Raw::connect(&proxy.address(0)), &other_id);
    let has_expired = |id: &str| error(&cluster.describe(id)) == TRANSACTIONAL_ID_NOT_FOUND;
    wait_until("the ids to expire", || {
        has_expired(&uuid) && has_expired(&other_id)
    });
    let policy = format!("version = 1\n{NO_RANDOM_IDS}");
    fs::write(proxy.folder().join("policy.toml"), policy).unwrap();
    proxy.signal("HUP");
    wait_until("the reload", || proxy.events("policy_loaded").len() == 2);

    client.transact("expiry", "too late").unwrap_err();
    client.abort().unwrap();
    client.transact("expiry", "after").unwrap();

    let proxy = proxy.stop("KILL").ready();
    let mut raw = Raw::connect(&proxy.address(0));
    let too_late = raw.call(Api::AddOffsetsToTxn, 3, &add_offsets(&other_id, other));
    assert_eq!(error(&too_late), INVALID_PRODUCER_ID_MAPPING);
    succeed(
        &mut raw,
        Api::InitProducerId,
        4,
        &init(Some(&other_id), other),
    );
    assert!(proxy.events("refusal").is_empty());
}

/// Opens a transaction past the proxy, so that only its coordinator knows the id.
fn pod_that_crashed(fixture: &Fixture) -> String {
    let id = format!("{}-basket-6d4f9b7c58-q8w2n", fixture.name);
    let mut pod = Client::start(Library::Librdkafka, &fixture.cluster.bootstrap());
    pod.init(&id, &[]).unwrap();
    pod.begin().unwrap();
    pod.send(&fixture.name, 0, "abandoned").unwrap();
    id
}

fn a_container_that_restarts_with_its_pods_id_ends_its_transaction(library: Library) {
    let fixture = Fixture::new(NO_RANDOM_IDS);
    let (id, mut restarted) = (pod_that_crashed(&fixture), fixture.client(library));

    restarted.init(&id, &[]).unwrap();

    assert_eq!(fixture.committed(), [""; 0]);
    restarted
        .init(&id.replace("q8w2n", "x2kqp"), &[])
        .unwrap_err();
    assert_eq!(fixture.proxy.event("refusal")["reason"], "random_id");
}
cases!(a_container_that_restarts_with_its_pods_id_ends_its_transaction:
    librdkafka(testbed::Library::Librdkafka), franz_go(testbed::Library::FranzGo));

#[test]
fn kafkas_own_tool_ends_the_transaction_of_an_id_that_looks_random() {
    let fixture = Fixture::new(NO_RANDOM_IDS);
    let (id, proxy) = (pod_that_crashed(&fixture), fixture.proxy.bootstrap());

    let command = ["forceTerminateTransaction", "--transactionalId", &id];
    tool(
        "TransactionsCommand",
        &[&["--bootstrap-server", &proxy], &command[..]].concat(),
        "",
    );

    assert_ne!(fixture.state(&id), "Ongoing");
}
