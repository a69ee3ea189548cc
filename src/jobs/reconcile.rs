//! Asks the coordinators about transactions that have been open for a while.
//!
//! This is how the proxy learns the timeout of a producer that started before it did, and learns
//! that a transaction was ended without passing through it.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Core;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::clock::Clock;
use crate::kafka::Inspector;
use crate::observe::Observers;

const INTERVAL: Duration = Duration::from_secs(15);
const YOUNGEST: Duration = Duration::from_secs(5);
/// Only this many of the oldest transactions are checked each time.
const MAX_CHECKED: usize = 1_000;

pub async fn reconcile_open_transactions(
    inspector: Inspector,
    core: Arc<Core>,
    observers: Arc<Observers>,
    clock: Clock,
) {
    loop {
        sleep(INTERVAL).await;
        observers.health.wait_for_login().await;
        let shared = Arc::clone(&core);
        let open = spawn_blocking(move || shared.inspector().open_transactions()).await;
        let open = open.unwrap_or_default().into_iter().take(MAX_CHECKED);
        let old = open.take_while(|(at, _)| clock.now().since(*at) >= YOUNGEST);
        let old: Vec<_> = old.map(|(_, id)| id).collect();
        if old.is_empty() {
            continue;
        }
        // Errors are ignored here, because discovery reports a cluster that cannot be reached.
        let asked_at = clock.now();
        for (id, description) in inspector.describe_all(&old).await.unwrap_or_default() {
            core.fencing()
                .reconcile(&id, &description, asked_at, clock.now());
        }
    }
}
