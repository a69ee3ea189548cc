//! The part of an identity's connections that other replicas have.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::iter::once;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::Duration;

use smallvec::SmallVec;

use super::{BETWEEN_CONNECTIONS, Presence};
use crate::hygiene::Moment;
use crate::hygiene::sharing::Incarnation;
use crate::hygiene::sharing::news::{Age, News, PresenceNews};

/// For two replicas' news of the same moment.
const SKEW: Duration = BETWEEN_CONNECTIONS;

/// Shares of replicas that have gone. They come first, the newest first.
const MAX_LOST: usize = 8;

/// One replica's connections.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Share {
    pub open: u32,
    pub working: u32,
    /// When the first came after a time with none.
    came: Moment,
    /// The last to the bootstrap address.
    arrived: Moment,
    /// That one came when there was no other.
    arrived_alone: bool,
    closed: Moment,
}

impl Presence {
    /// This replica's comes first.
    pub(super) fn shares(&self) -> SmallVec<[Share; 4]> {
        let own = Share {
            open: self.open.load(Acquire),
            working: self.working.load(Acquire),
            came: self.came.get(),
            arrived: self.arrived.get(),
            arrived_alone: self.arrivals.load(Acquire) == 1,
            closed: self.last_close.own(),
        };
        let elsewhere = self.elsewhere.lock();
        once(own).chain(elsewhere.iter().map(|it| it.1)).collect()
    }

    /// Whether another may have arrived, and asks for nothing but Metadata: unless the last to arrive
    /// found no connection on any replica.
    pub fn has_other_arrivals(&self) -> bool {
        let mut shares = self.shares();
        shares.sort_by_key(|it| it.arrived);
        shares.pop().is_none_or(|last| {
            let from = last.arrived - SKEW;
            let overlaps = |it: &Share| it.came < from && (it.open > 0 || it.closed >= from);
            !last.arrived_alone || shares.iter().any(|it| it.arrived >= from || overlaps(it))
        })
    }

    /// Only for the identity of a holder, so that consumers cost the topic nothing.
    pub fn tell(&self, is_wanted: bool, now: Moment) -> Option<News> {
        self.has_held.load(Acquire).then_some(())?;
        let (share, busy) = (self.shares()[0], self.lookups.own_busy(now));
        let (looked_up, beat) = (self.last_lookup.own(), self.beat.take());
        let mut hasher = DefaultHasher::new();
        (share, busy, looked_up, self.last_bad_news.own()).hash(&mut hasher);
        let digest = hasher.finish();
        let has_changed = self.told.swap(digest, AcqRel) != digest && share.came != Moment::START;
        (is_wanted || has_changed || beat != Moment::START).then_some(())?;
        let last = |at| Age::of_last(at, now);
        Some(News::Presence(Box::new(PresenceNews {
            client: self.identity.clone(),
            open: share.open,
            working: share.working,
            came: last(share.came),
            arrived: last(share.arrived),
            arrived_alone: share.arrived_alone,
            looked_up: last(looked_up),
            busy: last(busy),
            hindered: last(self.lookups.own_hindered(now)),
            bad_news: last(self.last_bad_news.own()),
            leaderless: last(self.last_leaderless.own()),
            closed: last(share.closed),
            doubtful_close: last(self.last_doubtful_close.own()),
            cut: last(self.last_cut.own()),
            beat: last(beat),
            beat_lost: last(self.beat_lost.get()),
            software: self.software.lock().clone(),
        })))
    }

    pub fn hear(&self, peer: Incarnation, news: &PresenceNews, now: Moment) {
        let last = |age| Age::last(age, now);
        self.last_lookup.hear(last(news.looked_up));
        self.lookups.hear(last(news.busy), last(news.hindered));
        self.last_bad_news.hear(last(news.bad_news));
        self.last_leaderless.hear(last(news.leaderless));
        self.last_close.hear(last(news.closed));
        self.last_doubtful_close.hear(last(news.doubtful_close));
        self.last_cut.hear(last(news.cut));
        news.beat.inspect(|at| self.credit_beat(at.at(now)));
        news.beat_lost.inspect(|at| self.note_beat_lost(at.at(now)));
        if let software @ None = &mut *self.software.lock() {
            software.clone_from(&news.software);
        }
        let share = Share {
            open: news.open,
            working: news.working,
            came: last(news.came),
            arrived: last(news.arrived),
            arrived_alone: news.arrived_alone,
            closed: last(news.closed),
        };
        let elsewhere = &mut *self.elsewhere.lock();
        elsewhere.retain(|(other, _)| *other != peer);
        elsewhere.push((peer, share));
    }

    /// What it had open counts as cut. Its share stays, since a neighbour that came by it may be back.
    pub fn lose(&self, peer: Incarnation, at: Moment) {
        let elsewhere = &mut *self.elsewhere.lock();
        let Some((_, mut share)) = elsewhere.extract_if(.., |it| it.0 == peer).next() else {
            return;
        };
        if share.open > 0 {
            let stamps = [&self.last_close, &self.last_doubtful_close, &self.last_cut];
            stamps.iter().for_each(|stamp| stamp.hear(at));
            (share.open, share.working, share.closed) = (0, 0, at);
        }
        elsewhere.insert(0, (Incarnation::NOBODY, share));
        if elsewhere
            .get(MAX_LOST)
            .is_some_and(|it| it.0 == Incarnation::NOBODY)
        {
            elsewhere.remove(MAX_LOST);
        }
    }
}
