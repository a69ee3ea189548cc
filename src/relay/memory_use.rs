//! Limits how much memory a connection's unfinished frames and unanswered requests may hold, and
//! for how long.
//!
//! A request's "head" is the part that the proxy must read to decide on it. A "whole" response is
//! one that the proxy must have all of before it can forward any.

use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::{Moment, Quota, Reservation};
use fencepost_core::wire::{Api, FrameError};

use super::ConnectionContext;
use super::events::LimitExceeded;
use super::lane::{FREE_BYTES, Lane};
use super::registry::SourceRegistration;

/// How often a response that waits for memory asks for it again.
const MEMORY_RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// How long a client may leave a whole response unread while another response waits for memory. The
/// other response's client gives up after 30 s.
const SLOW_READER_TIMEOUT: Duration = Duration::from_secs(10);

/// The timeout for a long head once over half of `limits.max_long_heads` are in use. Places then
/// free up for a login with a Kerberos ticket, which is the only real request with a long head.
const CROWDED_HEAD_TIMEOUT: Duration = Duration::from_secs(1);
/// How many unanswered requests a connection may have without a share of the buffer quota.
pub(super) const FREE_IN_FLIGHT: usize = 16;
/// The approximate size of one unanswered request's state, with its transactional id.
const IN_FLIGHT_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct MemoryUse {
    /// When the proxy began to wait for the client to send the rest of a request's head.
    pub head_since: Option<Moment>,
    /// A share of `limits.max_long_heads`, with the head's timeout. This and the next fields are
    /// boxed, since most connections never need them.
    long_head: Option<Box<(Reservation, Duration)>>,
    long_queue: Option<Box<Reservation>>,
    whole: Option<Box<WholeResponse>>,
}

/// The progress of a long response that cannot be forwarded before all of it has arrived.
enum WholeResponse {
    /// There is no memory for it yet, and the broker is not read meanwhile.
    Waiting {
        retry_at: Moment,
    },
    Arriving(Vec<Reservation>),
    Leaving {
        shares: Vec<Reservation>,
        /// When the response was last seen to move, and how many bytes had then been sent.
        mark: (Moment, usize),
    },
}

impl MemoryUse {
    /// Asks for the memory to hold the next response whole. Returns true if the connection has that
    /// memory.
    pub fn claim_whole(
        &mut self,
        context: &ConnectionContext,
        source_registration: &SourceRegistration,
        api: Api,
        len: usize,
        now: Moment,
    ) -> Result<bool, FrameError> {
        let (own, quota) = match api {
            Api::Fetch | Api::ShareFetch => (
                Some(&source_registration.whole_records),
                &context.quotas.whole_records,
            ),
            _ => (None, &context.quotas.whole_others),
        };
        if len > quota.limit {
            let (size, limit) = (len, quota.limit);
            return Err(FrameError::TooLarge { size, limit });
        }
        let is_due = match self.whole.as_deref() {
            Some(WholeResponse::Waiting { retry_at }) => *retry_at <= now,
            // The connection already has memory for a response. If that is an earlier response,
            // this one asks again after it has left.
            Some(WholeResponse::Arriving(_) | WholeResponse::Leaving { .. }) => false,
            None => len > FREE_BYTES,
        };
        if is_due {
            let take = |quota: &Arc<Quota>| quota.try_reserve(len.min(quota.limit));
            let shares: Option<_> = own.into_iter().chain([quota]).map(take).collect();
            if shares.is_none() && self.whole.is_none() {
                let consequence = "a response waits for others to leave";
                context
                    .events
                    .limit_reached("max_whole_response_bytes", quota.limit, consequence);
            }
            let retry_at = now + MEMORY_RETRY_INTERVAL;
            let whole = shares.map_or(WholeResponse::Waiting { retry_at }, WholeResponse::Arriving);
            self.whole = Some(Box::new(whole));
        }
        Ok(matches!(
            self.whole.as_deref(),
            None | Some(WholeResponse::Arriving(_))
        ))
    }

    /// Notes that a response has been cleared to be sent.
    pub fn passed(&mut self, now: Moment) {
        self.whole = self.whole.take().and_then(|whole| match *whole {
            WholeResponse::Waiting { .. } => None,
            WholeResponse::Arriving(shares) | WholeResponse::Leaving { shares, .. } => {
                let mark = (now, 0);
                Some(Box::new(WholeResponse::Leaving { shares, mark }))
            }
        });
    }

    /// Notes that all the cleared responses have been written, and releases their memory.
    pub fn flushed(&mut self) {
        self.whole
            .take_if(|whole| matches!(**whole, WholeResponse::Leaving { .. }));
    }

    /// Charges a long queue of unanswered requests to `buffers`. Call it when the connection is
    /// about to wait.
    pub fn count_queue(&mut self, capacity: usize, buffers: &Arc<Quota>) {
        let is_long = capacity > FREE_IN_FLIGHT;
        self.long_queue =
            is_long.then(|| Box::new(buffers.reserve_over_limit(capacity * IN_FLIGHT_BYTES)));
    }

    pub fn waits_for_memory(&self) -> bool {
        matches!(self.whole.as_deref(), Some(WholeResponse::Waiting { .. }))
    }

    /// Checks the limits when the connection is about to wait. Returns when to check again, or the
    /// limit that it has overrun.
    pub fn review(
        &mut self,
        context: &ConnectionContext,
        requests: &Lane,
        responses: &Lane,
        now: Moment,
    ) -> Result<Option<Moment>, LimitExceeded> {
        let mut time_limit = context.limits.head_timeout;
        if self.head_since.is_none() || requests.is_light() {
            self.long_head = None;
        } else if self.long_head.is_none() {
            let quota = &context.quotas.long_heads;
            let share = quota
                .try_reserve(1)
                .ok_or(LimitExceeded::TooManyLongHeads)?;
            let is_crowded = quota.used() > quota.limit.div_ceil(2);
            let own = if is_crowded {
                CROWDED_HEAD_TIMEOUT
            } else {
                time_limit
            };
            self.long_head = Some(Box::new((share, own)));
        }
        let shortened = self
            .long_head
            .as_ref()
            .map(|long_head| long_head.1)
            .filter(|own| *own < time_limit);
        time_limit = shortened.unwrap_or(time_limit);
        let head_due = self.head_since.map(|since| since + time_limit);
        if head_due.is_some_and(|due| due <= now) {
            return Err(shortened.map_or(LimitExceeded::SlowHead(time_limit), |_| {
                LimitExceeded::TooManyLongHeads
            }));
        }
        let whole_due = match self.whole.as_deref_mut() {
            None | Some(WholeResponse::Arriving(_)) => None,
            Some(WholeResponse::Waiting { retry_at }) => Some(*retry_at),
            Some(WholeResponse::Leaving { shares, mark }) => {
                let has_moved = responses.sent() != mark.1;
                if has_moved || mark.0 + SLOW_READER_TIMEOUT <= now {
                    let wanted = shares
                        .iter_mut()
                        .map(Reservation::was_contended)
                        .filter(|was_contended| *was_contended)
                        .count();
                    if wanted > 0 && !has_moved {
                        return Err(LimitExceeded::SlowReader(SLOW_READER_TIMEOUT));
                    }
                    *mark = (now, responses.sent());
                }
                Some(mark.0 + SLOW_READER_TIMEOUT)
            }
        };
        Ok(head_due.into_iter().chain(whole_due).min())
    }
}
