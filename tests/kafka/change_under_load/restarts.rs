//! The proxy restarts under load.

use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use testbed::{Access, Cluster, Forwarder, Launch, Proxy, free_ports, wait_until};

use super::guarded_cluster::GuardedCluster;
use super::idlers::Idlers;
use super::journal::{Fate, Journal, PARTITIONS};
use super::load::Load;
use super::workers::TOPIC;

/// Only a kill between a write and its acknowledgement can double a record, and not all are.
const KILLS: usize = 3;

#[test]
fn after_a_restart_clients_come_back_by_the_nodes_ports_and_no_transaction_fails() {
    let mut guarded = GuardedCluster::new(2);
    let mut proxy = guarded.launch().ready();
    let load = load_without_bootstrap(&proxy);
    let idlers = Idlers::start(&guarded.cluster, &proxy);

    proxy.signal("STOP");
    sleep(Duration::from_secs(7));
    proxy.signal("CONT");
    load.await_progress("SIGSTOP for longer than every threshold");
    proxy = terminate(proxy).ready();
    load.await_progress("SIGTERM");
    for _ in 0..KILLS {
        proxy = proxy.stop("KILL").ready();
        load.await_progress("kill -9");
    }
    guarded.cluster.stop(0);
    proxy = proxy.stop("KILL").ready();
    load.await_progress("a start with the first upstream address dead");
    let config = guarded.config_without_login();
    proxy = terminate(proxy).rewrite_config(&config).ready();
    proxy.event("locked_out");
    load.await_progress("a start with no login, and so with no broker known");

    idlers.commit();
    let journal = guarded.verify(load, &proxy, &[]);
    assert_no_transaction_failed(&guarded.cluster, &journal);
}

/// A load that can get back to a restarted proxy only by the nodes' ports.
fn load_without_bootstrap(proxy: &Proxy) -> Load {
    let doorway = Forwarder::start(free_ports(1), &proxy.bootstrap(), b"");
    let bootstrap = doorway.address.clone();
    // Or a client that lost every connection would forget the nodes.
    let access = Access::default().setting("metadata.recovery.strategy=none");
    let load = Load::start(&bootstrap, &access);
    load.await_progress("the start");
    drop(doorway);
    assert!(TcpStream::connect(bootstrap).is_err());
    load
}

fn terminate(proxy: Proxy) -> Launch {
    proxy.signal("TERM");
    wait_until("readiness to end before the proxy does", || {
        proxy.get("/readyz").unwrap().0 == 503
    });
    // A signal that changes nothing, so this only waits.
    proxy.stop("CONT")
}

fn assert_no_transaction_failed(cluster: &Cluster, journal: &Journal) {
    assert_eq!(journal.failures.first(), None);
    let on_purpose = [journal.count(Fate::AbortedOnPurpose); PARTITIONS as usize];
    assert_eq!(cluster.aborted_transactions(TOPIC), on_purpose);
    assert_eq!(cluster.aborted_transactions("__consumer_offsets"), [0; 3]);
}
