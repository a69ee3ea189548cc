//! What a connection's unfinished frames and unanswered requests may hold of the proxy's memory, and for how long.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::{Moment, Quota, Share};
use fencepost_core::wire::{Api, Fault};

use super::SessionContext;
use super::events::Overrun;
use super::lane::{FREE_BYTES, Lane};
use super::registry::Origin;
use super::session::Owed;

/// How often a response that waits for memory asks again.
const RETRY: Duration = Duration::from_millis(20);
/// How long a client may leave a whole response unread while another waits for memory. That one's
/// client gives up after 30 s.
const STALL: Duration = Duration::from_secs(10);

/// How long a long head may take once half of those allowed are waited for. The others' places then
/// free up for a login with a Kerberos ticket, the only real request that has one.
const HURRIED: Duration = Duration::from_secs(1);
/// Unanswered requests that a connection may have with no share of the buffers.
pub(super) const FREE_IN_FLIGHT: usize = 16;
/// About what each takes, with its transactional id.
const IN_FLIGHT_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Holdings {
    /// Since when the rest of a request's head has been the client's to send.
    pub head_since: Option<Moment>,
    /// With the time that it has. These are boxed, since most connections never have one.
    long_head: Option<Box<(Share, Duration)>>,
    long_queue: Option<Box<Share>>,
    whole: Option<Box<Whole>>,
}

/// A long response that cannot leave before all of it has arrived.
enum Whole {
    /// The broker is not read meanwhile.
    Waiting {
        retry_at: Moment,
    },
    Arriving(Vec<Share>),
    Leaving {
        shares: Vec<Share>,
        /// When it was last seen to move, and how much had then been sent.
        mark: (Moment, usize),
    },
}

impl Holdings {
    /// Asks for the memory of the response that the undecided ones start with. True if it has it.
    pub fn claim_whole(
        &mut self,
        (context, origin): (&SessionContext, &Origin),
        api: Api,
        len: usize,
        now: Moment,
    ) -> Result<bool, Fault> {
        let (own, quota) = match api {
            Api::Fetch | Api::ShareFetch => {
                (Some(&origin.whole_records), &context.quotas.whole_records)
            }
            _ => (None, &context.quotas.whole_others),
        };
        if len > quota.limit {
            let (size, limit) = (len, quota.limit);
            return Err(Fault::TooLarge { size, limit });
        }
        let is_due = match self.whole.as_deref() {
            Some(Whole::Waiting { retry_at }) => *retry_at <= now,
            // After the one before it has left, it will be asked for again.
            Some(Whole::Arriving(_) | Whole::Leaving { .. }) => false,
            None => len > FREE_BYTES,
        };
        if is_due {
            let take = |quota: &Arc<Quota>| quota.take(len.min(quota.limit));
            let shares: Option<_> = own.into_iter().chain([quota]).map(take).collect();
            if shares.is_none() && self.whole.is_none() {
                let consequence = "a response waits for others to leave";
                (context.events).limit_reached(
                    "max_whole_response_bytes",
                    quota.limit,
                    consequence,
                );
            }
            let retry_at = now + RETRY;
            let whole = shares.map_or(Whole::Waiting { retry_at }, Whole::Arriving);
            self.whole = Some(Box::new(whole));
        }
        Ok(matches!(
            self.whole.as_deref(),
            None | Some(Whole::Arriving(_))
        ))
    }

    /// A response has been cleared to leave.
    pub fn passed(&mut self, now: Moment) {
        self.whole = self.whole.take().and_then(|whole| match *whole {
            Whole::Waiting { .. } => None,
            Whole::Arriving(shares) | Whole::Leaving { shares, .. } => {
                let mark = (now, 0);
                Some(Box::new(Whole::Leaving { shares, mark }))
            }
        });
    }

    /// All that was cleared has left.
    pub fn flushed(&mut self) {
        self.whole
            .take_if(|it| matches!(**it, Whole::Leaving { .. }));
    }

    /// For a connection that is about to wait.
    pub fn count_queue(&mut self, queue: &mut VecDeque<Owed>, buffers: &Arc<Quota>) {
        if queue.len() > FREE_IN_FLIGHT {
            self.long_queue = Some(Box::new(buffers.force(queue.capacity() * IN_FLIGHT_BYTES)));
        } else if queue.capacity() > FREE_IN_FLIGHT {
            queue.shrink_to(FREE_IN_FLIGHT);
            self.long_queue = None;
        }
    }

    pub fn waits_for_memory(&self) -> bool {
        matches!(self.whole.as_deref(), Some(Whole::Waiting { .. }))
    }

    /// For a connection that is about to wait. Gives when to ask again.
    pub fn review(
        &mut self,
        context: &SessionContext,
        (requests, responses): (&Lane, &Lane),
        now: Moment,
    ) -> Result<Option<Moment>, Overrun> {
        let mut patience = context.limits.head_timeout;
        if self.head_since.is_none() || requests.is_light() {
            self.long_head = None;
        } else if self.long_head.is_none() {
            let quota = &context.quotas.long_heads;
            let share = quota.take(1).ok_or(Overrun::TooManyLongHeads)?;
            let is_crowded = quota.used() > quota.limit.div_ceil(2);
            let own = if is_crowded { HURRIED } else { patience };
            self.long_head = Some(Box::new((share, own)));
        }
        let hurried = (self.long_head.as_ref())
            .map(|it| it.1)
            .filter(|own| *own < patience);
        patience = hurried.unwrap_or(patience);
        let head_due = self.head_since.map(|since| since + patience);
        if head_due.is_some_and(|due| due <= now) {
            return Err(hurried.map_or(Overrun::SlowHead(patience), |_| Overrun::TooManyLongHeads));
        }
        let whole_due = match self.whole.as_deref_mut() {
            None | Some(Whole::Arriving(_)) => None,
            Some(Whole::Waiting { retry_at }) => Some(*retry_at),
            Some(Whole::Leaving { shares, mark }) => {
                let has_moved = responses.sent() != mark.1;
                if has_moved || mark.0 + STALL <= now {
                    let wanted = shares
                        .iter_mut()
                        .map(Share::was_wanted)
                        .filter(|it| *it)
                        .count();
                    if wanted > 0 && !has_moved {
                        return Err(Overrun::SlowReader(STALL));
                    }
                    *mark = (now, responses.sent());
                }
                Some(mark.0 + STALL)
            }
        };
        Ok(head_due.into_iter().chain(whole_due).min())
    }
}
