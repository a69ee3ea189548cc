//! Kafka's bytes: reading the little that the proxy needs, and changing addresses in place.
//!
//! Nothing here sizes an allocation from the wire, does I/O or reads a clock.

#![deny(clippy::disallowed_methods)]

mod addresses;
mod api;
pub mod code;
mod reader;
pub mod reply;
pub mod request;
pub mod response;
#[cfg(test)]
mod tests;

pub use addresses::{Edit, Endpoints};
pub use api::{Api, Call};
pub use reader::Fault;

/// Every frame starts with its size, which does not count these bytes.
pub const SIZE_BYTES: usize = 4;

/// Fills in the size of a frame that was written behind [`SIZE_BYTES`] of room for it.
pub fn set_size(frame: &mut [u8]) {
    let size = (frame.len() - SIZE_BYTES) as u32;
    frame[..SIZE_BYTES].copy_from_slice(&size.to_be_bytes());
}
