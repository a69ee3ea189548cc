//! Finds what the other replicas have yet to hear.
//!
//! The data path marks only starts and closes. For all else, each round compares a digest of what was
//! seen here with that of the last.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem;
use std::time::Duration;

use super::Incarnation;
use super::news::{Age, HolderNews, News};
use crate::base::TransactionalId;
use crate::hygiene::holder::Holder;
use crate::hygiene::record::Record;
use crate::hygiene::{Ledger, Link, Loss, Moment, contest};

/// How much is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// Starts, closes, tokens and ballots. It walks no table.
    Urgent,
    Changes,
    /// For a replica that joins, or has missed something.
    Everything,
}

impl Ledger {
    pub fn tell(&self, extent: Extent, now: Moment) -> Vec<News> {
        let Some(sharing) = &self.sharing else {
            return Vec::new();
        };
        // Taken first and told last, so that a ballot follows the news of its id.
        let mut ballots = mem::take(&mut *sharing.outbox.lock());
        let mut urgent = mem::take(&mut *sharing.urgent.lock());
        let (mut news, all) = (Vec::new(), extent == Extent::Everything);
        urgent.sort_unstable();
        urgent.dedup();
        for id in &urgent {
            self.update(id, |record| {
                tell_of(id, record, true, now, &mut news);
                let presence = record.holder.as_ref().map(|it| &it.presence);
                let presences = presence.into_iter().flat_map(|it| it.and_before_login());
                news.extend(presences.filter_map(|it| it.tell(true, now)));
            });
        }
        if extent > Extent::Urgent {
            let is_eldest = sharing.standing.lock().is_eldest;
            for mut entry in self.records.iter_mut() {
                let (id, record) = entry.pair_mut();
                // The eldest also speaks for those that have left.
                let is_wanted = all && (record.told != 0 || is_eldest);
                tell_of(id, record, is_wanted, now, &mut news);
            }
            news.extend(self.presences.iter().filter_map(|it| it.tell(all, now)));
        }
        news.extend(self.budgets.lock().tell(all, now));
        if all {
            ballots.extend(sharing.open_intents());
        }
        news.append(&mut ballots);
        news
    }
}

fn tell_of(
    id: &TransactionalId,
    record: &mut Record,
    is_wanted: bool,
    now: Moment,
    news: &mut Vec<News>,
) {
    let Some(holder) = record.holder.as_deref() else {
        return;
    };
    let digest = digest(holder, now);
    if mem::replace(&mut record.told, digest) != digest || is_wanted {
        let open = holder.transaction.as_ref().filter(|_| is_wanted);
        news.push(News::Holder(Box::new(HolderNews {
            opened_under: open.map(|open| open.ruling.abort_terms()),
            ..holder_news(id, holder, now)
        })));
    }
    news.extend(contest::tell(id, record, is_wanted, now).map(News::Contest));
}

/// Zero for a holder of which nothing has been seen here.
fn digest(holder: &Holder, now: Moment) -> u64 {
    let vitals = &holder.vitals;
    let stamps = [
        vitals.last_work.own(),
        vitals.last_failure.own(),
        vitals.writes.own_busy(now),
        vitals.beat.get(),
        holder.restarted_here,
    ];
    let mut links = holder.links.iter().filter(|it| it.is_own()).peekable();
    if links.peek().is_none() && stamps == [Moment::START; 5] {
        return 0;
    }
    let mut hasher = DefaultHasher::new();
    (stamps, holder.last_end).hash(&mut hasher);
    links.for_each(|link| (link.last_sign_of_life(now), link.closed()).hash(&mut hasher));
    hasher.finish()
}

fn holder_news(id: &TransactionalId, holder: &Holder, now: Moment) -> HolderNews {
    let (age, last) = (|at| Age::of(at, now), |at| Age::of_last(at, now));
    let millis = |span: Option<Duration>| span.map(|it| it.as_millis() as u64);
    let links = |keep: fn(&Link) -> bool| {
        let kept = holder.current_links().filter(|link| keep(link));
        kept.map(|link| link.news(now)).collect()
    };
    let (vitals, open) = (&holder.vitals, holder.transaction.as_ref());
    let lost = (holder.lost_sight.iter()).filter(|_| holder.may_write_unseen());
    HolderNews {
        id: id.clone(),
        client: holder.identity().clone(),
        producer: holder.producer,
        since: age(holder.since),
        first_seen: age(holder.first_seen),
        started_as: holder.started_as,
        library: holder.library,
        proven: holder.proven,
        after_end: holder.after_end.filter(|_| !holder.proven),
        init_seen: holder.init_seen,
        end_seen: holder.end_seen,
        links_lost: holder.links_lost,
        lost_sight: lost.map(|(replica, at)| (*replica, age(*at))).collect(),
        orphans: links(|it| it.is_at(Incarnation::NOBODY)),
        timeout_ms: millis(holder.timeout),
        clamped_from_ms: millis(holder.clamped_from),
        taken_over: match holder.loss.as_deref() {
            Some(Loss::Takeover { by, at }) => Some((by.clone(), age(*at))),
            _ => None,
        },
        ends: holder.ends,
        opened: open.filter(|it| !it.is_over).map(|it| age(it.opened_at)),
        opened_under: None,
        left_alone: open.is_some_and(|it| it.case.is_closed()),
        links: links(Link::is_own),
        bound: last(holder.bound.own()),
        worked: last(vitals.last_work.own()),
        failed: last(vitals.last_failure.own()),
        busy: last(vitals.writes.own_busy(now)),
        hindered: last(vitals.writes.own_hindered(now)),
        restarted: last(holder.restarted_here),
        ended: holder.last_end.map(|(at, commit)| (age(at), commit)),
        survived: last(holder.survived_at),
        beat: last(vitals.beat.take()),
    }
}
