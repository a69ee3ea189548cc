//! Exports a client's activity to the other replicas, and applies theirs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::iter::once;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use smallvec::SmallVec;

use super::ClientActivity;
use crate::base::Moment;
use crate::peers::ReplicaId;
use crate::peers::message::{Age, ClientUpdate, Message};

/// A client's connections through one replica.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct ReplicaShare {
    pub open: u32,
    pub working: u32,
}

impl ClientActivity {
    /// This replica's share comes first.
    pub(super) fn shares(&self) -> SmallVec<[ReplicaShare; 4]> {
        let local = ReplicaShare {
            open: self.open.load(Acquire),
            working: self.working.load(Acquire),
        };
        let remote = self.remote_shares.lock();
        once(local)
            .chain(remote.iter().map(|(_, share)| *share))
            .collect()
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
        let (closed, started) = (self.last_close.local(), self.last_new_producer.local());
        (
            share,
            busy,
            looked_up,
            closed,
            started,
            self.last_disturbance.local(),
        )
            .hash(&mut hasher);
        let digest = hasher.finish();
        let was_seen_here = share.open > 0 || closed != Moment::START || looked_up != Moment::START;
        let has_changed = self.exported.swap(digest, AcqRel) != digest && was_seen_here;
        if !force && !has_changed && beat == Moment::START {
            return None;
        }
        let age = |at| Age::of_last(at, now);
        Some(Message::Client(Box::new(ClientUpdate {
            client: self.identity.clone(),
            open: share.open,
            working: share.working,
            arrived: age(self.last_bootstrap.local()),
            started: age(started),
            looked_up: age(looked_up),
            busy: age(busy),
            hindered: age(self.lookups.last_hindered_locally(now)),
            bad_news: age(self.last_disturbance.local()),
            leaderless: age(self.last_leaderless.local()),
            closed: age(closed),
            closed_idle: age(self.last_idle_close.local()),
            failed_arrival: age(self.last_failed_arrival.local()),
            cut: age(self.last_cut.local()),
            beat: age(beat),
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
        self.last_idle_close.advance_remote(at(update.closed_idle));
        self.last_failed_arrival
            .advance_remote(at(update.failed_arrival));
        self.last_bootstrap.advance_remote(at(update.arrived));
        self.last_new_producer.advance_remote(at(update.started));
        self.last_cut.advance_remote(at(update.cut));
        if let Some(beat) = update.beat {
            self.note_heartbeat(beat.at(now));
        }
        if let software @ None = &mut *self.software.lock() {
            software.clone_from(&update.software);
        }
        let share = ReplicaShare {
            open: update.open,
            working: update.working,
        };
        let shares = &mut *self.remote_shares.lock();
        shares.retain(|(other, _)| *other != peer);
        shares.push((peer, share));
    }

    /// Counts the connections that the peer had open as cut.
    pub(in crate::liveness) fn forget_peer(&self, peer: ReplicaId, last_heard: Moment) {
        let shares = &mut *self.remote_shares.lock();
        let mut removed = shares.extract_if(.., |(other, _)| *other == peer);
        if removed.any(|(_, share)| share.open > 0) {
            for close in [
                &self.last_close,
                &self.last_idle_close,
                &self.last_cut,
                &self.last_failed_arrival,
            ] {
                close.advance_remote(last_heard);
            }
        }
    }
}
