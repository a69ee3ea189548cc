//! A partition with no leader, under `abort_no_writes_after`.

use std::thread::{self, sleep};
use std::time::Duration;

use serde_json::json;
use testbed::requests::metadata;
use testbed::{Api, Client, Library, Raw, wait_until};

use crate::fixture::{clusters, launch};

const AFTER: Duration = Duration::from_secs(6);
const POLICY: &str = "[[rule]]
    name = 'aborts'
    match.transactional_id = ['stuck-*', 'waiting-*']
    abort_no_writes_after = '6s'";
const TOPIC: &str = "half-led";

/// One cluster serves both halves, because it has to lose a broker.
#[test]
fn a_leaderless_partition_puts_off_the_aborts_of_only_the_producers_that_use_it() {
    let mut cluster = clusters::plan(1, 2).start();
    cluster.create_topic("whole", 1);
    cluster.add_broker(1);
    cluster.create_topic_on(TOPIC, &[vec![0], vec![1]], &[]);
    cluster.stop(1);
    wait_until("the leader to be gone", || {
        cluster.leaders(TOPIC) == [0, -1]
    });
    let proxy = launch(&cluster).policy(POLICY).ready();
    let open = |library: Library, kind: &str, topic: &str, settings: &[&str]| {
        // A broker's restart can outlast the default timeout on a busy machine.
        let settings = &[&["transaction.timeout.ms=900000"], settings].concat();
        let mut producer = Client::start(library, &proxy.bootstrap());
        producer
            .init(&format!("{kind}-{library}"), settings)
            .unwrap();
        producer.begin().unwrap();
        producer.send(topic, 0, "open").unwrap();
        producer
    };

    // sarama's timer asks for every topic. So does a health check with librdkafka's client id.
    let timer = Library::Sarama.heartbeat(Duration::from_millis(500));
    let stuck = [
        open(Library::Sarama, "stuck", "whole", &[&timer]),
        open(Library::Librdkafka, "stuck", "whole", &[]),
    ];
    let (mut health_check, mut every_topic) = (Raw::connect(&proxy.address(0)), metadata());
    (health_check.client_id, every_topic["topics"]) = ("rdkafka".into(), json!(null));
    wait_until("both aborts", || {
        let response = health_check.call(Api::Metadata, 12, &every_topic);
        assert!(response.to_string().contains(r#""leaderId":-1"#));
        proxy.events("abort").len() == 2
    });
    assert_eq!(proxy.events("spared").first(), None);
    drop((stuck, health_check));

    let libraries = [Library::Java, Library::Librdkafka, Library::FranzGo];
    thread::scope(|scope| {
        for library in libraries {
            let mut producer = open(library, "waiting", TOPIC, &[]);
            scope.spawn(move || {
                producer.send(TOPIC, 1, "held up").unwrap();
                producer.commit().unwrap();
            });
        }
        sleep(AFTER * 2);
        cluster.resume(1);
    });
    assert_eq!(proxy.events("abort").len(), 2);
    for library in libraries {
        let line = proxy.event_with("spared", "transactional_id", &format!("waiting-{library}"));
        // franz-go tries the write all the same, and that attempt fails.
        let names_the_leader = line["why"].to_string().contains("no leader");
        assert!(
            names_the_leader || line["reason"] == "broker_trouble",
            "{line}"
        );
    }
}
