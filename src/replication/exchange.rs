//! The messages between replicas: what each publishes, its questions, and its answers to the others'.
//!
//! The core decides what to ask and what to answer. This numbers the questions, and collects their
//! answers.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::{Moment, Producer, TransactionalId};
use fencepost_core::peers::{Purpose, Question, Release, ReplicaId};
use fencepost_core::policy::{Mode, Trigger};
use fencepost_core::replicator::{
    Answer, BucketBalance, Handover, HolderNews, HolderReport, Replicator, SightingReport, Tally,
    TokensSpent,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const TIMEOUT: Duration = Duration::from_secs(4);
/// An answer cannot be older than its question. If it seems to be by more than this, its writer's clock
/// has stood still.
const CLOCK_ERROR: Duration = Duration::from_millis(200);
/// Further questions go unanswered while this replica cannot write.
const MAX_UNANSWERED: usize = 50_000;

/// These names are keys in the state topic.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Holder(Box<HolderReport>),
    Sighting(SightingReport),
    Spent(TokensSpent),
    Balance(BucketBalance),
    Question(Asked),
    Answer(Box<Answered>),
    Release(Release),
    /// Nobody is to wait for this replica any longer.
    Dismissal(ReplicaId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    id: TransactionalId,
    number: u64,
    purpose: Purpose,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Answered {
    id: TransactionalId,
    to: ReplicaId,
    number: u64,
    /// The triggers for which the writer watches the holder from now on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    watches: Vec<Trigger>,
    /// The holder that it watches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    started_as: Option<Producer>,
    /// With the watches, nothing is left that the asker suspects.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    settles: bool,
    /// The writer has not granted the lock.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    refuses: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    answer: Option<Answer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    handover: Option<Handover>,
}

/// How much a round of messages has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// Starts, closes, tokens, questions and answers. This walks no table.
    Urgent,
    /// Also each holder that has changed, so that the data path need not mark its changes.
    Changes,
    /// Also this replica's own state, for a replica that joins.
    Own,
    /// Also every holder. Only the eldest sends those.
    Everything,
}

/// A replica's record, as the reader finds it.
#[derive(Clone, Copy)]
pub struct Source {
    pub writer: ReplicaId,
    pub written_at: Moment,
    /// The writer is closing its connections, which says nothing of their producers.
    pub is_stopping: bool,
    /// This replica has yet to catch up.
    pub is_for_joiner: bool,
}

pub struct Exchange {
    own: ReplicaId,
    replicator: Arc<Replicator>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The replicas that can answer, and whether those are all that there are.
    members: Vec<ReplicaId>,
    is_whole: bool,
    last_number: u64,
    open: BTreeMap<u64, OpenQuestion>,
    /// This replica's locks that have not been released.
    locks: BTreeMap<TransactionalId, Asked>,
    /// The others' questions, each with its asker and whether its lock was granted.
    unanswered: Vec<(ReplicaId, Asked, bool)>,
    dismissals: Vec<ReplicaId>,
}

struct OpenQuestion {
    question: Question,
    /// This replica is among these until it has read its question back.
    awaited: Vec<ReplicaId>,
    tally: Tally,
}

impl From<HolderNews> for Message {
    fn from(news: HolderNews) -> Self {
        match news {
            HolderNews::Holder(report) => Self::Holder(report),
            HolderNews::Sighting(report) => Self::Sighting(report),
        }
    }
}

fn is_overdue(question: &Question, now: Moment) -> bool {
    now.since(question.asked_at) > TIMEOUT
}

impl Exchange {
    pub(super) fn new(own: ReplicaId, replicator: Arc<Replicator>) -> Arc<Self> {
        let state = Mutex::default();
        Arc::new(Self {
            own,
            replicator,
            state,
        })
    }

    /// Gives `send` what the other replicas are to be told. What is new of a holder always comes
    /// before a question or an answer about it.
    pub(super) fn gather(&self, extent: Extent, now: Moment, mut send: impl FnMut(Message)) {
        let (replicator, outbox) = (&self.replicator, self.replicator.take_outbox());
        let (questions, unanswered, dismissals) = {
            let state = &mut *self.state.lock();
            outbox
                .releases
                .iter()
                .for_each(|release| _ = state.locks.remove(release.id()));
            let mut questions = Vec::from_iter(
                state
                    .locks
                    .values()
                    .filter(|_| extent >= Extent::Own)
                    .cloned(),
            );
            questions.extend(
                (outbox.questions.into_iter())
                    .filter_map(|question| self.open(state, question, now)),
            );
            (
                questions,
                mem::take(&mut state.unanswered),
                mem::take(&mut state.dismissals),
            )
        };
        let asked = questions
            .iter()
            .chain(unanswered.iter().map(|(_, asked, _)| asked));
        for id in outbox.urgent_ids.iter().chain(asked.map(|asked| &asked.id)) {
            (replicator.publish(id, now).into_iter()).for_each(|news| send(news.into()));
        }
        dismissals
            .into_iter()
            .map(Message::Dismissal)
            .for_each(&mut send);
        outbox
            .releases
            .into_iter()
            .map(Message::Release)
            .for_each(&mut send);
        questions
            .into_iter()
            .map(Message::Question)
            .for_each(&mut send);
        for (
            to,
            Asked {
                id,
                number,
                purpose,
            },
            is_granted,
        ) in unanswered
        {
            let reply = replicator.reply(&id, &purpose, now);
            send(Message::Answer(Box::new(Answered {
                id,
                to,
                number,
                watches: reply.watches,
                started_as: reply.started_as,
                settles: reply.settles,
                refuses: !is_granted,
                answer: reply.answer,
                handover: reply.handover,
            })));
        }
        (replicator.publish_spent().into_iter())
            .map(Message::Spent)
            .for_each(&mut send);
        if extent >= Extent::Own {
            (replicator.publish_balances(now).into_iter())
                .map(Message::Balance)
                .for_each(&mut send);
        }
        if extent >= Extent::Changes {
            replicator.publish_all(extent == Extent::Everything, now, |news| send(news.into()));
        }
    }

    /// Gives `None` for a question that has waited too long to be sent.
    fn open(&self, state: &mut State, question: Question, now: Moment) -> Option<Asked> {
        if is_overdue(&question, now) {
            self.replicator.conclude(question, None, now);
            return None;
        }
        state.last_number += 1;
        let (id, purpose) = (question.id.clone(), question.purpose.clone());
        let asked = Asked {
            id,
            number: state.last_number,
            purpose,
        };
        if let Purpose::Lock {
            mode: Mode::Enforce,
            ..
        } = asked.purpose
        {
            state.locks.insert(asked.id.clone(), asked.clone());
        }
        let open = OpenQuestion {
            question,
            awaited: state.members.iter().copied().chain([self.own]).collect(),
            tally: Tally {
                is_complete: state.is_whole,
                ..Tally::default()
            },
        };
        state.open.insert(asked.number, open);
        Some(asked)
    }

    /// Takes a message in the order of the topic, this replica's own too.
    pub(super) fn apply(&self, source: Source, message: Message, now: Moment) {
        let (replicator, from) = (&self.replicator, source.writer);
        match message {
            Message::Question(asked) => {
                let is_granted = replicator.note_question(from, &asked.id, &asked.purpose, now);
                if from == self.own {
                    return self.count(from, asked.number, now, |open| {
                        open.tally.is_refused |= !is_granted
                    });
                }
                let unanswered = &mut self.state.lock().unanswered;
                if unanswered.len() < MAX_UNANSWERED {
                    unanswered.push((from, asked, is_granted));
                }
            }
            Message::Answer(answered) => self.apply_answer(source, *answered, now),
            Message::Release(release) => replicator.note_release(from, &release, now),
            _ if from == self.own => {}
            Message::Holder(report) => {
                replicator.learn_holder(from, &report, source.is_for_joiner, now)
            }
            Message::Sighting(report) if source.is_stopping && !report.is_connected() => {}
            Message::Sighting(report) => replicator.learn_sighting(from, &report),
            Message::Spent(spent) => replicator.learn_spent(&spent, source.written_at),
            Message::Balance(balance) => replicator.learn_balance(&balance, now),
            Message::Dismissal(_) => {}
        }
    }

    fn apply_answer(&self, source: Source, answered: Answered, now: Moment) {
        if !answered.watches.is_empty() {
            (self.replicator).note_watch(
                source.writer,
                &answered.id,
                answered.started_as,
                &answered.watches,
                answered.settles,
            );
        }
        if answered.to != self.own {
            return;
        }
        if answered.settles {
            let settled = self.state.lock().open.remove(&answered.number);
            return (settled.into_iter())
                .for_each(|open| self.replicator.conclude(open.question, None, now));
        }
        self.count(source.writer, answered.number, now, |open| {
            open.tally.is_complete &= source.written_at + CLOCK_ERROR >= open.question.asked_at;
            open.tally.is_refused |= answered.refuses;
            open.tally.answers.push(answered.answer);
            (open.tally.handovers).push((source.writer, answered.handover.unwrap_or_default()));
        });
    }

    /// Counts one replica's part in a question, and concludes the question if that part is the last.
    fn count(
        &self,
        from: ReplicaId,
        number: u64,
        now: Moment,
        add: impl FnOnce(&mut OpenQuestion),
    ) {
        let questions = &mut self.state.lock().open;
        let Some(open) = (questions.get_mut(&number)).filter(|open| open.awaited.contains(&from))
        else {
            return;
        };
        open.awaited.retain(|awaited| *awaited != from);
        add(open);
        if open.awaited.is_empty()
            && let Some(open) = questions.remove(&number)
        {
            self.replicator
                .conclude(open.question, Some(open.tally), now);
        }
    }

    /// Gives up the questions that cannot be answered in full. `members` are the other replicas that can
    /// answer.
    pub(super) fn review(&self, members: Vec<ReplicaId>, is_whole: bool, now: Moment) {
        let state = &mut *self.state.lock();
        let mut ended = Vec::new();
        for (number, open) in &mut state.open {
            let awaited = open.awaited.len();
            (open.awaited).retain(|replica| *replica == self.own || members.contains(replica));
            open.tally.is_complete &= open.awaited.len() == awaited;
            ended.extend(
                (open.awaited.is_empty() || is_overdue(&open.question, now)).then_some(*number),
            );
        }
        for open in ended.iter().filter_map(|number| state.open.remove(number)) {
            let tally = open.awaited.is_empty().then_some(open.tally);
            self.replicator.conclude(open.question, tally, now);
        }
        (state.members, state.is_whole) = (members, is_whole);
    }

    pub(super) fn dismiss(&self, replica: ReplicaId) {
        let dismissals = &mut self.state.lock().dismissals;
        if !dismissals.contains(&replica) {
            dismissals.push(replica);
        }
    }

    /// Drops what has gone stale while this replica could not be heard.
    pub(super) fn rejoin(&self) {
        self.state.lock().unanswered.clear();
        self.replicator.rejoin();
    }
}
