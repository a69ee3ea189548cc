//! What the person on call uses: the commands, the findings, the admin API and the dashboard.
//! `browser` has the status page.

mod admin_tls;
pub mod api;
mod blocking;
mod findings;
mod monitoring;
mod overrides;
mod scan;
mod status;
mod transactions;
mod watch;
mod why;
mod why_search;

use serde_json::Value;

/// Markup, a terminal's escape, a mark that turns text around, and what would end a label or a query.
pub const HOSTILE: &str = "<img src=x onerror=document.title=1>\u{1b}[2J\u{202e}\"} 1&id=%";
pub const RANDOM_IDS: &str = "[default]\nrandom_ids = 'reject'\n";

/// One field of each item.
pub fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a Value> {
    let items = items
        .as_array()
        .unwrap_or_else(|| panic!("no list: {items}"));
    items.iter().map(|item| &item[field]).collect()
}

/// With lines joined where a paragraph was wrapped.
pub fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_printable(text: &str) {
    let is_control = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
    assert!(!text.contains(is_control), "{text:?}");
}
