//! Tells the lookout and the reporter what a connection shows of its client, beyond what verdicts need.
//!
//! A Fetch or a Produce costs one comparison here, but for a sample every ten seconds.

use std::mem;
use std::time::Duration;

use fencepost_core::base::{BrokerError, Moment, Producer, TransactionalId};
use fencepost_core::hygiene::{Caller, Finding, Lookout};
use fencepost_core::wire::{Api, Call, sample};

use super::SessionContext;
use super::session::{Interest, Sent, Session};
use crate::observe::Explanation;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Notes {
    /// When the next sample of each kind is due.
    fetch: Moment,
    write: Moment,
    offsets: Moment,
    /// Of the last Metadata response. One as long, such as a heartbeat's, most likely says the same.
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

impl Session {
    /// For a request that is forwarded, with what has arrived of it.
    pub fn note_request(&mut self, bytes: &[u8], call: Call, interest: &Interest, now: Moment) {
        match (call.api, interest) {
            (Api::Produce, _) => self.notes.produces = self.notes.produces.saturating_add(1),
            (Api::Fetch, _) if now >= self.notes.fetch => self.sample_fetch(bytes, call, now),
            (Api::TxnOffsetCommit, Interest::Work(effort))
                if effort.is_the_holders()
                    && is_due(&mut self.notes.offsets, now)
                    && sample::lacks_group_metadata(bytes, call) =>
            {
                self.report(Some(Finding::NoGroupMetadata), Some(&effort.id));
            }
            _ => {}
        }
    }

    #[cold]
    fn sample_fetch(&mut self, bytes: &[u8], call: Call, now: Moment) {
        let topics = sample::uncommitted_topics(bytes, call);
        // An idle consumer names no topic, and its next request may.
        if self.has_yet_to_log_in() || topics.as_ref().is_some_and(Vec::is_empty) {
            return;
        }
        self.notes.fetch = now + SAMPLE_INTERVAL;
        let (mut topics, known) = (topics.into_iter().flatten(), &self.context.lookout.topics);
        self.report(topics.find_map(|it| known.read_uncommitted(it, now)), None);
    }

    /// For a response that has been read, before it is settled.
    pub fn note_response(
        &mut self,
        (bytes, len): (&[u8], usize),
        sent: &Sent,
        complaint: Option<BrokerError>,
        now: Moment,
    ) {
        let Some(call) = sent.call else { return };
        let Lookout {
            topics, sequences, ..
        } = &*self.context.lookout;
        let client = || self.caller.as_ref().map(Caller::identity);
        let producer = match &sent.interest {
            Interest::Work(effort) => Some((&effort.id, effort.producer)),
            Interest::Write(write) => self.last_id.as_ref().map(|id| (id, write.producer)),
            _ => None,
        };
        match (call.api, complaint) {
            (Api::Metadata, _) if mem::replace(&mut self.notes.metadata_len, len) != len => {
                let named = sample::topic_ids(bytes, call).into_iter();
                named.for_each(|(id, name)| topics.learn(id, name));
            }
            (Api::Produce, None) if producer.is_some() && is_due(&mut self.notes.write, now) => {
                let written = sample::topics_written(bytes, call).into_iter();
                written.for_each(|topic| topics.written_in_transaction(topic, now));
            }
            (_, Some(BrokerError::Fenced(error))) => {
                producer.inspect(|(id, producer)| self.fenced(id, *producer, error, now));
            }
            (Api::Produce, Some(BrokerError::OutOfSequence)) => {
                let finding = client().and_then(|client| sequences.gap(client, now));
                self.report(finding, producer.map(|(id, _)| id));
            }
            (Api::Produce, Some(BrokerError::Other)) => {
                client().inspect(|client| sequences.failed(client, now));
            }
            _ => {}
        }
    }

    #[cold]
    fn fenced(&self, id: &TransactionalId, producer: Producer, error: &'static str, now: Moment) {
        let SessionContext {
            ledger,
            lookout,
            decisions,
            ..
        } = &*self.context;
        let Some(caller) = &self.caller else { return };
        if let Some(loss) = ledger.loss(caller, id, producer, now) {
            let ruling = ledger.ruling(caller.identity(), Some(id));
            let words = Explanation::of_loss(&loss, ruling.clamps(), now);
            decisions.fenced((caller.identity(), id), &ruling, error, words);
            self.report(lookout.fencings.told(id, producer, now), Some(id));
        }
    }

    /// For its end.
    pub fn note_close(&self, now: Moment) {
        if let (1, Some(caller)) = (self.notes.produces, &self.caller) {
            (self.context.lookout.churn).closed_after_one_write(caller.identity(), now);
        }
    }

    pub fn report(&self, finding: Option<Finding>, id: Option<&TransactionalId>) {
        if let (Some(finding), Some(caller)) = (finding, &self.caller) {
            let (client, context) = (caller.identity(), &self.context);
            (context.decisions).found(&finding, client, id, &context.ledger.ruling(client, id));
        }
    }
}
