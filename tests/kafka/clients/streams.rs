//! Kafka Streams with `exactly_once_v2`, a store and a repartition topic, on three brokers.
//! `frameworks` has an application without state, under the recommended policy.

use testbed::frameworks::WordCount;
use testbed::{Library, scratch, wait_until};

use super::brokers::CLUSTER;
use super::{assert_reads, assert_untroubled, enforcing, on_each, send_to_each};

const ROUNDS: usize = 10;

fn streams_counts_each_word_exactly_once_across_a_crash(library: Library) {
    let fixture = enforcing("preset = 'kafka-streams'");
    let (name, output) = (&fixture.name, &format!("{}-counts", fixture.name));
    CLUSTER.create_topic(output, 3);
    let settings = [
        &format!("bootstrap.servers={}", fixture.proxy.bootstrap()),
        &format!("application.id={name}"),
        &format!("state.dir={}", scratch("state-").display()),
        "processing.guarantee=exactly_once_v2",
        // Every count is written, and not only the last before each commit.
        "statestore.cache.max.bytes=0",
        // The restart need not wait for the dead member's session to end.
        "group.instance.id=only",
    ];
    let mut client = fixture.client(library);
    client.new_producer(&[]);
    client.subscribe(&format!("{name}-reader"), output);
    let mut feed = || (0..ROUNDS).for_each(|_| send_to_each(&fixture, &mut client, "word"));
    let written = || (0..3).map(|it| CLUSTER.end_offset(output, it)).sum::<i64>();

    let first = WordCount::start(name, output, &settings);
    feed();
    wait_until("the first counts", || written() > 0);
    assert_untroubled(&fixture, &first.peers());
    // It dies with input still coming, so at no tidy point.
    feed();
    drop(first);
    let second = WordCount::start(name, output, &settings);
    feed();

    let counts = |count| on_each("word").map(|word| format!("{word}={count}"));
    let expected: Vec<_> = (1..=3 * ROUNDS).flat_map(counts).collect();
    assert_reads(&mut client, &expected);
    assert_untroubled(&fixture, &second.peers());
    assert!(fixture.proxy.metric("fencepost_tracked_ids", "") > 0.0);
}
slow_scenario!(streams_counts_each_word_exactly_once_across_a_crash: java);
