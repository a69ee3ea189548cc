//! Everything that is proved against real Apache Kafka. One program, so that tests share clusters.

use serde_json::json;
use testbed::{Api, Client, Cluster, Library, PATIENCE};

#[test]
fn the_test_bed_commits_at_both_transaction_versions() {
    for version in [2, 0] {
        let cluster = Cluster::plan(3, version).start();
        let features = &cluster.call(
            0,
            Api::ApiVersions,
            3,
            &json!({"clientSoftwareName": "a", "clientSoftwareVersion": "1"}),
        )["finalizedFeatures"];
        assert_eq!(
            features.to_string().contains("transaction.version"),
            version == 2
        );
        for library in [Library::Java, Library::Librdkafka] {
            let name = format!("{library:?}");
            cluster.create_topic(&name, 3);
            let mut client = Client::start(library, &cluster.bootstrap());
            client.init(&name, &[]).unwrap();
            client.transact(&name, "one").unwrap();
            client.subscribe(&name, &name);
            assert_eq!(client.poll_values(1, PATIENCE), ["one"]);
        }
    }
}
