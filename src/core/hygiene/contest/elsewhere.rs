//! Keeps an id's contest the same on every replica, since a challenger may come to any.

use std::mem;
use std::time::Duration;

use super::{MAX_INSTANCES, lull};
use crate::base::TransactionalId;
use crate::hygiene::Moment;
use crate::hygiene::record::Record;
use crate::hygiene::sharing::Incarnation;
use crate::hygiene::sharing::news::{Age, ContestNews};

/// A start that is still under way is told again each second.
const STARTING_HOLDS: Duration = Duration::from_millis(1_500);

pub(in crate::hygiene) fn tell(
    id: &TransactionalId,
    record: &mut Record,
    is_wanted: bool,
    now: Moment,
) -> Option<ContestNews> {
    let holder = record.holder.as_deref()?;
    let taker = record.contest.as_ref().and_then(|it| it.taker(now));
    let starting = taker.is_some() || record.starting.iter().any(|it| it.closed().is_none());
    if starting {
        record.contest.get_or_insert_default();
    }
    let contest = record.contest.as_deref_mut()?;
    (mem::replace(&mut contest.is_untold, starting) || starting || is_wanted).then_some(())?;
    let age = |at: &Moment| Age::of(*at, now);
    let challenges = contest.challenges.iter();
    let instances = contest.instances.iter();
    Some(ContestNews {
        id: id.clone(),
        holder: holder.identity().clone(),
        starting,
        takeover: (contest.last_takeover.as_ref()).map(|(at, from)| (age(at), from.clone())),
        flapping_until: Age::of_last(contest.flapping_until, now),
        challenges: (challenges.map(|(who, first, last)| (who.clone(), age(first), age(last))))
            .collect(),
        instances: (instances.map(|(who, source, seen)| (who.clone(), *source, age(seen))))
            .collect(),
    })
}

pub(in crate::hygiene) fn hear(
    record: &mut Record,
    peer: Incarnation,
    news: &ContestNews,
    now: Moment,
) {
    let Some(holder) = record.holder.as_deref() else {
        return;
    };
    let (is_same_holder, since) = (*holder.identity() == news.holder, holder.since);
    let lull = lull(&holder.ruling.rule);
    let contest = record.contest.get_or_insert_default();
    contest.starting_at.take_if(|(at, _)| *at == peer);
    if news.starting {
        contest.starting_at = Some((peer, now + STARTING_HOLDS));
    }
    if let Some((at, from)) = &news.takeover
        && (contest.last_takeover.as_ref()).is_none_or(|(own, _)| *own < at.at(now))
    {
        contest.last_takeover = Some((at.at(now), from.clone()));
    }
    let flapping_until = Age::last(news.flapping_until, now);
    contest.flapping_until = contest.flapping_until.max(flapping_until);
    for (principal, source, first_seen) in &news.instances {
        let mut known = contest.instances.iter();
        if !known.any(|it| (&it.0, it.1) == (principal, *source)) {
            contest.remember(principal, *source, first_seen.at(now));
        }
    }
    let clocks = &mut contest.challenges;
    clocks.retain(|(.., last)| now.since(*last) < lull);
    for (whose, first, last) in news.challenges.iter().filter(|_| is_same_holder) {
        let (first, last) = (first.at(now).max(since), last.at(now));
        let has_room = clocks.len() < MAX_INSTANCES;
        match clocks.iter_mut().find(|it| it.0 == *whose) {
            _ if now.since(last) >= lull => {}
            Some(own) => (own.1, own.2) = (own.1.min(first), own.2.max(last)),
            None => clocks.extend(has_room.then(|| (whose.clone(), first, last))),
        }
    }
}
