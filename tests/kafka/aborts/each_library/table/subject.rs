//! The steps that each cell of the table goes through, and what its rows have in common.

use std::time::{Duration, SystemTime};

use testbed::wait_for;

use super::fault::Fault;
use crate::aborts::each_library::site::{MARGIN, Site, logged_at, text};

pub const COMMITS: &str = "Commits";

/// An application on a host of its own, which has committed a transaction. Each step panics if its
/// cell fails.
pub trait Subject: Send {
    /// Has the application stop in a transaction that blocks consumers.
    fn open_transaction(&mut self);

    /// Strikes the application, and gives the cell's text.
    fn suffer(&mut self, fault: Fault) -> String;

    /// Lets the application go on, and checks what consumers get in the end.
    fn recover(self: Box<Self>, fault: Fault);
}

pub fn seconds(waited: Duration) -> String {
    format!("{:.1} s", waited.as_secs_f64())
}

/// The proxy must report, within [`MARGIN`] of the threshold, that the id's transaction blocks the
/// topic. Gives how long after the fault it did.
pub fn assert_reported(
    site: &Site,
    id: &str,
    topic: &str,
    reason: &str,
    threshold: Duration,
    struck: SystemTime,
) -> Duration {
    let report = wait_for("a report", || {
        let reports = site.events("spared", id);
        let is_late = struck.elapsed().unwrap() > threshold * 2;
        assert!(!is_late, "{id} is reported only with {reports:?}");
        let mut own = reports.into_iter();
        own.find(|line| line["transactional_id"] == id && line["reason"] == reason)
    });
    assert!(text(&report["partitions"]).contains(topic), "{report}");
    let waited = logged_at(&report).duration_since(struck).unwrap();
    assert!(waited < threshold + MARGIN, "reported after {waited:?}");
    waited
}
