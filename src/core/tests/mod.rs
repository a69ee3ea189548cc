//! The core's decisions in fake time. Each test plays the clients and the brokers, and checks the
//! actions and events of a real `Session` and `Core`. Read `harness/mod.rs` first.
//!
//! | To test | Add to |
//! |---|---|
//! | A check of InitProducerId | `admission/`, which has a file for each check |
//! | An abort trigger | `stragglers/`, which has a file for each trigger |
//! | A finding | `findings/`, which has a file for each detector |
//! | Who is offered client telemetry, and what is answered | `telemetry.rs` |
//! | The order of requests across connections | `late.rs` |
//! | Why a producer was fenced, and what it is told | `fencing.rs` and `survivors.rs` |

mod admission;
mod fencing;
mod findings;
mod harness;
mod late;
mod overrides;
mod principals;
mod reloads;
mod stragglers;
mod survivors;
mod tables;
mod telemetry;
