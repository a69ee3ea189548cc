//! What every task of one schedule shares: the clock, the dice, the network and the broker.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::Event;
use fencepost_core::abort::{AbortOutcome, Description};
use fencepost_core::base::{Moment, RequestOutcome};
use fencepost_core::late::LateReason;
use fencepost_core::policy::Policy;
use testbed::Dice;

use crate::balancer::Balancer;
use crate::broker::{Broker, Request};
use crate::client::Process;
use crate::late::LateRequests;
use crate::library::Library;
use crate::machine::Machine;
use crate::proxy::Proxy;
use crate::referee::{Referee, RefereeNotes};
use crate::rule::{Pace, Rule};
use crate::time::{Time, ms};
use crate::topic::Topic;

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
    /// The coordinator is not asked what a lost replica had open.
    DescribeNoLostHolder,
    /// A replica's answers reach the topic without what that replica has seen.
    DropAnswersEvidence,
    /// The rule has `late_requests = "allow"`.
    AllowLateRequests,
}

/// Every second seed has a group, and the others have a single proxy.
pub fn has_group(seed: u64) -> bool {
    seed % 2 == 1
}

/// How much of a schedule is printed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum Trace {
    Nothing,
    Events,
    /// The state topic's records too.
    Records,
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
    /// The share of telemetry requests for which the client picks a connection anew.
    pub moved_push_percent: u64,
    /// The library of most processes, so that many of them look alike.
    pub usual_library: Library,
    /// The Metadata timer of the producers whose client id holds the transactional id. They are
    /// instances of one application, and so have the same settings.
    pub application_metadata_interval: Option<Duration>,
    /// Whether the producers of the transactional id push telemetry, if their library can.
    pub application_has_telemetry: bool,
    /// The proxies' login may ask the leaders about a producer's writes.
    pub may_ask_leaders: bool,
    pub pace: Pace,
    pub late: LateRequests,
    pub balancer: Balancer,
    pub broker: RefCell<Broker>,
    pub topic: Topic,
    /// With more than one machine, the proxies are replicas.
    pub machines: Vec<Rc<Machine>>,
    /// How many proxies have been started.
    pub runs: Cell<usize>,
    /// Until then, no new producer starts.
    pub no_producers_until: Cell<Moment>,
    pub rule: Cell<Rule>,
    pub tracing: Trace,
    /// The rule, compiled.
    policy: RefCell<Arc<Policy>>,
    pub processes: RefCell<Vec<Rc<Process>>>,
    notes: RefereeNotes,
    planted_fault: Option<PlantedFault>,
    tally: RefCell<Tally>,
    dice: RefCell<Dice>,
}

impl World {
    pub fn new(seed: u64, planted_fault: Option<PlantedFault>, tracing: Trace) -> Self {
        let mut dice = Dice(seed);
        let proxies = match has_group(seed) {
            true => dice.pick(&[2, 3]),
            false => 1,
        };
        let pace = match proxies {
            1 => Pace::Fastest,
            _ if dice.percent(15) => Pace::Recommended,
            _ => Pace::Fast,
        };
        let rule = Rule::pick(&mut dice, pace);
        let (transaction_version, clients_use_v2) = dice.pick(&[(0, false), (2, false), (2, true)]);
        Self {
            time: Time::default(),
            transaction_version,
            clients_use_v2,
            long_pause_percent: dice.pick(&[5, 20, 70]),
            network_faults_per_mille: dice.pick(&[0, 0, 2, 20]),
            lost_push_percent: dice.pick(&[0, 0, 5]),
            moved_push_percent: dice.pick(&[0, 10, 10]),
            usual_library: dice.pick(&Library::ALL),
            application_metadata_interval: dice.percent(60).then(|| ms(dice.within(200..900))),
            application_has_telemetry: dice.percent(80),
            may_ask_leaders: dice.percent(80),
            pace,
            late: LateRequests::default(),
            balancer: Balancer::default(),
            broker: RefCell::default(),
            topic: Topic::new(dice.pick(&[0, 0, 0, 2, 10])),
            machines: (0..proxies).map(Machine::new).collect(),
            runs: Cell::new(0),
            no_producers_until: Cell::default(),
            rule: Cell::new(rule),
            tracing,
            policy: RefCell::new(rule.policy()),
            processes: RefCell::default(),
            notes: RefereeNotes::default(),
            planted_fault,
            tally: RefCell::default(),
            dice: RefCell::new(dice),
        }
    }

    /// The clients speak protocol v1 and never pause for long, and the rule aborts nothing.
    pub fn with_late_requests(
        seed: u64,
        planted_fault: Option<PlantedFault>,
        tracing: Trace,
    ) -> Self {
        let rule = Rule::without_aborts(planted_fault == Some(PlantedFault::AllowLateRequests));
        Self {
            clients_use_v2: false,
            long_pause_percent: 0,
            network_faults_per_mille: 0,
            rule: Cell::new(rule),
            policy: RefCell::new(rule.policy()),
            ..Self::new(seed, planted_fault, tracing)
        }
    }

    pub fn now(&self) -> Moment {
        self.time.now()
    }

    pub fn has_group(&self) -> bool {
        self.machines.len() > 1
    }

    /// The proxies that are running.
    pub fn proxies(&self) -> impl Iterator<Item = Rc<Proxy>> {
        self.machines.iter().filter_map(|machine| machine.proxy())
    }

    /// When the youngest of them started.
    pub fn last_start(&self) -> Moment {
        let starts = self.proxies().map(|proxy| proxy.clock.started_at);
        starts.max().unwrap_or_default()
    }

    pub fn pick_machine(&self) -> Rc<Machine> {
        Rc::clone(&self.machines[self.below(self.machines.len() as u64) as usize])
    }

    /// Since when every replica that is not dismissed has been running, and has had the topic. Gives
    /// `None` while that is not so.
    pub fn whole_since(&self) -> Option<Moment> {
        self.sound_since(|machine| machine.sound_since())
    }

    /// Since when the group had been whole, at the moment before `ended` did. Gives `None` unless
    /// another replica is left.
    pub fn whole_since_but_for(&self, ended: &Proxy) -> Option<Moment> {
        self.sound_since(|machine| match Rc::ptr_eq(machine, &ended.machine) {
            true => Some(machine.has_topic_since().max(ended.frozen_until())),
            false => machine.sound_since(),
        })
    }

    /// The end of the last time in which some replica was slow to read or write the topic, or could not.
    pub fn last_topic_trouble(&self) -> Moment {
        let cuts =
            (self.machines.iter()).map(|it| it.no_reads_until.get().max(it.no_appends_until.get()));
        let freezes = self.proxies().map(|proxy| proxy.frozen_until());
        cuts.chain(freezes)
            .fold(self.topic.slow_until.get(), Moment::max)
    }

    fn sound_since(&self, of: impl Fn(&Rc<Machine>) -> Option<Moment>) -> Option<Moment> {
        let later = |since: Moment, machine| Some(since.max(of(machine)?));
        let since = (self.machines.iter()).try_fold(self.topic.slow_until.get(), later)?;
        (since <= self.now() && self.proxies().next().is_some()).then_some(since)
    }

    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.policy.borrow())
    }

    /// Draws another rule, and has every proxy load it.
    pub fn change_rule(&self) {
        let rule = Rule::pick(&mut self.dice.borrow_mut(), self.pace);
        self.trace(format_args!("{rule:?}"));
        self.rule.set(rule);
        self.policy.replace(rule.policy());
        for proxy in self.proxies() {
            proxy.core().policy().set(self.policy());
        }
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

    /// Draws one of the present rule's thresholds.
    pub fn pick_threshold(&self) -> Duration {
        self.rule.get().pick_threshold(&mut self.dice.borrow_mut())
    }

    pub fn trace(&self, line: Arguments<'_>) {
        if self.tracing != Trace::Nothing {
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
    pub fn observe(&self, proxy: &Proxy, event: &Event) {
        let name = &proxy.machine.name;
        match event {
            Event::Abort(report) => {
                self.trace(format_args!("{name}: event: {:?}", report.outcome));
                self.referee().note_reported();
                if let AbortOutcome::Overtaken { .. } = report.outcome {
                    self.count("an abort that was overtaken");
                }
            }
            Event::LateRequest(_, late) => {
                self.count(event.explain(|_| String::new()).reason);
                if late.reason == LateReason::ReplicaUnheard {
                    self.late.note_gap();
                }
            }
            Event::DryRunEnded(_) => self.count("a dry run that ended"),
            Event::Fenced { cause, .. } => self.trace(format_args!("{name}: fenced, {cause:?}")),
            Event::Violation(report) => self.trace(format_args!("{name}: {:?}", report.violation)),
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
