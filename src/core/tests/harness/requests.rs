//! The requests other than InitProducerId and client telemetry.
//!
//! A method whose name begins with `send` leaves its request in flight. Each other method also
//! gives the broker's response.

use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{TransactionalId, TxnOffsetCommitRequest};

use super::{ACCEPTED, COMMIT, Client, frames, producer};
use crate::base::{OrderedRequest, RequestOutcome, TxnOperation};
use crate::session::RequestAction;
use crate::wire::Api;
use crate::wire::request::{Body, Head, TxnRequest};
use crate::wire::response::Content;
use crate::wire::sasl::{Answer, Mechanism, Token};

impl Client {
    pub(super) fn api_versions(&self, software: &str, version: &str) {
        self.send_api_versions(software, version);
        self.respond(ACCEPTED);
    }

    pub(super) fn send_api_versions(&self, software: &str, version: &str) {
        let (software, version) = (software.as_bytes(), version.as_bytes());
        self.forward(Api::ApiVersions, Body::ApiVersions { software, version });
    }

    /// Logs in with SASL/PLAIN. From then on the proxy knows that the brokers demand a login.
    pub fn log_in(self, user: &str) -> Self {
        self.send_password(user);
        self.answer_login(Answer::Empty);
        self
    }

    pub fn answer_login(&self, answer: Answer) {
        let mut content = Content::default();
        content.answer = Some(answer);
        self.deliver(&mut content, &[]);
    }

    /// Begins a login, and leaves its last request in flight.
    pub fn send_password(&self, user: &str) {
        let handshake = Body::SaslHandshake {
            mechanism: Mechanism::Plain,
            bare_tokens: false,
        };
        let token = format!("\0{user}\0secret");
        self.forward(Api::SaslHandshake, handshake);
        self.answer_login(Answer::Empty);
        self.forward(
            Api::SaslAuthenticate,
            Body::SaslAuthenticate(Token(token.as_bytes())),
        );
    }

    pub fn send_metadata(&self) {
        self.forward(Api::Metadata, Body::Metadata { all_topics: false });
    }

    /// Asks for Metadata, which serves as a heartbeat if the broker accepts it.
    pub fn metadata(&self, outcome: RequestOutcome) {
        self.send_metadata();
        self.respond(outcome);
    }

    /// Asks for the Metadata of every topic.
    pub fn metadata_of_all_topics(&self, outcome: RequestOutcome) {
        self.forward(Api::Metadata, Body::Metadata { all_topics: true });
        self.respond(outcome);
    }

    /// Asks for Metadata, whose response is too long for the proxy to read its topics.
    pub fn long_metadata(&self) {
        self.send_metadata();
        self.deliver(&mut Content::default(), &[]);
    }

    /// Sends a FindCoordinator for a group, which is a sign of life and no heartbeat.
    pub fn send_lookup(&self) {
        self.forward(Api::FindCoordinator, Body::FindOtherCoordinator);
    }

    pub fn look_up(&self) {
        self.send_lookup();
        self.respond(ACCEPTED);
    }

    pub fn send_fetch(&self) {
        self.forward(Api::Fetch, Body::Other);
    }

    pub fn fetch(&self) {
        self.send_fetch();
        self.respond(ACCEPTED);
    }

    /// Sends a Produce that has no transactional id.
    pub fn produce_outside_transaction(&self) {
        self.forward(Api::Produce, Body::Other);
        self.respond(ACCEPTED);
    }

    /// Sends a transactional Produce. After [`Client::write`] it takes the session's fast path.
    pub fn send_produce(&self, id: &str, epoch: i16) {
        self.forward(Api::Produce, txn_body(id, epoch, TxnOperation::Write));
    }

    pub fn produce(&self, id: &str, epoch: i16) {
        self.send_produce(id, epoch);
        self.respond(ACCEPTED);
    }

    /// Sends AddPartitionsToTxn, AddOffsetsToTxn or EndTxn.
    pub fn send_txn_request(&self, id: &str, epoch: i16, operation: TxnOperation) {
        let api = match operation {
            TxnOperation::Write => Api::AddPartitionsToTxn,
            TxnOperation::Offsets => Api::AddOffsetsToTxn,
            TxnOperation::End { .. } => Api::EndTxn,
        };
        self.forward(api, txn_body(id, epoch, operation));
    }

    pub fn txn_request(
        &self,
        id: &str,
        epoch: i16,
        operation: TxnOperation,
        outcome: RequestOutcome,
    ) {
        self.send_txn_request(id, epoch, operation);
        self.respond(outcome);
    }

    /// Sends AddPartitionsToTxn, which opens a transaction if none is open.
    pub fn write(&self, id: &str, epoch: i16) {
        self.txn_request(id, epoch, TxnOperation::Write, ACCEPTED);
    }

    /// Sends TxnOffsetCommit. A `generation` of -1 stands for none.
    pub fn send_offsets(&self, id: &str, epoch: i16, generation: i32, partitions: &[i32]) {
        let partition =
            |index: &i32| TxnOffsetCommitRequestPartition::default().with_partition_index(*index);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_partitions(partitions.iter().map(partition).collect());
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(TransactionalId(id.to_owned().into()))
            .with_producer_id(producer(epoch).id.0.into())
            .with_producer_epoch(epoch)
            .with_generation_id(generation)
            .with_topics(vec![topic]);
        let frame = frames::request_from(&self.identity().client_id, &request, 3);
        assert_eq!(self.send_frame(&frame), RequestAction::Forward(None));
    }

    /// Commits as before transaction protocol v2, so that the producer keeps its epoch.
    pub fn commit(&self, id: &str, epoch: i16) {
        self.txn_request(id, epoch, COMMIT, ACCEPTED);
    }

    /// Offers a request of protocol v1 for the transactional id `id`, in epoch 0.
    pub fn offer_ordered(&self, request: OrderedRequest) -> RequestAction {
        let (api, operation) = match request {
            OrderedRequest::Add => (Api::AddOffsetsToTxn, TxnOperation::Offsets),
            OrderedRequest::Commit => (Api::EndTxn, COMMIT),
            OrderedRequest::Abort => (Api::EndTxn, TxnOperation::End { commit: false }),
            OrderedRequest::OffsetCommit => (Api::TxnOffsetCommit, TxnOperation::Offsets),
            OrderedRequest::Produce => (Api::Produce, TxnOperation::Write),
        };
        let client_id = self.identity().client_id;
        let mut head = Head::new(api, &client_id, txn_body("id", 0, operation));
        head.call.as_mut().unwrap().version = 3;
        self.offer(&head, &[])
    }

    #[track_caller]
    pub fn ordered(&self, request: OrderedRequest) {
        assert_eq!(self.offer_ordered(request), RequestAction::Forward(None));
        self.respond(ACCEPTED);
    }

    fn forward(&self, api: Api, body: Body<'_>) {
        assert_eq!(self.send(api, body), RequestAction::Forward(None));
    }
}

fn txn_body(id: &str, epoch: i16, operation: TxnOperation) -> Body<'_> {
    Body::Transactional(TxnRequest {
        transactional_id: id.as_bytes(),
        producer: producer(epoch),
        operation,
    })
}
