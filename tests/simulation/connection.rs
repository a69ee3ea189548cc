//! A client's connection through the proxy, which tells the ledger what src/relay would.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::{Identity, Moment, Outcome, TxnOperation};
use fencepost_core::hygiene::{Application, Caller, Close, Link, Start, Verdict, Word, Writer};

use crate::broker::{Request, producer};
use crate::client::{ID, Process};
use crate::proxy::Proxy;
use crate::time::ms;
use crate::world::{Plant, World};

#[derive(Clone, Copy, Debug)]
pub enum Message {
    Metadata,
    Fetch,
    Transactional(Request),
}

pub struct Connection {
    pub proxy: Rc<Proxy>,
    /// As its client sees it.
    pub is_open: Cell<bool>,
    was_cut: Cell<bool>,
    link: Arc<Link>,
    identity: Identity,
    caller: RefCell<Option<Caller>>,
    writer: RefCell<Option<Writer>>,
    /// Requests that the proxy has yet to read. A close comes after them.
    unread: Cell<u32>,
    /// When each unanswered request was read.
    unanswered: RefCell<Vec<Moment>>,
    /// When the last answer came that had taken over a second.
    last_slow: Cell<Option<Moment>>,
}

impl Connection {
    pub fn new(proxy: Rc<Proxy>, identity: Identity, bootstrap: bool) -> Rc<Self> {
        Rc::new(Self {
            proxy,
            is_open: Cell::new(true),
            was_cut: Cell::new(false),
            link: Link::new(bootstrap),
            identity,
            caller: RefCell::default(),
            writer: RefCell::default(),
            unread: Cell::new(0),
            unanswered: RefCell::default(),
            last_slow: Cell::new(None),
        })
    }

    pub async fn exchange(&self, from: &Process, message: Message) -> Outcome {
        let world = &*from.world;
        self.unread.update(|count| count + 1);
        world.time.sleep(world.near_hop()).await;
        let runs = self.proxy.runs(world).await;
        self.unread.update(|count| count - 1);
        if !runs || self.was_cut.get() || world.now() < self.proxy.started_at {
            self.is_open.set(false);
            return Outcome::Unanswered;
        }
        let read_at = world.now();
        let caller = self.caller(from.library, read_at);
        self.unanswered.borrow_mut().push(read_at);
        self.link.traffic(true, read_at);
        from.facts.borrow_mut().note_request(message, read_at);

        let outcome = self.relay(world, &caller, message).await;

        let mut unanswered = self.unanswered.take();
        unanswered.remove(unanswered.iter().position(|at| *at == read_at).unwrap());
        self.link.traffic(!unanswered.is_empty(), world.now());
        self.unanswered.replace(unanswered);
        if world.now().since(read_at) > ms(1_000) {
            self.last_slow.set(Some(world.now()));
        }
        world.note_answer(from, &self.proxy, (message, read_at), outcome);
        world.time.sleep(world.near_hop()).await;
        outcome
    }

    /// By the broker.
    pub fn cut(&self, world: &World) {
        self.is_open.set(false);
        self.was_cut.set(true);
        match world.has(Plant::BlameTheClientForACut) {
            true => self.close(Close::ByClient, world.now()),
            false => self.close(Close::ByBroker, world.now()),
        }
    }

    /// By the client. Returns once the proxy has seen it.
    pub async fn hang_up(&self, world: &World) {
        self.is_open.set(false);
        world.time.sleep(world.near_hop()).await;
        while self.proxy.runs(world).await && self.unread.get() > 0 {
            world.time.sleep(ms(1)).await;
        }
        let (now, oldest) = (world.now(), self.unanswered.borrow().first().copied());
        let waited = match self.last_slow.get() {
            Some(at) if now.since(at) <= ms(1_000) => Duration::MAX,
            _ => now.since(oldest.unwrap_or(now)),
        };
        let how = self
            .proxy
            .ledger
            .client_close(waited, oldest.is_some(), now);
        if how != Close::ByClient {
            world.hinder(now);
        }
        self.close(how, now);
    }

    fn close(&self, how: Close, now: Moment) {
        if let Some(caller) = &*self.caller.borrow() {
            caller.close(how, now);
        }
    }

    fn caller(&self, library: &str, now: Moment) -> Caller {
        let greet = || {
            let caller = (self.proxy.ledger).caller(&self.link, self.identity.clone(), now);
            caller.greeted(library, "1");
            caller
                .errand(false, now)
                .end(Outcome::Accepted(None), Duration::ZERO, now);
            caller
        };
        self.caller.borrow_mut().get_or_insert_with(greet).clone()
    }

    async fn relay(&self, world: &World, caller: &Caller, message: Message) -> Outcome {
        let request = match message {
            Message::Metadata if world.has(Plant::MissHeartbeats) => None,
            Message::Metadata => {
                let errand = caller.errand(true, world.now());
                let outcome = self.forward(world, None).await;
                errand.end(outcome, Duration::ZERO, world.now());
                return outcome;
            }
            Message::Fetch => None,
            Message::Transactional(request) => Some(request),
        };
        caller.worked();
        let (epoch, step) = match request {
            None => return self.forward(world, None).await,
            Some(Request::Init(current, timeout_ms)) => {
                return self.start(world, caller, current, timeout_ms).await;
            }
            Some(Request::Write(epoch, _, number)) => {
                // An old client's first write stands for its AddPartitionsToTxn.
                let writer = self.writer.take().filter(|_| number > 0);
                let write = |it: &Writer| it.write(ID.as_bytes(), producer(epoch), world.now());
                if let Some(write) = writer.as_ref().and_then(write) {
                    self.writer.replace(writer);
                    let outcome = self.forward(world, request).await;
                    write.end(outcome, Duration::ZERO, world.now());
                    return outcome;
                }
                (epoch, TxnOperation::Write)
            }
            Some(Request::End { epoch, commit, .. }) => {
                let commit = commit.is_some();
                (epoch, TxnOperation::End { commit })
            }
        };
        let ledger = &self.proxy.ledger;
        let effort = ledger.begin_work(caller, ID.into(), producer(epoch), step, world.now());
        let outcome = self.forward(world, request).await;
        let progress = ledger.finish_work(effort, outcome, Duration::ZERO, world.now());
        self.writer.replace(progress.writer);
        outcome
    }

    async fn start(
        &self,
        world: &World,
        caller: &Caller,
        current: Option<i16>,
        timeout_ms: i32,
    ) -> Outcome {
        let (ledger, request) = (&self.proxy.ledger, Some(Request::Init(current, timeout_ms)));
        let (id, claimed) = (Some(ID.into()), current.map(producer));
        let kind = ledger.start_kind(id.as_ref(), claimed, &Word::Unavailable);
        let start = Start {
            id,
            timeout: (timeout_ms != i32::MAX).then(|| ms(timeout_ms as u64)),
            kind: kind.unwrap(),
        };
        let mut application = ledger.apply(caller, start, world.now());
        if self.admits(world, &mut application).await {
            let outcome = self.forward(world, request).await;
            ledger.conclude(application, outcome, world.now());
            return outcome;
        }
        ledger.withdraw(application);
        match world.has(Plant::LetSuccessorsPass) {
            true => self.forward(world, request).await,
            false => Outcome::Failed,
        }
    }

    async fn admits(&self, world: &World, application: &mut Application) -> bool {
        loop {
            match self.proxy.ledger.judge(application, world.now()) {
                Verdict::Admit { .. } => return true,
                Verdict::Hold { until, .. } if !world.has(Plant::LetSuccessorsPass) => {
                    world.trouble("a start held behind an abort", until);
                    world.time.sleep_until(until).await;
                }
                _ => return false,
            }
            if !self.proxy.runs(world).await || !self.is_open.get() {
                return false;
            }
        }
    }

    /// To the broker and back.
    async fn forward(&self, world: &World, request: Option<Request>) -> Outcome {
        let mut answer = None;
        if world.far_hop().await {
            let outcome = request.map_or(Outcome::Accepted(None), |it| world.deliver(it));
            answer = world.far_hop().await.then_some(outcome);
        }
        let runs = self.proxy.runs(world).await;
        answer.filter(|_| runs).unwrap_or_else(|| {
            self.cut(world);
            Outcome::Unanswered
        })
    }
}
