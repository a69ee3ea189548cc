//! One life of the proxy: the real ledger and pursuit, with the model in the place of a cluster.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;

use fencepost_core::base::{Moment, Outcome, Producer};
use fencepost_core::hygiene::{
    Blockage, Conclusion, Coordinator, Description, Ending, Ledger, Method, Receipt, Room, Routes,
    Sighting, Suspect, Trouble, TroubleKind, pursue,
};

use crate::broker::Request;
use crate::referee::Charge;
use crate::rule::Rule;
use crate::time::ms;
use crate::world::{Plant, World};

pub struct Proxy {
    pub ledger: Ledger,
    pub started_at: Moment,
    /// By SIGSTOP.
    pub stopped_until: Cell<Moment>,
    pub killed: Cell<bool>,
}

impl Proxy {
    pub fn new(rule: Rule, started_at: Moment) -> Rc<Self> {
        Rc::new(Self {
            ledger: Ledger::new(rule.policy(), Room::of(100)),
            started_at,
            stopped_until: Cell::default(),
            killed: Cell::new(false),
        })
    }

    /// Waits until it runs. Its tasks wake in any order. False if it has been killed.
    pub async fn runs(&self, world: &World) -> bool {
        while world.now() < self.stopped_until.get() {
            let until = self.stopped_until.get() + world.within(0..10);
            world.time.sleep_until(until).await;
        }
        !self.killed.get()
    }

    pub async fn sweep(self: Rc<Self>, world: Rc<World>) {
        world.time.sleep_until(self.started_at).await;
        while self.runs(&world).await {
            for sighting in self.ledger.sweep(world.now()) {
                match sighting {
                    Sighting::Suspect(suspect) => {
                        let pursuit = Rc::clone(&self).pursue(Rc::clone(&world), suspect);
                        world.time.spawn(pursuit);
                    }
                    Sighting::Spared(_, doubt) => world.trace(format_args!("spared: {doubt:?}")),
                    Sighting::Hindsight(_) => world.count("hindsight"),
                    Sighting::Finding(..) => {}
                }
            }
            world.time.sleep(ms(100)).await;
        }
    }

    async fn pursue(self: Rc<Self>, world: Rc<World>, suspect: Suspect) {
        world.trace(format_args!("suspected: {:?}", suspect.terms));
        let mut line = Line {
            world: &world,
            proxy: &self,
            suspect: &suspect,
            first: None,
            asked_at: None,
        };
        let report = |conclusion: &Conclusion, _: &_| {
            world.trace(format_args!("concluded: {conclusion:?}"));
            if let Conclusion::Ended(Ending::Overtaken { .. }) = conclusion {
                world.count("an abort that came second");
            }
        };
        pursue(&self.ledger, &suspect, &mut line, report).await;
    }
}

struct Line<'a> {
    world: &'a Rc<World>,
    proxy: &'a Rc<Proxy>,
    suspect: &'a Suspect,
    /// The first description, until a second has been asked for.
    first: Option<Option<Description>>,
    /// When the last description was asked for, unless an abort has been sent since.
    asked_at: Option<Moment>,
}

fn trouble(kind: TroubleKind) -> Trouble {
    let cause = String::new();
    Trouble { kind, cause }
}

impl Line<'_> {
    /// A task of a killed proxy never goes on.
    async fn resume(&self) {
        while !self.proxy.runs(self.world).await {
            self.world.time.sleep(ms(3_600_000)).await;
            pending::<()>().await;
        }
    }

    async fn call<T>(&self, at_broker: impl FnOnce() -> Option<T>) -> Result<T, Trouble> {
        let mut answer = Err(TroubleKind::Unanswered);
        if self.world.far_hop().await {
            let given = at_broker().ok_or(TroubleKind::Rejected);
            if self.world.far_hop().await {
                answer = given;
            }
        }
        self.resume().await;
        answer.map_err(trouble)
    }

    async fn send(&mut self, request: Request, charge: Charge) -> Result<Receipt, Trouble> {
        let (world, proxy) = (Rc::clone(self.world), Rc::clone(self.proxy));
        let asked_at = self.asked_at.take().unwrap_or(world.now());
        let arrive = move || world.execute(request, charge, asked_at, &proxy);
        if self.world.below(100) < self.world.roughness / 2 {
            let (world, delay) = (Rc::clone(self.world), self.world.within(0..5_000));
            world.trouble("an abort that arrives late", world.now() + delay);
            self.world.time.spawn(async move {
                world.time.sleep(delay).await;
                arrive();
            });
            return Err(trouble(TroubleKind::Unanswered));
        }
        self.call(|| match arrive() {
            Outcome::Accepted(_) => Some(Receipt::Accepted),
            Outcome::Busy => Some(Receipt::Busy),
            _ => None,
        })
        .await
    }
}

impl Coordinator for Line<'_> {
    fn now(&self) -> Moment {
        self.world.now()
    }

    async fn sleep_until(&mut self, until: Moment) {
        self.world.time.sleep_until(until).await;
        self.resume().await;
    }

    async fn connect(&mut self) -> Result<Option<Method>, Trouble> {
        let level = self.call(|| Some(self.world.transaction_version)).await?;
        Ok(Some(Method::at(level)))
    }

    /// A model producer sends everything through the proxy, or nothing.
    async fn writes_beyond(
        &mut self,
        _: &Routes,
        _: &Description,
    ) -> Result<Vec<Blockage>, Trouble> {
        Ok(Vec::new())
    }

    async fn describe(&mut self) -> Result<Description, Trouble> {
        let world = self.world;
        self.asked_at = Some(world.now());
        if let Some(first) = self.first.as_mut().and_then(Option::take)
            && world.has(Plant::SkipTheSecondDescribe)
        {
            return Ok(first);
        }
        let description = self.call(|| world.broker.borrow().describe(world.now()));
        let description = description.await?;
        self.first.get_or_insert_with(|| Some(description.clone()));
        Ok(description)
    }

    async fn abort(
        &mut self,
        method: Method,
        producer: Producer,
        timeout_ms: i32,
    ) -> Result<Receipt, Trouble> {
        let (world, epoch) = (self.world, producer.epoch.0);
        let charge = world.hear_charge(self.suspect, self.proxy);
        let end = |bumps| Request::End {
            epoch,
            commit: None,
            bumps,
        };
        let request = match method {
            _ if world.has(Plant::AbortWithEndTxnV3) => end(false),
            Method::EndTxnV5 => end(true),
            Method::InitProducerId => Request::Init(Some(epoch), timeout_ms),
        };
        let mut receipt = self.send(request, charge).await;
        if world.has(Plant::SendTheAbortAgain) && receipt == Ok(Receipt::Busy) {
            self.sleep_until(world.now() + ms(1_000)).await;
            receipt = self.send(request, charge).await;
        }
        if receipt.is_err() {
            world.pardon(charge);
        }
        receipt
    }
}
