//! One ledger among several, each of which sees only some of a producer's connections.
//!
//! Each tells what it has seen itself, and takes what the others tell into its own tables, so the same
//! decisions are made on the whole picture. That picture is up to a second old, which is why an abort
//! is first put to every replica. `crate::replicas` carries the news, and knows who is in the group.

mod ballot;
mod hearing;
pub mod news;
mod telling;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use ballot::Motion;
pub(super) use ballot::Pledge;
use news::News;
use serde::{Deserialize, Serialize};
pub use telling::Extent;

use super::{Ledger, Moment};
use crate::base::TransactionalId;
use crate::base::{Joint, Stamp};

/// Past this, an id's news waits for the next round.
const MAX_URGENT: usize = 10_000;

/// One run of one replica. It is random, and fits a JSON number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Incarnation(pub u64);

impl Incarnation {
    pub(super) const NOBODY: Self = Self(u64::MAX);
}

/// Another replica.
#[derive(Debug)]
pub struct Peer {
    pub id: Incarnation,
    trusted_until: Stamp,
    /// The latest new connection or EndTxn that it has reported, of any producer.
    latest_reported: Stamp,
}

impl Peer {
    pub fn new(id: Incarnation) -> Arc<Self> {
        Arc::new(Self {
            id,
            trusted_until: Stamp::default(),
            latest_reported: Stamp::default(),
        })
    }

    /// After that, its connections keep no challenger out.
    pub fn trust_until(&self, until: Moment) {
        self.trusted_until.advance(until);
    }

    pub(super) fn is_trusted(&self, now: Moment) -> bool {
        now < self.trusted_until.get()
    }
}

/// The group as this replica knows it.
#[derive(Debug, Default)]
pub struct Standing {
    pub peers: Vec<Incarnation>,
    /// Those of them that it has heard itself. The rest are waited for on another's word.
    pub spoken: Vec<Incarnation>,
    /// Until then, every member is known to be serving and heard. Aborts need that.
    pub whole_until: Moment,
    /// This one looks for stragglers, so that each is reported once.
    pub is_eldest: bool,
}

#[derive(Debug)]
pub(super) struct Sharing {
    own: Incarnation,
    /// Has the connections of the replicas that have gone.
    nobody: Arc<Peer>,
    standing: Mutex<Standing>,
    /// When the group last changed or was not whole, or as heard, another replica had trouble.
    unsettled: Joint,
    urgent: Mutex<Vec<TransactionalId>>,
    /// Intents, answers and releases.
    outbox: Mutex<Vec<News>>,
    /// This replica's own, and how many it has made.
    motions: Mutex<(HashMap<TransactionalId, Motion>, u64)>,
}

impl Ledger {
    /// It aborts nothing until it is given a [`Standing`].
    pub fn in_group(mut self, own: Incarnation) -> Self {
        self.budgets.lock().keep_tabs();
        self.sharing = Some(Sharing {
            own,
            nobody: Peer::new(Incarnation::NOBODY),
            standing: Mutex::default(),
            unsettled: Joint::default(),
            urgent: Mutex::default(),
            outbox: Mutex::default(),
            motions: Mutex::default(),
        });
        self
    }

    /// After a time in which it could not be heard. It must then tell everything.
    pub fn rejoin(&self) {
        self.budgets.lock().forget_tabs();
        self.sharing
            .iter()
            .for_each(|it| it.outbox.lock().retain(|it| matches!(it, News::Release(_))));
    }

    pub fn set_standing(&self, standing: Standing, now: Moment) {
        let Some(sharing) = &self.sharing else { return };
        let before = &mut *sharing.standing.lock();
        if now >= before.whole_until || before.peers != standing.peers {
            sharing.unsettled.advance(now);
        }
        *before = standing;
    }

    /// When this replica last had trouble for which no producer may be blamed.
    pub fn own_trouble(&self) -> Moment {
        let unsettled = self.sharing.as_ref().map(|it| it.unsettled.own());
        self.last_stall.get().max(unsettled.unwrap_or_default())
    }

    /// The same of another.
    pub fn hear_of_trouble(&self, at: Moment) {
        self.sharing.iter().for_each(|it| it.unsettled.hear(at));
    }

    /// When the group last gave reason to start every evidence clock again.
    pub(super) fn last_unsettled(&self, now: Moment) -> Moment {
        self.sharing.as_ref().map_or(Moment::START, |sharing| {
            if now >= sharing.standing.lock().whole_until {
                sharing.unsettled.advance(now);
            }
            sharing.unsettled.get()
        })
    }

    /// What it would report while the group is not whole would rest on a part of the picture.
    pub(super) fn looks_for_stragglers(&self, now: Moment) -> bool {
        let standing = self.sharing.as_ref().map(|it| it.standing.lock());
        standing.is_none_or(|it| it.is_eldest && now < it.whole_until)
    }

    /// Has the others told of this id without waiting for the next round.
    pub fn tell_soon(&self, id: &TransactionalId) {
        if let Some(sharing) = &self.sharing {
            let urgent = &mut *sharing.urgent.lock();
            urgent.extend((urgent.len() < MAX_URGENT).then(|| id.clone()));
        }
    }
}
