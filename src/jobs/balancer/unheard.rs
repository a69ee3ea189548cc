//! Keeps a replica that has never been heard on the state topic from serving beside replicas that are.
//! They would not know to ask it, and could abort a producer that lives on its connections.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fencepost_core::base::HostPort;
use tokio::net::lookup_host;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::MAX_ADDRESSES;
use super::search::search;
use crate::observe::{Health, Severity};

const EVENT: &str = "waiting_for_state_topic";
const FIX: &str = "check this replica's login, its ACLs and its way to the topic's leader";
const TOPIC_INTERVAL: Duration = Duration::from_millis(100);
/// A balancer may be restarting, or may have yet to find a replica that has just started. So only
/// this many searches in a row show that no replica has the topic.
const SEARCHES: u32 = 3;
const FIRST_INTERVAL: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_secs(1);
/// When the topic comes back for all, a replica that was refused tries again within five seconds.
const GRACE: Duration = Duration::from_secs(7);

#[derive(Debug, thiserror::Error)]
#[error(
    "stopped, because this replica has never reached the state topic, and a replica at {0} has. The others do not know of its clients, and could abort healthy producers. After a restart it waits with its ports closed: {FIX}"
)]
pub struct NeverHeard(SocketAddr);

pub struct HearingCheck<'a, F> {
    balancer: &'a HostPort,
    has_topic: F,
    was_heard: AtomicBool,
}

impl<'a, F: Fn() -> bool> HearingCheck<'a, F> {
    pub fn new(balancer: &'a HostPort, has_topic: F) -> Self {
        Self {
            balancer,
            has_topic,
            was_heard: AtomicBool::new(false),
        }
    }

    /// Returns once this replica has the topic, or no replica that has it answers.
    pub async fn before_serving(&self, health: &Health) {
        let waiting = async {
            let Some(address) = self.find_other(FIRST_INTERVAL).await else {
                return;
            };
            let why = format!(
                "this replica cannot use the state topic, and a replica at {address} can. The others would not know of its clients, and could abort healthy producers"
            );
            warn!(event = EVENT, why, fix = FIX, "not opening the ports yet");
            health.raise(Severity::Warning, EVENT, why, FIX);
            while self.find_other(INTERVAL).await.is_some() {
                sleep(INTERVAL).await;
            }
        };
        self.unless_heard(waiting).await;
        health.clear(EVENT);
    }

    /// Returns only if the other replicas get the topic, and this one never has.
    pub async fn while_serving(&self) -> NeverHeard {
        let watching = async {
            let mut first_found = None;
            loop {
                match self.find_other(INTERVAL).await {
                    Some(address)
                        if first_found.get_or_insert(Instant::now()).elapsed() >= GRACE =>
                    {
                        return NeverHeard(address);
                    }
                    Some(_) => {}
                    None => first_found = None,
                }
                sleep(INTERVAL).await;
            }
        };
        match self.unless_heard(watching).await {
            Some(failure) => failure,
            None => pending().await,
        }
    }

    /// Gives `work` up as soon as this replica has had the topic.
    async fn unless_heard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let heard = async {
            while !self.was_heard.load(Ordering::Relaxed) && !(self.has_topic)() {
                sleep(TOPIC_INTERVAL).await;
            }
            self.was_heard.store(true, Ordering::Relaxed);
        };
        tokio::select! {
            biased;
            () = heard => None,
            done = work => Some(done),
        }
    }

    /// Gives an address of the balancer at which a replica that has the topic answers.
    async fn find_other(&self, interval: Duration) -> Option<SocketAddr> {
        for _ in 1..SEARCHES {
            if let Some(address) = self.search_once().await {
                return Some(address);
            }
            sleep(interval).await;
        }
        self.search_once().await
    }

    async fn search_once(&self) -> Option<SocketAddr> {
        let addresses = lookup_host((self.balancer.host.as_str(), self.balancer.port)).await;
        for address in Vec::from_iter(addresses.ok()?.take(MAX_ADDRESSES)) {
            let found = search(address, |answerer| answerer.has_topic).await;
            if found.is_ok_and(|echo| echo.answerer.has_topic) {
                return Some(address);
            }
        }
        None
    }
}
