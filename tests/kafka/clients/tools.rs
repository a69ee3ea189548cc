//! Kafka's own command-line tools, which are all Java.

use testbed::{Library, tool};

use super::brokers::CLUSTER;
use super::{assert_untroubled, enforcing};
use crate::fixture::Fixture;

/// Runs a tool through the proxy. `NAME` in the arguments stands for the fixture's name.
pub fn run_tool(fixture: &Fixture, class: &str, arguments: &str) -> String {
    run_tool_reading(fixture, class, arguments, "")
}

fn run_tool_reading(fixture: &Fixture, class: &str, arguments: &str, input: &str) -> String {
    let server = format!("--bootstrap-server {}", fixture.proxy.bootstrap());
    let arguments = match class {
        // This one takes it behind its subcommand.
        "ClusterTool" => format!("{arguments} {server}"),
        _ => format!("{server} {arguments}"),
    };
    let arguments = arguments.replace("NAME", &fixture.name);
    let words: Vec<_> = arguments.split_whitespace().collect();
    tool(class, &words, input)
}

/// Whether a line has these words in a row, however its columns are spaced.
fn has_row(output: &str, words: &str) -> bool {
    output.lines().any(|line| {
        let line: Vec<_> = line.split_whitespace().collect();
        format!(" {} ", line.join(" ")).contains(&format!(" {words} "))
    })
}

#[track_caller]
pub fn assert_row(output: &str, words: &str) {
    assert!(has_row(output, words), "no {words:?} in:\n{output}");
}

fn the_tools_manage_topics_and_their_configs(_: Library) {
    let fixture = enforcing("");
    let topics = |arguments| run_tool(&fixture, "TopicCommand", arguments);
    let configs = |arguments| run_tool(&fixture, "ConfigCommand", arguments);
    let made = format!("{}-made", fixture.name);

    let create = "--create --topic NAME-made --partitions 2 --replication-factor 3";
    assert_row(&topics(create), &format!("Created topic {made}."));
    CLUSTER.await_topic(&made);
    let described = topics("--describe --topic NAME-made");
    assert_row(&described, "PartitionCount: 2 ReplicationFactor: 3");

    configs("--alter --topic NAME-made --add-config retention.ms=1234567");
    let described = configs("--describe --topic NAME-made");
    assert_row(&described, "retention.ms=1234567");
    // Only the broker itself can answer for its own.
    let described = configs("--describe --all --broker 2");
    assert_row(&described, "broker.rack=rack-2");

    topics("--delete --topic NAME-made");
    let listed = topics("--list");
    assert_row(&listed, &fixture.name);
    assert!(!has_row(&listed, &made), "{listed}");
}
slow_scenario!(the_tools_manage_topics_and_their_configs: java);

fn the_tools_write_read_and_move_a_groups_offsets(_: Library) {
    let fixture = enforcing("");
    let name = &fixture.name;
    let groups = |arguments| run_tool(&fixture, "consumer.group.ConsumerGroupCommand", arguments);

    run_tool_reading(
        &fixture,
        "ConsoleProducer",
        "--topic NAME --sync",
        "a\nb\nc\n",
    );
    let read = "--topic NAME --group NAME --from-beginning --max-messages 3";
    let output = run_tool(&fixture, "consumer.ConsoleConsumer", read);
    for value in ["a", "b", "c"] {
        assert!(output.lines().any(|line| line == value), "{output}");
    }

    let ends = [0, 1, 2].map(|partition| CLUSTER.end_offset(name, partition));
    assert_eq!(ends.iter().sum::<i64>(), 3);
    let offsets = run_tool(&fixture, "GetOffsetShell", "--topic NAME");
    let caught_up = groups("--describe --group NAME");
    groups("--reset-offsets --group NAME --topic NAME --to-earliest --execute");
    let rewound = groups("--describe --group NAME");
    for (partition, end) in ends.iter().enumerate() {
        assert_row(&offsets, &format!("{name}:{partition}:{end}"));
        assert_row(&caught_up, &format!("{name} {partition} {end} {end} 0"));
        assert_row(&rewound, &format!("{name} {partition} 0 {end} {end}"));
    }
}
slow_scenario!(the_tools_write_read_and_move_a_groups_offsets: java);

fn the_tools_load_a_topic_and_inspect_transactions(library: Library) {
    let fixture = enforcing("");
    let name = &fixture.name;
    let transactions = |arguments| run_tool(&fixture, "TransactionsCommand", arguments);

    let load = "--topic NAME --num-records 5000 --record-size 1000 --throughput -1 \
        --transactional-id NAME-load --transaction-duration-ms 200";
    assert_row(
        &run_tool(&fixture, "ProducerPerformance", load),
        "5000 records sent,",
    );
    let read = run_tool(
        &fixture,
        "ConsumerPerformance",
        "--topic NAME --num-records 5000 --timeout 60000",
    );
    assert_row(&read, "5000,");

    let mut client = fixture.client(library);
    client.init(name, &[]).unwrap();
    client.begin().unwrap();
    client.send(name, 1, "open").unwrap();
    let (node, id) = (
        CLUSTER.coordinator_of(name),
        &CLUSTER.describe(name)["producerId"],
    );
    assert_row(
        &transactions("list"),
        &format!("{name} {node} {id} Ongoing"),
    );
    let described = transactions("describe --transactional-id NAME");
    assert_row(&described, &format!("{name}-1"));
    let producers = transactions("describe-producers --topic NAME --partition 1");
    assert_row(&producers, &id.to_string());
    assert_untroubled(&fixture, &client.peers());
}
slow_scenario!(the_tools_load_a_topic_and_inspect_transactions: java);

fn the_tools_describe_the_cluster_at_the_proxys_addresses(_: Library) {
    let fixture = enforcing("");

    let versions = run_tool(&fixture, "BrokerApiVersionsCommand", "");
    let endpoints = run_tool(&fixture, "ClusterTool", "list-endpoints");
    let folders = run_tool(&fixture, "LogDirsCommand", "--describe --topic-list NAME");
    for node in 0..3 {
        let (address, port) = (fixture.proxy.address(node), fixture.proxy.port(node));
        assert_row(
            &versions,
            &format!("{address} (id: {node} rack: rack-{node}"),
        );
        assert_row(&endpoints, &format!("{node} 127.0.0.1 {port} rack-{node}"));
        let partition = format!(r#""{}-{node}""#, fixture.name);
        assert_eq!(folders.matches(&partition).count(), 3, "{folders}");
    }
    assert_eq!(versions.matches("InitProducerId(22)").count(), 3);

    let quorum = run_tool(&fixture, "MetadataQuorumCommand", "describe --replication");
    assert_eq!(quorum.matches("Follower").count(), 2, "{quorum}");
    let features = run_tool(&fixture, "FeatureCommand", "describe");
    assert_row(&features, "Feature: metadata.version");
    let directly = ["--bootstrap-server", &CLUSTER.bootstrap(), "describe"];
    // The epoch moves by itself.
    let levels = |output: &str| {
        let lines = output.lines().map(|line| line.split("Epoch").next());
        lines.flatten().collect::<String>()
    };
    assert_eq!(
        levels(&features),
        levels(&tool("FeatureCommand", &directly, ""))
    );
}
slow_scenario!(the_tools_describe_the_cluster_at_the_proxys_addresses: java);
