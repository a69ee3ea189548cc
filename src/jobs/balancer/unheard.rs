//! Keeps a replica that has never been heard on the state topic from serving beside replicas that are.
//! They would not know to ask it, and could abort a producer that lives on its connections.

use std::net::SocketAddr;
use std::time::Duration;

use fencepost_core::base::HostPort;
use tokio::net::lookup_host;
use tokio::time::sleep;
use tracing::warn;

use super::MAX_ADDRESSES;
use super::search::search;
use crate::observe::{Health, Severity};

const EVENT: &str = "waiting_for_state_topic";
const TOPIC_INTERVAL: Duration = Duration::from_millis(100);
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
/// A balancer's restart must not open the ports, so a search that finds nobody is repeated so many times.
const CONFIRMATIONS: u32 = 3;

/// Returns once this replica has the topic, or no replica that has it answers at `balancer`.
pub async fn wait_while_unheard(
    balancer: &HostPort,
    has_topic: impl Fn() -> bool,
    health: &Health,
) {
    let heard = async {
        while !has_topic() {
            sleep(TOPIC_INTERVAL).await;
        }
    };
    tokio::select! {
        biased;
        () = heard => {}
        () = wait_while_others_serve(balancer, health) => {}
    }
    health.clear(EVENT);
}

async fn wait_while_others_serve(balancer: &HostPort, health: &Health) {
    let Some(address) = find_replica_with_topic(balancer).await else {
        return;
    };
    let why = format!(
        "this replica cannot use the state topic, and a replica at {address} can. The others would not know of its clients, and could abort healthy producers"
    );
    let fix = "check this replica's login, its ACLs and its way to the topic's leader. `fencepost status` has the cause";
    warn!(event = EVENT, why, fix, "not opening the ports yet");
    health.raise(Severity::Warning, EVENT, why, fix);
    let mut misses = 0;
    while misses < CONFIRMATIONS {
        sleep(SEARCH_INTERVAL).await;
        misses = match find_replica_with_topic(balancer).await {
            Some(_) => 0,
            None => misses + 1,
        };
    }
}

async fn find_replica_with_topic(balancer: &HostPort) -> Option<SocketAddr> {
    let addresses = lookup_host((balancer.host.as_str(), balancer.port)).await;
    for address in Vec::from_iter(addresses.ok()?.take(MAX_ADDRESSES)) {
        let found = search(address, |answerer| answerer.has_topic).await;
        if found.is_ok_and(|echo| echo.answerer.has_topic) {
            return Some(address);
        }
    }
    None
}
