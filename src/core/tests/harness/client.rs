//! One client connection. It drives a real [`Session`] in the order that the relay does.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{JAVA, Proxy};
use crate::base::{
    CloseCause, Identity, NodeId, Principal, Producer, RequestOutcome, TxnOperation,
};
use crate::session::{RequestAction, ResponseAction, Session, Waiter};
use crate::wire::request::{self, Body};
use crate::wire::response::{self, Content};
use crate::wire::{Api, Edit};

/// A version that is newer than any that the proxy knows a fault of.
const NEWEST: &str = "9.0.0";

/// It is `None` once the connection has ended.
pub(super) type SharedSession = Rc<RefCell<Option<Session>>>;

/// `requests.rs` and `init.rs` have the requests that a client can send.
pub struct Client {
    pub(super) proxy: Proxy,
    session: SharedSession,
    source: IpAddr,
    client_id: String,
    in_flight: RefCell<VecDeque<InFlight>>,
    queries: Cell<usize>,
    /// The last frame that the proxy itself has answered with.
    last_reply: RefCell<Vec<u8>>,
}

/// What the coordinator must know of a request once it has its response.
enum InFlight {
    Init(String),
    Txn(String, Producer, TxnOperation),
    Other,
}

/// A `host` is the last byte of the client's address, 10.0.0.`host`.
impl Proxy {
    /// Connects a Java client whose client id is `app`.
    pub fn connect(&self, host: u8) -> Client {
        self.connect_as(host, "app", JAVA)
    }

    /// Connects a client that names its library as `software` in ApiVersions.
    pub fn connect_as(&self, host: u8, client_id: &str, software: &str) -> Client {
        let client = self.connect_silently(host, client_id);
        client.api_versions(software, NEWEST);
        client
    }

    /// Connects a client on host 1 to this node. All other clients connect to node 1.
    pub fn connect_to(&self, node: i32, software: &str) -> Client {
        let client = Client::new(self, 1, "app", Some(NodeId(node)));
        client.api_versions(software, NEWEST);
        client
    }

    /// Connects a client that sends no ApiVersions.
    pub fn connect_silently(&self, host: u8, client_id: &str) -> Client {
        Client::new(self, host, client_id, Some(NodeId(1)))
    }

    /// Connects a client on host 1 to the bootstrap address, where it makes one lookup.
    pub fn bootstrap(&self, client_id: &str) -> Client {
        let client = Client::new(self, 1, client_id, None);
        client.look_up();
        client
    }
}

impl Client {
    fn new(proxy: &Proxy, host: u8, client_id: &str, node: Option<NodeId>) -> Self {
        let peer = SocketAddr::from(([10, 0, 0, host], 50_000));
        let mut session =
            Session::new(Arc::clone(&proxy.context), peer, Principal::Anonymous, node);
        session.note_accepted(proxy.now());
        let session = Rc::new(RefCell::new(Some(session)));
        proxy.sessions.borrow_mut().push(Rc::clone(&session));
        Self {
            proxy: proxy.clone(),
            session,
            source: peer.ip(),
            client_id: client_id.to_owned(),
            in_flight: RefCell::default(),
            queries: Cell::new(0),
            last_reply: RefCell::default(),
        }
    }

    /// The client's identity before any login.
    pub fn identity(&self) -> Identity {
        Identity {
            principal: Principal::Anonymous,
            source: self.source,
            client_id: self.client_id.as_str().into(),
        }
    }

    pub fn session(&self) -> RefMut<'_, Session> {
        RefMut::map(self.session.borrow_mut(), |session| {
            session.as_mut().expect("the connection has ended")
        })
    }

    /// How often the session has held a frame to ask the coordinator about an id.
    pub fn coordinator_queries(&self) -> usize {
        self.queries.get()
    }

    pub(super) fn take_reply(&self) -> Vec<u8> {
        self.last_reply.take()
    }

    /// Sends a request in its newest version. If it is forwarded, it stays in flight.
    pub(super) fn send(&self, api: Api, body: Body<'_>) -> RequestAction {
        let head = request::Head::new(api, &self.client_id, body);
        self.offer(&head, &[])
    }

    /// Sends a request whose bytes a finding samples.
    pub fn send_frame(&self, frame: &[u8]) -> RequestAction {
        self.offer(&request::head(frame, usize::MAX).unwrap(), frame)
    }

    /// Notes that more of the last request has arrived, but not all of it.
    pub fn stop_in_mid_request(&self) {
        self.session().handle_traffic(true, false, self.proxy.now());
    }

    /// Gives the broker's response to the oldest request in flight. With
    /// [`RequestOutcome::Unanswered`], the broker closes the connection instead.
    pub fn respond(&self, outcome: RequestOutcome) {
        if outcome == RequestOutcome::Unanswered {
            self.in_flight.take();
            return self.close(CloseCause::ByBroker);
        }
        self.respond_with_throttle(outcome, Duration::ZERO);
    }

    pub fn respond_with_throttle(&self, outcome: RequestOutcome, throttle: Duration) {
        let mut content = Content::with_outcome(outcome);
        content.throttle = throttle;
        self.deliver(&mut content, &[]);
    }

    /// Gives a response with this error code, and returns the code that reaches the client.
    pub fn respond_with_error(&self, code: i16) -> i16 {
        let mut content = Content::with_error(code);
        self.deliver(&mut content, &[]);
        content.edits.pop().map_or(code, |edit| {
            i16::from_be_bytes(edit.bytes.try_into().unwrap())
        })
    }

    /// Gives a response whose bytes a finding samples.
    pub fn respond_with_frame(&self, frame: &[u8]) {
        self.deliver_frame(frame);
    }

    /// Gives a response, and returns the edits that the session has made to it.
    pub(super) fn deliver_frame(&self, frame: &[u8]) -> Vec<Edit> {
        let head = response::head(frame).unwrap();
        let call = self.session().expected_response(&head).unwrap().unwrap();
        let mut content = response::content(frame, call).unwrap();
        self.deliver(&mut content, frame);
        content.edits
    }

    /// Closes the connection as the kernel does when keepalive probes have gone unanswered.
    pub fn fail_probes(&self) {
        let cause = self.session().classify_lost_host(self.proxy.now());
        self.close(cause);
    }

    /// Closes the connection as the kernel does for a process that has died.
    pub fn crash(&self) {
        self.close(CloseCause::ByClient);
    }

    /// The session lasts until the requests in flight have had their responses.
    pub fn close(&self, cause: CloseCause) {
        let now = self.proxy.now();
        self.session().handle_close(cause, now);
        if !self.in_flight.borrow().is_empty() {
            return self.poll_session();
        }
        self.session().finish(now);
        self.poll_session();
        self.session.take();
    }

    pub(super) fn offer(&self, head: &request::Head<'_>, frame: &[u8]) -> RequestAction {
        let now = self.proxy.now();
        let mut action = self.session().handle_request(head, frame, now);
        if self.answer_query(Waiter::Request) {
            action = self.session().handle_request(head, frame, now);
        }
        if let RequestAction::Forward(_) = action {
            let request = InFlight::of(&head.body);
            self.in_flight.borrow_mut().push_back(request);
        }
        self.poll_session();
        self.session().handle_traffic(false, false, now);
        action
    }

    pub(super) fn deliver(&self, content: &mut Content, frame: &[u8]) {
        let request = self.in_flight.borrow_mut().pop_front();
        let (now, coordinator) = (self.proxy.now(), &self.proxy.coordinator);
        match (request.expect("no request is in flight"), content.outcome) {
            (InFlight::Init(id), Some(outcome)) => coordinator.note_init(&id, outcome),
            (InFlight::Txn(id, producer, operation), Some(outcome)) => {
                coordinator.note_txn_request(&id, producer, operation, outcome);
            }
            _ => {}
        }
        let head = response::Head {
            len: frame.len(),
            correlation_id: 0,
        };
        let mut action = self.session().handle_response(&head, content, frame, now);
        if self.answer_query(Waiter::Response) {
            action = self.session().handle_response(&head, content, frame, now);
        }
        assert_eq!(action, ResponseAction::Forward);
        self.poll_session();
        self.session().handle_traffic(false, false, now);
    }

    /// Gives false if the session has no question for the coordinator.
    fn answer_query(&self, waiter: Waiter) -> bool {
        let mut session = self.session();
        let Some(id) = session.poll_query(waiter) else {
            return false;
        };
        let description = self.proxy.coordinator.describe(id).ok();
        session.handle_description(waiter, description);
        self.queries.set(self.queries.get() + 1);
        true
    }

    /// Keeps the session's events, and its last reply.
    fn poll_session(&self) {
        let mut session = self.session();
        session.review_keepalive(self.proxy.now());
        while let Some(reply) = session.poll_reply() {
            self.last_reply.replace(reply);
        }
        while let Some(event) = session.poll_event() {
            self.proxy.events.push(event);
        }
    }
}

impl InFlight {
    fn of(body: &Body<'_>) -> Self {
        let text = |id: &[u8]| String::from_utf8_lossy(id).into_owned();
        match body {
            Body::InitProducerId(request) => request
                .transactional_id
                .map_or(Self::Other, |id| Self::Init(text(id))),
            Body::Transactional(request) => Self::Txn(
                text(request.transactional_id),
                request.producer,
                request.operation,
            ),
            _ => Self::Other,
        }
    }
}
