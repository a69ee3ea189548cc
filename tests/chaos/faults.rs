//! Carries out planned faults, heals each one, and writes down when.

use std::thread::{self, sleep};
use std::time::Duration;

use testbed::{Api, LossyNetwork, Meanwhile};

use crate::history::{Event, History, Span, now};
use crate::schedule::{Act, BalancerFault, Fault, Harm, Planned, Signal};
use crate::topology::{Replica, Topology};
use crate::workload::{Target, Workload};

/// The client id of the connections that a replica makes for itself.
const OWN_CLIENT_ID: &str = "fencepost";

pub struct Nemesis<'a> {
    pub topology: &'a Topology,
    pub workload: &'a Workload,
    pub history: &'a History,
}

impl Nemesis<'_> {
    /// Returns when all the faults have healed, and the deserters are back.
    pub fn play(&self, act: &Act) {
        let aim = |strike| self.workload.aim(strike, true);
        let deserters = Vec::from_iter(act.deserters.iter().map(aim));
        thread::scope(|scope| {
            for planned in &act.faults {
                scope.spawn(|| self.carry_out(planned));
            }
            sleep(Duration::from_millis(act.desert_after));
            deserters.iter().for_each(Target::hit);
        });
        sleep(Duration::from_millis(act.return_after));
        deserters.into_iter().for_each(Target::heal);
    }

    fn carry_out(&self, planned: &Planned) {
        let (topology, lasts) = (self.topology, Duration::from_millis(planned.lasts));
        sleep(Duration::from_millis(planned.after));
        if planned.fault.needs_replicas() && topology.replicas.is_empty() {
            return sleep(lasts);
        }
        let from = now();
        match planned.fault {
            // Only the producer's own thread knows when the moment has come, so it writes this down.
            Fault::Producer(ref strike) => {
                let target = self.workload.aim(strike, false);
                target.hit();
                sleep(lasts);
                return target.heal();
            }
            Fault::LateEnd {
                ref name,
                is_behind,
                times_out,
            } => {
                let networks = match is_behind && !topology.replicas.is_empty() {
                    true => Vec::from_iter(topology.replicas.iter().map(|it| &it.upstream)),
                    false => vec![&*topology.clients],
                };
                let meanwhile = if times_out {
                    Meanwhile::Silence
                } else {
                    Meanwhile::Close
                };
                let held = networks[0].hold_next(Api::EndTxn, name, meanwhile);
                networks[1..].iter().for_each(|it| it.hold_too(&held));
                self.workload.leave_to(name, held);
            }
            Fault::Machine { replica } => {
                interrupt(&topology.replicas[replica], Signal::Kill, lasts)
            }
            Fault::Balancer { fault } => {
                let mut balancer = topology.balancer.as_ref().unwrap().lock().unwrap();
                match fault {
                    BalancerFault::Kill => {
                        balancer.stop("KILL");
                        sleep(lasts);
                    }
                    BalancerFault::Restart => balancer.stop("TERM"),
                    BalancerFault::Reload => {}
                }
                balancer.start();
            }
            Fault::ReaderLink { ref name, harm } => damage(&topology.clients, name, harm, lasts),
            Fault::DelayClients { by } => {
                damage(
                    &topology.clients,
                    LossyNetwork::EVERYONE,
                    Harm::Delay(by),
                    lasts,
                );
            }
            Fault::Replica { replica, signal } => {
                interrupt(&topology.replicas[replica], signal, lasts)
            }
            Fault::ReplicaLink {
                replica,
                only_own,
                harm,
            } => {
                let whose = if only_own {
                    OWN_CLIENT_ID
                } else {
                    LossyNetwork::EVERYONE
                };
                damage(&topology.replicas[replica].upstream, whose, harm, lasts);
            }
            Fault::KillBroker { node } => {
                let mut brokers = topology.brokers.lock().unwrap();
                brokers.cluster.kill(node);
                sleep(lasts);
                brokers.cluster.resume(node);
                brokers.move_leaders(0);
            }
            Fault::PauseBroker { node } => {
                let mut brokers = topology.brokers.lock().unwrap();
                brokers.cluster.stall(node, lasts);
                brokers.move_leaders(0);
            }
            Fault::MoveLeaders { by } => topology.brokers.lock().unwrap().move_leaders(by),
            Fault::ReloadPolicy => topology.touch_policy(),
        }
        let (fault, span) = (planned.fault.clone(), Span::since(from));
        self.history.add(&Event::Fault { fault, span });
    }
}

fn damage(network: &LossyNetwork, client_id: &str, harm: Harm, lasts: Duration) {
    match harm {
        Harm::Cut => network.cut(client_id),
        Harm::Reset => network.reset(client_id),
        Harm::Delay(by) => network.delay(client_id, Duration::from_millis(by)),
    }
    sleep(lasts);
    network.mend(client_id);
}

fn interrupt(replica: &Replica, signal: Signal, lasts: Duration) {
    let mut place = replica.proxy.lock().unwrap();
    let mut proxy = place.take().unwrap();
    assert!(
        !proxy.has_ended(),
        "a replica ended by itself: see {}",
        proxy.log_file().display()
    );
    *place = Some(match signal {
        Signal::Pause => {
            proxy.signal("STOP");
            sleep(lasts);
            proxy.signal("CONT");
            proxy
        }
        Signal::Stop => proxy.stop("TERM").ready(),
        Signal::Kill => {
            let launch = proxy.stop("KILL");
            sleep(lasts);
            launch.ready()
        }
    });
}
