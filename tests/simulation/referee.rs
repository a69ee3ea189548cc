//! Judges the proxy by what really happened, which it notes without the ledger.

use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::{Moment, Outcome};
use fencepost_core::hygiene::Suspect;
use fencepost_core::policy::Trigger;

use crate::broker::{Request, Unit};
use crate::client::Process;
use crate::connection::Message;
use crate::proxy::Proxy;
use crate::rule::Rule;
use crate::time::ms;
use crate::world::World;

/// How long after its threshold an abort may land.
const MARGIN: Duration = ms(1_000);
/// The most that the network adds to the time between two heartbeats.
const JITTER: Duration = ms(250);
/// Trouble this near to a close is reason enough to doubt it.
const AFTERMATH: Duration = ms(1_300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    NoTornTransaction,
    NoAbortWithoutEvidence,
    EveryStragglerInTime,
}

pub type Violation = (Promise, String);

/// The transaction that an abort is meant for.
pub type Charge = Option<Unit>;

/// Of one process.
#[derive(Debug, Default)]
pub struct Facts {
    /// Its latest transaction, with that one's epoch and beginning.
    current: Option<(Unit, i16, Moment)>,
    /// When a proxy first saw that one accepted, and the rule of then.
    seen: Option<(Moment, Rule)>,
    /// Its one abort may never have arrived.
    pardoned: bool,
    /// The policy changed before a write was seen accepted, so either rule may be that of its opening.
    straddles_a_reload: bool,
    /// When a proxy saw it start.
    started_at: Option<Moment>,
    /// Requests that are past the proxy, and when one last came or was answered.
    any: (u32, Moment),
    writes: (u32, Moment),
    /// When the proxy read the last write that was accepted.
    worked_at: Moment,
    /// When it last died or froze, and for how long it had been running untroubled.
    halt: Option<(Moment, Duration)>,
    /// Its closes that the proxy has yet to see.
    pub closing: u32,
    /// When the proxy saw the last of them, if nothing gives it reason to doubt a crash.
    plainly_gone_at: Option<Moment>,
    /// When the broker, or the death of a proxy, last cut one of its connections.
    pub cut_at: Moment,
}

impl Facts {
    pub fn begin(&mut self, unit: Unit, epoch: i16, now: Moment) {
        (self.current, self.seen, self.pardoned) = (Some((unit, epoch, now)), None, false);
        self.straddles_a_reload = false;
    }

    pub fn note_request(&mut self, message: Message, now: Moment) {
        self.any = (self.any.0 + 1, now);
        if let Message::Transactional(_) = message {
            self.writes = (self.writes.0 + 1, now);
        }
    }
}

impl World {
    pub fn note_answer(
        &self,
        process: &Process,
        proxy: &Proxy,
        (message, read_at): (Message, Moment),
        outcome: Outcome,
    ) {
        let (mut facts, now) = (process.facts.borrow_mut(), self.now());
        facts.any = (facts.any.0 - 1, now);
        if outcome == Outcome::Unanswered {
            self.trouble("a cut", now);
            facts.cut_at = now;
        }
        let Message::Transactional(request) = message else {
            return;
        };
        facts.writes = (facts.writes.0 - 1, now);
        match (request, outcome) {
            (Request::Write(..), Outcome::Accepted(_)) => {
                facts.worked_at = read_at;
                facts.seen.take_if(|(at, _)| *at < proxy.started_at);
                facts.seen.get_or_insert((now, self.rule.get()));
            }
            (Request::Init(..), Outcome::Accepted(_)) => facts.started_at = Some(now),
            (_, Outcome::Failed) => self.trouble("a failed request", now),
            _ => self.hinder(now),
        }
    }

    pub fn note_reload(&self) {
        self.count("a reload");
        self.hinder(self.now());
        for process in self.processes.borrow().iter() {
            let mut facts = process.facts.borrow_mut();
            facts.straddles_a_reload |= facts.seen.is_none();
        }
    }

    pub fn note_halt(&self, process: &Process) {
        let (mut facts, now) = (process.facts.borrow_mut(), self.now());
        let calm_from = (self.troubled_until.get()).max(process.frozen_until.get());
        let calm = now.since(calm_from.max(facts.started_at.unwrap_or(now)));
        facts.halt = Some((now, calm));
    }

    pub fn note_close(&self, process: &Process) {
        let (mut facts, now) = (process.facts.borrow_mut(), self.now());
        facts.closing -= 1;
        let is_plain = self.troubled_until.get() + AFTERMATH < facts.worked_at
            && now.since(facts.worked_at) < ms(18_000);
        facts.plainly_gone_at = (facts.closing == 0 && is_plain).then_some(now);
    }

    /// The proxy is about to send an abort.
    pub fn hear_charge(&self, suspect: &Suspect, proxy: &Proxy) -> Charge {
        let (trigger, processes) = (suspect.terms.trigger, self.processes.borrow());
        self.count(trigger.key());
        let accused = processes.iter().find_map(|process| {
            let (unit, epoch, _) = process.facts.borrow().current?;
            (epoch == suspect.producer.epoch.0).then_some((process, unit))
        });
        if !accused.is_some_and(|(process, _)| self.has_met(process, trigger, proxy)) {
            self.trace(format_args!("{:?}", accused.map(|(it, _)| &it.facts)));
            let account = format!("an abort by {}, which is not met", trigger.key());
            self.blow(Promise::NoAbortWithoutEvidence, account);
        }
        accused.map(|(_, unit)| unit)
    }

    fn has_met(&self, process: &Process, trigger: Trigger, proxy: &Proxy) -> bool {
        let (facts, now, rule) = (process.facts.borrow(), self.now(), self.rule.get());
        let seen = facts.seen.filter(|_| !facts.straddles_a_reload);
        let then = seen.map_or(rule, |(_, rule)| rule);
        let Some(after) = then.and(rule, trigger) else {
            return false;
        };
        let has_lasted = |since: Moment| now.since(since.max(proxy.started_at)) >= after;
        let is_idle = |(waiting, last): (u32, Moment)| waiting == 0 && has_lasted(last);
        let halted = facts.halt.map(|(at, _)| at);
        let was_down = process.dead.get() || !has_lasted(process.frozen_until.get());
        let is_met = match trigger {
            Trigger::Disconnected => process.dead.get() && halted.is_some_and(has_lasted),
            // A heartbeat nearly as slow as the threshold can be late by chance.
            Trigger::Silent => {
                let is_missed = |beat: Duration| was_down || beat < after && beat + JITTER > after;
                // A look-alike cannot be told from it if they die together, or if it had yet to
                // come back to a restarted proxy when this one started.
                let came_first = proxy.started_at > Moment::START
                    && facts.started_at.is_some_and(|at| {
                        at > proxy.started_at && at < proxy.started_at + AFTERMATH
                    });
                let is_lent = (process.dead.get() || came_first) && self.has_look_alike(process);
                (process.heartbeat.is_some_and(is_missed) || is_lent) && is_idle(facts.any)
            }
            Trigger::NoWrites => is_idle(facts.writes),
            Trigger::Open => facts.current.is_some_and(|(.., began)| has_lasted(began)),
        };
        is_met && !process.direct && process.timeout_ms != i32::MAX
    }

    /// An abort reaches the broker. Besides the transaction that it is meant for, it may hit one
    /// that began after the proxy's last look, but not of a successor that the proxy let in.
    pub fn execute(
        &self,
        request: Request,
        charge: Charge,
        asked_at: Moment,
        proxy: &Proxy,
    ) -> Outcome {
        let open = || (self.broker.borrow().open.as_ref()).map(|it| (it.unit, it.opened_at));
        let (before, outcome) = (open(), self.deliver(request));
        match before.filter(|_| open().is_none()) {
            None => self.count("an abort that found nothing"),
            Some((unit, _)) if Some(unit) == charge => self.count("an abort that landed"),
            Some((unit @ (number, _), opened_at)) => {
                self.count("an abort that hit a later transaction");
                let is_own = charge.is_some_and(|(accused, _)| accused == number);
                let unseen = self.processes.borrow()[number].direct || proxy.killed.get();
                if opened_at < asked_at || !is_own && !unseen {
                    let account = format!("{unit:?} was aborted in place of {charge:?}");
                    self.blow(Promise::NoAbortWithoutEvidence, account);
                }
            }
        }
        outcome
    }

    pub fn pardon(&self, charge: Charge) {
        // The proxy waits this long for what became of it, and starts on no other.
        self.hinder(self.now() + ms(10_000));
        if let Some((number, _)) = charge {
            self.processes.borrow()[number].facts.borrow_mut().pardoned = true;
        }
    }

    pub async fn watch(self: Rc<Self>) {
        loop {
            self.time.sleep(ms(50)).await;
            let mut broker = self.broker.borrow_mut();
            broker.sweep(self.now());
            if let Some(account) = broker.torn.take() {
                self.blow(Promise::NoTornTransaction, account);
            }
            let Some((number, _)) = broker.open.as_ref().map(|it| it.unit) else {
                continue;
            };
            let process = &self.processes.borrow()[number];
            for trigger in Trigger::ALL {
                if (self.due(process, trigger)).is_some_and(|due| self.now() > due + MARGIN) {
                    self.trace(format_args!("{:?}", process.facts));
                    let account = format!("no abort by {}, which is due", trigger.key());
                    self.blow(Promise::EveryStragglerInTime, account);
                }
            }
        }
    }

    /// When a trigger must fire. `None` where docs/aborting.md names a doubt.
    fn due(&self, process: &Process, trigger: Trigger) -> Option<Moment> {
        let (facts, born) = (process.facts.borrow(), self.proxy.borrow().started_at);
        let is_excused = facts.pardoned || facts.straddles_a_reload;
        let (seen_at, then) = facts.seen.filter(|(at, _)| *at > born && !is_excused)?;
        let after = then.and(self.rule.get(), trigger)?;
        let is_plain =
            !self.has_look_alike(process) && facts.started_at.is_some_and(|at| at > born);
        let since = match trigger {
            _ if process.timeout_ms == i32::MAX => None,
            Trigger::Disconnected => facts.plainly_gone_at.filter(|_| is_plain),
            Trigger::Silent => {
                let ((at, calm), beat) = (facts.halt?, process.heartbeat?);
                let was_shown = beat * 2 <= after && calm > (after + beat) * 2 + ms(500);
                let lasts = self.now() < process.frozen_until.get() && !process.dead.get();
                // One that has bootstrapped again may seem to be two clients.
                let is_told =
                    facts.cut_at == Moment::START || process.names_itself() && facts.cut_at < at;
                let is_due = was_shown && lasts && is_told && is_plain;
                is_due.then_some(facts.any.1)
            }
            Trigger::NoWrites => {
                let is_mended = self.troubled_until.get() + AFTERMATH < facts.worked_at;
                is_mended.then_some(facts.writes.1)
            }
            Trigger::Open => Some(seen_at),
        };
        // One that started before the proxy may end its transactions elsewhere, so it is looked at twice.
        let is_unseen = trigger == Trigger::Open && facts.started_at.is_none_or(|at| at <= born);
        let wait = if is_unseen { after * 2 + MARGIN } else { after };
        Some(since?.max(seen_at).max(self.hindered_until.get()) + wait)
    }

    fn has_look_alike(&self, process: &Process) -> bool {
        let is_alike = |it: &&Rc<Process>| it.identity == process.identity;
        self.processes.borrow().iter().filter(is_alike).count() > 1
    }

    fn blow(&self, promise: Promise, account: String) {
        if self.violation.borrow().is_none() {
            self.trace(format_args!("BROKEN: {promise:?}: {account}"));
            self.violation.replace(Some((promise, account)));
        }
    }
}
