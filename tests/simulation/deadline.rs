//! When the proxy must have aborted a transaction. There is no deadline if one of the skip reasons
//! in docs/reference/aborts.md may apply.
//!
//! A look-alike lifts no deadline by being there. Only a connection that has not shown whose it is
//! can put one off, and only for a library that could have made that connection.

use std::cell::Ref;
use std::rc::Rc;
use std::time::Duration;

use fencepost_core::base::{CloseCause, Moment};
use fencepost_core::policy::Trigger;

use crate::broker::Request;
use crate::client::{Process, Role};
use crate::history::{ConnectionHistory, History};
use crate::library::Library;
use crate::referee::{AFTERMATH, MARGIN, PUBLISHED};
use crate::time::ms;
use crate::world::World;

/// The proxy may see a close this long after the lookup that the close caused.
const REORDERING: Duration = ms(250);
/// A client whose replica has vanished is back within this time.
const RETURN_AFTER_HANG: Duration = ms(11_000);
/// The kernel gives a host at least this long to answer its probes.
const SHORTEST_PROBING: Duration = ms(2_000);

pub struct Deadline<'a> {
    world: &'a World,
    process: &'a Process,
    history: Ref<'a, History>,
    trigger: Trigger,
    threshold: Duration,
    /// When the proxy first saw a write of the transaction.
    seen_at: Moment,
    /// When a proxy saw the producer start.
    init_seen_at: Option<Moment>,
}

impl<'a> Deadline<'a> {
    pub fn new(world: &'a World, process: &'a Process, trigger: Trigger) -> Option<Self> {
        let history = process.history.borrow();
        let txn = history.txn?;
        if txn.had_failed_abort || txn.straddles_a_reload || process.is_two_phase() {
            return None;
        }
        if process.library == Library::Java && world.referee().has_seen_a_late_commit() {
            return None;
        }
        // Before protocol v2, a replica may take its first write for one in a transaction from before a reload.
        if world.has_group()
            && !world.clients_use_v2
            && process.age() > world.now().since(world.referee().last_reload_at())
            && history.last_first_use() >= txn.began_at
        {
            return None;
        }
        let seen = txn.seen?;
        Some(Self {
            world,
            process,
            trigger,
            threshold: seen.rule.common_threshold(world.rule.get(), trigger)?,
            seen_at: seen.at,
            init_seen_at: history.init_seen_at,
            history,
        })
    }

    pub fn due_at(&self) -> Option<Moment> {
        let (history, referee) = (&self.history, self.world.referee());
        // To the two limits, a connection that the probes have closed is a cut like any other.
        let probed_out_at = history.probed_out_at();
        let mut since = match self.trigger {
            Trigger::Disconnected | Trigger::Silent if self.init_seen_at.is_none() => return None,
            _ if self.world.has_group() && self.init_seen_at.is_none() => return None,
            Trigger::Disconnected if history.is_surely_gone && !self.has_zombie_that_pushes() => {
                stayed_away_since(self.process, history.last_close_seen_at, false)?
            }
            Trigger::Silent => {
                let clocks = [
                    self.lost_since(),
                    self.pushes_stopped_at(),
                    self.metadata_stopped_at(),
                ];
                clocks.into_iter().flatten().min()?
            }
            Trigger::NoWrites
                if referee.has_written_since_trouble(history)
                    && probed_out_at < history.last_write_at =>
            {
                history.txn_requests.last_at
            }
            // Only `silent` judges a producer that has not written since it lost a replica.
            Trigger::Open
                if self.world.has_group() && history.connection_lost_at > history.last_write_at =>
            {
                return None;
            }
            // Until an end has shown that each raises the epoch, and after a loss, a replica cannot be
            // sure that its first write is in the transaction that it has heard of.
            Trigger::Open
                if self.world.has_group()
                    && (!self.world.clients_use_v2
                        || history.first_end_at.is_none()
                        || history.replica_lost.is_some()) =>
            {
                history.last_first_use()
            }
            Trigger::Open => probed_out_at,
            Trigger::Disconnected | Trigger::NoWrites => return None,
        };
        if self.trigger == Trigger::Open && self.world.has_group() {
            since = since.max(history.resumed_at);
        }
        // Until the producer has written well after a balancer's loss, its closes may be a part of that.
        if self.trigger == Trigger::Open
            && history.last_write_at < referee.balancer_missed_at() + AFTERMATH
        {
            since = since.max(history.last_close_seen_at);
        }
        if matches!(self.trigger, Trigger::Disconnected | Trigger::Silent) {
            since = since.max(history.start_unheard_until);
        }
        // The producer may have come back through the lost replica, and be hanging there.
        if self.trigger == Trigger::Disconnected
            && referee.last_loss_at() != Moment::START
            && history.last_close_seen_at < referee.last_loss_at() + PUBLISHED
        {
            since = since.max(referee.last_loss_at() + RETURN_AFTER_HANG - self.threshold);
        }
        // The skip reason `retrying` protects a transaction for as long as its producer is
        // connected.
        let may_be_retry = referee
            .first_survivor_at()
            .is_some_and(|at| at <= self.seen_at);
        if may_be_retry && matches!(self.trigger, Trigger::NoWrites | Trigger::Open) {
            if !self.process.is_dead() || history.unseen_closes > 0 {
                return None;
            }
            since = since.max(history.last_close_seen_at);
        }
        // The proxy asks the cluster twice, a whole threshold apart, about what it cannot see: the
        // EndTxn of a producer that started before it, and the writes to a leader that no connection
        // leads to.
        let asks_twice = match self.trigger {
            Trigger::Open => self.init_seen_at.is_none(),
            Trigger::Silent | Trigger::NoWrites => !history.has_route_to_leader(),
            Trigger::Disconnected => false,
        };
        // After each attempt that the leaders refuse, the proxy waits longer for the next.
        let may_be_refused = asks_twice || history.txn?.was_reported;
        if self.trigger == Trigger::NoWrites && may_be_refused && !self.world.may_ask_leaders {
            return None;
        }
        let wait = match asks_twice {
            true => self.threshold * 2 + MARGIN,
            false => self.threshold,
        };
        let due_at = since.max(self.seen_at).max(referee.clocks_restart_at()) + wait;
        // A connection that is being set up calls an abort off, and another trigger's may then come first.
        let arrivals = look_alike_connections(self.process).filter_map(|other| other.opened_at());
        let arrived_at = arrivals
            .filter(|at| (due_at - MARGIN..due_at + MARGIN).contains(at))
            .max();
        Some(arrived_at.map_or(due_at, |at| at + MARGIN))
    }

    fn lost_since(&self) -> Option<Moment> {
        let (history, halt) = (&self.history, self.history.last_halt?);
        let is_lost = self.world.now() < self.process.unreachable_until()
            && self.world.referee().has_written_since_trouble(history)
            && history.last_close_seen_at < history.last_write_at
            && history.unseen_closes == 0
            && !self.process.has_duplicate();
        let since = halt.at.max(history.last_traffic_at())
            + SHORTEST_PROBING.saturating_sub(self.threshold);
        stayed_away_since(self.process, is_lost.then_some(since)?, true)
    }

    fn pushes_stopped_at(&self) -> Option<Moment> {
        let (history, (pushed_at, interval)) = (&self.history, self.history.last_push?);
        let disturbed_at = self
            .init_seen_at?
            .max(history.start_unheard_until)
            .max(history.last_cut_at)
            .max(history.last_close_seen_at);
        let has_heartbeat = interval * 2 <= self.threshold
            && pushed_at > disturbed_at + self.dating_error()
            && history.last_write_at < pushed_at + interval * 2
            && history.unseen_closes == 0;
        if !self.is_frozen() || !has_heartbeat || self.process.has_duplicate() {
            return None;
        }
        // Java may have lost a push with any replica, and then makes one lookup.
        let from = pushed_at - self.dating_error();
        if self.process.library == Library::Java
            && self.world.has_group()
            && self.world.referee().last_run_over_at() + PUBLISHED > pushed_at
            && self.process.has_identity_looked_up_since(from)
        {
            return None;
        }
        let mut since = history.last_traffic_at();
        // Java may push on any connection.
        for other in
            look_alike_connections(self.process).filter(|_| self.process.library == Library::Java)
        {
            if !other.has_worked() && other.closed().is_some_and(|(_, at)| at >= pushed_at) {
                return None;
            }
            since = since.max(other.last_unnamed_at());
        }
        Some(since)
    }

    /// Metadata is the producer's own only under a client id that no neighbour has.
    fn metadata_stopped_at(&self) -> Option<Moment> {
        let (history, halt) = (&self.history, self.history.last_halt?);
        let (interval, threshold) = (self.process.metadata_interval?, self.threshold);
        let disturbed_at = history.last_close_seen_at.max(history.last_cut_at);
        let calm_for = halt.calm_for.min(halt.at.since(disturbed_at));
        let has_heartbeat = interval * 2 <= threshold
            && calm_for > (threshold + interval) * 2 + ms(500)
            && history.unseen_closes == 0
            && self.process.has_unique_client_id()
            && self.process.look_alikes().is_empty();
        (self.is_frozen() && has_heartbeat).then(|| history.last_traffic_at())
    }

    /// The proxy cannot tell such pushes from the producer's own, unless it knew their sender as a
    /// holder.
    fn has_zombie_that_pushes(&self) -> bool {
        self.process.look_alikes().iter().any(|other| {
            let pushed_at = other.history.borrow().pushes.last_read_at;
            other.role == Role::Producer && self.init_seen_at.is_some_and(|at| pushed_at >= at)
        })
    }

    /// One replica's events may seem this much later to another.
    fn dating_error(&self) -> Duration {
        ms(if self.world.has_group() { 100 } else { 0 })
    }

    fn is_frozen(&self) -> bool {
        let (process, now) = (self.process, self.world.now());
        !process.is_dead() && (process.unreachable_until()..process.frozen_until()).contains(&now)
    }
}

/// Gives when the last connection that could have been the producer's return stopped being that, or
/// else `left_at`. After a `lost_host`, a connection from before counts too.
pub fn stayed_away_since(process: &Process, left_at: Moment, lost_host: bool) -> Option<Moment> {
    let from = process.history.borrow().last_halt?.at - REORDERING;
    let returns_unnamed = matches!(process.library.request_on_return(), Some(Request::Metadata));
    // Such a connection may have replaced one that the producer had lost.
    let troubled_at = process.history.borrow().first_failure_at.unwrap_or(from);
    let reopens_from = Some(troubled_at.min(from));
    let mut since = left_at;
    for other in look_alike_connections(process).filter(|other| other.last_unnamed_at() >= from) {
        let is_new = other.opened_at().is_some_and(|at| at >= from);
        let may_be_return = other.asked_for_the_id()
            || process.has_unique_client_id()
            || returns_unnamed && (is_new || lost_host || other.opened_at() >= reopens_from);
        since = since.max(match (other.named_at(), other.closed()) {
            (Some(at), _) if may_be_return => at,
            (None, Some((CloseCause::ByClient, at))) if may_be_return => at,
            (None, Some((cause, _))) if is_new && cause != CloseCause::ByClient => return None,
            (None, _) if may_be_return => return None,
            _ => since,
        });
    }
    Some(since)
}

fn look_alike_connections(process: &Process) -> impl Iterator<Item = Rc<ConnectionHistory>> {
    let others = process.look_alikes().into_iter();
    others.flat_map(|other| other.history.borrow().connections.clone())
}
