//! The test bed itself refuses the name of a metric or an event that the proxy does not have.

use std::fs::{self, DirEntry};
use std::io;
use std::path::Path;

use testbed::documented;

use crate::broker::Broker;

#[test]
#[should_panic(expected = "has no metric `fencepost_verdict_total`")]
fn asking_for_a_metric_that_does_not_exist_fails() {
    Broker::plain().proxy.metric("fencepost_verdict_total", "");
}

/// `random_id` has a row on the same page, as a reason.
#[test]
#[should_panic(expected = "has no event `random_id`")]
fn asking_for_an_event_that_does_not_exist_fails() {
    Broker::plain().proxy.events("random_id");
}

/// With this, a name that the source changes must change in the manual, and so in every test.
#[test]
fn each_event_and_metric_in_the_manual_is_named_in_the_source() {
    let source = product_source(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let names = documented::EVENTS.iter().chain(&*documented::METRICS);

    let missing: Vec<_> = names.filter(|name| !is_named_in(&source, name)).collect();

    assert!(missing.is_empty(), "src/ does not name {missing:?}");
}

fn is_named_in(source: &str, name: &str) -> bool {
    let has_string = |text: &str| source.contains(&format!("\"{text}\""));
    // The metrics' registry adds the prefix, and a suffix for some types.
    if let Some(metric) = name.strip_prefix("fencepost_") {
        return has_string(metric.trim_end_matches("_total").trim_end_matches("_info"));
    }
    // Some events take their names from the variants of an enum.
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    let variant: String = name.split('_').map(capitalised).collect();
    has_string(name) || source.contains(&format!("Event::{variant}"))
}

/// Joins the Rust files under `path`, apart from the files and folders of tests.
fn product_source(path: &Path) -> String {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        String::new()
    } else if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        let source_of = |entry: io::Result<DirEntry>| product_source(&entry.unwrap().path());
        entries.map(source_of).collect()
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        fs::read_to_string(path).unwrap()
    } else {
        String::new()
    }
}
