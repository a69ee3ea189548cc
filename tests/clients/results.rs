//! What `scripts/matrix` makes its table from.

use serde_json::json;
use testbed::{Library, save_result};

use crate::brokers::line;

pub enum Outcome {
    Passed,
    /// Passed, and this is the error that the application saw.
    Saw(String),
    /// The brokers lack what the scenario needs, for this reason.
    Unsupported(&'static str),
}

impl From<()> for Outcome {
    fn from((): ()) -> Self {
        Self::Passed
    }
}

/// Runs a scenario, and saves its outcome unless it panics.
pub fn record<T: Into<Outcome>>(name: &str, library: Library, scenario: fn(Library) -> T) {
    let (saw, unsupported) = match scenario(library).into() {
        Outcome::Passed => (None, None),
        Outcome::Saw(error) => (Some(error), None),
        Outcome::Unsupported(reason) => (None, Some(reason)),
    };
    let result = json!({"saw": saw, "unsupported": unsupported});
    save_result(name, library, line(), result);
}
