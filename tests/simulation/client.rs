//! Model clients: the producers of the one transactional id, and their neighbours.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::{Identity, Moment, NodeId, Principal, RequestOutcome};

use crate::broker::{AppTxn, Commit, Request};
use crate::connection::Connection;
use crate::history::History;
use crate::late::{Lateness, give_up};
use crate::library::Library;
use crate::telemetry::{self, Subscription};
use crate::time::ms;
use crate::world::World;

pub const TRANSACTIONAL_ID: &str = "orders";
/// franz-go closes connections that have been idle for this long.
const IDLE_LIMIT: Duration = ms(20_000);

/// Where one of a process's connections leads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum To {
    Bootstrap,
    Coordinator,
    Leader,
    AnotherBroker,
}

impl To {
    pub const ALL: [Self; 4] = [
        Self::Bootstrap,
        Self::Coordinator,
        Self::Leader,
        Self::AnotherBroker,
    ];

    pub fn node(self) -> Option<NodeId> {
        (self != Self::Bootstrap).then_some(NodeId(self as i32))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Producer,
    /// A producer with another transactional id.
    OtherProducer,
    Consumer,
    /// A client that is only connected.
    Idle,
}

/// One client process. Each of its steps gives `None` once the process has ended.
pub struct Process {
    pub world: Rc<World>,
    pub identity: Identity,
    pub role: Role,
    pub library: Library,
    /// The process connects to the brokers, and not to the proxy.
    pub is_direct: bool,
    /// The interval at which the process sends Metadata, if it does so on a timer.
    pub metadata_interval: Option<Duration>,
    pub subscription: Subscription,
    pub history: RefCell<History>,
    /// The process's index in [`World::processes`].
    pub number: usize,
    started_at: Moment,
    timeout_ms: i32,
    connections: [RefCell<Option<Rc<Connection>>>; To::ALL.len()],
    frozen_until: Cell<Moment>,
    /// Until then, the process's host does not even answer keepalive probes.
    unreachable_until: Cell<Moment>,
    is_dead: Cell<bool>,
}

impl Process {
    /// Adds a process to the world. Most processes share one host.
    pub fn new(world: &Rc<World>, role: Role, client_id: &str, is_direct: bool) -> Rc<Self> {
        let number = world.processes.borrow().len();
        let host = if world.percent(70) { 0 } else { number as u8 };
        let process = Rc::new(Self {
            world: Rc::clone(world),
            identity: Identity {
                principal: Principal::Anonymous,
                source: [10, 0, 0, host].into(),
                client_id: client_id.into(),
            },
            role,
            library: match world.percent(75) {
                true => world.usual_library,
                false => world.pick(&Library::ALL),
            },
            is_direct,
            timeout_ms: match world.below(20) {
                0 => i32::MAX,
                1 => 3_000,
                _ => 60_000,
            },
            metadata_interval: match client_id.ends_with(TRANSACTIONAL_ID) {
                true => world.application_metadata_interval,
                false => world.percent(45).then(|| world.millis(200..900)),
            },
            subscription: Subscription::default(),
            history: RefCell::default(),
            number,
            started_at: world.now(),
            connections: Default::default(),
            frozen_until: Cell::default(),
            unreachable_until: Cell::default(),
            is_dead: Cell::new(false),
        });
        world.trace(format_args!(
            "process {number}: {role:?}, {:?}, {:?}, Metadata each {:?}, direct: {is_direct}",
            process.identity, process.library, process.metadata_interval
        ));
        world.processes.borrow_mut().push(Rc::clone(&process));
        process
    }

    /// Runs one transaction after another, until the process dies or gives up after an error.
    pub async fn run_producer(self: Rc<Self>) {
        let _: Option<()> = async {
            self.bootstrap().await?;
            self.send_with_retries(To::Bootstrap, Request::FindCoordinator)
                .await?;
            let (process, mut epoch) = (self.number, self.init_producer_id(None).await?);
            for serial in 0.. {
                epoch = self.transact(epoch, AppTxn { process, serial }).await?;
                self.pause().await?;
            }
            None
        }
        .await;
        self.crash();
    }

    /// Runs a client of any other role.
    pub async fn run_neighbour(self: Rc<Self>) {
        self.bootstrap().await;
        if self.role == Role::OtherProducer {
            self.send_with_retries(To::Coordinator, Request::InitAnotherProducer)
                .await;
        }
        // To the id's producer, another producer's writes are no different from fetches.
        while self.role != Role::Idle && self.send(To::Leader, Request::Fetch).await.is_some() {
            self.world.time.sleep(ms(500)).await;
        }
    }

    pub fn crash(self: &Rc<Self>) {
        if self.is_dead.replace(true) {
            return;
        }
        self.world
            .trace(format_args!("process {} ends", self.number));
        self.world.referee().note_halt(self);
        self.close_connections(&To::ALL);
    }

    pub fn freeze(&self, duration: Duration) {
        let world = &self.world;
        if self.is_running() {
            world.trace(format_args!("process {} freezes", self.number));
            world.referee().note_halt(self);
            self.frozen_until.set(world.now() + duration);
        }
    }

    /// Cuts the process's host off from the network.
    pub fn lose_host(&self, duration: Duration) {
        let world = &self.world;
        if self.is_dead() {
            return;
        }
        self.freeze(duration);
        // Behind a balancer, the probes test only the balancer.
        if world.has_group() {
            return self
                .frozen_until
                .update(|until| until.max(world.now() + duration));
        }
        world.trace(format_args!("process {} loses its host", self.number));
        self.unreachable_until.set(self.frozen_until());
        for connection in self.open_connections() {
            world
                .time
                .spawn(connection.leave_probes_unanswered(self.frozen_until()));
        }
    }

    /// Closes all connections as a firewall or a balancer does, so that the proxy sees the client
    /// close them.
    pub fn drop_connections(self: &Rc<Self>) {
        self.close_connections(&To::ALL);
        self.come_back();
    }

    /// Does the same to one connection, if that leaves the producer its coordinator's.
    pub fn drop_connection(self: &Rc<Self>, to: To) -> bool {
        let is_open = |to| self.connection(to).is_some();
        let may_drop =
            to != To::Coordinator && is_open(to) && is_open(To::Coordinator) && self.is_running();
        if may_drop {
            self.close_connections(&[to]);
            self.come_back();
        }
        may_drop
    }

    pub fn age(&self) -> Duration {
        self.world.now().since(self.started_at)
    }

    pub fn is_running(&self) -> bool {
        !self.is_dead() && self.frozen_until() <= self.world.now()
    }

    pub fn unreachable_until(&self) -> Moment {
        self.unreachable_until.get()
    }

    pub fn is_dead(&self) -> bool {
        self.is_dead.get()
    }

    pub fn frozen_until(&self) -> Moment {
        self.frozen_until.get()
    }

    pub fn is_two_phase(&self) -> bool {
        self.timeout_ms == i32::MAX
    }

    /// Whether the client id is Java's default, which is made from the transactional id.
    pub fn has_unique_client_id(&self) -> bool {
        self.identity.client_id.ends_with(TRANSACTIONAL_ID)
    }

    /// The other processes that have had the same principal, source and client id.
    pub fn look_alikes(&self) -> Vec<Rc<Self>> {
        let processes = self.world.processes.borrow();
        let is_alike =
            |other: &&Rc<Self>| other.identity == self.identity && other.number != self.number;
        processes.iter().filter(is_alike).cloned().collect()
    }

    /// Each connection begins with ApiVersions, which is a lookup too.
    pub fn has_identity_looked_up_since(&self, from: Moment) -> bool {
        let processes = self.world.processes.borrow();
        let mut alike = processes.iter().filter(|it| it.identity == self.identity);
        alike.any(|process| {
            let history = process.history.borrow();
            history.last_lookup_at >= from
                || (history.connections.iter()).any(|it| it.opened_at() >= Some(from))
        })
    }

    /// Whether a look-alike has the same transactional id too, and has been running since this
    /// process started.
    pub fn has_duplicate(&self) -> bool {
        let started_at =
            (self.history.borrow().connections.iter()).find_map(|first| first.opened_at());
        self.look_alikes().iter().any(|other| {
            let last_seen_at = other.history.borrow().last_traffic_at();
            other.role == Role::Producer && started_at.is_none_or(|at| last_seen_at >= at)
        })
    }

    pub fn open_connections(&self) -> Vec<Rc<Connection>> {
        To::ALL
            .into_iter()
            .filter_map(|to| self.connection(to))
            .collect()
    }

    /// Gives `None` unless the connection is open.
    fn connection(&self, to: To) -> Option<Rc<Connection>> {
        let connection = self.connections[to as usize].borrow().clone();
        connection.filter(|connection| connection.is_open())
    }

    fn close_connections(self: &Rc<Self>, which: &[To]) {
        for connection in which.iter().filter_map(|to| self.connection(*to)) {
            let process = Rc::clone(self);
            self.world.referee().note_close_sent(self);
            connection.stop_using();
            self.world.time.spawn(async move {
                connection.close().await;
                process.world.referee().note_close_seen(&process);
            });
        }
    }

    /// Does what the library does when a connection has dropped.
    pub fn come_back(self: &Rc<Self>) {
        let process = Rc::clone(self);
        let request = self
            .library
            .request_on_return()
            .map(|request| match self.role {
                Role::Producer => request,
                _ => Request::Metadata,
            });
        self.world.time.spawn(async move {
            let world = &process.world;
            world.time.sleep(world.millis(10..100)).await;
            if let Some(request) = request {
                process
                    .send_with_retries(world.pick(&To::ALL[1..]), request)
                    .await;
            }
        });
    }

    async fn bootstrap(self: &Rc<Self>) -> Option<()> {
        self.send_with_retries(To::Bootstrap, Request::Metadata)
            .await?;
        if let Some(interval) = self.metadata_interval {
            let refreshes = Rc::clone(self).refresh_metadata(interval);
            self.world.time.spawn(refreshes);
        }
        // Some clients are too old for telemetry, or have it turned off.
        let is_on = match self.role {
            Role::Producer => self.world.application_has_telemetry,
            _ => self.world.percent(80),
        };
        if self.library.has_telemetry() && !self.is_direct && is_on {
            self.world.time.spawn(telemetry::run(Rc::clone(self)));
        }
        Some(())
    }

    /// Some libraries send all their Metadata on one connection, and others take any.
    async fn refresh_metadata(self: Rc<Self>, interval: Duration) {
        let takes_any_connection = self.world.percent(50);
        let mut to = self.world.pick(&To::ALL);
        while self.send(to, Request::Metadata).await.is_some() {
            self.world.time.sleep(interval).await;
            if takes_any_connection {
                to = self.world.pick(&To::ALL);
            }
        }
    }

    /// Gives the new epoch. A producer that recovers from an error gives its present `epoch`.
    async fn init_producer_id(&self, epoch: Option<i16>) -> Option<i16> {
        let timeout_ms = self.timeout_ms;
        let request = Request::InitProducerId { epoch, timeout_ms };
        match self.send_with_retries(To::Coordinator, request).await? {
            RequestOutcome::Accepted(Some(granted)) => Some(granted.epoch.0),
            _ => None,
        }
    }

    /// Runs one transaction, and gives the epoch for the next.
    async fn transact(self: &Rc<Self>, epoch: i16, txn: AppTxn) -> Option<i16> {
        let (world, records) = (&self.world, 1 + self.world.below(4) as u32);
        let mut commit = world.percent(90).then_some(Commit { txn, records });
        world.referee().note_begin(self, txn, epoch);
        for record in 0..records {
            let adds_partitions = record == 0 && !world.clients_use_v2;
            let to = match adds_partitions {
                true => To::Coordinator,
                false => To::Leader,
            };
            let write = Request::Write {
                epoch,
                txn,
                record,
                adds_partitions,
            };
            if self.send_with_retries(to, write).await? == RequestOutcome::Refused {
                commit = None;
                break;
            }
            self.pause().await?;
        }
        let end = Request::EndTxn {
            epoch,
            commit,
            bumps_epoch: world.clients_use_v2,
        };
        match self.send_with_retries(To::Coordinator, end).await? {
            RequestOutcome::Accepted(next) => Some(next.map_or(epoch, |next| next.epoch.0)),
            _ if world.percent(50) => self.init_producer_id(Some(epoch)).await,
            _ => None,
        }
    }

    /// Pauses as a healthy producer may. Many pauses end just as a threshold passes.
    async fn pause(self: &Rc<Self>) -> Option<()> {
        let world = &self.world;
        let pause = match world.below(100) {
            _ if !world.percent(world.long_pause_percent) => world.millis(0..400),
            0..45 => world.millis(0..8_000),
            45..90 => world.pick_threshold() - ms(100) + world.millis(0..200),
            _ => IDLE_LIMIT,
        };
        world.time.sleep(pause).await;
        self.wait_until_running().await?;
        if pause == IDLE_LIMIT
            && self.library == Library::FranzGo
            && self.metadata_interval.is_none()
        {
            world.count("idle connections closed");
            let keeps_the_last = self.subscription.interval().is_some();
            self.close_connections(&To::ALL[..To::ALL.len() - usize::from(keeps_the_last)]);
            world.time.sleep(world.millis(0..8_000)).await;
        }
        Some(())
    }

    /// Sends a request until it is accepted or refused.
    async fn send_with_retries(&self, to: To, request: Request) -> Option<RequestOutcome> {
        loop {
            let outcome = self.send(to, request).await?;
            if let RequestOutcome::Accepted(_) | RequestOutcome::Refused = outcome {
                return Some(outcome);
            }
            self.world.time.sleep(self.world.millis(10..300)).await;
        }
    }

    /// The process connects only when it has something to send, as the quietest libraries do.
    pub async fn send(&self, to: To, request: Request) -> Option<RequestOutcome> {
        let world = &self.world;
        self.wait_until_running().await?;
        if self.is_direct {
            world.time.sleep(world.client_latency()).await;
            return Some(world.deliver(request));
        }
        let slot = &self.connections[to as usize];
        let connection = loop {
            if let Some(open) = self.connection(to) {
                break open;
            }
            if let Some(proxy) = world.balancer.deal(world) {
                break Connection::new(self, proxy, to);
            }
            world.time.sleep(world.millis(50..250)).await;
            self.wait_until_running().await?;
        };
        slot.replace(Some(Rc::clone(&connection)));
        let Some(lateness) = world.late.pick(world, request) else {
            return Some(connection.exchange(self, request, Lateness::OnTime).await);
        };
        let outcome = give_up(self, &connection, request, lateness).await;
        let process = Rc::clone(&world.processes.borrow()[self.number]);
        if connection.is_open() {
            process.close_connections(&[to]);
        }
        Some(outcome)
    }

    async fn wait_until_running(&self) -> Option<()> {
        while self.world.now() < self.frozen_until() {
            self.world.time.sleep_until(self.frozen_until()).await;
        }
        (!self.is_dead()).then_some(())
    }
}
