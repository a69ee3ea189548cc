//! From a seed to rounds of faults. Nothing that happens in a run changes them.

use serde::{Deserialize, Serialize};
use testbed::Dice;

use crate::cast::{Role, names};
use crate::history::Millis;

pub const BROKERS: u16 = 3;
pub const REPLICAS: usize = 3;
/// The policy's `abort_disconnected_after`.
const DISCONNECTED: Millis = 5_000;
/// The policy's `abort_silent_after`.
pub const SILENT: Millis = 15_000;
/// The proxy asks for a telemetry push at two fifths of that threshold.
pub const HEARTBEAT: Millis = SILENT * 2 / 5;
/// Both libraries have this default.
pub const TRANSACTION_TIMEOUT: Millis = 60_000;
pub const LONGEST_IDLE: Millis = SILENT + 5_000;
/// Replicas have three seconds beyond a threshold, and the brokers one to write the markers.
pub const MARGIN: Millis = 4_000;
/// After a fault of a broker, a replica or the balancer has healed, a straggler has this long.
pub const RECOVERY: Millis = SILENT + 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blow {
    Kill,
    Pause,
    Cut,
    Reset,
}

impl Blow {
    /// Whether the proxy sees the producer's connections close.
    pub fn closes_connections(self) -> bool {
        matches!(self, Self::Kill | Self::Reset)
    }

    pub fn threshold(self) -> Millis {
        match self.closes_connections() {
            true => DISCONNECTED,
            false => SILENT,
        }
    }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BalancerFault {
    /// `kill -9`, and a start some seconds later.
    Kill,
    /// SIGTERM, and a start at once.
    Restart,
    Reload,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Strike {
    pub name: String,
    pub blow: Blow,
    pub moment: Moment,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Fault {
    Producer(Strike),
    /// A replica is killed together with some producers. Each of those is a fault of its own.
    Machine {
        replica: usize,
    },
    /// A producer's next EndTxn is held until its next transaction is open.
    LateEnd {
        name: String,
        /// It is held between a replica and the broker, if there are replicas.
        is_behind: bool,
        /// The sender hears nothing until its request timeout. Otherwise its connection is closed.
        times_out: bool,
    },
    Balancer {
        fault: BalancerFault,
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
            Self::Replica { .. }
                | Self::ReplicaLink { .. }
                | Self::Machine { .. }
                | Self::Balancer { .. }
                | Self::ReloadPolicy
        )
    }

    pub fn label(&self) -> String {
        let verb = |harm: &Harm| match harm {
            Harm::Cut => "cut",
            Harm::Reset => "reset",
            Harm::Delay(_) => "delay",
        };
        match self {
            Self::Producer(strike) => format!("producer: {:?}", strike.blow).to_lowercase(),
            Self::LateEnd {
                is_behind,
                times_out,
                ..
            } => format!(
                "late EndTxn: {} the replicas, {}",
                if *is_behind { "behind" } else { "before" },
                if *times_out {
                    "past the timeout"
                } else {
                    "after a close"
                }
            ),
            Self::Machine { .. } => "replica: kill, with producers".into(),
            Self::Balancer { fault } => format!("balancer: {fault:?}").to_lowercase(),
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
    /// From the start of its part of the round.
    pub after: Millis,
    pub lasts: Millis,
}

/// Faults, and producers that are struck meanwhile and stay away until their deadlines have passed.
#[derive(Debug, PartialEq, Eq)]
pub struct Act {
    pub faults: Vec<Planned>,
    pub deserters: Vec<Strike>,
    /// How long after the start the deserters are struck.
    pub desert_after: Millis,
    /// How long after the last fault has healed they come back.
    pub return_after: Millis,
}

impl Act {
    pub fn fault_count(&self) -> u64 {
        (self.faults.len() + self.deserters.len()) as u64
    }
}

pub struct Schedule {
    dice: Dice,
    /// The producers that have been struck in this round.
    struck: Vec<&'static str>,
}

impl Schedule {
    pub fn new(seed: u64, transaction_version: u8) -> Self {
        Self {
            dice: Dice(Dice(seed).bits() ^ u64::from(transaction_version)),
            struck: Vec::new(),
        }
    }

    pub fn round(&mut self) -> [Act; 4] {
        self.struck.clear();
        [
            self.storm(),
            self.calm(),
            self.machine_loss(),
            self.late_ends(),
        ]
    }

    /// Faults of any kind, which overlap. The same replica may suffer two.
    fn storm(&mut self) -> Act {
        let any_moment = [Moment::Writing, Moment::Open, Moment::Ending];
        let any_role = [Role::Writer, Role::Idler, Role::Copier(0), Role::Copier(1)];
        let strike = self.strike(&any_role, &any_moment);
        // A writer's open transaction would leave a copier with no work in which to be struck.
        let deserter_roles: &[_] = match strike.name.contains("copier") {
            true => &[Role::Copier(0), Role::Copier(1)],
            false => &[Role::Writer],
        };
        let mut faults = vec![
            self.on_cluster(),
            self.on_replica(),
            self.on_replica_link(),
            self.on_balancer(),
            self.on_clients(),
            Fault::Producer(strike),
        ];
        // With the cluster whole, the faults of replicas have more traffic to spoil.
        if self.dice.percent(25) {
            faults[0] = Fault::ReloadPolicy;
        }
        let plan = |fault| Planned {
            after: self.dice.within(0..2_000),
            lasts: match &fault {
                // Some producers come back just as they are aborted.
                Fault::Producer(strike) => self.dice.within(1_000..strike.blow.threshold() + 2_000),
                _ => self.dice.within(1_000..7_000),
            },
            fault,
        };
        Act {
            faults: faults.into_iter().map(plan).collect(),
            deserters: vec![self.strike(deserter_roles, &[Moment::Open])],
            desert_after: self.dice.within(0..2_000),
            return_after: RECOVERY + 1_000,
        }
    }

    /// Two producers go away, while nothing happens that may put off an abort.
    fn calm(&mut self) -> Act {
        let busy = [Role::Writer, Role::Writer, Role::Copier(0), Role::Copier(1)];
        let deserters = vec![
            self.strike(&[Role::Idler], &[Moment::Open]),
            self.strike(&busy, &[Moment::Writing, Moment::Open, Moment::Open]),
        ];
        let fault = match self.dice.percent(50) {
            true => Fault::ReloadPolicy,
            false => Fault::Balancer {
                fault: BalancerFault::Reload,
            },
        };
        let longest = deserters.iter().map(|strike| strike.blow.threshold()).max();
        Act {
            faults: vec![Planned {
                fault,
                after: self.dice.within(0..300),
                lasts: 0,
            }],
            deserters,
            desert_after: 0,
            return_after: longest.unwrap() + MARGIN + 500,
        }
    }

    /// A replica dies with three producers. Either their processes end, or their host falls silent.
    fn machine_loss(&mut self) -> Act {
        let blow = self.dice.pick(&[Blow::Kill, Blow::Cut]);
        let deserters = [(); 3].map(|()| Strike {
            blow,
            ..self.strike(&[Role::Writer], &[Moment::Writing, Moment::Open])
        });
        let replica = self.replica();
        Act {
            faults: vec![Planned {
                fault: Fault::Machine { replica },
                after: 0,
                lasts: self.dice.within(1_000..7_000),
            }],
            deserters: deserters.into(),
            desert_after: 0,
            return_after: RECOVERY + 1_000,
        }
    }

    /// Three writers each send an EndTxn that arrives late. librdkafka's request timeout is as long as a
    /// transaction's, so only Java waits for its own.
    fn late_ends(&mut self) -> Act {
        let is_behind = self.dice.percent(50);
        let plan = |(library, is_behind, times_out): (&str, bool, bool)| {
            let mut writers = names(|role| role == Role::Writer);
            writers.retain(|name| name.starts_with(library) && !self.struck.contains(name));
            let name = self.dice.pick(&writers);
            self.struck.push(name);
            Planned {
                fault: Fault::LateEnd {
                    name: name.into(),
                    is_behind,
                    times_out,
                },
                after: 0,
                lasts: 0,
            }
        };
        let faults = [
            ("rdkafka", false, false),
            ("rdkafka", true, false),
            ("java", is_behind, true),
        ];
        Act {
            faults: faults.map(plan).into(),
            deserters: Vec::new(),
            desert_after: 0,
            return_after: 0,
        }
    }

    /// The role is drawn first, or the many writers would take nearly every blow. A producer is struck
    /// once in a round.
    fn strike(&mut self, roles: &[Role], moments: &[Moment]) -> Strike {
        use Blow::{Cut, Kill, Pause, Reset};
        let name = loop {
            let role = self.dice.pick(roles);
            let name = self.dice.pick(&names(|it| it == role));
            if !self.struck.contains(&name) {
                break name;
            }
        };
        self.struck.push(name);
        Strike {
            name: name.into(),
            blow: self.dice.pick(&[Kill, Kill, Pause, Pause, Cut, Reset]),
            moment: self.dice.pick(moments),
        }
    }

    fn on_balancer(&mut self) -> Fault {
        use BalancerFault::{Kill, Reload, Restart};
        Fault::Balancer {
            fault: self.dice.pick(&[Kill, Restart, Reload]),
        }
    }

    fn on_cluster(&mut self) -> Fault {
        let node = self.dice.within(0..BROKERS.into()) as i64;
        match self.dice.within(0..4) {
            0 => Fault::KillBroker { node },
            1 => Fault::PauseBroker { node },
            _ => Fault::MoveLeaders {
                by: self.dice.pick(&[1, 2]),
            },
        }
    }

    fn on_replica(&mut self) -> Fault {
        Fault::Replica {
            replica: self.replica(),
            signal: self
                .dice
                .pick(&[Signal::Kill, Signal::Kill, Signal::Stop, Signal::Pause]),
        }
    }

    fn on_replica_link(&mut self) -> Fault {
        Fault::ReplicaLink {
            replica: self.replica(),
            only_own: self.dice.percent(50),
            harm: self.harm(),
        }
    }

    fn on_clients(&mut self) -> Fault {
        if self.dice.percent(40) {
            return Fault::DelayClients {
                by: self.dice.within(10..150),
            };
        }
        Fault::ReaderLink {
            name: self.dice.pick(&names(|role| role == Role::Reader)).into(),
            harm: self.harm(),
        }
    }

    fn replica(&mut self) -> usize {
        self.dice.within(0..REPLICAS as u64) as usize
    }

    fn harm(&mut self) -> Harm {
        let delay = Harm::Delay(self.dice.within(50..1_500));
        self.dice.pick(&[Harm::Cut, Harm::Reset, delay])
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
    let planned = rounds(1).into_iter().flatten().flat_map(|act| act.faults);
    let labels: std::collections::BTreeSet<_> = planned.map(|it| it.fault.label()).collect();
    assert_eq!(labels.len(), 29, "{labels:?}");
}

#[test]
fn the_thresholds_are_those_of_the_recommended_policy() {
    let policy: toml::Table = crate::topology::POLICY.parse().unwrap();
    for (key, millis) in [
        ("abort_disconnected_after", DISCONNECTED),
        ("abort_silent_after", SILENT),
    ] {
        let value = humantime::parse_duration(policy["default"][key].as_str().unwrap());
        assert_eq!(value.unwrap().as_millis(), u128::from(millis), "{key}");
    }
}
