//! Exports a client's activity to the other replicas, and applies theirs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::iter::once;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::Duration;

use smallvec::SmallVec;

use super::{BETWEEN_CONNECTIONS, ClientActivity};
use crate::base::Moment;
use crate::peers::ReplicaId;
use crate::peers::message::{Age, ClientUpdate, Message};

/// Two replicas' reports of the same moment can differ by this much.
const SKEW: Duration = BETWEEN_CONNECTIONS;
/// How many shares of replicas that have gone are kept. They come first in the list, the newest
/// first.
const MAX_GONE: usize = 8;

/// A client's connections through one replica.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct ReplicaShare {
    pub open: u32,
    pub working: u32,
    /// When the first connection came after a time with none.
    present_since: Moment,
    last_bootstrap: Moment,
    /// The client's last bootstrap connection came when the client had no other.
    bootstrapped_alone: bool,
    last_close: Moment,
}

impl ClientActivity {
    /// This replica's share comes first.
    pub(super) fn shares(&self) -> SmallVec<[ReplicaShare; 4]> {
        let local = ReplicaShare {
            open: self.open.load(Acquire),
            working: self.working.load(Acquire),
            present_since: self.present_since.get(),
            last_bootstrap: self.last_bootstrap.get(),
            bootstrapped_alone: self.bootstraps.load(Acquire) == 1,
            last_close: self.last_close.local(),
        };
        let remote = self.remote_shares.lock();
        once(local)
            .chain(remote.iter().map(|(_, share)| *share))
            .collect()
    }

    /// Whether a second client with this identity may be running, and sending nothing but Metadata.
    /// Such a neighbour is ruled out only if the last bootstrap connection found no other
    /// connection on any replica.
    pub(in crate::liveness) fn may_have_idle_neighbour(&self) -> bool {
        let mut shares = self.shares();
        shares.sort_by_key(|share| share.last_bootstrap);
        shares.pop().is_none_or(|last| {
            let from = last.last_bootstrap - SKEW;
            let overlaps = |other: &ReplicaShare| {
                other.last_bootstrap >= from
                    || other.present_since < from && (other.open > 0 || other.last_close >= from)
            };
            !last.bootstrapped_alone || shares.iter().any(overlaps)
        })
    }

    /// Gives `None` if nothing has changed, unless `force` is set. Only the identities of holders
    /// are exported, so that consumers cost the state topic nothing.
    pub(in crate::liveness) fn export(&self, force: bool, now: Moment) -> Option<Message> {
        if !self.has_held.load(Acquire) {
            return None;
        }
        let (share, busy) = (self.shares()[0], self.lookups.last_busy_locally(now));
        let (looked_up, beat) = (self.last_lookup.local(), self.unexported_beat.take());
        let mut hasher = DefaultHasher::new();
        (share, busy, looked_up, self.last_disturbance.local()).hash(&mut hasher);
        let digest = hasher.finish();
        let has_changed =
            self.exported.swap(digest, AcqRel) != digest && share.present_since != Moment::START;
        if !force && !has_changed && beat == Moment::START {
            return None;
        }
        let age = |at| Age::of_last(at, now);
        Some(Message::Client(Box::new(ClientUpdate {
            client: self.identity.clone(),
            open: share.open,
            working: share.working,
            came: age(share.present_since),
            arrived: age(share.last_bootstrap),
            arrived_alone: share.bootstrapped_alone,
            looked_up: age(looked_up),
            busy: age(busy),
            hindered: age(self.lookups.last_hindered_locally(now)),
            bad_news: age(self.last_disturbance.local()),
            leaderless: age(self.last_leaderless.local()),
            closed: age(share.last_close),
            doubtful_close: age(self.last_doubtful_close.local()),
            cut: age(self.last_cut.local()),
            beat: age(beat),
            beat_lost: age(self.last_heartbeat_close.get()),
            software: self.software.lock().clone(),
        })))
    }

    pub(in crate::liveness) fn apply(&self, peer: ReplicaId, update: &ClientUpdate, now: Moment) {
        let at = |age| Age::last(age, now);
        self.last_lookup.advance_remote(at(update.looked_up));
        self.lookups.apply(at(update.busy), at(update.hindered));
        self.last_disturbance.advance_remote(at(update.bad_news));
        self.last_leaderless.advance_remote(at(update.leaderless));
        self.last_close.advance_remote(at(update.closed));
        self.last_doubtful_close
            .advance_remote(at(update.doubtful_close));
        self.last_cut.advance_remote(at(update.cut));
        if let Some(beat) = update.beat {
            self.note_heartbeat(beat.at(now));
        }
        if let Some(close) = update.beat_lost {
            self.note_heartbeat_close(close.at(now));
        }
        if let software @ None = &mut *self.software.lock() {
            software.clone_from(&update.software);
        }
        let share = ReplicaShare {
            open: update.open,
            working: update.working,
            present_since: at(update.came),
            last_bootstrap: at(update.arrived),
            bootstrapped_alone: update.arrived_alone,
            last_close: at(update.closed),
        };
        let shares = &mut *self.remote_shares.lock();
        shares.retain(|(other, _)| *other != peer);
        shares.push((peer, share));
    }

    /// Counts the connections that the peer had open as cut. Its share stays, because a neighbour
    /// that bootstrapped through it may come back.
    pub(in crate::liveness) fn forget_peer(&self, peer: ReplicaId, last_heard: Moment) {
        let shares = &mut *self.remote_shares.lock();
        let Some((_, mut share)) = shares.extract_if(.., |(other, _)| *other == peer).next() else {
            return;
        };
        if share.open > 0 {
            for close in [&self.last_close, &self.last_doubtful_close, &self.last_cut] {
                close.advance_remote(last_heard);
            }
            (share.open, share.working, share.last_close) = (0, 0, last_heard);
        }
        shares.insert(0, (ReplicaId::GONE, share));
        if shares
            .get(MAX_GONE)
            .is_some_and(|(replica, _)| *replica == ReplicaId::GONE)
        {
            shares.remove(MAX_GONE);
        }
    }
}
