//! Transactions that were open before the proxy started.

use std::thread::sleep;
use std::time::Duration;

use testbed::requests::{end, succeed};
use testbed::{Api, Library};

use crate::fixture::{Fixture, rule};

#[test]
fn after_a_restart_open_transactions_are_reported_and_only_one_seen_passing_is_aborted() {
    let keys = "abort_disconnected_after = '1s'\nabort_no_writes_after = '4s'";
    let mut fixture = Fixture::new("");
    let ids = ["returns", "vanished"].map(|id| format!("{}-{id}", fixture.name));
    let mut returns = fixture.in_transaction(Library::Librdkafka, &ids[0], &[]);
    let (_, vanished) = fixture.open_transaction(&ids[1]);

    let policy = format!("version = 1\n{}", rule(keys)).replace("NAME", &fixture.name);
    fixture.proxy = fixture
        .proxy
        .stop("KILL")
        .file("policy.toml", &policy)
        .ready();

    for id in &ids {
        let line = fixture
            .proxy
            .event_with("found_open", "transactional_id", id);
        assert_eq!(line["partitions"], format!("{}-0", fixture.name));
    }
    assert!(
        fixture
            .proxy
            .metric("fencepost_found_open_transactions", "")
            >= 2.0
    );
    sleep(Duration::from_secs(6));
    assert!(fixture.proxy.events("abort").is_empty());

    returns.send(&fixture.name, 0, "passing").unwrap();
    assert_eq!(fixture.proxy.event("abort")["transactional_id"], ids[0]);
    let commit = end(&ids[1], vanished, true);
    succeed(
        &mut fixture.direct_to_coordinator(&ids[1]),
        Api::EndTxn,
        3,
        &commit,
    );
    assert_eq!(fixture.committed(), [""; 0]);
}
