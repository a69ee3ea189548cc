//! From a seed to rounds of faults. Nothing that happens in a run changes them.

use serde::{Deserialize, Serialize};
use testbed::Dice;

use crate::cast::{Role, names};
use crate::history::Millis;

pub const BROKERS: u16 = 3;
pub const REPLICAS: usize = 3;
/// The policy's `abort_silent_after`, and its `abort_disconnected_after` when it has one.
pub const THRESHOLD: Millis = 3_000;
/// The proxy asks for a telemetry push at a third of the threshold.
pub const HEARTBEAT: Millis = THRESHOLD / 3;
pub const TRANSACTION_TIMEOUT: Millis = 60_000;
pub const LONGEST_IDLE: Millis = 2 * THRESHOLD;
/// A producer finds that its coordinator has moved only when it next ends a transaction. The
/// rest leaves it time to connect again, and to show its heartbeat with another push.
pub const RECOVERY: Millis = LONGEST_IDLE + 2 * THRESHOLD + HEARTBEAT;
/// Replicas have three seconds beyond the threshold, and the brokers one to write the markers.
pub const DEADLINE: Millis = THRESHOLD + 4_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blow {
    Kill,
    Pause,
    Cut,
    Reset,
}

/// Where in a transaction its producer is struck.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    Writing,
    /// With its first writes acknowledged, and nothing in flight.
    Open,
    Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Harm {
    Cut,
    Reset,
    Delay(Millis),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Kill,
    Stop,
    Pause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Fault {
    Producer {
        name: String,
        blow: Blow,
        moment: Moment,
    },
    ReaderLink {
        name: String,
        harm: Harm,
    },
    /// Those of every client.
    DelayClients {
        by: Millis,
    },
    Replica {
        replica: usize,
        signal: Signal,
    },
    /// From a replica to the brokers: all of its connections, or only those that it makes for itself.
    ReplicaLink {
        replica: usize,
        only_own: bool,
        harm: Harm,
    },
    KillBroker {
        node: i64,
    },
    PauseBroker {
        node: i64,
    },
    /// Those of the data, of both kinds of coordinator, and of the replicas' state.
    MoveLeaders {
        by: i64,
    },
    ReloadPolicy,
}

impl Fault {
    pub fn needs_replicas(&self) -> bool {
        matches!(
            self,
            Self::Replica { .. } | Self::ReplicaLink { .. } | Self::ReloadPolicy
        )
    }

    pub fn label(&self) -> String {
        let verb = |harm: &Harm| match harm {
            Harm::Cut => "cut",
            Harm::Reset => "reset",
            Harm::Delay(_) => "delay",
        };
        match self {
            Self::Producer { blow, .. } => format!("producer: {blow:?}").to_lowercase(),
            Self::ReaderLink { harm, .. } => format!("reader's links: {}", verb(harm)),
            Self::DelayClients { .. } => "all clients' links: delay".into(),
            Self::Replica { signal, .. } => format!("replica: {signal:?}").to_lowercase(),
            Self::ReplicaLink {
                only_own: true,
                harm,
                ..
            } => format!("replica's own links: {}", verb(harm)),
            Self::ReplicaLink { harm, .. } => format!("replica's links: {}", verb(harm)),
            Self::KillBroker { .. } => "broker: kill".into(),
            Self::PauseBroker { .. } => "broker: pause".into(),
            Self::MoveLeaders { .. } => "leaders: move".into(),
            Self::ReloadPolicy => "policy: reload".into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Planned {
    pub fault: Fault,
    /// From the start of its half of the round.
    pub after: Millis,
    pub lasts: Millis,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Round {
    /// Faults of any kind, which overlap. The same replica may suffer two.
    pub storm: Vec<Planned>,
    /// After [`RECOVERY`], producers go away for longer than [`DEADLINE`] and nothing excuses the proxy.
    pub calm: Vec<Planned>,
}

pub struct Schedule(Dice);

impl Schedule {
    pub fn new(seed: u64, transaction_version: u8) -> Self {
        Self(Dice(Dice(seed).bits() ^ u64::from(transaction_version)))
    }

    pub fn round(&mut self) -> Round {
        Round {
            storm: self.storm(),
            calm: self.calm(),
        }
    }

    fn storm(&mut self) -> Vec<Planned> {
        let mut faults = vec![self.on_cluster(), self.on_replica(), self.on_replica_link()];
        faults.push(self.on_clients());
        let name = self.producer(&[
            Role::Writer,
            Role::Writer,
            Role::Idler,
            Role::Copier(0),
            Role::Copier(1),
        ]);
        faults.push(self.on_producer(name, &[Moment::Writing, Moment::Open, Moment::Ending]));
        // With the cluster whole, the faults of replicas have more traffic to spoil.
        if self.0.percent(25) {
            faults[0] = Fault::ReloadPolicy;
        }
        let plan = |fault| Planned {
            fault,
            after: self.0.within(0..2_000),
            // On either side of the threshold, and of the time in which a replica is given up.
            lasts: self.0.within(1_000..7_000),
        };
        faults.into_iter().map(plan).collect()
    }

    fn calm(&mut self) -> Vec<Planned> {
        let idler = self.producer(&[Role::Idler]);
        let busy = self.producer(&[Role::Writer, Role::Writer, Role::Copier(0), Role::Copier(1)]);
        let mut faults = vec![
            self.on_producer(idler, &[Moment::Open]),
            self.on_producer(busy, &[Moment::Writing, Moment::Open, Moment::Open]),
        ];
        faults.extend(self.0.percent(30).then_some(Fault::ReloadPolicy));
        let plan = |fault| Planned {
            fault,
            after: self.0.within(0..300),
            lasts: DEADLINE + 500,
        };
        faults.into_iter().map(plan).collect()
    }

    fn on_producer(&mut self, name: &str, moments: &[Moment]) -> Fault {
        use Blow::{Cut, Kill, Pause, Reset};
        Fault::Producer {
            name: name.into(),
            blow: self.0.pick(&[Kill, Kill, Pause, Pause, Cut, Reset]),
            moment: self.0.pick(moments),
        }
    }

    fn on_cluster(&mut self) -> Fault {
        let node = self.0.within(0..BROKERS.into()) as i64;
        match self.0.within(0..4) {
            0 => Fault::KillBroker { node },
            1 => Fault::PauseBroker { node },
            _ => Fault::MoveLeaders {
                by: self.0.pick(&[1, 2]),
            },
        }
    }

    fn on_replica(&mut self) -> Fault {
        Fault::Replica {
            replica: self.replica(),
            signal: self
                .0
                .pick(&[Signal::Kill, Signal::Kill, Signal::Stop, Signal::Pause]),
        }
    }

    fn on_replica_link(&mut self) -> Fault {
        Fault::ReplicaLink {
            replica: self.replica(),
            only_own: self.0.percent(50),
            harm: self.harm(),
        }
    }

    fn on_clients(&mut self) -> Fault {
        if self.0.percent(40) {
            return Fault::DelayClients {
                by: self.0.within(10..150),
            };
        }
        Fault::ReaderLink {
            name: self.0.pick(&names(|role| role == Role::Reader)).into(),
            harm: self.harm(),
        }
    }

    /// The role is drawn first, or the many writers would take nearly every blow.
    fn producer(&mut self, roles: &[Role]) -> &'static str {
        let role = self.0.pick(roles);
        self.0.pick(&names(|it| it == role))
    }

    fn replica(&mut self) -> usize {
        self.0.within(0..REPLICAS as u64) as usize
    }

    fn harm(&mut self) -> Harm {
        let delay = Harm::Delay(self.0.within(50..1_500));
        self.0.pick(&[Harm::Cut, Harm::Reset, delay])
    }
}

#[test]
fn a_seed_gives_the_same_rounds_each_time_and_in_time_every_kind_of_fault() {
    let rounds = |seed| {
        let mut schedule = Schedule::new(seed, 2);
        (0..100).map(|_| schedule.round()).collect::<Vec<_>>()
    };
    assert_eq!(rounds(1), rounds(1));
    assert_ne!(rounds(1), rounds(2));
    let planned = rounds(1).into_iter().flat_map(|it| it.storm);
    let labels: std::collections::BTreeSet<_> = planned.map(|it| it.fault.label()).collect();
    assert_eq!(labels.len(), 21, "{labels:?}");
}
