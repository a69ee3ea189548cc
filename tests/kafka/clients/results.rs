//! What `scripts/matrix` makes its table from.

use serde_json::{Value, json};
use testbed::Line;

use super::brokers::line;
use crate::fixture::cases::ScenarioResult;

pub enum Outcome {
    Passed,
    /// Passed, and this is the error that the application saw.
    Saw(String),
    /// The brokers lack what the scenario needs, for this reason.
    Unsupported(&'static str),
}

impl ScenarioResult for Outcome {
    fn into_record(self) -> (Line, Value) {
        let (saw, unsupported) = match self {
            Self::Passed => (None, None),
            Self::Saw(error) => (Some(error), None),
            Self::Unsupported(reason) => (None, Some(reason)),
        };
        (line(), json!({"saw": saw, "unsupported": unsupported}))
    }
}

impl ScenarioResult for () {
    fn into_record(self) -> (Line, Value) {
        Outcome::Passed.into_record()
    }
}
