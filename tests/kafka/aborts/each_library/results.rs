//! What `scripts/stragglers` makes its table from.

use serde::Serialize;
use serde_json::{Value, json};
use testbed::Line;

use crate::fixture::cases::ScenarioResult;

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

impl ScenarioResult for Outcome {
    fn into_record(self) -> (Line, Value) {
        (Line::Newest, json!(self))
    }
}
