//! Which of the watched ids a sweep looks at.

use std::sync::Arc;

use strum::EnumCount;

use crate::base::Moment;
use crate::liveness::ConnectionState;
use crate::peers::{Peers, QuestionKind};

/// In a group, a sweep ends only so many rests for their time, so that it never seems to have stalled.
const MAX_TIMED_OUT: usize = 5_000;

/// There can be a hundred thousand open transactions, and most are healthy. The sweep passes over
/// one that cannot meet a trigger before some time, or before a connection closes. A rest that is
/// too long can make an abort late, but never wrong.
#[derive(Debug, Default)]
pub(super) struct Rest {
    pub until: Moment,
    /// The producer is not disconnected while this is open.
    pub connection: Option<Arc<ConnectionState>>,
    /// The rest also ends when there is room for a question of this kind.
    pub waits_as: Option<QuestionKind>,
}

/// What one sweep has room for.
pub(super) struct Turn {
    now: Moment,
    timed_out: usize,
    questions: [usize; QuestionKind::COUNT],
}

impl Turn {
    pub fn new(peers: &Peers, now: Moment) -> Self {
        Self {
            now,
            timed_out: if peers.in_group() {
                MAX_TIMED_OUT
            } else {
                usize::MAX
            },
            questions: peers.room(now),
        }
    }

    /// Whether the sweep is to look at the id that has this rest.
    pub fn takes(&mut self, rest: &Rest) -> bool {
        let take = |room: &mut usize| std::mem::replace(room, room.saturating_sub(1)) > 0;
        rest.until == Moment::START
            || (rest.connection.as_ref()).is_some_and(|connection| !connection.is_open())
            || rest
                .waits_as
                .is_some_and(|kind| take(&mut self.questions[kind as usize]))
            || self.now >= rest.until && take(&mut self.timed_out)
    }
}
