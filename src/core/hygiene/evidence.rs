//! For each trigger: since when a transaction has met it, and any reason to doubt that.
//!
//! A producer is never blamed for the proxy's trouble or a broker's, so each clock starts again
//! after either.

use std::time::Duration;

use super::holder::{Holder, Transaction};
use super::record::Record;
use super::{Close, Ledger, Moment};
use crate::base::TransactionalId;
use crate::policy::Trigger;

/// Why a transaction that seems abandoned is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The proxy did not see it start, so may not know all of its connections.
    StartNotSeen,
    /// It had a connection through a replica that went silent, and may still have.
    ReplicaLost,
    NotClosedByClient,
    RequestWaited,
    MayBeIdleReaping,
    /// A client with the same identity has spoken since, and is still connected.
    LookAlike,
    NoHeartbeat,
    /// The only heartbeat may be that of another client with the same identity.
    SharedHeartbeat,
    /// A connection was cut, or a write failed, and nothing has been written since.
    BrokerTrouble,
    /// Its time would be up, had trouble not started its clock again.
    ClockRestarted,
    /// Its rule says that another process may yet commit it.
    CommitsLate,
    /// It has no proof that it commits for itself, and looks or behaves like an engine that does not.
    MayCommitLate,
    /// It has no such proof, and its rule names no ids.
    NoProof,
    /// Its application has just survived an abort, and may be trying the same work again.
    Retrying,
    NoRule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Evidence {
    pub since: Moment,
    pub doubt: Option<Doubt>,
}

impl Ledger {
    /// `None` while the trigger is not met, or a request that bears on it is with the broker.
    pub(super) fn evidence(
        &self,
        id: &TransactionalId,
        record: &Record,
        (trigger, threshold): (Trigger, Duration),
        now: Moment,
    ) -> Option<Evidence> {
        let found = gather(
            record,
            (trigger, threshold),
            self.last_trouble(record, now),
            now,
        )?;
        let (holder, open) = (record.holder.as_deref()?, record.transaction()?);
        let reach = open.ruling.rule.reach.min(holder.ruling.rule.reach);
        let is_retrying = matches!(trigger, Trigger::NoWrites | Trigger::Open)
            && holder.is_connected()
            && (self.families).may_be_retry(holder.identity(), id, open.opened_at);
        let doubt = (self.committer(id, holder).doubt(reach))
            .or(is_retrying.then_some(Doubt::Retrying))
            .or(found.doubt);
        Some(Evidence { doubt, ..found })
    }
}

/// `stall` is when the proxy last had trouble of its own.
fn gather(
    record: &Record,
    (trigger, threshold): (Trigger, Duration),
    stall: Moment,
    now: Moment,
) -> Option<Evidence> {
    let (holder, transaction) = (record.holder.as_deref()?, record.transaction()?);
    let may_end = !record.starting.is_empty() || record.ending > 0;
    let in_flight = match trigger {
        Trigger::Open => may_end,
        Trigger::Disconnected => record.has_requests_in_flight(),
        Trigger::Silent | Trigger::NoWrites => {
            may_end || !record.working.is_empty() && !is_in_mid_request(record, holder)
        }
    };
    if in_flight {
        return None;
    }
    let (since, doubt) = match trigger {
        Trigger::Disconnected if holder.is_connected() => return None,
        Trigger::Disconnected => match gone_at(holder) {
            Ok(at) => (at.max(transaction.dropped_at), None),
            Err(doubt) => (holder.presence.last_close.get(), Some(doubt)),
        },
        Trigger::Silent => (
            last_life(record, holder, now),
            heartbeat(holder, threshold).err(),
        ),
        Trigger::NoWrites => {
            let unmended = last_fault(holder) > holder.vitals.last_work.get();
            let since = last_write(record, holder, now).max(last_hindrance(record, holder, now));
            (since, unmended.then_some(Doubt::BrokerTrouble))
        }
        Trigger::Open => (last_hindrance(record, holder, now), None),
    };
    let since = since.max(floor(trigger, transaction)).max(stall);
    let doubt = blind_spot(holder, trigger).or(doubt);
    Some(Evidence { since, doubt })
}

fn blind_spot(holder: &Holder, trigger: Trigger) -> Option<Doubt> {
    let presence = &holder.presence;
    // Its coordinator may be reached through a replica that was never heard.
    let is_partial = presence.in_group && !holder.was_seen_at_coordinator();
    // Its other connections could not find its identity, so their signs of life are missing.
    if !presence.shared || is_partial {
        return Some(Doubt::StartNotSeen);
    }
    let is_out_of_sight = match trigger {
        Trigger::Disconnected | Trigger::Open => holder.may_end_unseen(),
        Trigger::Silent | Trigger::NoWrites => holder.may_write_unseen(),
    };
    is_out_of_sight.then_some(Doubt::ReplicaLost)
}

/// Whether its clock started again at `since` after its time would have been up. Trouble that never
/// ends would otherwise keep it from being aborted, and from being reported.
pub(super) fn is_put_off(
    holder: &Holder,
    (trigger, threshold): (Trigger, Duration),
    since: Moment,
) -> bool {
    holder
        .transaction
        .as_ref()
        .is_some_and(|transaction| match trigger {
            _ if since == transaction.samples.since(trigger) => false,
            Trigger::Open => since >= transaction.opened_at + threshold,
            Trigger::NoWrites => {
                since >= transaction.touched_at.max(holder.vitals.last_work.get()) + threshold
            }
            Trigger::Disconnected | Trigger::Silent => false,
        })
}

fn floor(trigger: Trigger, transaction: &Transaction) -> Moment {
    let floor = (transaction.restarted_at).max(transaction.samples.since(trigger));
    match trigger {
        Trigger::Open => floor,
        _ => floor.max(transaction.touched_at),
    }
}

/// When the producer was last connected, unless it may well be alive.
pub(super) fn absent_since(holder: &Holder) -> Option<Moment> {
    let presence = &holder.presence;
    match gone_at(holder) {
        _ if holder.is_connected() => None,
        Ok(at) => Some(at),
        Err(Doubt::MayBeIdleReaping | Doubt::LookAlike) => None,
        Err(_) => (!presence.is_connected()).then(|| presence.latest(|it| it.last_close.get())),
    }
}

pub(super) fn gone_at(holder: &Holder) -> Result<Moment, Doubt> {
    disconnected_at(holder).and_then(|at| past_logins(holder, at))
}

fn disconnected_at(holder: &Holder) -> Result<Moment, Doubt> {
    let has_no_links = holder.current_links().next().is_none();
    if !holder.was_seen_at_coordinator() || holder.links_lost || has_no_links {
        return Err(Doubt::StartNotSeen);
    }
    let (mut closed_at, mut last_traffic) = (Moment::START, Moment::START);
    let (presence, idle_limit) = (&holder.presence, holder.library().idle_limit());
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

pub(super) fn last_life(record: &Record, holder: &Holder, now: Moment) -> Moment {
    let own = holder.links.iter().map(|link| link.last_sign_of_life(now));
    let lookups =
        (holder.presence).latest(|it| it.lookups.last_busy(now).max(it.last_lookup.get()));
    own.fold(lookups.max(last_write(record, holder, now)), Moment::max)
}

fn last_write(record: &Record, holder: &Holder, now: Moment) -> Moment {
    if is_in_mid_request(record, holder) {
        let links = holder.links.iter().chain(&record.working);
        let traffic = links.map(|link| link.last_traffic());
        return traffic.fold(holder.vitals.writes.last_busy(Moment::START), Moment::max);
    }
    holder.vitals.writes.last_busy(now)
}

/// Whether it is the client that a write waits for, having sent only part of it.
fn is_in_mid_request(record: &Record, holder: &Holder) -> bool {
    let mut links = holder.current_links().chain(&record.working);
    holder.vitals.writes.is_waiting() && !links.any(|link| link.was_left_waiting())
}

/// The last connection that was cut, or write that failed.
fn last_fault(holder: &Holder) -> Moment {
    let cut = holder.presence.latest(|it| it.last_cut.get());
    cut.max(holder.vitals.last_failure.get())
}

/// When the cluster last kept the producer from getting on.
fn last_hindrance(record: &Record, holder: &Holder, now: Moment) -> Moment {
    let client_owes = is_in_mid_request(record, holder);
    let writes =
        (holder.vitals.writes).last_hindered(if client_owes { Moment::START } else { now });
    let lookups =
        (holder.presence).latest(|it| it.lookups.last_hindered(now).max(it.last_leaderless.get()));
    writes.max(lookups).max(last_fault(holder))
}

/// Trouble makes any client ask for Metadata again and again, or stay away for a while. So a
/// heartbeat must have been shown since the last.
fn heartbeat(holder: &Holder, threshold: Duration) -> Result<(), Doubt> {
    let Holder {
        presence, vitals, ..
    } = holder;
    let calm = last_fault(holder).max(presence.last_bad_news.get());
    let (last_work, timer) = (vitals.last_work.get(), holder.library().has_timer());
    // A beat would pass for unprompted until the write that called for it is heard of.
    if presence.in_group && !timer {
        return Err(Doubt::NoHeartbeat);
    }
    if vitals
        .own_pulse
        .lock()
        .is_steady(threshold, (calm, last_work), timer)
    {
        return Ok(());
    }
    let closes = holder
        .links
        .iter()
        .filter_map(|link| Some(link.closed()?.1));
    let gone_at = closes.max().filter(|_| !holder.is_connected());
    let kept = calm.max(presence.beats_lost_at(gone_at));
    let is_alone = holder.init_seen && !presence.has_other_arrivals();
    if !vitals
        .any_pulse
        .lock()
        .is_steady(threshold, (kept, last_work), timer)
    {
        Err(Doubt::NoHeartbeat)
    } else if presence.has_workers_besides(&holder.links) || !is_alone && !holder.names_itself {
        Err(Doubt::SharedHeartbeat)
    } else {
        Ok(())
    }
}
