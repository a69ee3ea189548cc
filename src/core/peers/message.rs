//! The messages that replicas exchange. The serde names here, and those of the types inside, are
//! the state topic's format: see docs/internals/state-topic.md.
//!
//! A time is always an age, so no two clocks are compared. The delay in delivery makes an event
//! seem more recent than it was, which can only put an abort off.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ReplicaId;
use crate::abort::Veto;
use crate::base::{
    CloseCause, Identity, Library, Membership, Moment, NodeId, Principal, Producer, Spender,
    Tenant, TransactionalId,
};
use crate::policy::{AbortTerms, Mode, Trigger};

/// How long ago something happened, in milliseconds. It is negative for a time in the future.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Age(i64);

impl Age {
    pub fn of(moment: Moment, now: Moment) -> Self {
        Self(now.since(moment).as_millis() as i64 - moment.since(now).as_millis() as i64)
    }

    /// Gives `None` for something that has never happened.
    pub fn of_last(moment: Moment, now: Moment) -> Option<Self> {
        (moment != Moment::START).then(|| Self::of(moment, now))
    }

    pub fn at(self, now: Moment) -> Moment {
        let span = Duration::from_millis(self.0.unsigned_abs());
        if self.0 < 0 { now + span } else { now - span }
    }

    /// The reverse of [`Age::of_last`].
    pub fn last(age: Option<Self>, now: Moment) -> Moment {
        age.map_or(Moment::START, |age| age.at(now))
    }
}

/// Defines structs with required fields, then a `;`, then fields that are left out of the JSON
/// while they have their default value.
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
            $($(#[$needed_doc])* pub(crate) $needed: $needed_type,)*
            $(
                $(#[$optional_doc])*
                #[serde(default, skip_serializing_if = "is_default")]
                pub(crate) $optional: $optional_type,
            )*
        }
    )*};
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Holder(Box<HolderUpdate>),
    #[serde(rename = "contest")]
    Takeovers(TakeoverUpdate),
    #[serde(rename = "presence")]
    Client(Box<ClientUpdate>),
    Spent(TokensSpent),
    Balance(BucketBalance),
    #[serde(rename = "intent")]
    Proposal(Proposal),
    #[serde(rename = "answer")]
    Vote(Vote),
    Release(Release),
}

sparse! {
    /// An id's holder. From `links` on, the fields have only what the sender has seen itself, so
    /// that no replica gets its own reports back.
    pub struct HolderUpdate {
        id: TransactionalId,
        client: Identity,
        producer: Producer,
        since: Age,
        first_seen: Age,
        ;
        started_as: Option<Producer>,
        library: Option<Library>,
        /// The holder's requests have proved that it commits for itself.
        proven: bool,
        membership: Membership,
        /// The producer id and epoch that the holder's last EndTxn left it with.
        after_end: Option<Producer>,
        init_seen: bool,
        end_seen: bool,
        links_lost: bool,
        lost_sight: Vec<(ReplicaId, Age)>,
        /// The holder's connections through replicas that have gone. How they ended is still evidence.
        orphans: Vec<ConnectionUpdate>,
        timeout_ms: Option<u64>,
        clamped_from_ms: Option<u64>,
        taken_over: Option<(Identity, Age)>,
        /// How many transactions the holder has ended in this epoch.
        ends: u32,
        /// When the transaction after those opened.
        opened: Option<Age>,
        /// What the policy said when that transaction opened. Replicas that were running then know it, so
        /// the regular updates leave it out.
        opened_under: Option<AbortTerms>,
        left_alone: bool,
        links: Vec<ConnectionUpdate>,
        /// When the newest of those connections first carried a request of the holder.
        bound: Option<Age>,
        worked: Option<Age>,
        failed: Option<Age>,
        busy: Option<Age>,
        hindered: Option<Age>,
        restarted: Option<Age>,
        /// When the holder last ended a transaction, and whether with a commit.
        ended: Option<(Age, bool)>,
        /// When the holder was last told of an abort that it had survived.
        survived: Option<Age>,
        beat: Option<Age>,
        closed: Option<Age>,
        /// The telemetry pushes that may be the holder's.
        pushes: Vec<PushUpdate>,
        /// Another client with the holder's identity has wanted the id.
        rival: bool,
    }

    /// One client's last telemetry push.
    #[derive(PartialEq)]
    pub struct PushUpdate {
        instance: u64,
        at: Age,
        link: ConnectionUpdate,
        ;
        certain: bool,
        /// When the next push is due, if that is known.
        interval_ms: Option<u64>,
    }

    /// The takeover history of an id.
    pub struct TakeoverUpdate {
        id: TransactionalId,
        /// The holder that the challenges are to.
        holder: Identity,
        ;
        /// An InitProducerId is with the broker, or is about to be tried again.
        starting: bool,
        takeover: Option<(Age, Identity)>,
        flapping_until: Option<Age>,
        /// When a producer last found itself fenced by a takeover.
        fought_over: Option<Age>,
        /// Each principal's first and latest challenge.
        challenges: Vec<(Principal, Age, Age)>,
        /// Former holders, and when each was first seen.
        instances: Vec<(Principal, IpAddr, Age)>,
    }

    /// The sender's connections with one identity.
    pub struct ClientUpdate {
        client: Identity,
        ;
        open: u32,
        working: u32,
        /// The last connection to the bootstrap address.
        arrived: Option<Age>,
        /// The last InitProducerId of a new producer.
        started: Option<Age>,
        looked_up: Option<Age>,
        busy: Option<Age>,
        hindered: Option<Age>,
        bad_news: Option<Age>,
        leaderless: Option<Age>,
        closed: Option<Age>,
        closed_idle: Option<Age>,
        failed_arrival: Option<Age>,
        cut: Option<Age>,
        beat: Option<Age>,
        software: Option<Arc<str>>,
    }

    /// New producer ids that were granted from one budget.
    pub struct TokensSpent {
        rule: Arc<str>,
        count: u32,
        ;
        owner: Option<Tenant>,
        transactional: bool,
        /// The budget is that of the owner's Flink jobs. Any other's tokens are also the cluster's.
        flink: bool,
        by: Option<Spender>,
    }

    /// One bucket of a budget, for a replica that has missed what was spent.
    pub struct BucketBalance {
        rule: Arc<str>,
        count: std::num::NonZeroU32,
        period_s: std::num::NonZeroU32,
        full: Age,
        ;
        owner: Option<Tenant>,
        transactional: bool,
        flink: bool,
        /// The bucket is of `cluster_producer_id_rate`, and `rule` is empty.
        cluster: bool,
    }

    /// Asks to abort a transaction, or in observe mode to report that it would be aborted.
    pub struct Proposal {
        id: TransactionalId,
        number: u64,
        producer: Producer,
        trigger: Trigger,
        mode: Mode,
        ;
    }

    pub struct Vote {
        id: TransactionalId,
        to: ReplicaId,
        number: u64,
        ;
        /// With no veto the sender agrees, and is delaying the id's InitProducerId.
        #[serde(rename = "dissent")]
        veto: Option<Veto>,
    }

    /// Ends a proposal, so that the other replicas stop delaying the id.
    pub struct Release {
        id: TransactionalId,
        number: u64,
        ;
        aborted: Option<Producer>,
    }
}

impl HolderUpdate {
    /// An update with only the required fields filled in.
    pub(crate) fn new(
        id: TransactionalId,
        client: Identity,
        producer: Producer,
        since: Age,
        first_seen: Age,
    ) -> Self {
        Self {
            id,
            client,
            producer,
            since,
            first_seen,
            started_as: None,
            library: None,
            proven: false,
            membership: Membership::None,
            after_end: None,
            init_seen: false,
            end_seen: false,
            links_lost: false,
            lost_sight: Vec::new(),
            orphans: Vec::new(),
            timeout_ms: None,
            clamped_from_ms: None,
            taken_over: None,
            ends: 0,
            opened: None,
            opened_under: None,
            left_alone: false,
            links: Vec::new(),
            bound: None,
            worked: None,
            failed: None,
            busy: None,
            hindered: None,
            restarted: None,
            ended: None,
            survived: None,
            beat: None,
            closed: None,
            pushes: Vec::new(),
            rival: false,
        }
    }
}

/// One connection of a holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConnectionUpdate {
    pub(crate) traffic: Age,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) closed: Option<(CloseCause, Age)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) records_to: Option<NodeId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) offsets_to: Option<NodeId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) probed: bool,
}
