//! The cast at work, each member on a thread with a process of its own.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};

use testbed::{Dice, HeldRequest, PATIENCE, wait_until};

use crate::cast::{CAST, Member, Role};
use crate::history::{History, Seen};
use crate::producer::Producer;
use crate::reader::read;
use crate::schedule::{Moment, Strike};
use crate::session::Session;
use crate::topology::Topology;

/// A strike, as the producer's thread has it. That thread reports when it has come to the moment, and
/// again when it has been healed. It waits for a cue before the blow, and for another before it heals.
pub struct Order {
    pub strike: Strike,
    /// The strike waits until the producer has shown all that the policy needs to abort it.
    awaits_proof: bool,
    pub reports: mpsc::Sender<()>,
    pub cues: mpsc::Receiver<()>,
}

/// A producer that waits for its next cue.
pub struct Target {
    name: &'static str,
    reports: mpsc::Receiver<()>,
    cues: mpsc::Sender<()>,
}

impl Target {
    pub fn hit(&self) {
        self.cues.send(()).unwrap();
    }

    pub fn heal(self) {
        self.cues.send(()).unwrap();
        self.await_report();
    }

    fn await_report(&self) {
        let report = self.reports.recv_timeout(PATIENCE);
        assert!(
            report.is_ok(),
            "{} has stopped making transactions",
            self.name
        );
    }
}

/// What a member's thread shares with the rest of the harness.
#[derive(Default)]
pub struct Post {
    order: Mutex<Option<Order>>,
    late_end: Mutex<Option<HeldRequest>>,
    started: AtomicBool,
    dismissed: AtomicBool,
    transactions: AtomicU64,
    /// For each partition, the offset after the last that it read or copied.
    positions: Mutex<BTreeMap<i32, i64>>,
}

impl Post {
    pub fn has_order(&self) -> bool {
        self.order.lock().unwrap().is_some()
    }

    pub fn take_order(&self, moment: Moment, has_proof: bool) -> Option<Order> {
        let is_due =
            |order: &mut Order| order.strike.moment == moment && (has_proof || !order.awaits_proof);
        self.order.lock().unwrap().take_if(is_due)
    }

    /// Lets a held EndTxn arrive, if there is one.
    pub fn release_late_end(&self) -> bool {
        let mut late_end = self.late_end.lock().unwrap();
        let taken = late_end.take_if(|it| !it.is_awaited());
        taken
            .filter(HeldRequest::is_held)
            .map(HeldRequest::release)
            .is_some()
    }

    pub fn report_for_work(&self) {
        self.started.store(true, Ordering::Relaxed);
    }

    pub fn is_dismissed(&self) -> bool {
        self.dismissed.load(Ordering::Relaxed)
    }

    pub fn count_transaction(&self) {
        self.transactions.fetch_add(1, Ordering::Relaxed);
    }

    pub fn pass(&self, record: &Seen) {
        let mut positions = self.positions.lock().unwrap();
        positions.insert(record.partition, record.offset + 1);
    }

    pub fn position(&self, partition: i32) -> i64 {
        *self.positions.lock().unwrap().get(&partition).unwrap_or(&0)
    }
}

struct Hand {
    member: Member,
    post: Arc<Post>,
    thread: JoinHandle<()>,
}

pub struct Workload(Vec<Hand>);

impl Workload {
    /// Returns when every producer has been initialised.
    pub fn start(topology: &Topology, history: &Arc<History>, seed: u64) -> Self {
        let mut seeds = Dice(seed);
        let hire = |member: Member| {
            let post = Arc::<Post>::default();
            let session = Session::new(member, &topology.bootstrap);
            let (own, history) = (Arc::clone(&post), Arc::clone(history));
            let (network, dice) = (Arc::clone(&topology.clients), Dice(seeds.bits()));
            let work = move || match member.role {
                Role::Reader => read(session, &own, &history),
                _ => Producer {
                    session,
                    post: own,
                    history,
                    network,
                    dice,
                    undisturbed_since: 0,
                    has_ended_one: false,
                    must_abort: false,
                }
                .work(),
            };
            let thread = thread::Builder::new().name(member.name.into()).spawn(work);
            Hand {
                member,
                post,
                thread: thread.unwrap(),
            }
        };
        let workload = Self(CAST.iter().copied().map(hire).collect());
        for hand in workload
            .0
            .iter()
            .filter(|it| it.member.role != Role::Reader)
        {
            wait_until(hand.member.name, || {
                hand.post.started.load(Ordering::Relaxed)
            });
        }
        workload
    }

    pub fn transactions(&self) -> u64 {
        let counts = self.0.iter().map(|it| &it.post.transactions);
        counts.map(|it| it.load(Ordering::Relaxed)).sum()
    }

    fn hand(&self, name: &str) -> &Hand {
        self.0.iter().find(|it| it.member.name == name).unwrap()
    }

    /// Returns when the producer has released the request, inside a later transaction.
    pub fn leave_to(&self, name: &str, held: HeldRequest) {
        let late_end = &self.hand(name).post.late_end;
        *late_end.lock().unwrap() = Some(held);
        wait_until(name, || late_end.lock().unwrap().is_none());
    }

    /// Returns when the producer has come to the strike's moment.
    pub fn aim(&self, strike: &Strike, awaits_proof: bool) -> Target {
        let hand = self.hand(&strike.name);
        let ((report, reports), (cue, cues)) = (mpsc::channel(), mpsc::channel());
        *hand.post.order.lock().unwrap() = Some(Order {
            strike: strike.clone(),
            awaits_proof,
            reports: report,
            cues,
        });
        let target = Target {
            name: hand.member.name,
            reports,
            cues: cue,
        };
        target.await_report();
        target
    }

    /// Lets those in these roles reach `ends`, an offset for each partition, and then stops them.
    /// What one has not reached in a minute is left for the checker to find lost.
    pub fn dismiss(&mut self, wanted: impl Fn(Role) -> bool, ends: &BTreeMap<i32, i64>) {
        let limit = Instant::now() + Duration::from_secs(60);
        let is_done = |hand: &Hand| {
            let has_reached = |it| hand.post.position(it) >= *ends.get(&it).unwrap_or(&0);
            match hand.member.role {
                Role::Copier(partition) => has_reached(partition),
                Role::Reader => Role::Reader.partitions().all(has_reached),
                Role::Writer | Role::Idler => true,
            }
        };
        for hand in self.0.iter().filter(|it| wanted(it.member.role)) {
            while !is_done(hand) && Instant::now() < limit {
                sleep(Duration::from_millis(50));
            }
            hand.post.dismissed.store(true, Ordering::Relaxed);
        }
        for hand in self.0.extract_if(.., |it| wanted(it.member.role)) {
            hand.thread.join().expect(hand.member.name);
        }
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        for hand in &self.0 {
            hand.post.dismissed.store(true, Ordering::Relaxed);
        }
    }
}
