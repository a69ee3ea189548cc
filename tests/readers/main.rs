//! The proxy's own readers, against Kafka's: random messages of every API and version that is read.
//!
//! Each is drawn from Kafka's schema and encoded by its Java classes. Where `kafka-protocol` has
//! the version, it must decode the frame and write the same bytes. `IDS_SEED` asks for other draws.

mod draw;
mod fuzzed;
#[path = "../../fuzz/src/lib.rs"]
mod invariants;
mod outlines;
mod replies;
mod requests;
mod responses;
mod rewrites;
mod sample;
mod second_looks;
mod second_opinion;
mod telemetry;
mod values;
