//! What becomes of the requests that are still with the broker when their client leaves.

use super::context::SessionScope;
use super::pending::ForwardedRequest;
use super::{Session, late};
use crate::base::{CloseCause, Moment, OrderedRequest, TxnOperation};

/// What to do with the broker's connection, once the client's last request has been forwarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parting {
    HalfClose,
    /// Keep the connection whole, and ask again soon. The producer's next request may wait for a
    /// response, which a forwarder or TLS would drop after a close.
    Wait,
    /// Reset the connection, so that the kernel stops sending a request that nothing waits for any more.
    Reset,
}

impl Session {
    pub fn parting(&self, now: Moment) -> Parting {
        let tickets = self
            .pending
            .requests()
            .filter_map(|request| request.ticket.as_ref());
        match tickets.map(|ticket| ticket.is_awaited(now)).max() {
            None => Parting::HalfClose,
            Some(true) => Parting::Wait,
            // A request that was sent with acks=0 must still reach the broker.
            Some(false) if self.wrote_unacknowledged => Parting::HalfClose,
            Some(false) => Parting::Reset,
        }
    }

    /// Tells each producer's order of the writes that its client gives up by closing the connection.
    pub(super) fn note_abandoned_writes(&mut self, cause: CloseCause, now: Moment) {
        let Some(connection) = self.connection.as_ref().filter(|open| open.is_open()) else {
            return;
        };
        if matches!(cause, CloseCause::ByBroker | CloseCause::ByProxy) {
            return;
        }
        let scope = &SessionScope::new(&self.context, &mut self.events, now);
        let is_produce = |request: &ForwardedRequest| {
            let kind = request
                .call
                .and_then(|call| late::ordered(call, TxnOperation::Write));
            kind == Some(OrderedRequest::Produce)
        };
        // The broker answers in order, so the last Produce stands for all.
        if let Some(last) = self
            .pending
            .requests_mut()
            .filter(|it| is_produce(it))
            .last()
            && let Some(sender) = self.transactions.sender(last)
        {
            last.ticket = (self.late).note_abandoned_produce(
                scope,
                connection,
                sender,
                self.node,
                last.sent_at,
            );
        }
        let mut tickets = self
            .pending
            .requests()
            .filter_map(|request| request.ticket.as_ref());
        if let Some(write) = tickets.find(|ticket| {
            matches!(
                ticket.request(),
                OrderedRequest::Produce | OrderedRequest::OffsetCommit
            )
        }) {
            write.tell_of_abandoned(now);
        }
    }
}
