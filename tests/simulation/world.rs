//! What every task of one schedule shares.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::{Moment, Outcome};
use testbed::Dice;

use crate::broker::{Broker, Request};
use crate::client::Process;
use crate::proxy::Proxy;
use crate::referee::Violation;
use crate::rule::Rule;
use crate::time::{Time, ms};

/// A fault put between the decisions and the world, which the referee must notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plant {
    AbortWithEndTxnV3,
    SkipTheSecondDescribe,
    SendTheAbortAgain,
    LetSuccessorsPass,
    BlameTheClientForACut,
    MissHeartbeats,
}

pub struct World {
    pub time: Time,
    pub plant: Option<Plant>,
    pub transaction_version: i16,
    /// All or none: Kafka itself lets a v2 zombie take up the epoch of an older client.
    pub clients_speak_v2: bool,
    /// Of a hundred pauses between a producer's requests, how many are long.
    pub idleness: u64,
    /// Of a thousand trips between the proxy and the broker, how many are slow, and how many lost.
    pub roughness: u64,
    pub broker: RefCell<Broker>,
    pub proxy: RefCell<Rc<Proxy>>,
    pub rule: Cell<Rule>,
    pub processes: RefCell<Vec<Rc<Process>>>,
    /// The end of the last trouble that was not a producer's own.
    pub troubled_until: Cell<Moment>,
    /// The same, with all else that may start a clock again.
    pub hindered_until: Cell<Moment>,
    pub violation: RefCell<Option<Violation>>,
    /// How often each thing happened that a schedule is there to try.
    pub tally: RefCell<BTreeMap<&'static str, u64>>,
    pub traced: bool,
    pub dice: RefCell<Dice>,
}

impl World {
    pub fn now(&self) -> Moment {
        self.time.now()
    }

    pub fn below(&self, bound: u64) -> u64 {
        self.dice.borrow_mut().within(0..bound)
    }

    pub fn percent(&self, chance: u64) -> bool {
        self.dice.borrow_mut().percent(chance)
    }

    pub fn pick<T: Copy>(&self, items: &[T]) -> T {
        self.dice.borrow_mut().pick(items)
    }

    pub fn within(&self, millis: Range<u64>) -> Duration {
        ms(millis.start + self.below(millis.end - millis.start))
    }

    pub fn proxy(&self) -> Rc<Proxy> {
        Rc::clone(&self.proxy.borrow())
    }

    pub fn has(&self, plant: Plant) -> bool {
        self.plant == Some(plant)
    }

    pub fn trace(&self, line: Arguments<'_>) {
        if self.traced {
            println!("{:>9.3?} {line}", self.now().since(Moment::START));
        }
    }

    pub fn count(&self, what: &'static str) {
        self.trace(format_args!("{what}"));
        *self.tally.borrow_mut().entry(what).or_default() += 1;
    }

    pub fn trouble(&self, what: &'static str, until: Moment) {
        self.count(what);
        self.troubled_until
            .set(self.troubled_until.get().max(until));
        self.hinder(until);
    }

    pub fn hinder(&self, until: Moment) {
        self.hindered_until
            .set(self.hindered_until.get().max(until));
    }

    /// The time between a client and whatever it dials. Its spread reorders a client's connections.
    pub fn near_hop(&self) -> Duration {
        self.within(if self.percent(3) { 1..100 } else { 1..5 })
    }

    /// The way between the proxy and the broker. False if the connection is cut on it.
    pub async fn far_hop(&self) -> bool {
        let mut delay = self.within(1..10);
        if self.below(1_000) < self.roughness {
            delay = self.within(10..3_000);
            self.trouble("a slow trip", self.now() + delay);
        }
        self.time.sleep(delay).await;
        while self.now() < self.broker.borrow().stalled_until {
            let until = self.broker.borrow().stalled_until;
            self.time.sleep_until(until).await;
        }
        let lost = self.below(1_000) < self.roughness;
        if lost {
            self.trouble("a lost request or reply", self.now());
        }
        !lost
    }

    pub fn deliver(&self, request: Request) -> Outcome {
        let markers = self.within(1..60);
        let outcome = (self.broker.borrow_mut()).answer(request, markers, self.now());
        self.trace(format_args!("broker: {request:?} is {outcome:?}"));
        outcome
    }
}
