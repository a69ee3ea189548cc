//! Groups in fake time: real ledgers and real records, with a list for the topic.

mod aborts;
mod admission;
mod client;
mod coordinator;
mod format;
mod membership;
mod outages;
mod seeded;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::Moment;
use fencepost_core::hygiene::sharing::Incarnation;
use fencepost_core::hygiene::sharing::news::Age;
use fencepost_core::hygiene::{Hindsight, Ledger, Room, Sighting, Suspect};
use fencepost_core::policy::{Policy, Source};

use super::TICK;
use super::group::{Group, GroupEvent, PauseReason};
use super::record::{self, About, Phase};
use super::round::Round;

const GONE_AFTER: Duration = Duration::from_secs(30);

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn compile(policy: &str) -> Arc<Policy> {
    let source = Source::new("test", format!("version = 1\n{policy}"));
    Policy::compile(&[source]).unwrap().into()
}

fn rule(keys: &str) -> String {
    format!("[[rule]]\nname = 'test'\nmatch.source = '10.0.0.0/8'\n{keys}")
}

struct Replica {
    ledger: Arc<Ledger>,
    group: Group,
    /// By the world's time. Each has a clock of its own.
    started: Duration,
    is_running: bool,
    /// From the topic alone.
    is_cut_off: bool,
    /// Until each of its records is in the log.
    delay: Duration,
    unsent: Option<(Vec<u8>, Duration)>,
    events: Vec<GroupEvent>,
}

struct World {
    policy: Arc<Policy>,
    time: Duration,
    log: Vec<Vec<u8>>,
    replicas: Vec<Replica>,
    suspects: VecDeque<(usize, Suspect)>,
    hindsights: Vec<Hindsight>,
    cluster: coordinator::Cluster,
}

impl World {
    /// Three replicas, of which the first is the eldest.
    fn new(policy: &str) -> Self {
        let mut world = Self::empty(policy);
        for _ in 0..3 {
            world.start();
            world.wait(seconds(1));
        }
        world.wait(seconds(5));
        world
    }

    fn empty(policy: &str) -> Self {
        Self {
            policy: compile(policy),
            time: Duration::ZERO,
            log: Vec::new(),
            replicas: Vec::new(),
            suspects: VecDeque::new(),
            hindsights: Vec::new(),
            cluster: Default::default(),
        }
    }

    fn start(&mut self) -> usize {
        let number = self.replicas.len();
        let own = Incarnation(1_000 - number as u64);
        let ledger = Arc::new(Ledger::new(self.policy.clone(), Room::of(50_000)).in_group(own));
        let about = About {
            name: format!("r{number}").into(),
            release: "0.1.0".into(),
            policy: self.policy.hash.to_string(),
            connections: 0,
            started: Age::of(Moment::LAUNCH, Moment::LAUNCH),
        };
        self.replicas.push(Replica {
            group: Group::new(own, ledger.clone(), GONE_AFTER, about),
            ledger,
            started: self.time,
            is_running: true,
            is_cut_off: false,
            delay: Duration::ZERO,
            unsent: None,
            events: Vec::new(),
        });
        number
    }

    /// Its connections must have been closed.
    fn leave(&mut self, at: usize) {
        self.replicas[at].group.part(Phase::Left);
        self.wait(seconds(2));
        self.replicas[at].is_running = false;
    }

    fn now(&self, at: usize) -> Moment {
        Moment::LAUNCH + (self.time - self.replicas[at].started)
    }

    fn ledger(&self, at: usize) -> &Ledger {
        &self.replicas[at].ledger
    }

    fn pause(&self, at: usize) -> Option<PauseReason> {
        self.replicas[at].group.view(self.now(at)).pause
    }

    /// Also takes each suspect to its end.
    fn wait(&mut self, duration: Duration) {
        let end = self.time + duration;
        while self.time < end {
            self.tick();
            if let Some((at, suspect)) = self.suspects.pop_front() {
                self.pursue(at, &suspect);
            }
        }
    }

    fn tick(&mut self) {
        self.time += TICK;
        for at in 0..self.replicas.len() {
            if self.replicas[at].is_running {
                self.run(at);
            }
        }
    }

    fn run(&mut self, at: usize) {
        let (now, time, replica) = (self.now(at), self.time, &mut self.replicas[at]);
        let group = &mut replica.group;
        if !replica.is_cut_off {
            if group.must_join(now) {
                group.join(0..self.log.len() as i64, now);
                replica.unsent = None;
            }
            if replica.unsent.is_none() {
                let gather = |extent| Round::gather(&replica.ledger, &[], extent, now);
                let round = group.due(now).and_then(gather);
                let record = group.write(round, now);
                replica.unsent = record.map(|it| (it, time + replica.delay));
            }
            (self.log).extend(replica.unsent.take_if(|it| it.1 <= time).map(|it| it.0));
            for offset in group.position().unwrap().1..self.log.len() as i64 {
                group.read(offset, record::read(&self.log[offset as usize]), now);
                group.read_to(offset + 1, None);
            }
        }
        if time.as_millis() % 100 == 0 {
            replica.events.extend(group.review(now));
            for sighting in replica.ledger.sweep(now) {
                match sighting {
                    Sighting::Suspect(suspect) => self.suspects.push_back((at, suspect)),
                    Sighting::Hindsight(hindsight) => self.hindsights.push(hindsight),
                    Sighting::Spared(_, doubt) => self.cluster.doubts.push(doubt),
                    Sighting::Finding(..) => {}
                }
            }
        }
    }
}
