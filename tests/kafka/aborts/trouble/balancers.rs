//! HAProxy restarts or hangs, while healthy producers with default settings are idle in their transactions.

use std::thread::{self, sleep};
use std::time::Duration;

use testbed::Library::{FranzGo, Java, KafkaJs, Librdkafka, Sarama};
use testbed::{Balancer, Client, Library, wait_until};

use crate::fixture::clusters::THREE_BROKERS;
use crate::fixture::group::ReplicaGroup;
use crate::fixture::{Fixture, launch};

pub const AFTER: Duration = Duration::from_secs(3);
pub const SESSION_TIMEOUTS: &str =
    "[default]\nabort_disconnected_after = '3s'\nabort_silent_after = '3s'\n";
const LIBRARIES: [Library; 5] = [Java, Librdkafka, FranzGo, Sarama, KafkaJs];

/// Whether the balancer sends the PROXY header.
#[derive(Clone, Copy)]
pub enum Header {
    Sent,
    NotSent,
}

#[derive(Clone, Copy)]
enum Fault {
    Restart,
    Hang,
    /// A watchdog restarts the balancer, long after it began to hang.
    HangAndRestart,
}

impl Fault {
    /// Returns once an abort that the fault caused would have happened.
    fn strike(self, balancer: &mut Balancer) {
        match self {
            Self::Restart => balancer.restart(Duration::from_millis(200)),
            Self::Hang | Self::HangAndRestart => {
                balancer.signal("STOP");
                sleep(AFTER * 2);
                match self {
                    Self::Hang => balancer.signal("CONT"),
                    _ => balancer.restart(Duration::ZERO),
                }
            }
        }
        sleep(AFTER * 2);
    }
}

pub fn behind_haproxy(header: Header, config: &str, policy: &str) -> (Fixture, Balancer) {
    let launches = vec![launch(&THREE_BROKERS)];
    let ((mut balancer, mut launches), trust) = match header {
        Header::Sent => (Balancer::before(launches), Balancer::CONFIG),
        Header::NotSent => (Balancer::without_header(launches), ""),
    };
    let launch = launches.remove(0).config(&format!("{trust}\n{config}"));
    let fixture = Fixture::start(&THREE_BROKERS, launch, policy);
    balancer.await_healthy(1);
    (fixture, balancer)
}

/// Starts a producer of each library, with the id `TOPIC-LIBRARY`. Each commits once, which is proof for Java.
pub fn start_producers(balancer: &Balancer, topic: &str, libraries: &[Library]) -> Vec<Client> {
    let start = |library: &Library| {
        let mut producer = Client::start(*library, &balancer.bootstrap());
        producer.init(&format!("{topic}-{library}"), &[]).unwrap();
        producer.transact(topic, "first").unwrap();
        producer
    };
    libraries.iter().map(start).collect()
}

/// Opens a transaction on each producer, and waits until those that have a heartbeat have shown it.
pub fn open_each(producers: &mut [Client], topic: &str, value: &str) {
    for producer in producers {
        producer.begin().unwrap();
        producer.send(topic, 0, value).unwrap();
    }
    sleep(AFTER * 2 / 3);
}

/// The producers commit together, so that none waits in silence for another's slow return.
pub fn commit_each(producers: &mut [Client]) {
    thread::scope(|scope| {
        for producer in producers {
            scope.spawn(|| producer.commit().unwrap());
        }
    });
}

fn every_library_commits_after_the_fault_and_is_aborted_after_a_crash(
    fault: Fault,
    header: Header,
) {
    let (fixture, mut balancer) = behind_haproxy(header, "", SESSION_TIMEOUTS);
    let (proxy, topic) = (&fixture.proxy, &fixture.name);
    let mut producers = start_producers(&balancer, topic, &LIBRARIES);
    open_each(&mut producers, topic, "idle");

    fault.strike(&mut balancer);

    assert_eq!(proxy.events("abort").first(), None);
    assert_eq!(
        proxy.event("balancer_lost")["address"],
        *balancer.bootstrap()
    );
    let sarama = proxy.event_with("spared", "transactional_id", &format!("{topic}-{Sarama}"));
    assert_ne!(sarama["reason"], "clock_restarted");
    proxy.event_with("spared", "reason", "balancer_lost");
    commit_each(&mut producers);

    open_each(&mut producers, topic, "abandoned");
    drop(producers);

    for library in LIBRARIES {
        let line = proxy.event_with("abort", "transactional_id", &format!("{topic}-{library}"));
        assert_eq!(
            [&line["outcome"], &line["reason"]],
            ["aborted", "disconnected"]
        );
    }
    assert_eq!(fixture.committed(), [["first"; 5], ["idle"; 5]].concat());
}
cases!(every_library_commits_after_the_fault_and_is_aborted_after_a_crash:
    restart_with_header(super::Fault::Restart, super::Header::Sent),
    restart_without_header(super::Fault::Restart, super::Header::NotSent),
    hang_with_header(super::Fault::Hang, super::Header::Sent),
    hang_without_header(super::Fault::Hang, super::Header::NotSent),
    hang_and_restart(super::Fault::HangAndRestart, super::Header::NotSent));

fn before_replicas_every_library_commits_after_the_fault(fault: Fault) {
    let mut group = ReplicaGroup::new(SESSION_TIMEOUTS);
    let mut producers = start_producers(&group.balancer, &group.name, &LIBRARIES);
    open_each(&mut producers, &group.name, "idle");
    assert_eq!(group.events("balancer_lost").first(), None);

    fault.strike(&mut group.balancer);

    assert_eq!(group.events("abort").first(), None);
    assert_eq!(group.events("balancer_lost").len(), group.replicas.len());
    commit_each(&mut producers);

    open_each(&mut producers, &group.name, "abandoned");
    drop(producers);

    wait_until("five aborts", || group.events("abort").len() == 5);
    wait_until("consumers to move", || !group.is_blocked());
}
cases!(before_replicas_every_library_commits_after_the_fault:
    restart(super::Fault::Restart), hang(super::Fault::Hang));

#[test]
fn a_rolling_restart_of_replicas_is_no_loss_of_their_balancer() {
    let mut group = ReplicaGroup::new(SESSION_TIMEOUTS);

    for replica in 0..group.replicas.len() {
        group.restart(replica, "TERM");
    }

    assert_eq!(group.events("balancer_lost").first(), None);
    assert_eq!(group.each_metric("fencepost_connections", ""), [0.0; 3]);
    group.await_whole();
    group.balancer.restart(Duration::ZERO);
    wait_until("each replica to notice a real loss", || {
        group.events("balancer_lost").len() == 3
    });
}
