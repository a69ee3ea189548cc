//! Whether an InitProducerId that gives a producer id is a recovery, a zombie or a new producer.

use crate::abort::CoordinatorErrorKind;
use crate::admission::InitKind::{self, Fresh, Recovery, Zombie};
use crate::base::{Producer, RequestOutcome, TxnOperation};
use crate::tests::harness::*;
use crate::wire::code;

/// What the proxy takes a request for, if it gives `claimed` as the producer of `id`.
fn kind(proxy: &Proxy, client: &Client, claimed: Producer) -> InitKind {
    client.init_with(Init::of("id").recovering(claimed), RequestOutcome::Refused);
    proxy.events.take_init_records().pop().unwrap().request.kind
}

#[test]
fn a_holder_that_has_lost_the_response_with_its_new_epoch_is_no_zombie_until_that_epoch_is_used() {
    let proxy = Proxy::new("");
    let client = proxy.connect(1);
    let kinds = |epochs: [i16; 2]| epochs.map(|epoch| kind(&proxy, &client, producer(epoch)));
    client.init("id", 3);
    assert_eq!(kinds([2, 3]), [Zombie, Recovery]);

    client.write("id", 3);
    client.txn_request("id", 3, COMMIT, granted(4));
    assert_eq!(kinds([3, 4]), [Recovery, Recovery]);

    client.write("id", 4);
    assert_eq!(kinds([3, 4]), [Zombie, Recovery]);
    assert_eq!(client.coordinator_queries(), 0);
}

#[test]
fn without_a_holder_the_coordinator_says_whether_the_id_has_had_the_producer_id() {
    let (old, nobody) = (producer(1), Producer::new(0, 0).unwrap());
    let exhausted = Producer::new(6, i16::MAX - 1).unwrap();
    for (claimed, state, current, expected) in [
        (old, "CompleteCommit", Some(old), Recovery),
        (old, "Ongoing", Some(old), Recovery),
        (old, "Ongoing", Some(producer(2)), Zombie),
        (old, "", None, Fresh),
        (nobody, "Empty", Some(old), Fresh),
        (exhausted, "Empty", Some(old), Recovery),
    ] {
        let proxy = Proxy::new("");
        proxy.coordinator.set_state("id", state, current);
        let client = proxy.connect(1);
        let found = kind(&proxy, &client, claimed);
        assert_eq!(found, expected, "{claimed:?} {state} {current:?}");
        assert_eq!(client.coordinator_queries(), 1);
    }
}

#[test]
fn without_a_holder_or_a_coordinator_a_real_producer_id_is_taken_on_trust() {
    let proxy = Proxy::new("");
    proxy
        .coordinator
        .fail_with(CoordinatorErrorKind::Unanswered);
    let (client, nobody) = (proxy.connect(1), Producer::new(0, 0).unwrap());
    assert_eq!(kind(&proxy, &client, producer(1)), Recovery);
    assert_eq!(kind(&proxy, &client, nobody), Fresh);
}

#[test]
fn a_producer_that_a_broker_has_told_of_its_expiry_may_recover() {
    let proxy = Proxy::new("");
    let client = proxy.connect(1);
    client.send_txn_request("id", 5, TxnOperation::Write);
    client.respond_with_error(code::INVALID_PRODUCER_ID_MAPPING);
    assert_eq!(kind(&proxy, &client, producer(5)), Recovery);
}
