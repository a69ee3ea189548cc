//! Drives a real [`Group`] over the model's topic, as `src/replication/mod.rs` does over a real one.
//! No other module of the simulation calls `fencepost::replication`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fencepost::replication::{About, Group, PauseReason, Phase, Round, TICK};
use fencepost_core::Core;
use fencepost_core::base::Moment;
use fencepost_core::peers::ReplicaId;

use crate::proxy::{Proxy, Stage};
use crate::time::ms;
use crate::topic::RETRY_INTERVAL;
use crate::world::{PlantedFault, Trace, World};

const REVIEW_INTERVAL: Duration = ms(100);
const LOSS_INTERVAL: Duration = ms(200);
const LONGEST_RETRY: Duration = ms(30_000);
/// The default of `catch_up`.
const CATCH_UP: Duration = ms(10_000);
/// A replica that stops waits this long for its last record.
const LEAVE_TIMEOUT: Duration = ms(2_000);

pub struct Member {
    group: RefCell<Group>,
    is_reading: Cell<bool>,
}

pub fn replica_id(world: &World) -> ReplicaId {
    ReplicaId(world.below(1 << 53))
}

impl Member {
    /// Gives `None` for the core of a single proxy.
    pub fn of(core: &Core, name: &str) -> Option<Self> {
        let about = About {
            name: name.into(),
            ..About::default()
        };
        Some(Self {
            group: RefCell::new(Group::new(Arc::clone(core.replicator()?), None, about)),
            is_reading: Cell::new(false),
        })
    }

    pub fn stop(&self) {
        self.group.borrow_mut().part(Phase::Stopping);
    }
}

fn group(proxy: &Proxy) -> &RefCell<Group> {
    &proxy.member.as_ref().expect("a replica").group
}

/// Starts a replica's jobs, and returns when it may serve clients.
pub async fn join(proxy: &Rc<Proxy>) {
    if proxy.member.is_none() {
        return;
    }
    let time = &proxy.world.time;
    time.spawn(write(Rc::clone(proxy)));
    time.spawn(review(Rc::clone(proxy)));
    time.spawn(describe_lost(Rc::clone(proxy)));
    // A replica that the others have never heard must not serve beside them.
    let has_topic =
        |proxy: &Proxy| group(proxy).borrow().view(proxy.now()).pause != Some(PauseReason::Stale);
    let serves_with_topic = |other: Rc<Proxy>| other.stage().0 == Stage::Ready && has_topic(&other);
    let may_serve = || {
        group(proxy).borrow().has_caught_up(proxy.now())
            || proxy.now() > Moment::LAUNCH + CATCH_UP
                && (has_topic(proxy) || !proxy.world.proxies().any(serves_with_topic))
    };
    while proxy.wait_until_running().await && !may_serve() {
        time.sleep(REVIEW_INTERVAL).await;
    }
}

/// Tells the others that a replica has left.
pub async fn leave(proxy: &Proxy) {
    let (group, until) = (group(proxy), proxy.now() + LEAVE_TIMEOUT);
    group.borrow_mut().part(Phase::Left);
    while proxy.wait_until_running().await && !group.borrow().has_left() && proxy.now() < until {
        proxy.world.time.sleep(TICK).await;
    }
}

/// Gives `proxy` the command `fencepost dismiss`.
pub fn dismiss(proxy: &Proxy, name: &str) {
    let result = group(proxy).borrow_mut().dismiss(name, proxy.now());
    let given_to = &proxy.machine.name;
    (proxy.world).trace(format_args!("{given_to}: dismiss {name}: {result:?}"));
}

/// Has a replica fetch what is new on the topic, unless it is doing so.
pub fn wake_reader(proxy: Rc<Proxy>) {
    if (proxy.member.as_ref()).is_some_and(|member| !member.is_reading.replace(true)) {
        let world = Rc::clone(&proxy.world);
        world.time.spawn(async move {
            read(&proxy).await;
            proxy.member.as_ref().unwrap().is_reading.set(false);
        });
    }
}

async fn write(proxy: Rc<Proxy>) {
    let (world, group, mut unsent) = (&proxy.world, group(&proxy), None::<Rc<[u8]>>);
    while proxy.wait_until_running().await {
        let now = proxy.now();
        if group.borrow().must_join(now) {
            if world.now() < proxy.machine.no_reads_until.get() {
                world.time.sleep(RETRY_INTERVAL).await;
                continue;
            }
            group.borrow_mut().join(0..world.topic.end_offset(), now);
            wake_reader(Rc::clone(&proxy));
            unsent = None;
        }
        if unsent.is_none() {
            let group = &mut *group.borrow_mut();
            let round =
                (group.due(now)).and_then(|due| Round::gather(group.exchange(), &[], due, now));
            unsent = (group.write(round, now)).map(|record| {
                match world.has(PlantedFault::DropAnswersEvidence) {
                    true => without_evidence(&record).into(),
                    false => record.into(),
                }
            });
        }
        let pause = match &unsent {
            Some(record) if !world.topic.append(&proxy, record).await => RETRY_INTERVAL,
            _ => {
                unsent = None;
                TICK
            }
        };
        world.time.sleep(pause).await;
    }
}

/// A reader ignores the keys that it does not know.
fn without_evidence(record: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(record);
    text.replace(r#""seen":"#, r#""unseen":"#).into_bytes()
}

async fn read(proxy: &Proxy) {
    let (world, group) = (&proxy.world, group(proxy));
    let position = || group.borrow().position();
    while let Some(from @ (_, first)) = position().filter(|(_, at)| *at < world.topic.end_offset())
    {
        let records = world.topic.fetch(proxy, first).await;
        if !proxy.wait_until_running().await {
            return;
        }
        match records {
            // A replica that has joined again meanwhile reads from its new position.
            Some(_) if position() != Some(from) => {}
            Some(records) => {
                for (offset, bytes) in (first..).zip(records) {
                    let group = &mut *group.borrow_mut();
                    group.read(offset, &bytes, proxy.now());
                    group.read_to(offset + 1, None, proxy.now());
                }
            }
            None => world.time.sleep(RETRY_INTERVAL).await,
        }
    }
}

/// Finds the transactions that only a lost replica had seen open.
async fn describe_lost(proxy: Rc<Proxy>) {
    let (world, replicator) = (&proxy.world, proxy.core().replicator().unwrap());
    let mut pause = LOSS_INTERVAL;
    while proxy.wait_until_running().await {
        let mut next_pause = LOSS_INTERVAL;
        for id in replicator.undescribed_ids() {
            let description = proxy.ask_cluster(|| world.describe()).await.flatten();
            match description.filter(|_| !world.has(PlantedFault::DescribeNoLostHolder)) {
                Some(description) if proxy.wait_until_running().await => {
                    replicator.describe(&id, &description, proxy.now());
                }
                _ => next_pause = LONGEST_RETRY.min(pause * 2),
            }
        }
        pause = next_pause;
        world.time.sleep(pause).await;
    }
}

async fn review(proxy: Rc<Proxy>) {
    let (world, name) = (&proxy.world, &proxy.machine.name);
    let mut last_pause = None;
    while proxy.wait_until_running().await {
        {
            let group = &mut *group(&proxy).borrow_mut();
            group.about.connections = proxy.connection_count();
            for event in group.review(proxy.now()) {
                world.trace(format_args!("{name}: {event:?}"));
            }
            if world.tracing != Trace::Nothing {
                let pause = group.view(proxy.now()).pause;
                if std::mem::replace(&mut last_pause, pause.clone()) != pause {
                    world.trace(format_args!("{name}: pause: {pause:?}"));
                }
            }
        }
        world.time.sleep(REVIEW_INTERVAL).await;
    }
}
