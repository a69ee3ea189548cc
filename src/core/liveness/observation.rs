//! What one replica has seen of a producer at one moment, as plain data.
//!
//! Every decision about a producer's life is made from one of these. In a group, it is first merged
//! with those of the other replicas. The field names are keys in the state topic.

use super::balancer::NEAR;
use super::heartbeat::HeartbeatHistory;
use crate::base::{CloseCause, Moment, NodeId, sparse};

sparse! {
    #[derive(Default)]
    pub struct Observation {
        ;
        /// The connections that have carried the producer's id and epoch.
        connections: Vec<ConnectionSeen>,
        /// The producer has more connections than the list can hold.
        has_more_connections: bool,
        /// The last telemetry push of each client that may be the producer.
        pushes: Vec<PushSeen>,
        /// The last push that named the id, whoever sent it.
        named: Moment,
        /// The client keys under which the id's earlier holders push.
        former_pushers: Vec<u64>,
        /// When the producer sent the last request that a broker accepted.
        work: Moment,
        /// When a request last failed in a way that a client retries.
        failure: Moment,
        /// When one of the producer's connections last closed.
        close: Moment,
        /// When a write was last with a broker, or throttled.
        write: Moment,
        /// The end of the last long wait for a write's response.
        waited: Moment,
        /// That end, but for a write that waits for the rest of its own bytes.
        hindered: Moment,
        /// Some request for the id is with a broker.
        has_request: bool,
        /// Such a request may end the transaction.
        may_end: bool,
        /// The producer waits for the response to such a request.
        is_waiting: bool,
        /// Metadata on the producer's own connections.
        own_beats: HeartbeatHistory,
        /// Metadata on any connection with the producer's identity.
        identity_beats: HeartbeatHistory,
        client: ClientSeen,
        /// When a balancer that has yet to come back last answered.
        balancer_down: Moment,
        /// When a balancer last dropped its connections, whether or not their closes have arrived.
        balancer_lost: Moment,
        runs_over: RunsOver,
        /// Until then, a replica had connections with the producer's identity, and had not heard of its
        /// start. So it did not count their pushes.
        unaware_until: Moment,
    }

    /// The other replicas' runs that have ended, with all that they had seen.
    #[derive(Copy, Default)]
    pub struct RunsOver {
        ;
        /// When the last was found to be over. Its first client may have come too late to be told of.
        last_at: Moment,
        /// Until when any is known to have had clients, or may have had them while it was missing.
        clients_until: Moment,
        /// When the last that ended with clients was last known to serve.
        served_at: Moment,
    }

    pub struct ConnectionSeen {
        /// The last traffic. A client that waits for a response counts as alive now.
        traffic: Moment,
        ;
        closed: Option<(CloseCause, Moment)>,
        /// A balancer's loss may have caused the close.
        by_balancer: bool,
        /// The close was read at the end of a stall, so it may have come at any time since the traffic.
        was_close_late: bool,
        /// A balancer could have restarted unnoticed at the close.
        was_unwatched: bool,
        /// Quick keepalive probes would close the connection if its host were lost.
        is_probed: bool,
        lacks_telemetry: bool,
        records_to: Option<NodeId>,
        offsets_to: Option<NodeId>,
    }

    pub struct PushSeen {
        client_key: u64,
        at: Moment,
        connection: ConnectionSeen,
        ;
        /// The client is taken for the producer.
        is_certain: bool,
        /// When a healthy client will have pushed again, if that is known.
        due: Option<Moment>,
    }

    /// The connections that share the producer's identity, before their login too.
    #[derive(Default)]
    pub struct ClientSeen {
        ;
        /// A full table has kept some of those connections from being found.
        is_partial: bool,
        open: u32,
        /// How many of the open connections have carried more than lookups.
        working: u32,
        /// The last lookup after a login, if the producer has one.
        own_lookup: Moment,
        /// When any lookup was last sent, with a broker, or throttled.
        lookup: Moment,
        /// That time, for the connections that had not shown whose they are.
        unclaimed_lookup: Moment,
        /// The end of the last long wait for a lookup's response.
        hindered: Moment,
        disturbance: Moment,
        leaderless: Moment,
        close: Moment,
        idle_close: Moment,
        cut: Moment,
        failed_arrival: Moment,
        bootstrap: Moment,
        new_producer: Moment,
        /// The connections that may be the producer coming back.
        unclaimed: Vec<UnclaimedSeen>,
    }

    pub struct UnclaimedSeen {
        connection: ConnectionSeen,
        opened: Moment,
        lookup: Moment,
        ;
        /// When the identity had last connected to the bootstrap address, by the time this opened.
        bootstrap: Moment,
        /// The connection is being set up, and has had no chance to name its producer.
        is_arriving: bool,
        /// When it last asked for a transaction coordinator, and whether that was the producer's.
        asked: Option<(Moment, bool)>,
    }
}

/// An answer has room for this many unclaimed connections.
const MAX_UNCLAIMED: usize = 64;

/// Sets each named field of `$own` to the greater of its value and that of `$other`.
macro_rules! take_greater {
    ($own:ident, $other:ident: $($field:ident),*) => {
        $($own.$field = $own.$field.max($other.$field);)*
    };
}

impl Observation {
    pub(crate) fn merge(&mut self, other: &Self) {
        take_greater!(self, other: has_more_connections, named, work, failure, close, write, waited);
        take_greater!(self, other: hindered, has_request, may_end, is_waiting);
        take_greater!(self, other: balancer_down, balancer_lost, unaware_until);
        let (runs, other_runs) = (&mut self.runs_over, other.runs_over);
        take_greater!(runs, other_runs: last_at, clients_until, served_at);
        self.connections.extend_from_slice(&other.connections);
        // Work through any replica shows that the producer has outlived a balancer's loss.
        let loss_over_at = self.balancer_lost + NEAR;
        for connection in (self.connections.iter_mut()).filter(|_| self.work > loss_over_at) {
            connection.by_balancer &=
                !matches!(connection.closed, Some((CloseCause::ByClient, at)) if at > loss_over_at);
        }
        self.own_beats.merge(&other.own_beats);
        self.identity_beats.merge(&other.identity_beats);
        self.client.merge(&other.client);

        self.former_pushers.extend(&other.former_pushers);
        for push in &other.pushes {
            match (self.pushes.iter_mut()).find(|own| own.client_key == push.client_key) {
                Some(own) if own.at >= push.at => own.is_certain |= push.is_certain,
                Some(own) => {
                    let is_certain = own.is_certain || push.is_certain;
                    *own = PushSeen {
                        is_certain,
                        ..push.clone()
                    };
                }
                None => self.pushes.push(push.clone()),
            }
        }
    }

    /// Makes the observation small enough to send. The unclaimed connections that it leaves out then
    /// count as the producer's return.
    pub(crate) fn shorten(&mut self) {
        let unclaimed = &mut self.client.unclaimed;
        if unclaimed.len() > MAX_UNCLAIMED {
            unclaimed.sort_by_key(|other| std::cmp::Reverse(other.lookup));
            unclaimed.truncate(MAX_UNCLAIMED);
            let rest = &mut unclaimed[MAX_UNCLAIMED - 1];
            (rest.connection.closed, rest.asked) = (None, Some((rest.lookup, true)));
        }
    }
}

impl ClientSeen {
    fn merge(&mut self, other: &Self) {
        take_greater!(self, other: is_partial, own_lookup, lookup, unclaimed_lookup, hindered);
        take_greater!(self, other: disturbance, leaderless, close, idle_close, cut);
        take_greater!(self, other: failed_arrival, bootstrap, new_producer);
        self.open = self.open.saturating_add(other.open);
        self.working = self.working.saturating_add(other.working);
        self.unclaimed.extend_from_slice(&other.unclaimed);
        (self.unclaimed)
            .sort_by_key(|other| (other.connection.is_open(), other.connection.closed_at()));
    }
}

impl ConnectionSeen {
    pub(super) fn is_open(&self) -> bool {
        self.closed.is_none()
    }

    pub(super) fn closed_at(&self) -> Option<Moment> {
        self.closed.map(|(_, at)| at)
    }
}
