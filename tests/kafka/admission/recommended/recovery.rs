//! A producer that recovers from an error by asking for a new epoch, at the worst of times.

use std::sync::Arc;
use std::thread;

use testbed::requests::producer_in;
use testbed::{Client, Cluster, Library, PATIENCE, wait_until};

use super::churn::{self, Churn};
use super::{
    MAIN_LIBRARIES, address, await_duplicate, enforcing_for_pods, figure, hindered, pod,
    side_by_side, start_broker, verdicts,
};
use crate::fixture::new_topic;

/// New producers an hour, which is several times what the budget refills.
const OVERSPENDING: u32 = 360_000;
/// More than the test needs. It stops the churn sooner.
const ROUNDS: u32 = 30;
const RECOVERIES: i64 = 3;

/// Lets the client send a record that the broker will find too large.
fn roomy(library: Library) -> &'static str {
    match library {
        Library::Java => "max.request.size=2000000",
        _ => "message.max.bytes=2000000",
    }
}

/// Has the broker reject a write. That leaves a gap in the producer's sequence numbers, which it
/// mends with a new epoch.
fn fail_and_abort(client: &mut Client, library: Library, topic: &str) {
    client.begin().unwrap();
    client.send(topic, 0, "aborted").unwrap();
    client.send(topic, 0, &"x".repeat(1_100_000)).unwrap_err();
    client.abort().unwrap();
    if library == Library::Librdkafka {
        // It asks only once the broker has complained of the gap.
        client.transact(topic, "after the gap").unwrap_err();
        client.abort().unwrap();
    }
}

fn recover(cluster: &Arc<Cluster>, library: Library) {
    let fixture = enforcing_for_pods(cluster);
    let (name, elsewhere) = (new_topic(cluster), new_topic(cluster));
    let [mut rival, mut client] = [1, 2].map(|host| pod(library, &fixture.bootstrap(), host));
    for _ in 0..2 {
        // A Java producer keeps its id until it has ended its first transaction.
        for instance in [&mut rival, &mut client] {
            instance.init(&name, &[roomy(library)]).unwrap();
            instance.transact(&elsewhere, "started").unwrap();
        }
    }
    let (producer_id, epoch) = producer_in(&cluster.describe(&name));
    let churn = Churn::start(&fixture.bootstrap(), &elsewhere, OVERSPENDING, ROUNDS);
    wait_until("the budget to be spent", || {
        verdicts(&fixture, "producer_id_rate") > 0
    });

    let mut committed = Vec::new();
    thread::scope(|scope| {
        let challenge = scope.spawn(|| rival.init(&name, &[]));
        await_duplicate(&fixture);

        // Before protocol v2, only an InitProducerId gives a new epoch. Now and then a client mends
        // the gap without one.
        wait_until("new epochs", || {
            fail_and_abort(&mut client, library, &name);
            committed.push(committed.len().to_string());
            client.transact(&name, committed.last().unwrap()).unwrap();
            let (same_id, new_epoch) = producer_in(&cluster.describe(&name));
            assert_eq!(same_id, producer_id, "{library}");
            new_epoch >= epoch + RECOVERIES
        });

        client.kill();
        let _ = challenge.join().unwrap();
    });

    churn.stop();
    let result = format!("{RECOVERIES} new epochs in {} errors", committed.len());
    figure("Recovery", library, &result);
    assert_eq!(
        hindered(&fixture, "source"),
        [1, churn::HOST].map(address).into()
    );
    let mut reader = Client::start(Library::Librdkafka, &cluster.bootstrap());
    reader.subscribe(&name, &name);
    assert_eq!(reader.poll_values(committed.len(), PATIENCE), committed);
}

#[test]
fn a_new_epoch_is_not_delayed_while_the_budget_is_spent_and_the_id_is_flapping() {
    // Under protocol v2, Java gets a new epoch from EndTxn, which the proxy never judges.
    let cluster = start_broker(0);
    side_by_side(MAIN_LIBRARIES, |library| recover(&cluster, library));
}
