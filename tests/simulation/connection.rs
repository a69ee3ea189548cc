//! A client's connection through the proxy, which drives a real [`Session`].
//!
//! Each request is one call of [`Connection::exchange`]. A producer and its heartbeat may share a
//! connection, so turnstiles keep the requests in order, and the responses too.

use std::cell::{Cell, RefCell};
use std::mem::replace;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::Event;
use fencepost_core::base::{CloseCause, Moment, RequestOutcome};
use fencepost_core::session::{RequestAction, ResponseAction, Session, Waiter};
use fencepost_core::wire::code;
use fencepost_core::wire::request::Body;
use fencepost_core::wire::response::{self, Content};

use crate::broker::Request;
use crate::client::{Process, To};
use crate::frames;
use crate::history::ConnectionHistory;
use crate::late::{LateRequests, Lateness};
use crate::library::Library;
use crate::machine::Machine;
use crate::proxy::{Proxy, Stage};
use crate::time::{Turnstile, ms};
use crate::world::{PlantedFault, World};

/// A balancer gives up on a machine that has vanished within this time.
const LONGEST_HANG: Duration = ms(7_500);

pub struct Connection {
    world: Rc<World>,
    proxy: Rc<Proxy>,
    session: RefCell<Session>,
    library: Library,
    /// The number of the client's process.
    process: usize,
    history: Rc<ConnectionHistory>,
    /// Whether the client takes the connection to be open.
    is_open: Cell<bool>,
    /// The proxy has read the client's close.
    has_client_closed: Cell<bool>,
    /// The connection has ended, and not by the client's doing.
    was_cut: Cell<bool>,
    hangs_until: Cell<Moment>,
    /// How many requests the client has sent. It is also the next correlation id.
    sent: Cell<i32>,
    /// A request passes when the proxy has read it.
    read: Turnstile,
    /// A request passes when the session has decided on it, and no longer holds it.
    decided: Turnstile,
    /// A request passes when its response has left the proxy, or can no longer come.
    answered: Turnstile,
}

/// How far a request has got when the session has decided on it.
enum Progress {
    /// The broker has responded, and the session has yet to see the response.
    Response(RequestOutcome),
    /// The session has queued its own reply, with this error code.
    Rejected(i16),
    /// The session has queued its answer to a telemetry request.
    Answered,
    /// The broker has responded to a request that the session still holds. Only
    /// [`PlantedFault::ForwardHeldInits`] leads here.
    Leaked(RequestOutcome),
    Lost,
}

impl Connection {
    pub fn new(client: &Process, proxy: Rc<Proxy>, to: To) -> Rc<Self> {
        let (identity, name) = (&client.identity, &proxy.machine.name);
        (client.world).trace(format_args!(
            "process {} reaches {to:?} through {name}",
            client.number
        ));
        let peer = SocketAddr::new(identity.source, 0);
        let mut session =
            Session::new(proxy.context(), peer, identity.principal.clone(), to.node());
        session.note_accepted(proxy.now());
        let connection = Rc::new(Self {
            world: Rc::clone(&client.world),
            session: RefCell::new(session),
            library: client.library,
            process: client.number,
            history: client.history.borrow_mut().add_connection(proxy.run),
            proxy,
            is_open: Cell::new(true),
            has_client_closed: Cell::new(false),
            was_cut: Cell::new(false),
            hangs_until: Cell::default(),
            sent: Cell::new(0),
            read: Turnstile::default(),
            decided: Turnstile::default(),
            answered: Turnstile::default(),
        });
        connection.proxy.accept(&connection);
        connection
    }

    pub fn is_open(&self) -> bool {
        self.is_open.get()
    }

    pub fn machine(&self) -> Rc<Machine> {
        Rc::clone(&self.proxy.machine)
    }

    /// Whether the proxy takes the connection to be open.
    pub fn is_served(&self) -> bool {
        !self.has_client_closed.get() && !self.was_cut.get()
    }

    /// Takes one request from the client to the broker, and its response back.
    pub async fn exchange(
        self: &Rc<Self>,
        client: &Process,
        request: Request,
        lateness: Lateness,
    ) -> RequestOutcome {
        let (world, time) = (&self.world, &self.world.time);
        let number = self.sent.replace(self.sent.get() + 1);
        time.sleep(world.client_latency()).await;
        if let Lateness::BeforeTheProxy(delay) = lateness {
            time.sleep(delay).await;
        }

        self.read.wait(time, number).await;
        let is_read = self.is_relayed().await;
        self.read.pass(time);
        let read_at = world.now();
        if is_read {
            if number == 0 {
                self.exchange_api_versions(client);
            }
            self.note_traffic();
            self.history.note_request(request, world.now());
            world.referee().note_request(client, request);
        }

        self.decided.wait(time, number).await;
        let action = self.offer_request(client, request, number).await;
        self.decided.pass(time);
        let progress = match action {
            Some(RequestAction::Forward(_)) => {
                (self.forward(request, lateness).await).map_or(Progress::Lost, Progress::Response)
            }
            Some(RequestAction::Hold) => {
                (self.forward(request, lateness).await).map_or(Progress::Lost, Progress::Leaked)
            }
            Some(RequestAction::Reject(error_code)) => Progress::Rejected(error_code),
            Some(RequestAction::Answer) => Progress::Answered,
            Some(RequestAction::Drop) | None => Progress::Lost,
        };

        self.answered.wait(time, number).await;
        let outcome = self.respond(client, request, number, progress).await;
        self.answered.pass(time);
        let is_lost = outcome.is_none();
        let outcome = outcome.unwrap_or(RequestOutcome::Unanswered);
        if is_read {
            self.history
                .note_response(request, outcome, read_at, world.now());
            world
                .referee()
                .note_response(client, &self.proxy, request, read_at, outcome);
            time.sleep(world.client_latency()).await;
        }
        if is_lost {
            if self.proxy.stage().0 == Stage::Vanished && self.is_open() {
                let until = self.hangs_until.get();
                world.referee().note_hang(client, until);
                time.sleep_until(until).await;
            }
            self.tell_client_of_close();
        }
        outcome
    }

    /// Ends the connection from the broker's side.
    pub fn cut(&self) {
        self.end(match self.world.has(PlantedFault::BlameTheClientForACut) {
            true => CloseCause::ByClient,
            false => CloseCause::ByBroker,
        });
    }

    /// Ends the connection between two requests, as a proxy that is stopping does.
    pub async fn drain(&self) {
        let (time, sent) = (&self.world.time, self.sent.get());
        self.history
            .note_close(CloseCause::ByProxy, self.world.now());
        self.world.referee().note_connection_lost(self.process);
        self.drive(Session::drain);
        time.wake_waiters();
        self.answered.wait(time, sent).await;
        self.end(CloseCause::ByProxy);
    }

    /// Leaves the connection to the balancer, whose probes find that the replica's machine has vanished.
    pub fn hang(self: Rc<Self>) {
        let world = Rc::clone(&self.world);
        let until = world.now() + world.millis(0..LONGEST_HANG.as_millis() as u64);
        self.hangs_until.set(until);
        (world.time).spawn_at(until, async move { self.tell_client_of_close() });
    }

    /// The client finds that the connection has dropped, and reacts as its library does.
    pub fn tell_client_of_close(&self) {
        if self.is_open.replace(false) {
            self.world.processes.borrow()[self.process].come_back();
        }
    }

    /// Plays the proxy's kernel, while the client's host is out of reach `until` then.
    pub async fn leave_probes_unanswered(self: Rc<Self>, until: Moment) {
        let world = &self.world;
        let answered_at = world.now() - world.millis(0..1_000);
        while world.now() < until && !world.has(PlantedFault::SendNoProbes) {
            let timeout = self.drive(|session, _| session.probe_timeout());
            let answered_at = answered_at.max(self.history.last_request_at());
            if timeout.is_some_and(|timeout| world.now() >= answered_at + timeout) {
                if self.is_relayed().await && self.is_open() {
                    world.count("a connection that failed its probes");
                    self.end(self.drive(|session, now| session.classify_lost_host(now)));
                }
                return;
            }
            world.time.sleep(ms(100)).await;
        }
    }

    fn end(&self, cause: CloseCause) {
        self.tell_client_of_close();
        self.was_cut.set(true);
        self.history.note_close(cause, self.world.now());
        self.drive(|session, now| {
            session.handle_close(cause, now);
            session.finish(now);
        });
        self.world.time.wake_waiters();
    }

    /// Notes that the client will send nothing more.
    pub fn stop_using(&self) {
        self.is_open.set(false);
    }

    /// Ends the connection from the client's side. Returns once the proxy has seen the close, which
    /// comes behind the client's requests. Their responses still reach the session.
    pub async fn close(&self) {
        let (world, time) = (&self.world, &self.world.time);
        time.sleep(world.client_latency()).await;
        self.read.wait(time, self.sent.get()).await;
        if !self.proxy.wait_until_running().await {
            return;
        }
        self.has_client_closed.set(true);
        let cause = self.drive(|session, now| {
            session.handle_end_of_requests();
            session.classify_client_close(now)
        });
        if cause != CloseCause::ByClient {
            world.referee().note_clock_restart(world.now());
            world.referee().note_connection_lost(self.process);
        }
        time.wake_waiters();
        self.decided.wait(time, self.sent.get()).await;
        self.history.note_close(cause, world.now());
        self.drive(|session, now| session.handle_close(cause, now));
    }

    /// A client begins each connection with ApiVersions. The model gives the response at once.
    fn exchange_api_versions(&self, client: &Process) {
        let head = frames::api_versions(self.library.name(), &client.identity.client_id);
        let action = self.drive(|session, now| session.handle_request(&head, &[], now));
        if action == RequestAction::Drop && self.proxy.stage().0 == Stage::Stopping {
            return;
        }
        assert_eq!(action, RequestAction::Forward(None));
        let action = self.handle_response(head.correlation_id, &mut Content::default());
        assert_eq!(action, ResponseAction::Forward);
    }

    /// Offers the request to the session until it is no longer held. Gives `None` if the connection
    /// ends first.
    async fn offer_request(
        self: &Rc<Self>,
        client: &Process,
        request: Request,
        number: i32,
    ) -> Option<RequestAction> {
        let world = &self.world;
        let mut head = frames::request(request, client, number);
        if world.has(PlantedFault::MissHeartbeats) && matches!(head.body, Body::Metadata { .. }) {
            (head.call, head.body) = (None, Body::Other);
        }
        let check_admission = || {
            if let Request::InitProducerId { epoch, .. } = request {
                world.referee().check_admission(client, epoch.is_none());
            }
        };
        let (is_init, mut was_held) = (matches!(request, Request::InitProducerId { .. }), false);
        while self.is_relayed().await {
            let action = self.drive(|session, now| session.handle_request(&head, &[], now));
            self.note_traffic();
            if let RequestAction::Forward(_) = action {
                check_admission();
            }
            if action != RequestAction::Hold {
                return Some(action);
            }
            let has_query = self.session.borrow().poll_query(Waiter::Request).is_some();
            let held_until = self.session.borrow().poll_timeout().filter(|_| !has_query);
            match held_until {
                Some(_) if is_init && world.has(PlantedFault::ForwardHeldInits) => {
                    check_admission();
                    return Some(action);
                }
                Some(until) => {
                    let until = self.proxy.clock.time_of(until);
                    if is_init {
                        (world.referee()).note_held_init(until, !replace(&mut was_held, true));
                    }
                    let world = Rc::clone(world);
                    self.world.time.spawn(async move {
                        world.time.sleep_until(until).await;
                        world.time.wake_waiters();
                    });
                }
                None => self.start_query(Waiter::Request, "a request held for a description"),
            }
            let is_due = || {
                !self.session.borrow().is_holding_request(self.proxy.now())
                    || self.proxy.has_ended()
            };
            world.time.wait_for(is_due).await;
        }
        None
    }

    /// Takes a request from the proxy to the broker and back. If either is lost, the connection is
    /// cut.
    async fn forward(&self, request: Request, lateness: Lateness) -> Option<RequestOutcome> {
        let world = &self.world;
        if let Lateness::BehindTheProxy(delay) = lateness {
            world.time.sleep(delay).await;
        }
        let outcome = match lateness {
            Lateness::Unanswered(delay) => {
                let own = Rc::clone(world);
                LateRequests::spawn(world, async move {
                    own.time.sleep(delay).await;
                    own.deliver(request);
                });
                None
            }
            _ => world.round_trip(|| world.deliver(request)).await,
        };
        if self.is_relayed().await && outcome.is_none() {
            self.cut();
        }
        outcome
    }

    /// Gives the outcome that the client gets, or `None` if the connection ends first. The client
    /// treats all fencing errors alike, so the session's edits of them are not applied.
    async fn respond(
        self: &Rc<Self>,
        client: &Process,
        request: Request,
        number: i32,
        progress: Progress,
    ) -> Option<RequestOutcome> {
        if !self.is_relayed().await {
            return None;
        }
        let outcome = match progress {
            Progress::Response(outcome) => {
                let mut content = frames::response(request, outcome);
                while self.handle_response(number, &mut content) == ResponseAction::Hold {
                    self.start_query(Waiter::Response, "a response held for a description");
                    let is_due = || self.session.borrow().poll_query(Waiter::Response).is_none();
                    self.world.time.wait_for(is_due).await;
                    if !self.is_relayed().await {
                        return None;
                    }
                }
                outcome
            }
            Progress::Rejected(error_code) => {
                let reply = self.session.borrow_mut().poll_reply();
                let head = response::head(&reply.expect("a rejected request has a reply"));
                assert_eq!(head.unwrap().correlation_id, number);
                match error_code {
                    code::UNKNOWN_PRODUCER_ID => RequestOutcome::Refused,
                    _ => code::outcome(error_code),
                }
            }
            Progress::Answered => {
                let reply = self.session.borrow_mut().poll_reply();
                client
                    .subscription
                    .read(request, &reply.expect("a telemetry request has a reply"))
            }
            Progress::Leaked(outcome) => {
                // Only the end of the session makes it forget the request that it holds.
                self.cut();
                outcome
            }
            Progress::Lost => return None,
        };
        self.note_traffic();
        Some(outcome)
    }

    fn handle_response(&self, correlation_id: i32, content: &mut Content) -> ResponseAction {
        let head = response::Head {
            len: 0,
            correlation_id,
        };
        self.drive(|session, now| {
            (session.expected_response(&head)).expect("responses come in the order of requests");
            session.handle_response(&head, content, &[], now)
        })
    }

    /// Sends the DescribeTransactions for which the session holds a frame.
    fn start_query(self: &Rc<Self>, waiter: Waiter, what: &'static str) {
        assert!(self.session.borrow().poll_query(waiter).is_some());
        self.world.count(what);
        let connection = Rc::clone(self);
        self.world.time.spawn(async move {
            let world = &connection.world;
            let description = connection
                .proxy
                .ask_cluster(|| world.describe())
                .await
                .flatten();
            connection.proxy.wait_until_running().await;
            connection.drive(|session, _| session.handle_description(waiter, description));
            world.time.wake_waiters();
        });
    }

    /// The relay reports traffic only until either side has closed.
    fn note_traffic(&self) {
        if self.is_served() {
            self.session
                .borrow()
                .handle_traffic(false, false, self.proxy.now());
        }
    }

    /// Waits while the proxy is frozen, and says whether it still relays this connection.
    async fn is_relayed(&self) -> bool {
        self.proxy.wait_until_running().await && !self.was_cut.get()
    }

    /// Makes a call to the session, and reports the events that it causes.
    fn drive<T>(&self, call: impl FnOnce(&mut Session, Moment) -> T) -> T {
        let session = &mut *self.session.borrow_mut();
        let result = call(session, self.proxy.now());
        session.review_keepalive(self.proxy.now());
        while let Some(event) = session.poll_event().filter(|_| !self.proxy.has_ended()) {
            self.world.observe(&self.proxy, &event);
            if let Event::Fenced { cause, .. } = &event {
                self.world.referee().note_fenced(self.library, cause);
            }
        }
        result
    }
}
