//! A producer whose connections go to different replicas.

use std::mem;
use std::time::Duration;

use fencepost_core::base::{Identity, Principal, Producer, RequestOutcome, TxnOperation};
use fencepost_core::hygiene::{
    Application, Caller, Close, Link, Loss, Start, StartKind, Verdict, Word, Writer,
};

use super::{World, seconds};

pub const ID: &str = "id";
const OK: RequestOutcome = RequestOutcome::Accepted(None);

pub struct Connection {
    pub at: usize,
    caller: Caller,
    link: std::sync::Arc<Link>,
    writer: Option<Writer>,
}

impl Connection {
    pub fn open(world: &World, at: usize, host: u8, bootstrap: bool) -> Self {
        let client = Identity {
            principal: Principal::Anonymous,
            source: [10, 0, 0, host].into(),
            client_id: "app".into(),
        };
        let (link, now) = (Link::new(bootstrap), world.now(at));
        let caller = world.ledger(at).caller(&link, client, now);
        caller.greeted("apache-kafka-java", "4.4.0");
        caller.looked_up(now);
        link.traffic(false, now);
        let writer = None;
        Self {
            at,
            caller,
            link,
            writer,
        }
    }

    pub fn ask(&self, world: &World, id: Option<&str>) -> (Application, Verdict) {
        let (ledger, now) = (world.ledger(self.at), world.now(self.at));
        let start = Start {
            id: id.map(Into::into),
            timeout: id.map(|_| seconds(900)),
            kind: StartKind::Fresh,
        };
        self.caller.worked();
        let mut application = ledger.apply(&self.caller, start, now);
        let verdict = ledger.judge(&mut application, now);
        (application, verdict)
    }

    /// Waits out any hold. If it is admitted, the broker grants it.
    pub fn init(&self, world: &mut World) -> Verdict {
        let (mut application, mut verdict) = self.ask(world, Some(ID));
        while let Verdict::Hold { .. } = verdict {
            world.tick();
            verdict = (world.ledger(self.at)).judge(&mut application, world.now(self.at));
        }
        if let Verdict::Admit { .. } = verdict {
            (world.cluster.epoch, world.cluster.opened_at) = (world.cluster.epoch + 1, None);
            let granted = RequestOutcome::Accepted(Producer::new(7, world.cluster.epoch));
            (world.ledger(self.at)).conclude(application, granted, world.now(self.at));
        }
        verdict
    }

    pub fn beat(&self, world: &World) {
        let now = world.now(self.at);
        self.link.traffic(false, now);
        self.caller.errand(true, now).end(OK, Duration::ZERO, now);
    }

    /// The broker has turned a request of this epoch away, after an abort by the proxy.
    pub fn survive(&self, world: &World, epoch: i16) {
        let request = (&self.caller, &ID.into(), Producer::new(7, epoch).unwrap());
        (world.ledger(self.at)).remedy(
            request,
            &Loss::Aborted,
            &Word::NotAsked,
            world.now(self.at),
        );
    }

    pub fn close(&self, world: &World, how: Close) {
        self.caller.close(how, world.now(self.at));
    }

    fn work(&mut self, world: &World, epoch: i16, step: TxnOperation, outcome: RequestOutcome) {
        let (ledger, now) = (world.ledger(self.at), world.now(self.at));
        self.link.traffic(false, now);
        self.caller.worked();
        let producer = Producer::new(7, epoch).unwrap();
        let effort = ledger.begin_work(&self.caller, ID.into(), producer, step, now);
        self.writer = ledger
            .finish_work(effort, outcome, Duration::ZERO, now)
            .writer;
    }
}

pub struct Client {
    /// It speaks protocol v2.
    bumps: bool,
    pub host: u8,
    epoch: i16,
    pub bootstrap: Connection,
    pub coordinator: Connection,
    pub leader: Connection,
}

impl Client {
    /// Initialises its id anew on the same connections, as Flink does with a pooled producer.
    pub fn start_again(&mut self, world: &mut World) {
        assert_eq!(
            self.coordinator.init(world),
            Verdict::Admit { despite: None }
        );
        self.epoch = world.cluster.epoch;
    }

    /// With its bootstrap, coordinator and leader connections at these replicas.
    pub fn start(world: &mut World, bumps: bool, host: u8, at: [usize; 3]) -> Self {
        let [bootstrap, coordinator, leader] =
            [0, 1, 2].map(|n| Connection::open(world, at[n], host, n == 0));
        assert_eq!(coordinator.init(world), Verdict::Admit { despite: None });
        let epoch = world.cluster.epoch;
        Self {
            bumps,
            host,
            epoch,
            bootstrap,
            coordinator,
            leader,
        }
    }

    /// In a transaction whose writes went through replica 1, and now go through replica 2.
    pub fn after_its_leader_moved(world: &mut World, bumps: bool) -> Self {
        let mut client = Self::start(world, bumps, 1, [0, 0, 1]);
        client.write(world);
        client.bootstrap = mem::replace(&mut client.leader, Connection::open(world, 2, 1, false));
        client.goes_on(world, 3, Self::write);
        client
    }

    pub fn write(&mut self, world: &mut World) {
        if world.cluster.opened_at.is_none() && !self.bumps {
            self.coordinator
                .work(world, self.epoch, TxnOperation::Write, OK);
        }
        world.cluster.opened_at.get_or_insert(world.time);
        let (now, producer) = (
            world.now(self.leader.at),
            Producer::new(7, self.epoch).unwrap(),
        );
        let writer = self.leader.writer.as_ref();
        match writer.and_then(|it| it.write(ID.as_bytes(), producer, now)) {
            Some(write) => write.end(OK, Duration::ZERO, now),
            None => self.leader.work(world, self.epoch, TxnOperation::Write, OK),
        }
        self.leader.link.traffic(false, now);
    }

    pub fn commit(&mut self, world: &mut World) {
        let next = self.epoch + i16::from(self.bumps);
        let outcome = RequestOutcome::Accepted(Producer::new(7, next).filter(|_| self.bumps));
        (self.coordinator).work(
            world,
            self.epoch,
            TxnOperation::End { commit: true },
            outcome,
        );
        (self.epoch, world.cluster.epoch, world.cluster.opened_at) = (next, next, None);
    }

    pub fn begin_the_next(&mut self, world: &mut World) {
        self.bootstrap.beat(world);
        self.commit(world);
        self.write(world);
    }

    /// Does `each` once a second.
    pub fn goes_on(&mut self, world: &mut World, count: u64, each: fn(&mut Self, &mut World)) {
        for _ in 0..count {
            world.wait(seconds(1));
            each(self, world);
        }
    }

    pub fn connections(&mut self) -> [&mut Connection; 3] {
        [&mut self.bootstrap, &mut self.coordinator, &mut self.leader]
    }

    pub fn crash(mut self, world: &World) {
        (self.connections().iter()).for_each(|it| it.close(world, Close::ByClient));
    }
}
