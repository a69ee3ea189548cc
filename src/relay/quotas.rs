//! The quotas that all connections share, so that no number of slow connections can take all
//! memory.

use std::sync::Arc;

use fencepost_core::base::Quota;

use crate::config::Limits;

pub struct Quotas {
    /// The bytes held by connections that wait. Once it is spent, each lane reads only up to its
    /// free allowance.
    pub(super) buffers: Arc<Quota>,
    /// The bytes of Fetch and ShareFetch responses that must arrive whole.
    pub(super) whole_records: Arc<Quota>,
    /// The bytes of other responses that must arrive whole. It is separate, so that consumers
    /// cannot starve a client of Metadata.
    pub(super) whole_others: Arc<Quota>,
    /// The number of connections that wait for the rest of a long request head.
    pub(super) long_heads: Arc<Quota>,
}

impl Quotas {
    pub fn new(limits: &Limits) -> Self {
        Self {
            buffers: Quota::new(limits.max_buffer_bytes),
            whole_records: Quota::new(limits.max_whole_response_bytes),
            whole_others: Quota::new(limits.max_whole_response_bytes),
            long_heads: Quota::new(limits.max_long_heads),
        }
    }

    pub fn buffer_bytes(&self) -> usize {
        self.buffers.used() + self.whole_records.used() + self.whole_others.used()
    }
}
