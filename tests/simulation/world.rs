//! What every task of one schedule shares: the clock, the dice, the network and the broker.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::Event;
use fencepost_core::abort::{AbortOutcome, Description};
use fencepost_core::base::{Moment, RequestOutcome};
use testbed::Dice;

use crate::broker::{Broker, Request};
use crate::client::Process;
use crate::library::Library;
use crate::proxy::Proxy;
use crate::referee::{Referee, RefereeNotes};
use crate::rule::Rule;
use crate::time::{Time, ms};

/// How often each thing happened that the schedules are meant to cause.
pub type Tally = BTreeMap<&'static str, u64>;

/// A fault that is put between the core and the model, and that the referee must catch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlantedFault {
    AbortWithEndTxnV3,
    /// The abort task is given its first description again.
    SkipTheSecondDescribe,
    SendTheAbortAgain,
    /// An InitProducerId that the session holds is sent to the broker all the same.
    ForwardHeldInits,
    /// The session is told that the client closed a connection that the broker closed.
    BlameTheClientForACut,
    /// The session is not told that a request is Metadata, and finds another id in each push.
    MissHeartbeats,
    /// The session finds the producer's transactional id in every push.
    MistakeANeighboursPush,
    /// The kernel is not told to send keepalive probes.
    SendNoProbes,
    /// The core is not told that the balancer has restarted.
    MissTheBalancersRestart,
}

pub struct World {
    pub time: Time,
    /// The level of the cluster's `transaction.version` feature.
    pub transaction_version: i16,
    /// All clients use transaction protocol v2, or none does. In a mixed group, Kafka itself lets a
    /// v2 zombie take up the epoch of an older client.
    pub clients_use_v2: bool,
    /// The share of a producer's pauses that are long.
    pub long_pause_percent: u64,
    /// The share of the trips between the proxy and the broker that are slow. As many are lost.
    pub network_faults_per_mille: u64,
    /// The share of telemetry requests that are lost with their connection.
    pub lost_push_percent: u64,
    /// The library of most processes, so that many of them look alike.
    pub usual_library: Library,
    /// The Metadata timer of the producers whose client id holds the transactional id. They are
    /// instances of one application, and so have the same settings.
    pub application_metadata_interval: Option<Duration>,
    /// Whether the producers of the transactional id push telemetry, if their library can.
    pub application_has_telemetry: bool,
    /// Until then, no client can connect to the proxy.
    pub balancer_down_until: Cell<Moment>,
    pub broker: RefCell<Broker>,
    /// The newest proxy. Any earlier one has been killed.
    pub proxy: RefCell<Rc<Proxy>>,
    pub rule: Cell<Rule>,
    pub processes: RefCell<Vec<Rc<Process>>>,
    notes: RefereeNotes,
    planted_fault: Option<PlantedFault>,
    tally: RefCell<Tally>,
    is_traced: bool,
    dice: RefCell<Dice>,
}

impl World {
    pub fn new(seed: u64, planted_fault: Option<PlantedFault>, is_traced: bool) -> Rc<Self> {
        let mut dice = Dice(seed);
        let rule = Rule::pick(&mut dice);
        let (transaction_version, clients_use_v2) = dice.pick(&[(0, false), (2, false), (2, true)]);
        Rc::new(Self {
            time: Time::default(),
            transaction_version,
            clients_use_v2,
            long_pause_percent: dice.pick(&[5, 20, 70]),
            network_faults_per_mille: dice.pick(&[0, 0, 2, 20]),
            lost_push_percent: dice.pick(&[0, 0, 5]),
            usual_library: dice.pick(&Library::ALL),
            application_metadata_interval: dice.percent(60).then(|| ms(dice.within(200..900))),
            application_has_telemetry: dice.percent(80),
            balancer_down_until: Cell::default(),
            broker: RefCell::default(),
            proxy: RefCell::new(Proxy::new(rule, Moment::START)),
            rule: Cell::new(rule),
            processes: RefCell::default(),
            notes: RefereeNotes::default(),
            planted_fault,
            tally: RefCell::default(),
            is_traced,
            dice: RefCell::new(dice),
        })
    }

    pub fn now(&self) -> Moment {
        self.time.now()
    }

    pub fn proxy(&self) -> Rc<Proxy> {
        Rc::clone(&self.proxy.borrow())
    }

    pub fn referee(&self) -> Referee<'_> {
        Referee::new(self, &self.notes)
    }

    pub fn has(&self, fault: PlantedFault) -> bool {
        self.planted_fault == Some(fault)
    }

    /// Draws a number that is less than `bound`.
    pub fn below(&self, bound: u64) -> u64 {
        self.dice.borrow_mut().within(0..bound)
    }

    pub fn percent(&self, chance: u64) -> bool {
        self.dice.borrow_mut().percent(chance)
    }

    pub fn pick<T: Copy>(&self, items: &[T]) -> T {
        self.dice.borrow_mut().pick(items)
    }

    /// Draws a duration from a range of milliseconds.
    pub fn millis(&self, range: Range<u64>) -> Duration {
        ms(self.dice.borrow_mut().within(range))
    }

    pub fn pick_rule(&self) -> Rule {
        Rule::pick(&mut self.dice.borrow_mut())
    }

    /// Draws one of the present rule's thresholds.
    pub fn pick_threshold(&self) -> Duration {
        self.rule.get().pick_threshold(&mut self.dice.borrow_mut())
    }

    pub fn trace(&self, line: Arguments<'_>) {
        if self.is_traced {
            println!("{:>9.3?} {line}", self.now().since(Moment::START));
        }
    }

    pub fn count(&self, what: &'static str) {
        self.trace(format_args!("{what}"));
        *self.tally.borrow_mut().entry(what).or_default() += 1;
    }

    pub fn take_tally(&self) -> Tally {
        self.tally.take()
    }

    /// Takes an event of the core's, as the proxy's log and metrics do.
    pub fn observe(&self, event: &Event) {
        match event {
            Event::Abort(report) => {
                self.trace(format_args!("event: {:?}", report.outcome));
                if let AbortOutcome::Overtaken { .. } = report.outcome {
                    self.count("an abort that was overtaken");
                }
            }
            Event::DryRunEnded(_) => self.count("a dry run that ended"),
            Event::Fenced { cause, .. } => self.trace(format_args!("event: fenced, {cause:?}")),
            Event::Violation(report) => self.trace(format_args!("event: {:?}", report.violation)),
            _ => {}
        }
    }

    /// The time between a client and whatever it dials. Its spread reorders requests on different
    /// connections.
    pub fn client_latency(&self) -> Duration {
        self.millis(if self.percent(3) { 1..100 } else { 1..5 })
    }

    /// Goes from the proxy to the broker, runs `at_broker`, and comes back. Gives `None` if the
    /// request or the response is lost.
    pub async fn round_trip<T>(&self, at_broker: impl FnOnce() -> T) -> Option<T> {
        self.one_way_trip().await?;
        let response = at_broker();
        self.one_way_trip().await?;
        Some(response)
    }

    /// Hands the broker a request that has arrived.
    pub fn deliver(&self, request: Request) -> RequestOutcome {
        let marker_delay = self.millis(1..60);
        let outcome = (self.broker.borrow_mut()).handle(request, marker_delay, self.now());
        if request.is_transactional() {
            self.trace(format_args!("broker: {request:?} is {outcome:?}"));
        }
        outcome
    }

    pub fn describe(&self) -> Option<Description> {
        self.broker.borrow().describe(self.now())
    }

    async fn one_way_trip(&self) -> Option<()> {
        let has_fault = || self.below(1_000) < self.network_faults_per_mille;
        let mut delay = self.millis(1..10);
        if has_fault() {
            delay = self.millis(10..3_000);
            self.referee()
                .note_trouble("a slow trip", self.now() + delay);
        }
        self.time.sleep(delay).await;
        while self.now() < self.broker.borrow().stalled_until {
            let until = self.broker.borrow().stalled_until;
            self.time.sleep_until(until).await;
        }
        if has_fault() {
            self.referee()
                .note_trouble("a lost request or response", self.now());
            return None;
        }
        Some(())
    }
}
