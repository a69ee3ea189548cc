//! Transactions, and what `read_committed` consumers see of them.

use testbed::{Library, PATIENCE};

use super::brokers::CLUSTER;
use super::{assert_reads, assert_untroubled, enforcing, on_each, send_to_each};

fn a_transaction_commits_or_aborts_its_records_and_its_offset_together(library: Library) {
    let fixture = enforcing("");
    let (name, input) = (&fixture.name, &format!("{}-input", fixture.name));
    CLUSTER.create_topic(input, 1);
    let (mut worker, mut reader) = (fixture.client(library), fixture.client(library));
    reader.new_producer(&[]);
    for value in ["a", "b"] {
        reader.send(input, 0, value).unwrap();
    }
    worker.init(name, &[]).unwrap();

    // Each round is a new member of the group, which starts from the offset that was committed.
    for (round, expected, commit) in [(1, "a", false), (2, "a", true), (3, "b", true)] {
        worker.subscribe(name, input);
        let record = worker.poll(1, PATIENCE).remove(0);
        assert_eq!(record.value, expected, "in round {round}");
        worker.begin().unwrap();
        send_to_each(&fixture, &mut worker, &format!("round-{round}"));
        worker.send_offset(input, 0, record.offset + 1).unwrap();
        if commit {
            worker.commit().unwrap();
        } else {
            worker.abort().unwrap();
        }
    }

    assert_untroubled(&fixture, &worker.peers());
    reader.subscribe(&format!("{name}-reader"), name);
    assert_reads(&mut reader, &["round-2", "round-3"].map(on_each).concat());
    assert_eq!(fixture.proxy.metric("fencepost_open_transactions", ""), 0.0);
}
scenario!(a_transaction_commits_or_aborts_its_records_and_its_offset_together);

fn read_committed_stops_at_an_open_transaction_and_skips_an_aborted_one(library: Library) {
    let fixture = enforcing("");
    let (mut producer, mut consumer) = (fixture.client(library), fixture.client(library));
    producer.init(&fixture.name, &[]).unwrap();
    consumer.new_producer(&[]);
    send_to_each(&fixture, &mut consumer, "before");
    producer.begin().unwrap();
    send_to_each(&fixture, &mut producer, "aborted");
    send_to_each(&fixture, &mut consumer, "behind");

    consumer.subscribe(&fixture.name, &fixture.name);
    assert_reads(&mut consumer, &on_each("before"));
    assert_eq!(fixture.proxy.metric("fencepost_open_transactions", ""), 1.0);

    producer.abort().unwrap();
    producer.begin().unwrap();
    send_to_each(&fixture, &mut producer, "committed");
    producer.commit().unwrap();
    assert_reads(
        &mut consumer,
        &["behind", "committed"].map(on_each).concat(),
    );
    assert_untroubled(&fixture, &[producer.peers(), consumer.peers()].concat());
}
scenario!(read_committed_stops_at_an_open_transaction_and_skips_an_aborted_one);

fn a_crashed_producers_transaction_is_aborted_and_its_id_works_again(library: Library) {
    // The rule names the ids, since a first transaction is no proof that Java or aiokafka commits for itself.
    let fixture = enforcing("match.transactional_id = 'test*'\nabort_disconnected_after = '2s'");
    let name = &fixture.name;
    let (mut producer, mut consumer) = (fixture.client(library), fixture.client(library));
    // Longer than any wait here, so that it is not the broker that aborts.
    let timeout = ["transaction.timeout.ms=900000"];
    producer.init(name, &timeout).unwrap();
    producer.begin().unwrap();
    send_to_each(&fixture, &mut producer, "open");
    // With the same default client id, it could be taken for the producer.
    consumer.new_producer(&["client.id=bystander"]);
    send_to_each(&fixture, &mut consumer, "behind");
    consumer.subscribe(name, name);
    assert_untroubled(&fixture, &producer.peers());

    testbed::crash(producer);

    assert_eq!(fixture.proxy.event("abort")["outcome"], "aborted");
    assert_eq!(CLUSTER.describe(name)["transactionState"], "CompleteAbort");
    assert_reads(&mut consumer, &on_each("behind"));
    let mut successor = fixture.client(library);
    successor.init(name, &[]).unwrap();
    successor.transact(name, "again").unwrap();
    assert_eq!(consumer.poll_values(1, PATIENCE), ["again"]);
}
slow_scenario!(a_crashed_producers_transaction_is_aborted_and_its_id_works_again);
