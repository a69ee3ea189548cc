//! What stays true of a producer once any replica has found it. The field names are keys in the
//! state topic.

use crate::base::{Library, Moment, Producer, sparse};

sparse! {
    #[derive(Copy, Default, Hash)]
    pub struct ProducerFacts {
        ;
        /// The library that the producer's own connections named. A neighbour with the same identity
        /// may use another.
        library: Option<Library>,
        /// A replica has seen the producer's InitProducerId.
        init_seen: bool,
        /// A replica has seen the producer end a transaction.
        end_seen: bool,
        /// That end raised the producer's epoch, as under protocol v2.
        raises_epochs: bool,
        guess: Option<GuessedEpoch>,
        /// Another client with the same identity has wanted the id. A heartbeat that was not known
        /// before then counts only on the producer's own connections.
        has_rival: bool,
        /// The client key of the telemetry that has come on one of the producer's own connections.
        pusher: Option<u64>,
        lost_replica: Option<LostReplica>,
    }

    /// An epoch that the coordinator gave after a replica's loss, and no replica had seen.
    #[derive(Copy, Hash)]
    pub struct GuessedEpoch {
        producer: Producer,
        ;
        /// The producer's own commits through the lost replica explain the epoch, and no successor has
        /// had time to start there unheard.
        is_plausible: bool,
    }

    /// The last run of a replica that ended after it had had a connection of the producer.
    #[derive(Copy, Hash)]
    pub struct LostReplica {
        /// When the run was last known to serve.
        heard_at: Moment,
        /// When it was known to be over.
        ended_at: Moment,
        ;
        /// It had the producer's heartbeat to the last.
        had_heartbeat: bool,
        /// That heartbeat was Metadata on a timer.
        is_by_timer: bool,
    }
}

impl ProducerFacts {
    /// Whether the producer's connection to its coordinator is known to go through the proxy.
    pub fn was_seen_at_coordinator(self) -> bool {
        self.init_seen || self.end_seen
    }

    pub(super) fn merge(&mut self, other: Self) {
        let is_vague =
            |library| matches!(library, None | Some(Library::NotJava | Library::Unknown));
        if self.library.is_none() || is_vague(self.library) && !is_vague(other.library) {
            self.library = other.library;
        }
        self.init_seen |= other.init_seen;
        self.end_seen |= other.end_seen;
        self.raises_epochs |= other.raises_epochs;
        let guesses = [self.guess, other.guess].into_iter().flatten();
        self.guess = guesses.max_by_key(|guess| (guess.producer.epoch, !guess.is_plausible));
        self.has_rival |= other.has_rival;
        self.pusher = other.pusher.or(self.pusher);
        let losses = [self.lost_replica, other.lost_replica]
            .into_iter()
            .flatten();
        self.lost_replica = losses.max_by_key(|lost| lost.ended_at);
    }
}
