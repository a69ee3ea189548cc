//! Finding and aborting stragglers.
//!
//! Three abort triggers have a file with their name: `disconnected.rs`, `no_writes.rs` and
//! `open.rs`. `silent` has one for each kind of evidence: `pushes.rs`, `metadata_timer.rs` and
//! `lost_hosts.rs`. A new trigger gets a file too, whose tests can begin with [`in_transaction`]. If
//! a broker's trouble restarts the new trigger's clock, also add it to the list in `trouble.rs`.

mod abort_steps;
mod balancers;
mod by_hand;
mod disconnected;
mod dry_runs;
mod look_alikes;
mod lost_hosts;
mod metadata_timer;
mod no_writes;
mod open;
mod pacing;
mod proof;
mod pushes;
mod sweep;
mod trouble;

use std::time::Duration;

use crate::base::RequestOutcome;
use crate::tests::harness::*;

pub const DISCONNECTED_3S: &str = "abort_disconnected_after = '3s'";
const SILENT_10S: &str = "abort_silent_after = '10s'";

/// Gives a Java producer that has just opened a transaction with `id`, under a rule with these
/// `keys`. It has closed its bootstrap connection, and has one connection left.
pub fn in_transaction(keys: &str) -> (Proxy, Client) {
    in_transaction_as(keys, "app", JAVA)
}

/// Gives a producer with this client id and library, which has just opened a transaction with `id`.
fn in_transaction_as(keys: &str, client_id: &str, software: &str) -> (Proxy, Client) {
    let proxy = Proxy::new(&rule(keys));
    proxy.bootstrap(client_id).crash();
    let client = proxy.connect_as(1, client_id, software);
    client.init("id", 0);
    client.write("id", 0);
    (proxy, client)
}

/// Gives a proxy that has just found a crashed producer. The abort is due 3 seconds after the
/// crash, which was one tick ago.
pub fn after_a_crash() -> Proxy {
    let (proxy, client) = in_transaction(DISCONNECTED_3S);
    proxy.wait(TICK);
    client.crash();
    assert_eq!(
        proxy.next_candidate().due(),
        proxy.now() - TICK + seconds(3)
    );
    proxy
}

/// Gives a proxy that will abort a crashed producer at its next tick.
fn nearly_due() -> Proxy {
    let proxy = after_a_crash();
    proxy.assert_still_a_candidate_after(seconds(3) - TICK * 2);
    proxy
}

/// Sends a further Produce, which the broker answers after `wait`. Nothing is aborted meanwhile.
#[track_caller]
fn produce_slowly(proxy: &Proxy, client: &Client, wait: Duration, outcome: RequestOutcome) {
    client.send_produce("id", 0);
    proxy.assert_no_abort_for(wait);
    client.respond(outcome);
}
