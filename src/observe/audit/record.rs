//! The audit log's format. These field names are its keys, which docs/reference/audit-log.md
//! describes.

use std::mem;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fencepost_core::admission::{
    Action, InitContext, InitKind, InitRecord, InitRequest, Reason, Violation,
};
use fencepost_core::base::{Identity, Principal, RequestOutcome, TransactionalId};
use fencepost_core::ids::{Committer, ContestedHolder, Standing};
use fencepost_core::policy::{Framework, Mode, PolicyHash, Rule};
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::observe::ViolationAdvice;

/// New fields and events do not change the version, because readers ignore what they do not know.
pub(super) const VERSION: u64 = 1;
/// The event that the proxy writes when it starts. Its budgets and takeover counts are then empty,
/// unless it is a replica and learns them from the others.
pub const STARTED: &str = "started";
pub(super) const DROPPED: &str = "dropped";

#[derive(Serialize)]
pub(super) struct Line<T> {
    version: u64,
    time: String,
    event: &'static str,
    policy_hash: String,
    #[serde(flatten)]
    fields: T,
}

impl<T> Line<T> {
    pub fn new(event: &'static str, time: SystemTime, policy: PolicyHash, fields: T) -> Self {
        Self {
            version: VERSION,
            time: humantime::format_rfc3339_micros(time).to_string(),
            event,
            policy_hash: policy.to_string(),
            fields,
        }
    }
}

/// What enforce mode does with an InitProducerId. Observe mode records the same verdict without
/// acting on it. The variants are ordered from mildest to harshest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Admit,
    Clamp,
    Delay,
    Refuse,
}

impl Verdict {
    pub fn of(violation: Option<&Violation>) -> Self {
        violation.map_or(Self::Admit, |violation| match violation.action {
            Action::Clamp => Self::Clamp,
            Action::Delay => Self::Delay,
            Action::Refuse => Self::Refuse,
        })
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum BrokerAnswer {
    Granted,
    Busy,
    Denied,
    Failed,
    Unanswered,
    NotForwarded,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Holder {
    principal: Arc<str>,
    pub source: IpAddr,
    pub client_id: Arc<str>,
    pub idle_ms: u64,
    #[serde(default)]
    standing: Standing,
}

/// The record of one InitProducerId, or of several identical ones. No field is flattened, because
/// serde would then copy each line before it reads the line.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct StartRecord {
    pub transactional_id: Option<Arc<str>>,
    pub principal: Arc<str>,
    pub source: IpAddr,
    pub client_id: Arc<str>,
    timeout_ms: Option<u64>,
    recovering: bool,
    known: bool,
    by_holder: bool,
    pub holder: Option<Holder>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    committer: Option<Committer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    framework: Option<Framework>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    fixed_name: bool,
    rule: Arc<str>,
    pub mode: Mode,
    pub verdict: Verdict,
    pub reason: Option<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    why: Option<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    stem: Option<String>,
    pub held_ms: u32,
    outcome: BrokerAnswer,
    pub count: u32,
    span_ms: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    offsets_ms: Vec<u32>,
}

/// The fields of a [`StartRecord`] that say how many requests it stands for, and when they came.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Repeats {
    pub count: u32,
    pub span_ms: u32,
    pub offsets_ms: Vec<u32>,
}

impl Repeats {
    pub const ONCE: Self = Self {
        count: 1,
        span_ms: 0,
        offsets_ms: Vec::new(),
    };

    /// Returns how long after the first request the one with this index arrived. If the offsets
    /// were not recorded, the requests are assumed to be evenly spread.
    pub fn offset(&self, index: u32) -> Duration {
        let gaps = self.count.saturating_sub(1).max(1);
        match self.offsets_ms.get(index as usize) {
            Some(offset) => Duration::from_millis((*offset).into()),
            None if index == 0 => Duration::ZERO,
            None => Duration::from_millis(self.span_ms.into()) * index / gaps,
        }
    }
}

/// Converts to milliseconds. It rounds up, so that a wait that reached a limit still reaches it in
/// a replay.
pub(super) fn millis(duration: Duration) -> u32 {
    let millis = duration.as_micros().div_ceil(1_000);
    millis.try_into().unwrap_or(u32::MAX)
}

impl StartRecord {
    pub const EVENT: &str = "start";
    pub const MAX_COUNT: u32 = 1_000_000;

    pub fn new(
        init: &InitRecord,
        rule: &Rule,
        verdict: Verdict,
        mode: Mode,
        advice: Option<ViolationAdvice>,
        repeats: Repeats,
    ) -> Self {
        let InitRecord {
            request, context, ..
        } = init;
        let (explanation, stem) = advice
            .map(|advice| (advice.explanation, advice.stem))
            .unzip();
        Self {
            transactional_id: request.id.as_ref().map(|id| id.as_str().into()),
            principal: init.client.principal.name().into(),
            source: init.client.source,
            client_id: Arc::clone(&init.client.client_id),
            timeout_ms: request.timeout.map(|timeout| millis(timeout).into()),
            recovering: request.is_recovering(),
            committer: context.committer,
            known: context.known,
            by_holder: context.by_holder,
            framework: context.framework,
            fixed_name: context.fixed_name,
            holder: context.holder.as_ref().map(|holder| Holder {
                principal: holder.client.principal.name().into(),
                source: holder.client.source,
                client_id: Arc::clone(&holder.client.client_id),
                idle_ms: millis(holder.idle).into(),
                standing: holder.standing,
            }),
            rule: Arc::clone(&rule.name),
            mode,
            verdict,
            reason: explanation
                .as_ref()
                .map(|explanation| explanation.reason.to_owned()),
            why: explanation.map(|explanation| explanation.why),
            stem: stem.flatten(),
            held_ms: millis(init.held),
            outcome: match init.outcome {
                Some(RequestOutcome::Accepted(_)) => BrokerAnswer::Granted,
                Some(RequestOutcome::Busy) => BrokerAnswer::Busy,
                Some(RequestOutcome::Refused) => BrokerAnswer::Denied,
                Some(RequestOutcome::Failed) => BrokerAnswer::Failed,
                Some(RequestOutcome::Unanswered) => BrokerAnswer::Unanswered,
                None => BrokerAnswer::NotForwarded,
            },
            count: repeats.count,
            span_ms: repeats.span_ms,
            offsets_ms: repeats.offsets_ms,
        }
    }

    /// Leaves the fields blank.
    pub fn take_repeats(&mut self) -> Repeats {
        Repeats {
            count: mem::take(&mut self.count),
            span_ms: mem::take(&mut self.span_ms),
            offsets_ms: mem::take(&mut self.offsets_ms),
        }
    }

    pub fn init(&self) -> InitRecord {
        let holder = self.holder.as_ref();
        InitRecord {
            client: identity(&self.principal, self.source, &self.client_id),
            request: InitRequest {
                id: self.transactional_id.as_deref().map(TransactionalId::from),
                timeout: self.timeout_ms.map(Duration::from_millis),
                kind: match (self.recovering, self.reason.as_deref()) {
                    (false, _) => InitKind::Fresh,
                    (true, Some(reason)) if reason == Reason::Zombie.name() => InitKind::Zombie,
                    (true, _) => InitKind::Recovery,
                },
            },
            context: InitContext {
                known: self.known,
                by_holder: self.by_holder,
                committer: self.committer,
                framework: self.framework,
                fixed_name: self.fixed_name,
                holder: holder.map(|holder| ContestedHolder {
                    client: identity(&holder.principal, holder.source, &holder.client_id),
                    idle: Duration::from_millis(holder.idle_ms),
                    standing: holder.standing,
                }),
            },
            held: Duration::from_millis(self.held_ms.into()),
            outcome: match self.outcome {
                BrokerAnswer::Granted => Some(RequestOutcome::Accepted(None)),
                BrokerAnswer::Busy => Some(RequestOutcome::Busy),
                BrokerAnswer::Denied => Some(RequestOutcome::Refused),
                BrokerAnswer::Failed => Some(RequestOutcome::Failed),
                BrokerAnswer::Unanswered => Some(RequestOutcome::Unanswered),
                BrokerAnswer::NotForwarded => None,
            },
        }
    }
}

pub(super) fn identity(principal: &str, source: IpAddr, client_id: &Arc<str>) -> Identity {
    Identity {
        principal: Principal::from_name(principal),
        source,
        client_id: Arc::clone(client_id),
    }
}
