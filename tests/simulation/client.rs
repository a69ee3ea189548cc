//! Model clients: a transactional producer, its heartbeat, and a neighbour that never transacts.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::{Identity, Moment, Outcome};

use crate::broker::{Request, Unit};
use crate::connection::{Connection, Message};
use crate::referee::Facts;
use crate::time::ms;
use crate::world::World;

pub const ID: &str = "orders";
/// franz-go's shortest.
const IDLE_LIMIT: Duration = ms(20_000);

/// Which of a process's connections.
#[derive(Clone, Copy, PartialEq)]
enum To {
    Bootstrap,
    Coordinator,
    Leader,
    AnotherBroker,
}

pub struct Process {
    pub world: Rc<World>,
    pub number: usize,
    pub identity: Identity,
    pub library: &'static str,
    /// It does not use the proxy.
    pub direct: bool,
    pub timeout_ms: i32,
    pub heartbeat: Option<Duration>,
    pub facts: RefCell<Facts>,
    pub connections: [RefCell<Option<Rc<Connection>>>; 4],
    pub frozen_until: Cell<Moment>,
    pub dead: Cell<bool>,
}

/// Each step gives `None` once the process has ended.
impl Process {
    pub async fn produce(self: Rc<Self>) {
        let _: Option<()> = async {
            self.arrive().await?;
            let mut epoch = self.start(None).await?;
            for count in 0.. {
                epoch = self.transact(epoch, (self.number, count)).await?;
                self.think().await?;
            }
            None
        }
        .await;
        self.crash();
    }

    pub async fn live_next_door(self: Rc<Self>, fetches: bool) {
        self.arrive().await;
        while fetches && self.send(To::Leader, Message::Fetch).await.is_some() {
            self.world.time.sleep(ms(500)).await;
        }
    }

    pub fn crash(self: &Rc<Self>) {
        if self.dead.replace(true) {
            return;
        }
        self.world
            .trace(format_args!("process {} ends", self.number));
        self.world.note_halt(self);
        self.hang_up();
    }

    pub fn freeze(&self, duration: Duration) {
        let world = &self.world;
        if !self.dead.get() && self.frozen_until.get() <= world.now() {
            world.trace(format_args!("process {} freezes", self.number));
            world.note_halt(self);
            self.frozen_until.set(world.now() + duration);
        }
    }

    pub fn names_itself(&self) -> bool {
        self.identity.client_id.ends_with(ID)
    }

    pub fn open_connections(&self) -> Vec<Rc<Connection>> {
        let all = self.connections.iter().filter_map(|it| it.borrow().clone());
        all.filter(|it| it.is_open.get()).collect()
    }

    fn hang_up(self: &Rc<Self>) {
        for connection in self.open_connections() {
            let this = Rc::clone(self);
            this.facts.borrow_mut().closing += 1;
            self.world.time.spawn(async move {
                connection.hang_up(&this.world).await;
                this.world.note_close(&this);
            });
        }
    }

    async fn arrive(self: &Rc<Self>) -> Option<()> {
        self.insist(To::Bootstrap, Message::Metadata).await?;
        if let Some(interval) = self.heartbeat {
            self.world.time.spawn(Rc::clone(self).beat(interval));
        }
        Some(())
    }

    /// Some libraries keep to one connection, and some take any.
    async fn beat(self: Rc<Self>, interval: Duration) {
        let ways = [
            To::Bootstrap,
            To::Coordinator,
            To::Leader,
            To::AnotherBroker,
        ];
        let (pick, roams) = (|| self.world.pick(&ways), self.world.percent(50));
        let mut way = pick();
        while self.send(way, Message::Metadata).await.is_some() {
            self.world.time.sleep(interval).await;
            way = if roams { pick() } else { way };
        }
    }

    async fn start(&self, current: Option<i16>) -> Option<i16> {
        let init = Message::Transactional(Request::Init(current, self.timeout_ms));
        let Outcome::Accepted(Some(granted)) = self.insist(To::Coordinator, init).await? else {
            return None;
        };
        Some(granted.epoch.0)
    }

    /// Gives the next epoch.
    async fn transact(self: &Rc<Self>, epoch: i16, unit: Unit) -> Option<i16> {
        let (world, count) = (&self.world, 1 + self.world.below(4) as u32);
        let mut commit = world.percent(90).then_some((unit, count));
        self.facts.borrow_mut().begin(unit, epoch, world.now());
        for number in 0..count {
            let adds_partition = number == 0 && !world.clients_speak_v2;
            let to = [To::Leader, To::Coordinator][usize::from(adds_partition)];
            let write = Message::Transactional(Request::Write(epoch, unit, number));
            if self.insist(to, write).await? == Outcome::Refused {
                commit = None;
                break;
            }
            self.think().await?;
        }
        let end = Request::End {
            epoch,
            commit,
            bumps: world.clients_speak_v2,
        };
        match self
            .insist(To::Coordinator, Message::Transactional(end))
            .await?
        {
            Outcome::Accepted(next) => Some(next.map_or(epoch, |it| it.epoch.0)),
            _ if world.percent(50) => self.start(Some(epoch)).await,
            _ => None,
        }
    }

    /// A healthy pause.
    async fn think(self: &Rc<Self>) -> Option<()> {
        let world = &self.world;
        let pause = match world.below(100) {
            _ if !world.percent(world.idleness) => world.within(0..400),
            0..45 => world.within(0..8_000),
            45..90 => {
                let threshold = world
                    .rule
                    .get()
                    .some_threshold(&mut world.dice.borrow_mut());
                threshold - ms(100) + world.within(0..200)
            }
            _ => IDLE_LIMIT,
        };
        world.time.sleep(pause).await;
        self.runs().await?;
        if pause == IDLE_LIMIT && self.library == "kgo" && self.heartbeat.is_none() {
            world.count("idle connections reaped");
            self.hang_up();
            world.time.sleep(world.within(0..8_000)).await;
        }
        Some(())
    }

    /// Until it is accepted or refused.
    async fn insist(&self, to: To, message: Message) -> Option<Outcome> {
        loop {
            let outcome = self.send(to, message).await?;
            if matches!(outcome, Outcome::Accepted(_) | Outcome::Refused) {
                return Some(outcome);
            }
            self.world.time.sleep(self.world.within(10..300)).await;
        }
    }

    /// It connects only when it has something to send, as the most reticent libraries do.
    async fn send(&self, to: To, message: Message) -> Option<Outcome> {
        let world = &self.world;
        self.runs().await?;
        if self.direct {
            world.time.sleep(world.near_hop()).await;
            return Some(match message {
                Message::Transactional(request) => world.deliver(request),
                _ => Outcome::Accepted(None),
            });
        }
        let slot = &self.connections[to as usize];
        let open = slot
            .take()
            .filter(|it| it.is_open.get() && !it.proxy.killed.get());
        let connection = open.unwrap_or_else(|| {
            Connection::new(world.proxy(), self.identity.clone(), to == To::Bootstrap)
        });
        slot.replace(Some(Rc::clone(&connection)));
        Some(connection.exchange(self, message).await)
    }

    async fn runs(&self) -> Option<()> {
        while self.world.now() < self.frozen_until.get() {
            self.world.time.sleep_until(self.frozen_until.get()).await;
        }
        (!self.dead.get()).then_some(())
    }
}
