//! Shows what a policy would do before it is deployed. Every verdict here comes from the proxy's
//! own admission code, run in fake time.

#![deny(clippy::disallowed_methods)]

mod cases;
mod playback;
mod replay;
mod suggest;
#[cfg(test)]
mod tests;
mod trial;
mod who;

pub use cases::{CaseResult, run_cases};
pub use replay::{Replay, Shift, Treatment, replay};
pub use suggest::{SUGGEST_PASSES, suggest};
pub use trial::{Evaluation, Trial};
