//! Kafka's bytes: reading the little that the proxy needs, and changing addresses in place.
//!
//! Nothing here sizes an allocation from the wire, does I/O or reads a clock.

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
#[cfg(test)]
mod tests;

pub use api::{Api, Call};
pub use edit::Edit;
pub use reader::Fault;

/// Every frame starts with its size, which does not count these bytes.
pub const SIZE_BYTES: usize = 4;

/// Fills in the size of a frame that was written behind [`SIZE_BYTES`] of room for it.
pub fn set_size(frame: &mut [u8]) {
    let size = (frame.len() - SIZE_BYTES) as u32;
    frame[..SIZE_BYTES].copy_from_slice(&size.to_be_bytes());
}

/// Whether these first bytes of a connection are a TLS hello or alert. Read as a size, they would
/// be over 350 MB.
pub fn starts_tls(bytes: &[u8]) -> bool {
    matches!(bytes, [0x15 | 0x16] | [0x15 | 0x16, 0x03, ..])
}

/// `text` must be shorter than 32 KiB.
fn string(text: &[u8], flexible: bool) -> Vec<u8> {
    let mut bytes = if flexible {
        varint(text.len() + 1)
    } else {
        (text.len() as u16).to_be_bytes().into()
    };
    bytes.extend(text);
    bytes
}

fn varint(mut value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}
