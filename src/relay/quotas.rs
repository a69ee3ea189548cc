//! What all connections draw on together, so that no number of slow ones can take all memory.

use std::sync::Arc;

use fencepost_core::base::Quota;

use crate::config::Limits;

pub struct Quotas {
    /// In bytes. Past it, lanes read no more than they may hold without a share.
    pub(super) buffers: Arc<Quota>,
    /// In bytes, for responses that carry records and must arrive whole.
    pub(super) whole_records: Arc<Quota>,
    /// For all other such responses, so that no consumer can keep a client from its Metadata.
    pub(super) whole_others: Arc<Quota>,
    /// Connections that wait for the rest of a long head.
    pub(super) long_heads: Arc<Quota>,
    pub(super) held_requests: Arc<Quota>,
}

impl Quotas {
    pub fn new(limits: &Limits) -> Self {
        Self {
            buffers: Quota::new(limits.max_buffer_bytes),
            whole_records: Quota::new(limits.max_whole_response_bytes),
            whole_others: Quota::new(limits.max_whole_response_bytes),
            long_heads: Quota::new(limits.max_long_heads),
            held_requests: Quota::new(limits.max_held_requests),
        }
    }

    pub fn buffer_bytes(&self) -> usize {
        self.buffers.used() + self.whole_records.used() + self.whole_others.used()
    }
}
