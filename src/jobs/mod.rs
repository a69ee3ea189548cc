//! The loops that run in the background.

mod abort;
mod backoff;
mod discovery;
mod hanging_scan;
mod id_listing;
mod open_at_startup;
mod reconcile;
mod reload;

use std::time::Duration;

pub use abort::Aborter;
pub use discovery::{Discovery, Survey};
pub use hanging_scan::scan_for_hanging;
pub use open_at_startup::follow_leftovers;
pub use reconcile::check_up;
pub use reload::Reloader;

use crate::observe::Reporter;

/// For work in the background, whose tries would each be a line in a broker's log.
async fn await_login(reporter: &Reporter) {
    while reporter.is_locked_out() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
