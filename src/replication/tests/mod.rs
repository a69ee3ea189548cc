//! Tests of groups in fake time. The cores, the sessions and the records are real, and the state
//! topic is a list.

mod aborts;
mod admission;
mod client;
mod coordinator;
mod format;
mod late;
mod locks;
mod losses;
mod membership;
mod outages;
mod traffic;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::abort::DryRunOutcome;
use fencepost_core::base::Moment;
use fencepost_core::ids::TableLimits;
use fencepost_core::late::LateReason;
use fencepost_core::peers::ReplicaId;
use fencepost_core::policy::{Policy, Source};
use fencepost_core::session::{Session, SessionContext};
use fencepost_core::stragglers::{AbortTask, SweepEvent};
use fencepost_core::{Core, Event};

use super::group::{Group, GroupEvent, PauseReason};
use super::record::{About, Note, Phase};
use super::round::Round;
use super::{State, TICK};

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

/// The ids fall as the replicas start, so that no test passes because the eldest has the lowest.
fn replica_id(number: usize) -> ReplicaId {
    ReplicaId(1_000 - number as u64)
}

struct Replica {
    context: Arc<SessionContext>,
    group: Group,
    /// When the replica started, by the world's time. Its own clock counts from then.
    started: Duration,
    is_running: bool,
    /// The replica cannot reach the state topic, but still serves its clients.
    is_cut_off: bool,
    /// How long each of its records takes to reach the log.
    delay: Duration,
    unsent: Option<(Vec<u8>, Duration)>,
    events: Vec<GroupEvent>,
    notes: Vec<Note>,
}

struct World {
    policy: Arc<Policy>,
    gone_after: Option<Duration>,
    time: Duration,
    log: Vec<Vec<u8>>,
    replicas: Vec<Replica>,
    sessions: Vec<Session>,
    /// The abort tasks that have yet to be run, each with the replica whose sweep made it.
    tasks: VecDeque<(usize, AbortTask)>,
    dry_runs: Vec<DryRunOutcome>,
    late_requests: Vec<LateReason>,
    cluster: coordinator::Cluster,
}

impl World {
    /// Starts three replicas, of which the first is the eldest.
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
            gone_after: None,
            time: Duration::ZERO,
            log: Vec::new(),
            replicas: Vec::new(),
            sessions: Vec::new(),
            tasks: VecDeque::new(),
            dry_runs: Vec::new(),
            late_requests: Vec::new(),
            cluster: Default::default(),
        }
    }

    fn start(&mut self) -> usize {
        self.start_as(self.replicas.len())
    }

    /// Kills a replica, and starts another run under its name.
    fn restart(&mut self, at: usize) -> usize {
        self.replicas[at].is_running = false;
        let name = &self.replicas[at].group.about.name;
        self.start_as(name[1..].parse().unwrap())
    }

    fn start_as(&mut self, name: usize) -> usize {
        let number = self.replicas.len();
        let own = replica_id(number);
        let core = Arc::new(Core::new(
            self.policy.clone(),
            TableLimits::of(50_000),
            Some(own),
        ));
        let about = About {
            name: format!("r{name}").into(),
            release: "0.1.0".into(),
            policy: self.policy.hash.to_string(),
            ..About::default()
        };
        self.replicas.push(Replica {
            group: Group::new(core.replicator().unwrap().clone(), self.gone_after, about),
            context: SessionContext::without_limits(core),
            started: self.time,
            is_running: true,
            is_cut_off: false,
            delay: Duration::ZERO,
            unsent: None,
            events: Vec::new(),
            notes: Vec::new(),
        });
        number
    }

    /// Stops a replica gracefully. Its connections must have been closed.
    fn leave(&mut self, at: usize) {
        self.replicas[at].group.part(Phase::Left);
        self.wait(seconds(2));
        self.replicas[at].is_running = false;
    }

    fn dismiss(&mut self, at: usize, name: &str) {
        let now = self.now(at);
        self.replicas[at].group.dismiss(name, now).unwrap();
    }

    /// Waits until no running replica has its aborts paused.
    fn await_whole(&mut self) {
        let is_paused = |world: &Self| {
            (0..world.replicas.len())
                .any(|at| world.replicas[at].is_running && world.pause(at).is_some())
        };
        let limit = self.time + seconds(20);
        while is_paused(self) {
            assert!(self.time < limit, "the group is not whole");
            self.wait(TICK);
        }
    }

    fn cut_off(&mut self, replicas: &[usize]) {
        for at in replicas {
            self.replicas[*at].is_cut_off = true;
        }
    }

    fn reconnect_all(&mut self) {
        for replica in &mut self.replicas {
            replica.is_cut_off = false;
        }
    }

    fn now(&self, at: usize) -> Moment {
        Moment::LAUNCH + (self.time - self.replicas[at].started)
    }

    fn core(&self, at: usize) -> &Core {
        self.replicas[at].context.core()
    }

    fn pause(&self, at: usize) -> Option<PauseReason> {
        self.replicas[at].group.view(self.now(at)).pause
    }

    /// Lets time pass, and runs each abort task to its end, which may take longer.
    fn wait(&mut self, duration: Duration) {
        let end = self.time + duration;
        while self.time < end {
            self.tick();
            if let Some(task) = self.tasks.pop_front() {
                self.run_aborts([task]);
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
        let (group, core) = (&mut replica.group, replica.context.core());
        if !replica.is_cut_off {
            if group.must_join(now) {
                group.join(0..self.log.len() as i64, now);
                replica.unsent = None;
            }
            if replica.unsent.is_none() {
                let due = group.due(now);
                let round =
                    due.and_then(|extent| Round::gather(group.exchange(), &[], extent, now));
                let record = group.write(round, now);
                replica.unsent = record.map(|record| (record, time + replica.delay));
            }
            if let Some((record, _)) = replica.unsent.take_if(|(_, due)| *due <= time) {
                self.log.push(record);
            }
            for offset in group.position().unwrap().1..self.log.len() as i64 {
                replica
                    .notes
                    .extend(group.read(offset, &self.log[offset as usize], now));
                group.read_to(offset + 1, None, now);
            }
        }
        if time.as_millis() % 100 == 0 {
            replica.events.extend(group.review(now));
            let replicator = core.replicator().unwrap();
            for id in replicator.undescribed_ids() {
                replicator.describe(&id, &self.cluster.describe(), now);
            }
            for found in core.stragglers().sweep(now) {
                match found {
                    SweepEvent::Candidate(task) => self.tasks.push_back((at, task)),
                    SweepEvent::Skipped(straggler) => self.cluster.skips.push(straggler.reason),
                    SweepEvent::Report(Event::DryRunEnded(result)) => {
                        self.dry_runs.push(result.outcome)
                    }
                    SweepEvent::Report(_) => {}
                }
            }
        }
    }
}
