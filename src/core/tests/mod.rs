//! The decisions in fake time, with the test playing both the clients and the broker.

mod admission;
mod budgets;
mod clamps;
mod duplicates;
mod findings;
mod heartbeats;
mod hindsight;
mod losses;
mod overrides;
mod pacing;
mod principals;
mod proof;
mod recoveries;
mod reloads;
mod rests;
mod stragglers;
mod survivors;
mod tables;
mod triggers;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::base::{Identity, Principal, Producer, RequestOutcome, TxnOperation};
use crate::policy::{Policy, Source};

const TICK: Duration = Duration::from_millis(100);
const ADMIT: Verdict = Verdict::Admit { despite: None };
const COMMIT: TxnOperation = TxnOperation::End { commit: true };

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn producer(epoch: i16) -> Producer {
    Producer::new(7, epoch).unwrap()
}

fn fresh(id: Option<&str>) -> Start {
    Start {
        id: id.map(Into::into),
        timeout: id.map(|_| seconds(900)),
        kind: StartKind::Fresh,
    }
}

fn compile(policy: &str) -> Arc<Policy> {
    let source = Source::new("test", format!("version = 1\n{policy}"));
    Policy::compile(&[source]).unwrap().into()
}

struct World {
    ledger: Ledger,
    now: Cell<Moment>,
    sightings: RefCell<Vec<Sighting>>,
    findings: RefCell<Vec<Finding>>,
}

impl World {
    fn new(policy: &str) -> Self {
        Self::with_room(policy, Room::of(1_000))
    }

    fn with_room(policy: &str, room: Room) -> Self {
        let world = Self {
            ledger: Ledger::new(compile(policy), room),
            now: Cell::new(Moment::START),
            sightings: RefCell::default(),
            findings: RefCell::default(),
        };
        world.wait(seconds(2));
        world
    }

    fn now(&self) -> Moment {
        self.now.get()
    }

    /// Lets time pass with the proxy running.
    fn wait(&self, duration: Duration) {
        let end = self.now() + duration;
        while self.now() < end {
            self.now.set(end.min(self.now() + TICK));
            for sighting in self.ledger.sweep(self.now()) {
                match sighting {
                    Sighting::Finding(finding, ..) => self.findings.borrow_mut().push(finding),
                    other => self.sightings.borrow_mut().push(other),
                }
            }
        }
    }

    /// Lets time pass without a sweep.
    fn skip(&self, duration: Duration) {
        self.now.set(self.now() + duration);
    }

    /// A new connection from host 10.0.0.`host`, of the Java client.
    fn connect(&self, host: u8) -> Caller {
        self.connect_as(host, "app", "apache-kafka-java")
    }

    fn connect_as(&self, host: u8, client_id: &str, software: &str) -> Caller {
        let identity = Identity {
            principal: Principal::Anonymous,
            source: [10, 0, 0, host].into(),
            client_id: client_id.into(),
        };
        let caller = self.ledger.caller(&Arc::default(), identity, self.now());
        caller.greeted(software, "1");
        caller.looked_up(self.now());
        caller
    }

    fn ask(&self, caller: &Caller, start: Start) -> (Application, Verdict) {
        caller.worked();
        let mut application = self.ledger.apply(caller, start, self.now());
        let verdict = self.ledger.judge(&mut application, self.now());
        (application, verdict)
    }

    /// Sends an InitProducerId, and waits out any hold. The broker answers with `outcome`.
    fn start(&self, caller: &Caller, start: Start, outcome: RequestOutcome) -> Verdict {
        let (mut application, mut verdict) = self.ask(caller, start);
        while let Verdict::Hold { until, .. } = verdict {
            assert!(until > self.now(), "a hold must end in the future");
            self.wait(until.since(self.now()));
            verdict = self.ledger.judge(&mut application, self.now());
        }
        caller.link.traffic(false, self.now());
        if let Verdict::Admit { .. } = verdict {
            self.ledger.conclude(application, outcome, self.now());
        } else {
            self.ledger.withdraw(application);
        }
        verdict
    }

    fn init(&self, caller: &Caller, id: &str, epoch: i16) -> Verdict {
        let granted = RequestOutcome::Accepted(Some(producer(epoch)));
        self.start(caller, fresh(Some(id)), granted)
    }

    fn work(
        &self,
        caller: &Caller,
        id: &str,
        epoch: i16,
        step: TxnOperation,
        outcome: RequestOutcome,
    ) -> Option<Writer> {
        caller.link.traffic(false, self.now());
        caller.worked();
        let ledger = &self.ledger;
        let effort = ledger.begin_work(caller, id.into(), producer(epoch), step, self.now());
        (ledger.finish_work(effort, outcome, Duration::ZERO, self.now())).writer
    }

    fn write(&self, caller: &Caller, id: &str, epoch: i16) -> Option<Writer> {
        self.work(
            caller,
            id,
            epoch,
            TxnOperation::Write,
            RequestOutcome::Accepted(None),
        )
    }

    fn commit(&self, caller: &Caller, id: &str, epoch: i16) {
        self.work(caller, id, epoch, COMMIT, RequestOutcome::Accepted(None));
    }

    fn crash(&self, caller: &Caller) {
        caller.close(Close::ByClient, self.now());
    }

    /// Whether a new connection from `host` would be held or refused now. It leaves at once.
    fn is_kept_out(&self, host: u8, id: &str) -> bool {
        let caller = self.connect(host);
        let (application, verdict) = self.ask(&caller, fresh(Some(id)));
        self.ledger
            .conclude(application, RequestOutcome::Refused, self.now());
        self.crash(&caller);
        verdict != ADMIT
    }
}
