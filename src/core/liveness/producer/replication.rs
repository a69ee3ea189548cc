//! Exports a producer's liveness to the other replicas, and applies theirs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::ProducerLiveness;
use crate::base::{CloseCause, Moment};
use crate::liveness::ConnectionState;
use crate::liveness::heartbeat::HeartbeatHistory;
use crate::peers::message::{Age, ConnectionUpdate, HolderUpdate, Message};
use crate::peers::{Peer, Peers, ReplicaId};

/// Only the latest of the lost replicas decides anything.
const MAX_LOST_REPLICAS: usize = 8;

impl ProducerLiveness {
    /// A digest of what this replica has seen of the producer, with `last_restart` of its clocks.
    /// It is zero if this replica has seen nothing. Telemetry pushes count only `with_pushes`, so
    /// that most idle producers' cost the state topic nothing.
    pub fn digest(&self, last_restart: Moment, with_pushes: bool, now: Moment) -> u64 {
        let activity = &self.activity;
        let moments = [
            activity.last_work.local(),
            activity.last_failure.local(),
            activity.last_close.local(),
            activity.writes.last_busy_locally(now),
            activity.unexported_beat.get(),
            last_restart,
        ];
        let mut local = self
            .connections
            .iter()
            .filter(|connection| connection.is_local())
            .peekable();
        let mut hasher = DefaultHasher::new();
        let has_pushed = with_pushes && self.pushes.digest(&mut hasher, now);
        if !has_pushed
            && !self.has_rival
            && local.peek().is_none()
            && moments.iter().all(|at| *at == Moment::START)
        {
            return 0;
        }
        (moments, self.last_local_end, self.has_rival).hash(&mut hasher);
        for connection in local {
            (
                connection.last_sign_of_life(now),
                connection.closed(),
                connection.is_probed(),
            )
                .hash(&mut hasher);
        }
        hasher.finish()
    }

    /// Fills in the fields of `update` that are about liveness.
    pub fn export(&self, update: &mut HolderUpdate, now: Moment) {
        let (activity, age) = (&self.activity, |at| Age::of_last(at, now));
        let connections = |keep: fn(&ConnectionState) -> bool| {
            let kept = self
                .current_connections()
                .filter(|connection| keep(connection));
            kept.map(|connection| connection.export(now)).collect()
        };
        let lost = self
            .lost_replicas
            .iter()
            .filter(|_| self.may_write_unseen());
        update.library = self.library;
        update.init_seen = self.init_seen;
        update.end_seen = self.end_seen;
        update.links_lost = self.has_untracked_connections;
        update.lost_sight = lost
            .map(|(replica, at)| (*replica, Age::of(*at, now)))
            .collect();
        update.orphans = connections(|connection| connection.goes_through(ReplicaId::GONE));
        update.links = connections(ConnectionState::is_local);
        update.bound = age(self.last_new_connection.local());
        update.worked = age(activity.last_work.local());
        update.failed = age(activity.last_failure.local());
        update.closed = age(activity.last_close.local());
        update.busy = age(activity.writes.last_busy_locally(now));
        update.hindered = age(activity.writes.last_hindered_locally(now));
        update.ended = self
            .last_local_end
            .map(|(at, commit)| (Age::of(at, now), commit));
        update.beat = age(activity.unexported_beat.take());
        update.pushes = self.pushes.export(now);
        update.rival = self.has_rival;
    }

    /// Exports the activity of the producer's identity, whether or not it has changed.
    pub fn export_client(&self, now: Moment) -> impl Iterator<Item = Message> {
        self.client
            .and_before_login()
            .filter_map(move |client| client.export(true, now))
    }

    /// Takes the fields of `update` that are about liveness.
    pub fn apply(&mut self, peers: &Peers, peer: &Arc<Peer>, update: &HolderUpdate, now: Moment) {
        let (activity, at) = (&self.activity, |age| Age::last(age, now));
        let ended_at = at(update.ended.map(|(age, _)| age));
        peer.note_reported(at(update.bound).max(ended_at));
        self.last_remote_end = self.last_remote_end.max(ended_at);
        self.library = update.library.or(self.library);
        self.init_seen |= update.init_seen;
        self.end_seen |= update.end_seen;
        self.has_untracked_connections |= update.links_lost;
        self.last_new_connection.advance_remote(at(update.bound));
        activity.last_work.advance_remote(at(update.worked));
        activity.last_failure.advance_remote(at(update.failed));
        activity.last_close.advance_remote(at(update.closed));
        activity.writes.apply(at(update.busy), at(update.hindered));
        if let Some(beat) = update.beat {
            activity.note_own_heartbeat(beat.at(now));
        }
        self.replace_connections(peer, &update.links, now);
        if update.rival {
            self.note_rival();
        }
        for push in &update.pushes {
            self.has_rival |= !self.pushes.apply(peer, push, now);
        }

        let orphans = self
            .current_connections()
            .filter(|connection| connection.goes_through(ReplicaId::GONE));
        if orphans.count() < update.orphans.len() {
            self.replace_connections(&Peer::new(ReplicaId::GONE), &update.orphans, now);
        }
        for (replica, last_heard) in &update.lost_sight {
            self.note_lost_replica(*replica, last_heard.at(now));
        }
        // A replica that was given up may be back.
        self.lost_replicas
            .retain(|(replica, _)| *replica != peer.id && !peers.is_heard(*replica));
    }

    /// Drops what was known of the earlier process, when another replica reports that the producer
    /// has restarted.
    pub fn note_remote_restart(&mut self) {
        self.lost_replicas = Vec::new();
        self.pushes = std::mem::take(&mut self.pushes).for_successor();
        *self.activity.own_heartbeats.lock() = HeartbeatHistory::default();
        *self.activity.identity_heartbeats.lock() = HeartbeatHistory::default();
    }

    /// Counts the producer's connections through `peer` as cut. That replica may yet be relaying
    /// for it.
    pub fn forget_peer(&mut self, peer: ReplicaId, last_heard: Moment) {
        self.pushes.forget_peer(peer, last_heard);
        let mut was_open = false;
        for connection in self
            .connections
            .iter_mut()
            .filter(|connection| connection.goes_through(peer))
        {
            was_open |= connection.close(CloseCause::ByProxy, last_heard);
            let last_known = connection.export(last_heard);
            *connection =
                ConnectionState::remote(&Peer::new(ReplicaId::GONE), &last_known, last_heard);
        }
        if was_open {
            self.note_lost_replica(peer, last_heard);
        }
    }

    /// Whether the producer may be writing through a replica that is no longer heard. A producer
    /// whose replica has died makes a new connection, and one whose replica is only cut off has
    /// no need to.
    pub(super) fn may_write_unseen(&self) -> bool {
        self.may_end_unseen() || self.last_new_connection.get() < self.lost_replica_at()
    }

    /// Whether the producer may reach its coordinator through a replica that is no longer heard.
    pub(super) fn may_end_unseen(&self) -> bool {
        self.last_end() < self.lost_replica_at()
    }

    fn lost_replica_at(&self) -> Moment {
        self.lost_replicas
            .first()
            .map_or(Moment::START, |(_, at)| *at)
    }

    fn note_lost_replica(&mut self, replica: ReplicaId, last_heard: Moment) {
        let lost = &mut self.lost_replicas;
        if lost.iter().all(|(other, _)| *other != replica) {
            let place = lost.partition_point(|(_, at)| *at > last_heard);
            lost.insert(place, (replica, last_heard));
            lost.truncate(MAX_LOST_REPLICAS);
        }
    }

    fn replace_connections(&mut self, peer: &Arc<Peer>, updates: &[ConnectionUpdate], now: Moment) {
        self.connections.retain(|connection| {
            let is_replaced = connection.goes_through(peer.id);
            if is_replaced {
                // The sweep may be waiting for this connection to close before it looks again.
                connection.close(CloseCause::ByProxy, now);
            }
            !is_replaced
        });
        for update in updates {
            self.push_connection(ConnectionState::remote(peer, update, now));
        }
    }
}
