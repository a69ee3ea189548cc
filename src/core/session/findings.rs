//! Feeds the findings' detectors with what a connection shows of its client.
//!
//! A Fetch or a Produce costs one comparison here, apart from one sample every ten seconds.

use std::mem;
use std::time::Duration;

use super::context::SessionScope;
use crate::base::{BrokerError, Identity, Moment, Producer, TransactionalId};
use crate::event::Event;
use crate::findings::Finding;
use crate::liveness::ClientConnection;
use crate::parts::Core;
use crate::transactions::InFlightTxnRequest;
use crate::wire::{VersionedApi, sample};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct FindingSampler {
    next_fetch_sample: Moment,
    next_write_sample: Moment,
    next_offsets_sample: Moment,
    /// The length of the last Metadata response. Another of that length most likely says the same.
    metadata_len: usize,
    produces: u8,
}

fn is_due(next: &mut Moment, now: Moment) -> bool {
    let is_due = now >= *next;
    if is_due {
        *next = now + SAMPLE_INTERVAL;
    }
    is_due
}

/// Each `frame` is as much of the request or response as has arrived.
impl FindingSampler {
    pub fn on_produce(&mut self) {
        self.produces = self.produces.saturating_add(1);
    }

    pub fn wants_fetch(&self, now: Moment) -> bool {
        now >= self.next_fetch_sample
    }

    #[cold]
    pub fn sample_fetch(
        &mut self,
        scope: &mut SessionScope<'_>,
        client: Option<&Identity>,
        frame: &[u8],
        call: VersionedApi,
    ) {
        let topics = sample::uncommitted_topics(frame, call);
        // An idle consumer's Fetch names no topic, and its next Fetch may.
        if topics.as_ref().is_some_and(Vec::is_empty) {
            return;
        }
        self.next_fetch_sample = scope.now + SAMPLE_INTERVAL;
        let known = scope.core.findings().topics();
        let finding = topics
            .into_iter()
            .flatten()
            .find_map(|topic| known.note_uncommitted_read(topic, scope.now));
        if let Some(client) = client {
            scope.report(finding, client, None);
        }
    }

    pub fn on_txn_offset_commit(
        &mut self,
        scope: &mut SessionScope<'_>,
        client: &Identity,
        request: &InFlightTxnRequest,
        frame: &[u8],
        call: VersionedApi,
    ) {
        if request.is_from_holder()
            && is_due(&mut self.next_offsets_sample, scope.now)
            && sample::lacks_group_metadata(frame, call)
        {
            scope.report(Some(Finding::NoGroupMetadata), client, Some(request.id()));
        }
    }

    /// `len` is the length of the whole response.
    pub fn on_metadata_response(
        &mut self,
        core: &Core,
        frame: &[u8],
        len: usize,
        call: VersionedApi,
    ) {
        if mem::replace(&mut self.metadata_len, len) != len {
            for (id, name) in sample::topic_ids(frame, call) {
                core.findings().topics().learn(id, name);
            }
        }
    }

    /// Takes the response to a transactional Produce that has no error.
    pub fn on_produce_response(
        &mut self,
        core: &Core,
        frame: &[u8],
        call: VersionedApi,
        now: Moment,
    ) {
        if is_due(&mut self.next_write_sample, now) {
            for topic in sample::topics_written(frame, call) {
                core.findings()
                    .topics()
                    .note_transactional_write(topic, now);
            }
        }
    }

    /// `id` is the transactional id of the connection's last request that had one.
    pub fn note_close(
        &mut self,
        core: &Core,
        client: &Identity,
        id: Option<&TransactionalId>,
        now: Moment,
    ) {
        if mem::take(&mut self.produces) == 1 {
            core.findings()
                .churn()
                .note_close_after_one_write(client, id, now);
        }
    }
}

/// Takes the error in a response. `sender` is given for a request inside a transaction.
#[cold]
pub(super) fn on_error(
    scope: &mut SessionScope<'_>,
    connection: &ClientConnection,
    sender: Option<(&TransactionalId, Producer)>,
    is_produce: bool,
    error: BrokerError,
) {
    let (core, client, now) = (scope.core, connection.identity(), scope.now);
    match (error, sender) {
        (BrokerError::Fenced(error), Some((id, producer))) => {
            if let Some(cause) = core.fencing().cause(connection, id, producer, now) {
                let (subject, cause) = (scope.subject(client, Some(id)), Box::new(cause));
                scope.emit(Event::Fenced {
                    subject,
                    error,
                    cause,
                });
                scope.report(
                    core.findings().fencings().note_fenced(id, producer, now),
                    client,
                    Some(id),
                );
            }
        }
        (BrokerError::OutOfSequence, _) if is_produce => {
            scope.report(
                core.findings().sequences().note_gap(client, now),
                client,
                sender.map(|(id, _)| id),
            );
        }
        (BrokerError::Other, _) if is_produce => {
            core.findings().sequences().note_failure(client, now)
        }
        _ => {}
    }
}
