//! The responses that a client is owed, in the order of its requests.

use std::collections::VecDeque;
use std::time::Duration;

use super::late::Ticket;
use super::telemetry::ForwardedTelemetry;
use crate::admission::AdmittedInit;
use crate::base::Moment;
use crate::liveness::InFlightLookup;
use crate::transactions::{InFlightProduce, InFlightTxnRequest};
use crate::wire::VersionedApi;

/// For this long after a late response, a close may still be the client giving up on that response.
const AFTER_A_LATE_RESPONSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct PendingResponses {
    queue: VecDeque<PendingResponse>,
    /// The longest wait for a recent response.
    slowest: Duration,
    slowest_answered_at: Moment,
}

enum PendingResponse {
    /// A whole frame that the proxy has made.
    Reply(Vec<u8>),
    FromBroker(ForwardedRequest),
}

pub(super) struct ForwardedRequest {
    pub correlation_id: i32,
    /// It is `None` for an API whose response passes unread.
    pub call: Option<VersionedApi>,
    pub sent_at: Moment,
    pub tracking: Tracking,
    /// This is set if a later request of the producer may have to wait for the response.
    pub ticket: Option<Ticket>,
}

/// Which part of the core is to be given the response.
pub(super) enum Tracking {
    None,
    /// The client has not logged in. Any response shows that the broker does not demand a login.
    BeforeLogin,
    Init(AdmittedInit),
    Txn(InFlightTxnRequest),
    Produce(InFlightProduce),
    Lookup(InFlightLookup),
    Telemetry(Box<ForwardedTelemetry>),
}

impl PendingResponses {
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn push_reply(&mut self, frame: Vec<u8>) {
        self.push(PendingResponse::Reply(frame));
    }

    pub fn push_request(&mut self, request: ForwardedRequest) {
        self.push(PendingResponse::FromBroker(request));
    }

    /// Most connections never have two requests in flight, and a queue would begin with room for four.
    fn push(&mut self, pending: PendingResponse) {
        if self.queue.capacity() == 0 {
            self.queue.reserve_exact(1);
        }
        self.queue.push_back(pending);
    }

    /// Takes the proxy's own reply, if that comes next.
    pub fn pop_reply(&mut self) -> Option<Vec<u8>> {
        let PendingResponse::Reply(frame) = self.queue.front_mut()? else {
            return None;
        };
        let frame = std::mem::take(frame);
        self.queue.pop_front();
        Some(frame)
    }

    /// The request whose response comes next, unless a reply of the proxy's comes first.
    pub fn next_request(&self) -> Option<&ForwardedRequest> {
        match self.queue.front()? {
            PendingResponse::FromBroker(request) => Some(request),
            PendingResponse::Reply(_) => None,
        }
    }

    /// Takes [`PendingResponses::next_request`], whose response has just come.
    pub fn pop_request(&mut self, now: Moment) -> Option<ForwardedRequest> {
        let waited = now.since(self.next_request()?.sent_at);
        if waited >= self.slowest || now.since(self.slowest_answered_at) > AFTER_A_LATE_RESPONSE {
            (self.slowest, self.slowest_answered_at) = (waited, now);
        }
        self.abandon_next()
    }

    /// Takes the next request that is with the broker, and drops any replies before it.
    pub fn abandon_next(&mut self) -> Option<ForwardedRequest> {
        loop {
            if let PendingResponse::FromBroker(request) = self.queue.pop_front()? {
                return Some(request);
            }
        }
    }

    pub fn has_reply(&self) -> bool {
        (self.queue.iter()).any(|pending| matches!(pending, PendingResponse::Reply(_)))
    }

    pub fn has_write(&self) -> bool {
        self.requests()
            .any(|request| request.call.is_some_and(|call| call.api.is_write()))
    }

    /// The longest that a request has lately waited, and whether one still waits.
    pub fn longest_recent_wait(&self, now: Moment) -> (Duration, bool) {
        let oldest = self
            .requests()
            .next()
            .map(|request| now.since(request.sent_at));
        let recent =
            (now.since(self.slowest_answered_at) <= AFTER_A_LATE_RESPONSE).then_some(self.slowest);
        (oldest.max(recent).unwrap_or_default(), oldest.is_some())
    }

    /// Shrinks the queue to `keep` places if that is enough, and gives its capacity.
    pub fn shrink(&mut self, keep: usize) -> usize {
        if self.queue.len() <= keep && self.queue.capacity() > keep {
            self.queue.shrink_to(keep);
        }
        self.queue.capacity()
    }

    pub fn requests_mut(&mut self) -> impl Iterator<Item = &mut ForwardedRequest> {
        self.queue.iter_mut().filter_map(|pending| match pending {
            PendingResponse::FromBroker(request) => Some(request),
            PendingResponse::Reply(_) => None,
        })
    }

    pub fn requests(&self) -> impl Iterator<Item = &ForwardedRequest> {
        self.queue.iter().filter_map(|pending| match pending {
            PendingResponse::FromBroker(request) => Some(request),
            PendingResponse::Reply(_) => None,
        })
    }
}
