//! Pushes keep a client from closing a connection as idle, so the broker must not close it either.
//! The client would log that, and Java could lose a push and with it its heartbeat.

use std::sync::Arc;

use testbed::{Cluster, Library};

use super::tapped::{SILENT, Tapped, await_pushes, history};
use crate::fixture::clusters::{Shared, plan};
use crate::fixture::rule;

/// The default is ten minutes.
const MAX_IDLE_SECONDS: usize = 40;

static IMPATIENT: Shared<Arc<Cluster>> = Shared::new(|| {
    let limit = format!("connections.max.idle.ms={MAX_IDLE_SECONDS}000");
    Arc::new(plan(1, 2).with_properties(&limit).start())
});

fn a_connection_that_carries_only_pushes_stays_open(library: Library) {
    let tapped = Tapped::on(&IMPATIENT, "", &rule(SILENT));
    let mut producer = tapped.in_transaction(library, &[]);
    await_pushes(&tapped.tap, 0, 3);
    let before = history(&tapped.tap, 0);

    await_pushes(&tapped.tap, 0, MAX_IDLE_SECONDS + 5);

    let after = history(&tapped.tap, 0);
    assert_eq!(after.last_peer, before.last_peer);
    assert_eq!(after.exchanges.len(), 1 + after.accepted_pushes());
    producer.commit().unwrap();
    assert_eq!(tapped.fixture.committed(), ["open"]);
}
cases!(a_connection_that_carries_only_pushes_stays_open:
    java(testbed::Library::Java), librdkafka(testbed::Library::Librdkafka),
    franz_go(testbed::Library::FranzGo));
