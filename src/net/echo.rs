//! The bytes that a proxy sends to its own advertised address, where any replica answers them.

/// The connection begins with this in each direction. As the size of a Kafka frame, it would mean
/// over a gigabyte.
pub const GREETING: [u8; 4] = *b"FNCP";
/// The replica sends each of these back.
pub const PING: u8 = b'.';
/// A replica that is stopping sends this, so that its close is not taken for the balancer's.
pub const FAREWELL: u8 = b'!';
