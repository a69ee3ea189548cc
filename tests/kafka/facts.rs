//! The broker's behaviour that the steps of an abort rest on, shown on direct connections.

use testbed::requests::{
    Producer, end, error, fresh_init, init, open, produce_in, producer_in, start, succeed,
};
use testbed::{Api, Client, Library, PATIENCE, Raw, wait_until};

use crate::fixture::Fixture;

const UNSUPPORTED_VERSION: i64 = 35;
const INVALID_TXN_STATE: i64 = 48;
const CONCURRENT_TRANSACTIONS: i64 = 51;
const PRODUCER_FENCED: i64 = 90;

fn open_directly(fixture: &Fixture) -> (Raw, Producer) {
    let id = &fixture.name;
    let mut raw = fixture.direct_to_coordinator(id);
    let producer = start(&mut raw, id);
    open(&mut raw, id, producer, id);
    (raw, producer)
}

fn end_txn_v3_tears_the_transaction_of_a_producer_that_is_alive(version: u8) {
    let fixture = Fixture::at_version(version, "");
    let (cluster, id) = (&fixture.cluster, &fixture.name);
    let (mut raw, producer) = open_directly(&fixture);
    let write = |sequence| {
        let request = produce_in(cluster, id, producer, id, sequence);
        succeed(
            &mut Raw::connect(&cluster.address(0)),
            Api::Produce,
            9,
            &request,
        );
    };
    write(0);

    succeed(&mut raw, Api::EndTxn, 3, &end(id, producer, false));
    open(&mut raw, id, producer, id);
    write(1);
    succeed(&mut raw, Api::EndTxn, 3, &end(id, producer, true));

    let mut consumer = Client::start(Library::Librdkafka, &cluster.bootstrap());
    consumer.subscribe(id, id);
    assert_eq!(consumer.poll_values(1, PATIENCE), ["record-1"]);
}
at_each_version!(end_txn_v3_tears_the_transaction_of_a_producer_that_is_alive);

fn init_producer_id_with_a_stale_epoch_aborts_the_successors_transaction(version: u8) {
    let fixture = Fixture::at_version(version, "");
    let (mut raw, stale) = open_directly(&fixture);
    open_directly(&fixture);

    let response = raw.call(Api::InitProducerId, 4, &init(Some(&fixture.name), stale));

    assert_eq!(error(&response), CONCURRENT_TRANSACTIONS);
    wait_until("the abort", || {
        fixture.state(&fixture.name) == "CompleteAbort"
    });
}
at_each_version!(init_producer_id_with_a_stale_epoch_aborts_the_successors_transaction);

#[test]
fn end_txn_v5_with_a_stale_epoch_is_refused() {
    let fixture = Fixture::new("");
    let (mut raw, stale) = open_directly(&fixture);
    open_directly(&fixture);

    let response = raw.call(Api::EndTxn, 5, &end(&fixture.name, stale, false));

    assert_eq!(error(&response), PRODUCER_FENCED);
    assert_eq!(fixture.state(&fixture.name), "Ongoing");
}

#[test]
fn end_txn_v5_cannot_commit_with_the_new_epoch_while_no_transaction_is_open() {
    let fixture = Fixture::new("");
    let (id, (mut raw, first)) = (&fixture.name, open_directly(&fixture));
    let next = producer_in(&succeed(&mut raw, Api::EndTxn, 5, &end(id, first, true)));
    assert_eq!(next, (first.0, first.1 + 1));
    wait_until("the commit", || fixture.state(id) == "CompleteCommit");

    let response = raw.call(Api::EndTxn, 5, &end(id, next, true));

    assert_eq!(error(&response), INVALID_TXN_STATE);
}

#[test]
fn end_txn_v5_below_transaction_version_2_leaves_the_id_stuck() {
    let fixture = Fixture::at_version(0, "");
    let (mut raw, producer) = open_directly(&fixture);

    let response = raw.call(Api::EndTxn, 5, &end(&fixture.name, producer, false));

    assert_eq!(error(&response), UNSUPPORTED_VERSION);
    let restart = raw.call(Api::InitProducerId, 4, &fresh_init(&fixture.name));
    assert_eq!(error(&restart), CONCURRENT_TRANSACTIONS);
    assert_eq!(fixture.state(&fixture.name), "Ongoing");
}
