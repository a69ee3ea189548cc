//! All that the decisions have to say. The log, the metrics, the audit log and the history each
//! match on it.
//!
//! A [`Session`](crate::session::Session) gives its events through `poll_event`. The sweep returns
//! its own, and an abort task gives them to a callback.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::abort::{AbortCandidate, AbortOutcome, DryRunResult, SkipReason};
use crate::admission::{InitRecord, Takeover, Violation};
use crate::base::{Identity, Moment, Partition, Principal, Producer, TransactionalId};
use crate::explain::{self, Explanation, ViolationAdvice};
use crate::findings::Finding;
use crate::ids::FencingCause;
use crate::late::LateRequest;
use crate::policy::{MatchedRule, Mode, PolicyHash, Rule};
use crate::wire::sasl::Mechanism;

/// The large variants are boxed, because a session with transactions keeps room for a few events.
#[derive(Debug)]
pub enum Event {
    /// An InitProducerId was refused, delayed or clamped, or in observe mode would have been.
    Violation(Box<ViolationReport>),
    /// A timeout is over its rule's limit, and is not lowered.
    TimeoutNotLowered(Box<Subject>, Box<SkipReason>),
    /// An InitProducerId has had its response, from the broker or from the proxy.
    InitEnded(Box<InitReport>),
    /// The broker has granted an InitProducerId that has a transactional id.
    ProducerStarted(Box<Subject>, Producer),
    Takeover(Box<Subject>, Box<Takeover>),
    /// The broker has made a new producer id.
    NewProducerId {
        rule: Arc<Rule>,
        transactional: bool,
    },
    /// A broker has given a producer a fencing error. `error` is Kafka's name for it.
    Fenced {
        subject: Box<Subject>,
        error: &'static str,
        cause: Box<FencingCause>,
    },
    /// A request was stopped, held or refused because of its order, or passed with that unchecked.
    LateRequest(Box<Subject>, LateRequest),
    /// The broker has accepted a commit, `latency` after the proxy forwarded it.
    Committed {
        latency: Duration,
    },
    TransactionEnded {
        commit: bool,
        open_for: Duration,
    },
    /// An attempt to abort a straggler has ended. The outcome says whether it was left open.
    Abort(Box<AbortReport>),
    /// An abort that a person has asked for has ended.
    ManualAbort(Box<ManualAbortReport>),
    /// A transaction that observe mode would have aborted has ended.
    DryRunEnded(Box<DryRunResult>),
    Finding(Box<Subject>, Box<Finding>),
    /// A client's SASL login has ended, or was left out.
    Login(Box<SocketAddr>, Login),
    /// A delayed producer was told to retry at once, because `max_held_requests` were already held.
    TooManyHeldRequests {
        limit: usize,
    },
}

impl Event {
    /// Says why the event happened, and what to change. The words are empty for an event that is
    /// only counted. `time_of` gives a moment as a time of day.
    pub fn explain(&self, time_of: impl Fn(Moment) -> String) -> Explanation {
        match self {
            Self::Violation(report) => report.advice().explanation.clone(),
            Self::TimeoutNotLowered(subject, reason) => {
                let limit = subject.matched.rule.max_transaction_timeout;
                explain::timeout_not_lowered(reason, limit.unwrap_or_default())
            }
            Self::ProducerStarted(_, producer) => explain::started(*producer),
            Self::Takeover(subject, takeover) => explain::takeover(&subject.client, takeover),
            Self::Fenced {
                subject,
                error,
                cause,
            } => {
                let mut words = match (*error, &**cause) {
                    (
                        "INVALID_PRODUCER_ID_MAPPING",
                        FencingCause::Unexplained | FencingCause::Unseen,
                    ) => explain::expired(),
                    _ => explain::fencing_cause(cause, subject.matched.clamps(), time_of),
                };
                words.why = format!("a broker answered {error}: {}", words.why);
                words
            }
            Self::LateRequest(_, late) => explain::late_request(*late),
            Self::Abort(report) => explain::abort(&report.candidate, &report.outcome),
            Self::ManualAbort(report) => explain::manual_abort(
                &report.by,
                &report.token,
                report.note.as_deref(),
                &report.outcome,
            ),
            Self::DryRunEnded(result) => explain::dry_run(result),
            Self::Finding(_, finding) => explain::finding(finding),
            Self::InitEnded(_)
            | Self::NewProducerId { .. }
            | Self::Committed { .. }
            | Self::TransactionEnded { .. }
            | Self::Login(..)
            | Self::TooManyHeldRequests { .. } => Explanation::default(),
        }
    }
}

/// The client that an event is about, and the rule that applies to it.
#[derive(Clone, Debug)]
pub struct Subject {
    pub client: Identity,
    pub id: Option<TransactionalId>,
    pub matched: MatchedRule,
    /// The rule's mode. For an InitProducerId, an override may have changed it.
    pub mode: Mode,
}

impl Subject {
    pub(crate) fn new(
        client: &Identity,
        id: Option<&TransactionalId>,
        matched: MatchedRule,
    ) -> Box<Self> {
        Box::new(Self {
            client: client.clone(),
            id: id.cloned(),
            mode: matched.rule.mode,
            matched,
        })
    }
}

#[derive(Clone, Debug)]
pub struct ViolationReport {
    pub subject: Subject,
    pub violation: Violation,
    advice: OnceLock<ViolationAdvice>,
}

impl ViolationReport {
    pub(crate) fn new(subject: Subject, violation: Violation) -> Box<Self> {
        Box::new(Self {
            subject,
            violation,
            advice: OnceLock::new(),
        })
    }

    /// The words cost more than the verdict, and a replay seldom needs them.
    pub fn advice(&self) -> &ViolationAdvice {
        self.advice.get_or_init(|| {
            let Subject { client, id, .. } = &self.subject;
            let rule = &self.subject.matched.rule;
            let mut advice = ViolationAdvice::of(&self.violation, rule, client, id.as_ref());
            if (self.subject.mode, rule.mode) == (Mode::Observe, Mode::Enforce) {
                advice.explanation.why += "; an override lets it pass";
            }
            advice
        })
    }
}

#[derive(Clone, Debug)]
pub struct InitReport {
    pub record: InitRecord,
    pub matched: MatchedRule,
    /// The mode at the time of the violation, or else at the last evaluation.
    pub mode: Mode,
    /// The last violation that was found.
    pub violation: Option<Violation>,
    pub arrived_at: Moment,
}

#[derive(Clone, Debug)]
pub struct AbortReport {
    pub candidate: AbortCandidate,
    pub outcome: AbortOutcome,
    /// The partitions that the transaction was last seen to block.
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug)]
pub struct ManualAbortReport {
    /// A hanging transaction may have no id.
    pub id: Option<TransactionalId>,
    pub producer: Producer,
    /// This is `None` for a producer that the proxy has not seen.
    pub client: Option<Identity>,
    pub rule: Arc<Rule>,
    pub policy: PolicyHash,
    pub partitions: Vec<Partition>,
    pub outcome: AbortOutcome,
    /// Who the caller says that they are, and their address.
    pub by: String,
    /// The name of the caller's token.
    pub token: Arc<str>,
    pub note: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Login {
    Accepted(Mechanism, Principal),
    Rejected(Mechanism),
    /// The client sent a request with no login, and the broker closed the connection.
    Skipped,
}
