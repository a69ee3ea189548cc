//! What `scripts/stragglers` makes its table from.

use serde::Serialize;
use serde_json::json;
use testbed::{Library, Line, save_result};

#[derive(Default, Serialize)]
pub struct Outcome {
    /// The reason for the proxy's abort, if it made one.
    pub trigger: Option<String>,
    /// Its reasons for leaving the transaction alone.
    pub spared: Vec<String>,
    /// From the fault, or the start of the pause, until the consumer moved.
    pub seconds: f64,
    /// What a producer that outlived its transaction was told at its next send, and then at commit.
    pub errors: Option<[Option<String>; 2]>,
}

/// Runs a scenario, and saves its outcome unless it panics.
pub fn record(name: &str, library: Library, scenario: fn(Library) -> Outcome) {
    save_result(name, library, Line::Newest, json!(scenario(library)));
}
