//! What one ledger tells the others. These field names, and the domain types', are the state topic's keys.
//!
//! A time is always an age, so no two clocks are compared. What is heard seems more recent than it was
//! by the time that the quickest news takes, which can only put an abort off.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Incarnation;
use crate::base::{Identity, NodeId, Principal, Producer, Tenant, TransactionalId};
use crate::hygiene::{Close, Library, Moment};
use crate::policy::{AbortTerms, Mode, Trigger};

/// In milliseconds. What lies ahead is negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Age(i64);

impl Age {
    pub fn of(moment: Moment, now: Moment) -> Self {
        Self(now.since(moment).as_millis() as i64 - moment.since(now).as_millis() as i64)
    }

    /// `None` for what has never happened.
    pub fn of_last(moment: Moment, now: Moment) -> Option<Self> {
        (moment != Moment::START).then(|| Self::of(moment, now))
    }

    pub fn at(self, now: Moment) -> Moment {
        let span = Duration::from_millis(self.0.unsigned_abs());
        if self.0 < 0 { now + span } else { now - span }
    }

    pub fn last(age: Option<Self>, now: Moment) -> Moment {
        age.map_or(Moment::START, |age| age.at(now))
    }
}

/// Most fields are most often empty, and are then left out.
macro_rules! sparse {
    ($(
        $(#[$doc:meta])*
        pub struct $name:ident {
            $($(#[$needed_doc:meta])* $needed:ident: $needed_type:ty,)*
            ;
            $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty,)*
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub struct $name {
            $($(#[$needed_doc])* pub(in crate::hygiene) $needed: $needed_type,)*
            $(
                $(#[$optional_doc])*
                #[serde(default, skip_serializing_if = "is_default")]
                pub(in crate::hygiene) $optional: $optional_type,
            )*
        }
    )*};
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    Holder(Box<HolderNews>),
    Contest(ContestNews),
    Presence(Box<PresenceNews>),
    Spent(Spent),
    Balance(Balance),
    Intent(Intent),
    Answer(Answer),
    Release(Release),
}

sparse! {
    /// From `links` on it has only what the teller has seen itself, so that nothing echoes.
    pub struct HolderNews {
        id: TransactionalId,
        client: Identity,
        producer: Producer,
        since: Age,
        first_seen: Age,
        ;
        started_as: Option<Producer>,
        library: Option<Library>,
        /// Its requests have proved that it commits for itself.
        proven: bool,
        /// The producer id and epoch that its last EndTxn left it with.
        after_end: Option<Producer>,
        init_seen: bool,
        end_seen: bool,
        links_lost: bool,
        lost_sight: Vec<(Incarnation, Age)>,
        /// Its connections through replicas that have gone. How they ended is still evidence.
        orphans: Vec<LinkNews>,
        timeout_ms: Option<u64>,
        clamped_from_ms: Option<u64>,
        taken_over: Option<(Identity, Age)>,
        /// Transactions that it has ended in this epoch.
        ends: u32,
        /// The one after those.
        opened: Option<Age>,
        /// What the policy said when that one opened. Replicas that were there know it, so a round leaves it out.
        opened_under: Option<AbortTerms>,
        left_alone: bool,
        links: Vec<LinkNews>,
        /// The newest of them.
        bound: Option<Age>,
        worked: Option<Age>,
        failed: Option<Age>,
        busy: Option<Age>,
        hindered: Option<Age>,
        restarted: Option<Age>,
        /// And whether that was a commit.
        ended: Option<(Age, bool)>,
        /// When it was last told of an abort that it had survived.
        survived: Option<Age>,
        beat: Option<Age>,
    }

    pub struct ContestNews {
        id: TransactionalId,
        /// The holder that the challenges are to.
        holder: Identity,
        ;
        /// A start is with the broker, or is about to be tried again.
        starting: bool,
        takeover: Option<(Age, Identity)>,
        flapping_until: Option<Age>,
        /// Each principal's first and latest.
        challenges: Vec<(Principal, Age, Age)>,
        /// Former holders, and when each was first seen.
        instances: Vec<(Principal, IpAddr, Age)>,
    }

    /// The teller's connections with one identity.
    pub struct PresenceNews {
        client: Identity,
        ;
        open: u32,
        working: u32,
        came: Option<Age>,
        arrived: Option<Age>,
        arrived_alone: bool,
        looked_up: Option<Age>,
        busy: Option<Age>,
        hindered: Option<Age>,
        bad_news: Option<Age>,
        leaderless: Option<Age>,
        closed: Option<Age>,
        doubtful_close: Option<Age>,
        cut: Option<Age>,
        beat: Option<Age>,
        beat_lost: Option<Age>,
        software: Option<Arc<str>>,
    }

    /// New producer ids that were granted from one budget.
    pub struct Spent {
        rule: Arc<str>,
        count: u32,
        ;
        owner: Option<Tenant>,
        transactional: bool,
    }

    /// One bucket of a budget, for a replica that has not heard what was spent.
    pub struct Balance {
        rule: Arc<str>,
        count: std::num::NonZeroU32,
        period_s: std::num::NonZeroU32,
        full: Age,
        ;
        owner: Option<Tenant>,
        transactional: bool,
    }

    /// To abort a transaction, or in observe mode to say that it would.
    pub struct Intent {
        id: TransactionalId,
        number: u64,
        producer: Producer,
        trigger: Trigger,
        mode: Mode,
        ;
    }

    pub struct Answer {
        id: TransactionalId,
        to: Incarnation,
        number: u64,
        ;
        /// With none it agrees, and is delaying the id.
        dissent: Option<Dissent>,
    }

    /// The end of an intent.
    pub struct Release {
        id: TransactionalId,
        number: u64,
        ;
        aborted: Option<Producer>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkNews {
    pub(in crate::hygiene) traffic: Age,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::hygiene) closed: Option<(Close, Age)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::hygiene) records_to: Option<NodeId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(in crate::hygiene) offsets_to: Option<NodeId>,
}

/// Why a replica does not agree to an abort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dissent {
    /// Its time is not up there, for life or for trouble.
    Life,
    Doubt,
    Policy,
    /// It knows of no such transaction.
    NotOpen,
    /// Another's intent is earlier in the log.
    Second,
    /// Or none that this release knows.
    #[serde(other)]
    NoAnswer,
}
