//! The Kafka wire format: reads the few fields that the proxy needs, and edits frames in place.
//!
//! [`request::head`] and [`response::content`] read relayed frames, and [`reply`] builds the error
//! responses that the proxy sends itself. [`telemetry`] reads and answers client telemetry. A
//! reader may be given part of a frame, and returns [`FrameError::Incomplete`] if it needs more.
//!
//! Nothing here sizes an allocation by a length that a peer declared, does I/O or reads a clock.

mod addresses;
mod api;
pub mod batches;
pub mod code;
mod edit;
pub mod outline;
mod reader;
pub mod reply;
pub mod request;
pub mod response;
pub mod sample;
pub mod sasl;
pub mod subscription;
pub mod telemetry;
#[cfg(test)]
mod tests;

pub use api::{Api, VersionedApi};
pub use edit::Edit;
pub use reader::FrameError;

/// The length of the size field that starts every frame. The size does not count the field itself.
pub const SIZE_BYTES: usize = 4;

/// Fills in the size field of a frame whose first [`SIZE_BYTES`] bytes were left free for it.
pub fn set_size(frame: &mut [u8]) {
    let size = (frame.len() - SIZE_BYTES) as u32;
    frame[..SIZE_BYTES].copy_from_slice(&size.to_be_bytes());
}

/// Whether the first bytes of a connection are a TLS hello or alert. As the size of a Kafka frame,
/// the same bytes would mean over 350 MB.
pub fn starts_tls(bytes: &[u8]) -> bool {
    matches!(bytes, [0x15 | 0x16] | [0x15 | 0x16, 0x03, ..])
}

/// Encodes a Kafka string, in the compact form if `flexible`. `text` must be shorter than 32 KiB.
fn encode_string(text: &[u8], flexible: bool) -> Vec<u8> {
    let mut bytes = if flexible {
        encode_varint(text.len() + 1)
    } else {
        (text.len() as u16).to_be_bytes().into()
    };
    bytes.extend(text);
    bytes
}

/// Encodes an unsigned varint.
fn encode_varint(mut value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}
