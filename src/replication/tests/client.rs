//! A producer whose connections go to different replicas.

use std::net::SocketAddr;
use std::sync::Arc;

use fencepost_core::Event;
use fencepost_core::abort::{Description, SkipReason};
use fencepost_core::admission::Reason;
use fencepost_core::base::{
    CloseCause, InstanceId, NodeId, Principal, Producer, RequestOutcome, TxnOperation,
};
use fencepost_core::session::{RequestAction, ResponseAction, Session, Waiter};
use fencepost_core::wire::request::{self, Body, InitProducerId, TxnRequest};
use fencepost_core::wire::response::{self, Content};
use fencepost_core::wire::telemetry::Push;
use fencepost_core::wire::{Api, code};
use kafka_protocol::messages::{RequestHeader, TxnOffsetCommitRequest};
use kafka_protocol::protocol::Encodable;

use super::{World, seconds};

pub const ID: &str = "id";
const OK: RequestOutcome = RequestOutcome::Accepted(None);

/// The producer with this epoch, and the first producer id.
pub fn producer(epoch: i16) -> Producer {
    Producer::new(7, epoch).unwrap()
}

/// What a session has done with an InitProducerId, as its action and its events show.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Admit,
    /// Observe mode has let the request pass.
    AdmitDespite(Reason),
    /// The request has passed with a timeout that is over its rule's limit.
    AdmitUnclamped(SkipReason),
    /// A session gives the reason only when it first holds the request.
    Hold(Option<Reason>),
    Retry,
    Refuse(Reason),
}

/// Names one of the [`World`]'s sessions. The connection stays open until a test closes it.
#[derive(Clone, Copy)]
pub struct Connection {
    /// The replica that the connection goes through.
    pub at: usize,
    index: usize,
}

impl Connection {
    /// Connects a Java client from the address `10.0.0.{host}`.
    pub fn open(world: &mut World, at: usize, host: u8, is_bootstrap: bool) -> Self {
        let index = world.sessions.len();
        world.sessions.push(Session::new(
            Arc::clone(&world.replicas[at].context),
            SocketAddr::from(([10, 0, 0, host], 50_000)),
            Principal::Anonymous,
            (!is_bootstrap).then_some(NodeId(1)),
        ));
        let now = world.now(at);
        world.sessions[index].note_accepted(now);
        world.replicas[at].group.about.connections += 1;
        let connection = Self { at, index };
        let body = Body::ApiVersions {
            software: b"apache-kafka-java",
            version: b"4.4.0",
        };
        connection.exchange(world, Api::ApiVersions, body, OK);
        connection
    }

    /// Sends an InitProducerId, or offers the held one again. If the request is admitted, it waits
    /// for [`Connection::respond`].
    pub fn ask(self, world: &mut World, id: Option<&str>) -> Verdict {
        let request = InitProducerId::new(id.map(str::as_bytes), id.map(|_| seconds(900)), None);
        let action = self.send(world, Api::InitProducerId, Body::InitProducerId(request));
        let session = &mut world.sessions[self.index];
        let (mut reason, mut unclamped) = (None, None);
        while let Some(event) = session.poll_event() {
            match event {
                Event::Violation(report) => reason = Some(report.violation.reason),
                Event::TimeoutNotLowered(_, why) => unclamped = Some(*why),
                _ => {}
            }
        }
        match action {
            RequestAction::Forward(Some(_)) => Verdict::Admit,
            RequestAction::Forward(None) => reason
                .map(Verdict::AdmitDespite)
                .or(unclamped.map(Verdict::AdmitUnclamped))
                .unwrap_or(Verdict::Admit),
            RequestAction::Hold => Verdict::Hold(reason),
            RequestAction::Reject(error_code) => {
                assert!(session.poll_reply().is_some());
                match error_code {
                    code::COORDINATOR_LOAD_IN_PROGRESS => Verdict::Retry,
                    _ => Verdict::Refuse(reason.unwrap()),
                }
            }
            RequestAction::Drop | RequestAction::Answer => panic!("{action:?} for InitProducerId"),
        }
    }

    /// Initialises [`ID`], and waits out any hold. The broker grants an admitted request.
    pub fn init(self, world: &mut World) -> Verdict {
        let mut verdict = self.ask(world, Some(ID));
        while let Verdict::Hold(_) = verdict {
            world.tick();
            verdict = self.ask(world, Some(ID));
        }
        if verdict == Verdict::Admit {
            let epoch = world.cluster.bump_epoch();
            self.respond(world, RequestOutcome::Accepted(Some(producer(epoch))));
        }
        verdict
    }

    /// Asks for [`ID`], and waits while the replica asks the others.
    pub fn await_verdict(self, world: &mut World) -> Verdict {
        loop {
            match self.ask(world, Some(ID)) {
                Verdict::Hold(None) => world.tick(),
                verdict => return verdict,
            }
        }
    }

    /// Asks for [`ID`] once and does not take it. The broker refuses the request if it is admitted,
    /// and otherwise the client leaves.
    pub fn ask_in_vain(self, world: &mut World) -> Verdict {
        let verdict = self.await_verdict(world);
        match verdict {
            Verdict::Admit => self.respond(world, RequestOutcome::Refused),
            _ => self.close(world, CloseCause::ByClient),
        }
        verdict
    }

    /// Starts this many producers with other ids than [`ID`], and has each write.
    pub fn open_transactions(self, world: &mut World, count: i64) {
        for number in 0..count {
            let (id, producer) = (
                format!("crowd-{number}"),
                Producer::new(100 + number, 0).unwrap(),
            );
            assert_eq!(self.ask(world, Some(&id)), Verdict::Admit);
            self.respond(world, RequestOutcome::Accepted(Some(producer)));
            let write = TxnRequest {
                transactional_id: id.as_bytes(),
                producer,
                operation: TxnOperation::Write,
            };
            self.exchange(world, Api::Produce, Body::Transactional(write), OK);
        }
    }

    /// Sends the Metadata request that serves as a heartbeat.
    pub fn beat(self, world: &mut World) {
        self.exchange(
            world,
            Api::Metadata,
            Body::Metadata { all_topics: false },
            OK,
        );
    }

    /// Sends a telemetry push of a client that is subscribed to push each second.
    pub fn push(self, world: &mut World) {
        let push = Push {
            instance: InstanceId::new(1, seconds(1)),
            is_for_proxy: true,
            is_last: false,
            transactional_id: Some(ID.into()),
        };
        let action = self.send(world, Api::PushTelemetry, Body::PushTelemetry(push));
        assert_eq!(action, RequestAction::Answer);
        let (now, session) = (world.now(self.at), &mut world.sessions[self.index]);
        assert!(session.poll_reply().is_some());
        session.handle_traffic(false, false, now);
    }

    /// Ends the connection as the kernel does when keepalive probes have gone unanswered.
    pub fn fail_probes(self, world: &mut World) {
        let cause = world.sessions[self.index].classify_lost_host(world.now(self.at));
        self.close(world, cause);
    }

    /// Sends a write that the broker fences, because the coordinator has aborted this epoch's
    /// transaction.
    pub fn survive(self, world: &mut World, epoch: i16) {
        let body = txn_request(producer(epoch), TxnOperation::Write);
        let head = request::Head::new(Api::AddPartitionsToTxn, "app", body);
        let action = self.send_until_decided(world, &head, &[]);
        assert_eq!(action, RequestAction::Forward(None));
        let fenced = || Content::with_error(code::PRODUCER_FENCED);
        assert_eq!(self.receive(world, fenced()), ResponseAction::Hold);
        let description = Description {
            state: "CompleteAbort".into(),
            producer: Some(producer(epoch + 1)),
            ..Description::default()
        };
        world.sessions[self.index].handle_description(Waiter::Response, Some(description));
        assert_eq!(self.receive(world, fenced()), ResponseAction::Forward);
    }

    pub fn close(self, world: &mut World, cause: CloseCause) {
        let now = world.now(self.at);
        world.sessions[self.index].handle_close(cause, now);
    }

    /// Gives the broker's response to the request that it has.
    pub fn respond(self, world: &mut World, outcome: RequestOutcome) {
        let action = self.receive(world, Content::with_outcome(outcome));
        assert_eq!(action, ResponseAction::Forward);
    }

    fn exchange(self, world: &mut World, api: Api, body: Body<'_>, outcome: RequestOutcome) {
        let head = request::Head::new(api, "app", body);
        assert_eq!(
            self.send_until_decided(world, &head, &[]),
            RequestAction::Forward(None)
        );
        self.respond(world, outcome);
    }

    /// Lets time pass while the request is held, and sends it again if it is told to.
    fn send_until_decided(
        self,
        world: &mut World,
        head: &request::Head<'_>,
        frame: &[u8],
    ) -> RequestAction {
        loop {
            match self.send_frame(world, head, frame) {
                RequestAction::Hold => world.tick(),
                RequestAction::Reject(code::CONCURRENT_TRANSACTIONS) => {
                    world.sessions[self.index].poll_reply();
                    world.tick();
                }
                action => return action,
            }
        }
    }

    fn send(self, world: &mut World, api: Api, body: Body<'_>) -> RequestAction {
        self.send_head(world, &request::Head::new(api, "app", body))
    }

    fn send_head(self, world: &mut World, head: &request::Head<'_>) -> RequestAction {
        self.send_frame(world, head, &[])
    }

    fn send_frame(
        self,
        world: &mut World,
        head: &request::Head<'_>,
        frame: &[u8],
    ) -> RequestAction {
        let (now, session) = (world.now(self.at), &mut world.sessions[self.index]);
        let action = session.handle_request(head, frame, now);
        session.handle_traffic(false, false, now);
        action
    }

    fn receive(self, world: &mut World, mut content: Content) -> ResponseAction {
        let head = response::Head::default();
        let (now, session) = (world.now(self.at), &mut world.sessions[self.index]);
        let action = session.handle_response(&head, &mut content, &[], now);
        session.handle_traffic(false, false, now);
        session.review_keepalive(now);
        while let Some(event) = session.poll_event() {
            if let Event::LateRequest(_, late) = event {
                world.late_requests.push(late.reason);
            }
        }
        action
    }
}

fn txn_request(producer: Producer, operation: TxnOperation) -> Body<'static> {
    Body::Transactional(TxnRequest {
        transactional_id: ID.as_bytes(),
        producer,
        operation,
    })
}

pub struct Client {
    /// The client speaks transaction protocol v2, in which each commit bumps the epoch.
    bumps: bool,
    producer_id: i64,
    epoch: i16,
    pub bootstrap: Connection,
    pub coordinator: Connection,
    pub leader: Connection,
}

impl Client {
    /// Starts a producer whose bootstrap, coordinator and leader connections go through the
    /// replicas `at`.
    pub fn start(world: &mut World, bumps: bool, host: u8, at: [usize; 3]) -> Self {
        let [bootstrap, coordinator, leader] =
            [0, 1, 2].map(|n| Connection::open(world, at[n], host, n == 0));
        assert_eq!(coordinator.init(world), Verdict::Admit);
        let epoch = world.cluster.epoch;
        Self {
            bumps,
            producer_id: 7,
            epoch,
            bootstrap,
            coordinator,
            leader,
        }
    }

    /// Initialises the id again on the same connections, as Flink does with a pooled producer.
    pub fn start_again(&mut self, world: &mut World) {
        assert_eq!(self.coordinator.init(world), Verdict::Admit);
        self.epoch = world.cluster.epoch;
    }

    pub fn write(&mut self, world: &mut World) {
        self.send_write(world);
        self.leader.respond(world, OK);
    }

    /// Leaves the Produce with the broker.
    pub fn send_write(&mut self, world: &mut World) {
        let producer = self.producer();
        let write = || txn_request(producer, TxnOperation::Write);
        if world.cluster.opened_at.is_none() && !self.bumps {
            self.coordinator
                .exchange(world, Api::AddPartitionsToTxn, write(), OK);
        }
        world.cluster.opened_at.get_or_insert(world.time);
        let head = self.head(Api::Produce, write());
        assert_eq!(
            self.leader.send_head(world, &head),
            RequestAction::Forward(None)
        );
    }

    /// Commits offsets with a generation, on the connection to the leader.
    pub fn send_offsets(&mut self, world: &mut World) {
        self.send_offsets_with(world, OK);
    }

    pub fn send_offsets_with(&mut self, world: &mut World, outcome: RequestOutcome) {
        let mut payload = Vec::new();
        let header = RequestHeader::default().encode(&mut payload, 2);
        let body = TxnOffsetCommitRequest::default().with_generation_id(1);
        header.and(body.encode(&mut payload, 3)).unwrap();
        let body = txn_request(self.producer(), TxnOperation::Offsets);
        let head = self.head(Api::TxnOffsetCommit, body);
        let action = (self.leader).send_until_decided(world, &head, &testbed::framed(&payload));
        assert_eq!(action, RequestAction::Forward(None));
        self.leader.respond(world, outcome);
    }

    /// Has the version that this client's transaction protocol has.
    fn head(&self, api: Api, body: Body<'static>) -> request::Head<'static> {
        let mut head = request::Head::new(api, "app", body);
        if let Some(call) = head.call.as_mut().filter(|_| !self.bumps) {
            call.version = 4;
        }
        head
    }

    pub fn add_partitions(&self, world: &mut World) -> RequestAction {
        let body = txn_request(self.producer(), TxnOperation::Write);
        (self.coordinator).send_until_decided(world, &self.head(Api::AddPartitionsToTxn, body), &[])
    }

    fn commit_request(&self) -> request::Head<'static> {
        let body = txn_request(self.producer(), TxnOperation::End { commit: true });
        self.head(Api::EndTxn, body)
    }

    pub fn offer_commit(&self, world: &mut World, on: Connection) -> RequestAction {
        on.send_head(world, &self.commit_request())
    }

    pub fn commit(&mut self, world: &mut World) {
        let next = self.epoch + i16::from(self.bumps);
        let action = (self.coordinator).send_until_decided(world, &self.commit_request(), &[]);
        assert_eq!(action, RequestAction::Forward(None));
        let outcome = RequestOutcome::Accepted(self.bumps.then(|| producer(next)));
        self.coordinator.respond(world, outcome);
        (self.epoch, world.cluster.epoch, world.cluster.opened_at) = (next, next, None);
    }

    /// Commits, and is given a new producer id for it.
    pub fn commit_the_last_epoch(&mut self, world: &mut World) {
        let request = txn_request(self.producer(), TxnOperation::End { commit: true });
        (self.producer_id, self.epoch) = (8, 0);
        let outcome = RequestOutcome::Accepted(Some(self.producer()));
        self.coordinator
            .exchange(world, Api::EndTxn, request, outcome);
        (
            world.cluster.has_new_id,
            world.cluster.epoch,
            world.cluster.opened_at,
        ) = (true, 0, None);
    }

    fn producer(&self) -> Producer {
        Producer::new(self.producer_id, self.epoch).unwrap()
    }

    pub fn begin_the_next(&mut self, world: &mut World) {
        self.bootstrap.beat(world);
        self.commit(world);
        self.write(world);
    }

    /// Calls `step` once a second, `count` times.
    pub fn goes_on(&mut self, world: &mut World, count: u64, step: fn(&mut Self, &mut World)) {
        for _ in 0..count {
            world.wait(seconds(1));
            step(self, world);
        }
    }

    pub fn connections(&mut self) -> [&mut Connection; 3] {
        [&mut self.bootstrap, &mut self.coordinator, &mut self.leader]
    }

    pub fn crash(self, world: &mut World) {
        for connection in [self.bootstrap, self.coordinator, self.leader] {
            connection.close(world, CloseCause::ByClient);
        }
    }
}
