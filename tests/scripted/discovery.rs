//! Listing the cluster's ids at start, from a coordinator that is slow or that fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread::sleep;
use std::time::{Duration, Instant};

use kafka_protocol::messages::{ApiKey, DescribeTransactionsResponse};
use testbed::{PATIENCE, wait_until};

use crate::broker::messages::listing;
use crate::broker::{Broker, reply};

#[test]
fn a_coordinator_that_is_still_loading_is_asked_for_its_ids_again() {
    let asked = AtomicU32::new(0);
    let script = move |_| match asked.fetch_add(1, Ordering::Relaxed) {
        0 | 1 => reply(listing(14, &[])),
        _ => reply(listing(0, &["a", "b"])),
    };
    let proxy = Broker::start("", "", Arc::new(script)).proxy;

    wait_until("the ids", || {
        proxy.metric("fencepost_tracked_ids", "") == 2.0
    });

    assert_eq!(proxy.events("ids_unlisted").len(), 1);
}

/// A broker that notes when each listing is asked for, and answers with an error code after a delay.
fn lister(delay: Duration, error: i16) -> (Broker, Receiver<Instant>) {
    let (asked, listings) = mpsc::channel();
    let script = move |key| {
        if key != ApiKey::ListTransactions {
            return reply(DescribeTransactionsResponse::default());
        }
        asked.send(Instant::now()).ok()?;
        sleep(delay);
        reply(listing(error, &["a", "b"]))
    };
    (Broker::start("", "", Arc::new(script)), listings)
}

#[test]
fn a_slow_listing_is_asked_for_once_and_the_proxy_is_ready_before_it_ends() {
    let (Broker { proxy, .. }, listings) = lister(Duration::from_secs(8), 0);
    assert_eq!(proxy.metric("fencepost_tracked_ids", ""), 0.0);

    wait_until("the ids", || {
        proxy.metric("fencepost_tracked_ids", "") == 2.0
    });

    // The other listing is that of the transactions which were open at the start.
    assert_eq!(proxy.event("surveyed")["open"], 0);
    assert_eq!(listings.try_iter().count(), 2);
}

#[test]
fn a_listing_that_fails_is_asked_for_less_and_less_often() {
    const UNKNOWN_SERVER_ERROR: i16 = -1;
    let (_broker, listings) = lister(Duration::ZERO, UNKNOWN_SERVER_ERROR);

    let times = [(); 8].map(|()| listings.recv_timeout(PATIENCE).unwrap());

    // The ids are due after 0, 2, 6 and 14 s, the transactions from before the start after 0, 5, 10 and 20 s,
    // and the blocking ones every 10 s.
    let span = times[7] - times[0];
    assert!(span >= Duration::from_secs(14), "{span:?}");
}
