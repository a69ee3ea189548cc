//! The id by which a client is known in client telemetry (KIP-714).

use std::time::Duration;

/// Marks an id that a proxy made.
const MARK: [u8; 4] = *b"fnce";

/// A client instance id, which a client repeats in each push. One that a proxy makes holds the push
/// interval, so every replica knows that interval, even after a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InstanceId(pub [u8; 16]);

impl InstanceId {
    pub fn new(client_key: u64, interval: Duration) -> Self {
        let head =
            u64::from(u32::from_be_bytes(MARK)) << 32 | u64::from(interval.as_millis() as u32);
        Self((u128::from(head) << 64 | u128::from(client_key)).to_be_bytes())
    }

    /// The part that stays the same when the client subscribes again. It is zero for a client that
    /// has no id yet.
    pub fn client_key(self) -> u64 {
        u128::from_be_bytes(self.0) as u64
    }

    /// Gives `None` for an id that a broker made.
    pub fn interval(self) -> Option<Duration> {
        let millis = self.0.strip_prefix(&MARK)?.first_chunk()?;
        Some(Duration::from_millis(u32::from_be_bytes(*millis).into()))
    }
}
