//! The names of the proxy's log events and metrics, as the manual's tables give them.
//!
//! A name that does not exist would match nothing, and so would pass every check of absence.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use crate::process::repository;

const EVENTS_PAGE: &str = "docs/reference/events.md";
const METRICS_PAGE: &str = "docs/reference/metrics.md";
const HISTOGRAM_SUFFIXES: [&str; 3] = ["_count", "_sum", "_bucket"];

pub static EVENTS: LazyLock<BTreeSet<String>> = LazyLock::new(|| names(EVENTS_PAGE, "Event"));
pub static METRICS: LazyLock<BTreeSet<String>> = LazyLock::new(|| names(METRICS_PAGE, "Metric"));

#[track_caller]
pub(crate) fn assert_event(name: &str) {
    assert!(EVENTS.contains(name), "{EVENTS_PAGE} has no event `{name}`");
}

#[track_caller]
pub(crate) fn assert_metric(name: &str) {
    let mut families = HISTOGRAM_SUFFIXES
        .iter()
        .filter_map(|suffix| name.strip_suffix(suffix));
    let is_known = METRICS.contains(name) || families.any(|family| METRICS.contains(family));
    assert!(is_known, "{METRICS_PAGE} has no metric `{name}`");
}

/// The first column of each of the page's tables in which that column has this heading.
fn names(page: &str, heading: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(repository().join(page)).expect(page);
    let header = format!("\n| {heading} |");
    let tables = text.split(&header).skip(1);
    let rows =
        tables.flat_map(|table| table.lines().skip(2).take_while(|row| row.starts_with('|')));
    rows.filter_map(|row| Some(row.split('`').nth(1)?.to_owned()))
        .collect()
}
