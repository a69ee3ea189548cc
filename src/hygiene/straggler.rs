//! Stragglers: open transactions whose producer has crashed, and the checks before one is aborted.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::record::{Holder, Record};
use super::{Close, Ledger, Moment};
use crate::domain::{Identity, Producer, TransactionalId};
use crate::policy::{Mode, PolicyHash, Rate, Rule, Ruling};
use crate::sync::lock;

/// A longer gap between sweeps means that the proxy itself was not running.
const STALL: Duration = Duration::from_secs(1);
/// A client may have given up on a request that waited this long, and closed for that reason.
const LONG_WAIT: Duration = Duration::from_secs(1);
/// The timeout by which a coordinator shows that a transaction is two-phase.
const TWO_PHASE_TIMEOUT_MS: i32 = i32::MAX;

/// How far the proxy has got with one transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Case {
    #[default]
    Open,
    /// It was reported as spared, and may still become a suspect.
    Spared,
    Suspect,
    /// It was dealt with, and is never looked at again.
    Closed,
}

/// When a transaction is aborted, and whether for real.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// `abort_disconnected_after`.
    pub after: Duration,
    pub mode: Mode,
}

impl Terms {
    pub(super) fn of(ruling: &Ruling) -> Option<Self> {
        Some(Self {
            after: ruling.abort_disconnected_after()?,
            mode: ruling.rule.mode,
        })
    }
}

/// Why a producer with no connections is not taken for crashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The proxy did not see it start, so may not know all of its connections.
    StartNotSeen,
    NotClosedByClient,
    RequestWaited,
    MayBeIdleReaping,
    /// A client with the same identity has spoken since, and is still connected.
    LookAlike,
}

#[derive(Clone, Debug)]
pub struct Suspect {
    pub id: TransactionalId,
    pub producer: Producer,
    pub client: Identity,
    pub rule: Arc<Rule>,
    pub policy: PolicyHash,
    pub terms: Terms,
    /// When its evidence clock started.
    pub since: Moment,
}

#[derive(Debug)]
pub enum Finding {
    /// Must end in [`Ledger::resolve`].
    Suspect(Suspect),
    Spared(Suspect, Doubt),
}

/// A coordinator's account of an id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// As Kafka names it: `Ongoing`, `PrepareAbort`, `CompleteCommit`...
    pub state: String,
    pub producer: Option<Producer>,
    /// By the broker's clock. Older clients keep one epoch, so only this tells two transactions apart.
    pub start_time_ms: i64,
    pub timeout_ms: i32,
}

/// Why an abort does not go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The producer showed life, a request is in flight, or the evidence clock restarted.
    EvidenceGone,
    /// The coordinator no longer has this producer's transaction open.
    NotOngoing,
    /// The two descriptions are of different transactions.
    AnotherTransaction,
    TwoPhase,
    TooManyAborts(Rate),
}

/// What the ledger should make of a suspect's transaction from now on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    /// Nothing was changed. It may be suspected again, and then waits the whole time again.
    Dropped,
    /// It is no longer open.
    Ended,
    /// It may still be open, and is left to the broker's timeout.
    Left,
}

impl Description {
    pub fn is_ongoing(&self, producer: Producer) -> bool {
        self.state == "Ongoing" && self.producer == Some(producer)
    }
}

impl Suspect {
    pub fn due(&self) -> Moment {
        self.since + self.terms.after
    }

    pub fn check(&self, description: &Description) -> Result<(), Obstacle> {
        if !description.is_ongoing(self.producer) {
            return Err(Obstacle::NotOngoing);
        }
        if description.timeout_ms == TWO_PHASE_TIMEOUT_MS {
            return Err(Obstacle::TwoPhase);
        }
        Ok(())
    }
}

impl Ledger {
    /// How to count a close by the client. `waited` is the longest that a request had lately waited
    /// on that connection, and `unanswered` whether one still does.
    pub fn client_close(&self, waited: Duration, unanswered: bool, now: Moment) -> Close {
        // What is read just after a stall may have been sent long before.
        let stall = self.last_stall.get();
        let stalled = self.is_stalled(now) || stall != Moment::START && now.since(stall) < STALL;
        if waited > LONG_WAIT || unanswered && stalled {
            Close::AfterWait
        } else {
            Close::ByClient
        }
    }

    /// The proxy could not take a connection, which may have been any producer coming back.
    pub fn turned_away(&self, now: Moment) {
        self.last_stall.advance(now);
    }

    /// Looks at every open transaction that a rule may abort. Call it several times a second.
    pub fn sweep(&self, now: Moment) -> Vec<Finding> {
        if self.is_stalled(now) {
            self.last_stall.advance(now);
        }
        self.last_sweep.advance(now);
        let mut findings = Vec::new();
        let mut watched = mem::take(&mut *lock(&self.watched));
        watched.retain(|id| {
            let still_watched = self.update(id, |record| {
                findings.extend(self.examine(id, record));
                record.watched = record.wants_watching();
                record.watched
            });
            still_watched == Some(true)
        });
        lock(&self.watched).append(&mut watched);
        findings
    }

    pub fn evidence_stands(&self, suspect: &Suspect, now: Moment) -> Result<(), Obstacle> {
        let stands = self.update(&suspect.id, |record| self.stands(record, suspect, now));
        stands.unwrap_or(Err(Obstacle::EvidenceGone))
    }

    /// From here until [`Ledger::end_abort`], every InitProducerId for the id is delayed.
    pub fn begin_abort(&self, suspect: &Suspect, now: Moment) -> Result<(), Obstacle> {
        let begun = self.update(&suspect.id, |record| {
            self.stands(record, suspect, now)?;
            record.aborting = true;
            Ok(())
        });
        begun.unwrap_or(Err(Obstacle::EvidenceGone))
    }

    pub fn end_abort(&self, suspect: &Suspect) {
        self.update(&suspect.id, |record| record.aborting = false);
    }

    /// The last check before an abort is sent, on the descriptions from when suspicion began and
    /// from just now.
    pub fn confirm(
        &self,
        suspect: &Suspect,
        [first, second]: [&Description; 2],
        now: Moment,
    ) -> Result<(), Obstacle> {
        suspect.check(first)?;
        suspect.check(second)?;
        if first.start_time_ms != second.start_time_ms {
            return Err(Obstacle::AnotherTransaction);
        }
        if now < suspect.due() {
            return Err(Obstacle::EvidenceGone);
        }
        self.evidence_stands(suspect, now)
    }

    /// Spends one of `max_aborts_per_minute`.
    pub fn allow_abort(&self, now: Moment) -> Result<(), Obstacle> {
        let (mut bucket, rate) = (lock(&self.aborts), self.policy.load().max_aborts);
        if bucket.ready_at(rate) > now {
            return Err(Obstacle::TooManyAborts(rate));
        }
        bucket.take(rate, now);
        Ok(())
    }

    pub fn resolve(&self, suspect: &Suspect, resolution: Resolution, now: Moment) {
        self.update(&suspect.id, |record| {
            record.suspected = false;
            let Some(holder) = record.holder_if(suspect.producer) else {
                return;
            };
            // One that opened since is the next transaction of a producer that was alive after all.
            let same = holder.transaction.as_mut();
            let Some(transaction) = same.filter(|open| open.case == Case::Suspect) else {
                return;
            };
            let untouched = transaction.touched_at <= suspect.since;
            match resolution {
                Resolution::Ended if untouched => holder.transaction = None,
                Resolution::Left => transaction.case = Case::Closed,
                Resolution::Ended | Resolution::Dropped => {
                    transaction.case = Case::Open;
                    transaction.touched_at = now;
                }
            }
        });
    }

    fn is_stalled(&self, now: Moment) -> bool {
        now.since(self.last_sweep.get()) > STALL
    }

    fn examine(&self, id: &TransactionalId, record: &mut Record) -> Option<Finding> {
        let case = record.transaction()?.case;
        if record.suspected || case == Case::Closed {
            return None;
        }
        let evidence = self.evidence(record)?;
        if case == Case::Spared && evidence.is_err() {
            return None;
        }
        let holder = record.holder.as_deref_mut()?;
        let terms = self.terms(id, holder)?;
        let suspect = Suspect {
            id: id.clone(),
            producer: holder.producer,
            client: holder.identity().clone(),
            rule: Arc::clone(&holder.ruling.rule),
            policy: holder.ruling.policy,
            terms,
            since: evidence.unwrap_or_default(),
        };
        let transaction = holder.transaction.as_mut()?;
        match evidence {
            Ok(_) => {
                transaction.case = Case::Suspect;
                record.suspected = true;
                Some(Finding::Suspect(suspect))
            }
            Err(doubt) => {
                transaction.case = Case::Spared;
                Some(Finding::Spared(suspect, doubt))
            }
        }
    }

    /// The milder of those at the transaction's opening and those of now. `None` if either has none.
    fn terms(&self, id: &TransactionalId, holder: &mut Holder) -> Option<Terms> {
        self.renew_ruling(id, holder);
        let (then, now) = (
            holder.transaction.as_ref()?.terms?,
            Terms::of(&holder.ruling)?,
        );
        Some(Terms {
            after: then.after.max(now.after),
            mode: match then.mode {
                Mode::Observe => Mode::Observe,
                Mode::Enforce => now.mode,
            },
        })
    }

    fn stands(&self, record: &mut Record, suspect: &Suspect, now: Moment) -> Result<(), Obstacle> {
        let stands = !self.is_stalled(now)
            && (record.holder_if(suspect.producer))
                .is_some_and(|holder| self.terms(&suspect.id, holder) == Some(suspect.terms))
            && self.evidence(record) == Some(Ok(suspect.since));
        stands.then_some(()).ok_or(Obstacle::EvidenceGone)
    }

    /// When the evidence clock started, or why there is none. `None` while the producer is
    /// connected, or a request that could change its transaction is with the broker.
    fn evidence(&self, record: &Record) -> Option<Result<Moment, Doubt>> {
        let (holder, transaction) = (record.holder.as_deref()?, record.transaction()?);
        if holder.is_connected() || record.has_requests_in_flight() {
            return None;
        }
        let restart = transaction.touched_at.max(self.last_stall.get());
        let gone_at = disconnected_at(holder).and_then(|at| past_logins(holder, at));
        Some(gone_at.map(|gone_at| gone_at.max(restart)))
    }
}

fn disconnected_at(holder: &Holder) -> Result<Moment, Doubt> {
    if !holder.fully_seen || !holder.presence.shared {
        return Err(Doubt::StartNotSeen);
    }
    let (mut closed_at, mut last_traffic) = (Moment::START, Moment::START);
    let (presence, idle_limit) = (&holder.presence, holder.presence.idle_limit());
    for link in holder.current_links() {
        match link.closed() {
            Some((Close::ByClient, at)) => closed_at = closed_at.max(at),
            Some((Close::AfterWait, _)) => return Err(Doubt::RequestWaited),
            Some((Close::ByBroker | Close::ByProxy, _)) | None => {
                return Err(Doubt::NotClosedByClient);
            }
        }
        last_traffic = last_traffic.max(link.last_traffic());
    }
    if closed_at.since(last_traffic) >= idle_limit {
        return Err(Doubt::MayBeIdleReaping);
    }
    if !presence.looked_up_after(closed_at) {
        return Ok(closed_at);
    }
    // A Java producer whose connections drop comes back, asks for Metadata once, and then says
    // nothing for minutes. So one sign of life counts for as long as its sender may be connected.
    let left_at = presence.last_close.get();
    if presence.is_connected() {
        Err(Doubt::LookAlike)
    } else if presence.last_doubtful_close.get() >= closed_at {
        Err(Doubt::NotClosedByClient)
    } else if left_at.since(presence.last_lookup.get()) >= idle_limit {
        Err(Doubt::MayBeIdleReaping)
    } else {
        Ok(left_at.max(closed_at))
    }
}

/// A connection that has not logged in yet, or cannot, may be the producer coming back.
fn past_logins(holder: &Holder, gone_at: Moment) -> Result<Moment, Doubt> {
    let strangers = holder.presence.before_login.as_ref();
    match strangers.filter(|strangers| strangers.looked_up_after(gone_at)) {
        Some(strangers) if strangers.is_connected() => Err(Doubt::LookAlike),
        Some(strangers) if strangers.last_cut.get() >= gone_at => Err(Doubt::NotClosedByClient),
        Some(strangers) => Ok(gone_at.max(strangers.last_close.get())),
        None => Ok(gone_at),
    }
}
