//! The sweep's part in a group: when to ask the other replicas about an open transaction, and when
//! to answer that this replica watches it.
//!
//! `ids/holder/peers/duties.rs` says which replica asks.

use std::time::Duration;

use super::Triggers;
use super::skipped::REPORT_AFTER;
use crate::abort::{SkipReason, TriggerTerms};
use crate::base::{Moment, TransactionalId};
use crate::findings::near_timeout;
use crate::ids::{Holder, IdEntry, PeerView, Transaction};
use crate::liveness::ObservedProducer;
use crate::peers::{Peers, Purpose, QuestionKind, ReplicaId};
use crate::policy::{Mode, Trigger};

/// A doubt that may pass by itself is asked about again at least this often.
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const SHORTEST_RETRY: Duration = Duration::from_secs(1);
const REPORT: TriggerTerms = TriggerTerms {
    trigger: Trigger::Disconnected,
    after: REPORT_AFTER,
    mode: Mode::Observe,
};

/// How long each trigger's clock may run before something needs to be done. Besides the aborts, a
/// producer that is gone is reported, and so is a transaction that is near its timeout.
fn suspicions(holder: &Holder) -> impl Iterator<Item = TriggerTerms> + use<> {
    let thresholds = holder.rule().thresholds();
    let near_timeout = near_timeout::threshold(holder);
    Trigger::ALL.into_iter().filter_map(move |trigger| {
        let after = match trigger {
            Trigger::Disconnected => thresholds[trigger].or(Some(REPORT_AFTER)),
            Trigger::Open => thresholds[trigger].into_iter().chain(near_timeout).min(),
            Trigger::Silent | Trigger::NoWrites => thresholds[trigger],
        };
        Some(TriggerTerms {
            trigger,
            after: after?,
            mode: Mode::Observe,
        })
    })
}

/// The earliest that a trigger's clock can have started, by what this replica has seen itself.
fn earliest_clock(
    holder: &Holder,
    local: &ObservedProducer,
    trigger: Trigger,
    now: Moment,
) -> Moment {
    match trigger {
        Trigger::Open => holder.ended_here_at(),
        _ => local.earliest_clock(trigger, now),
    }
}

/// The triggers for which this replica has seen so much life that it can watch the holder.
pub(crate) fn watchable(holder: &Holder, local: &ObservedProducer, now: Moment) -> Vec<Trigger> {
    if local.unexplained_loss().is_some() || local.is_unreachable() {
        return Vec::new();
    }
    let is_far_off = |terms: &TriggerTerms| {
        now.since(earliest_clock(holder, local, terms.trigger, now)) < terms.after / 2
            && (terms.trigger != Trigger::Disconnected || local.has_any_connection())
    };
    suspicions(holder)
        .filter(is_far_off)
        .map(|terms| terms.trigger)
        .collect()
}

/// When the sweep must look at an id again, for its next question.
pub(super) struct NextQuestion {
    pub at: Option<Moment>,
    /// A question is due, and waits for room among those of its kind.
    pub waits_as: Option<QuestionKind>,
}

/// Asks about the triggers whose time has come.
pub(super) fn ask_if_due(
    peers: &Peers,
    own: ReplicaId,
    id: &TransactionalId,
    entry: &mut IdEntry,
    local: &ObservedProducer,
    now: Moment,
) -> Option<NextQuestion> {
    let (holder, duties) = (entry.holder()?, &entry.peers()?.duties);
    let open =
        (holder.transaction()).filter(|open| !open.is_over() && !open.abort().is_left_alone());
    let (mut triggers, mut next) = (Vec::new(), Vec::new());
    for terms in suspicions(holder) {
        let (trigger, mut patience) = (terms.trigger, terms.after - terms.lead());
        let mut since = earliest_clock(holder, local, trigger, now)
            .max(open.map_or(Moment::START, |open| open.earliest_clock(trigger)));
        match local.unexplained_loss() {
            _ if trigger != Trigger::Disconnected => next.push(now + patience),
            // Most producers with a heartbeat that are alive will have shown that by then.
            Some(lost) if local.had_heartbeat(lost) => {
                since = lost.ended_at.max(local.last_close())
            }
            Some(lost) => {
                (since, patience) = (lost.ended_at.max(local.last_close()), Duration::ZERO)
            }
            // The probes have already taken most of a threshold.
            None if local.is_unreachable() => {
                (since, patience) = (local.last_close(), Duration::ZERO)
            }
            // The sweep looks again when a connection closes.
            None if local.has_any_connection() => continue,
            None => next.push(now + patience),
        }
        match duties.ask_at(
            own,
            trigger,
            (since, patience),
            open.map(Transaction::touched_at),
        ) {
            Some(at) if at <= now => triggers.push(trigger),
            later => next.extend(later),
        }
    }
    let mut waits_as = None;
    if !triggers.is_empty() {
        let kind = kind_of(&triggers, holder, local);
        let vouched_for = open.filter(|open| open.is_certain());
        let open = vouched_for.map(|open| (holder.producer(), open.opened_at()));
        match peers.ask(id, Purpose::Suspect { triggers, open }, kind, now) {
            true => entry.peers_mut()?.duties.note_asking(now),
            false => waits_as = Some(kind),
        }
    }
    Some(NextQuestion {
        at: next.into_iter().min(),
        waits_as,
    })
}

fn kind_of(triggers: &[Trigger], holder: &Holder, local: &ObservedProducer) -> QuestionKind {
    let (loss, thresholds) = (local.unexplained_loss(), holder.rule().thresholds());
    let has_heartbeat = local.has_pushed()
        || loss.is_some_and(|lost| lost.had_heartbeat)
        || (holder.peers()).is_some_and(PeerView::had_heartbeat_elsewhere);
    let may_abort = |trigger: &Trigger| match trigger {
        Trigger::Disconnected | Trigger::Silent => has_heartbeat || local.is_unreachable(),
        Trigger::NoWrites | Trigger::Open => thresholds[*trigger].is_some(),
    };
    let has_closed = loss.is_none() && local.last_close() != Moment::START;
    if has_closed && triggers.contains(&Trigger::Disconnected) {
        QuestionKind::Crash
    } else if triggers.iter().any(may_abort) {
        QuestionKind::Straggler
    } else {
        QuestionKind::Report
    }
}

/// Sets when this replica asks again, now that it has examined the answers to its question.
pub(super) fn plan_retries(
    triggers: &Triggers,
    id: &TransactionalId,
    entry: &mut IdEntry,
    observed: &ObservedProducer,
    now: Moment,
) -> Option<()> {
    let (rule, asked_at) = (
        triggers.rule(id, entry.holder_mut()?),
        entry.answers()?.asked_at,
    );
    let (holder, open) = (entry.holder()?, entry.transaction()?);
    let back_off =
        |from: Moment| asked_at + (asked_at.since(from) / 2).clamp(SHORTEST_RETRY, LONGEST_RETRY);
    let retry = |trigger| {
        let abort = (rule.and_then(|rule| rule.terms(trigger)))
            .filter(|_| !open.abort().was_observed(trigger));
        let terms = abort.or((trigger == Trigger::Disconnected).then_some(REPORT))?;
        match triggers.clock(id, entry, observed, terms) {
            None if trigger == Trigger::Disconnected && observed.has_any_connection() => None,
            None => Some(back_off(open.touched_at())),
            Some(clock) if asked_at < clock.since + terms.after - terms.lead() => {
                // Trouble that never ends must be reported all the same.
                let own = clock.own_since + terms.after;
                let ask_at = clock.since + terms.after - terms.lead();
                Some(if asked_at < own {
                    ask_at.min(own)
                } else {
                    ask_at
                })
            }
            Some(clock) => match clock.doubt {
                None if abort.is_none() => None,
                // The sign that ends the doubt restarts no clock of this trigger.
                Some(_) if trigger == Trigger::Open => {
                    Some(back_off(clock.since).min(asked_at + terms.after))
                }
                Some(doubt) if !may_pass_unseen(&doubt) => None,
                _ => Some(back_off(clock.since + terms.after)),
            },
        }
    };
    let near_timeout = near_timeout::next_check(holder, now).filter(|_| !open.was_near_timeout());
    let retries = Trigger::ALL.map(|trigger| {
        let near_timeout = near_timeout.filter(|_| trigger == Trigger::Open);
        retry(trigger).into_iter().chain(near_timeout).min()
    });
    entry.peers_mut()?.duties.set_retries(retries);
    Some(())
}

/// Most doubts end only with a sign of the producer itself. The replica that sees that sign asks
/// again when such signs stop.
fn may_pass_unseen(doubt: &SkipReason) -> bool {
    matches!(doubt, SkipReason::LookAlike | SkipReason::BalancerLost)
}
