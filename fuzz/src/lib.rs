//! What must hold of the readers whatever bytes they are given. Each `check` takes any input, and
//! panics if something does not hold.
//!
//! `tests/readers` includes this folder as a module, so it is compiled, linted and run without
//! libFuzzer too. It may use no crate but `fencepost`.

pub mod frames;
pub mod policy;
pub mod requests;
pub mod responses;
pub mod sasl;
pub mod telemetry;
