//! What an unfinished frame may hold of the proxy's memory, and for how long.

use std::time::Duration;

use super::Relay;
use super::lane::{FREE_BYTES, Lane};
use super::quota::Share;
use crate::hygiene::Moment;
use crate::report::Overrun;
use crate::wire::{Api, Fault};

/// How often a response that waits for memory asks again.
const RETRY: Duration = Duration::from_millis(20);
/// How long a client may leave a whole response unread while another waits for memory. That one's
/// client gives up after 30 s.
const STALL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Holdings {
    /// Since when the rest of a request's head has been the client's to send.
    pub head_since: Option<Moment>,
    long_head: Option<Share>,
    /// Boxed, since most connections never have one.
    whole: Option<Box<Whole>>,
}

/// A long response that cannot leave before all of it has arrived.
enum Whole {
    /// The broker is not read meanwhile.
    Waiting {
        retry_at: Moment,
    },
    Arriving(Share),
    Leaving {
        share: Share,
        /// When it was last seen to move, and how much had then been sent.
        mark: (Moment, usize),
    },
}

impl Holdings {
    /// Asks for the memory of the response that the undecided ones start with. True if it has it.
    pub fn claim_whole(
        &mut self,
        relay: &Relay,
        api: Api,
        len: usize,
        now: Moment,
    ) -> Result<bool, Fault> {
        let quota = match api {
            Api::Fetch | Api::ShareFetch => &relay.quotas.whole_records,
            _ => &relay.quotas.whole_others,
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
            let share = quota.take(len);
            if share.is_none() && self.whole.is_none() {
                let consequence = "a response waits for others to leave";
                (relay.reporter).limit_reached(
                    "max_whole_response_bytes",
                    quota.limit,
                    consequence,
                );
            }
            let retry_at = now + RETRY;
            let whole = share.map_or(Whole::Waiting { retry_at }, Whole::Arriving);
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
            Whole::Arriving(share) | Whole::Leaving { share, .. } => {
                let mark = (now, 0);
                Some(Box::new(Whole::Leaving { share, mark }))
            }
        });
    }

    /// All that was cleared has left.
    pub fn flushed(&mut self) {
        self.whole
            .take_if(|it| matches!(**it, Whole::Leaving { .. }));
    }

    pub fn waits_for_memory(&self) -> bool {
        matches!(self.whole.as_deref(), Some(Whole::Waiting { .. }))
    }

    /// For a connection that is about to wait. Gives when to ask again.
    pub fn review(
        &mut self,
        relay: &Relay,
        (requests, responses): (&Lane, &Lane),
        now: Moment,
    ) -> Result<Option<Moment>, Overrun> {
        let patience = relay.limits.head_timeout;
        let head_due = self.head_since.map(|since| since + patience);
        if head_due.is_some_and(|due| due <= now) {
            return Err(Overrun::SlowHead(patience));
        }
        if head_due.is_none() || requests.is_light() {
            self.long_head = None;
        } else if self.long_head.is_none() {
            let share = relay.quotas.long_heads.take(1);
            self.long_head = Some(share.ok_or(Overrun::TooManyLongHeads)?);
        }
        let whole_due = match self.whole.as_deref_mut() {
            None | Some(Whole::Arriving(_)) => None,
            Some(Whole::Waiting { retry_at }) => Some(*retry_at),
            Some(Whole::Leaving { share, mark }) => {
                let has_moved = responses.sent() != mark.1;
                if has_moved || mark.0 + STALL <= now {
                    if share.was_wanted() && !has_moved {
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
