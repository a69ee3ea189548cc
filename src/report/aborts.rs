//! The words for each abort, and for each straggler that is left alone.

use std::fmt::Display;

use humantime::format_duration;
use serde_json::json;

use super::metrics::AbortLabels;
use super::{Explanation, Reporter, producer_event};
use crate::hygiene::{Doubt, Obstacle, Suspect};

const LEFT_OPEN: &str = "if the producer is dead, restart it with the same transactional.id; else \
    the broker aborts the transaction at its timeout";
const NO_RIGHT: &str = "give the proxy a [login] that has Write on this transactional id; until \
    then the broker aborts the transaction at its timeout";

/// How an abort that passed every check ended.
#[derive(Debug)]
pub enum Ending {
    /// `state` is the coordinator's last word on it.
    Aborted { method: &'static str, state: String },
    /// The rule is in observe mode, so nothing was sent.
    Observed,
    /// Something else ended the transaction first.
    Overtaken { state: String },
    Failed {
        cause: String,
        /// The brokers do not let the proxy do it.
        denied: bool,
    },
}

impl Reporter {
    pub fn abort(&self, suspect: &Suspect, ending: &Ending) {
        let why = format!(
            "its producer closed every connection in mid-transaction, and gave no sign of life for {}",
            format_duration(suspect.terms.after)
        );
        let crashed = "find out why the producer died; if it was alive, raise the rule's \
            abort_disconnected_after; if it is Flink, declare it in a rule with that preset";
        let (outcome, message, detail, fix) = match ending {
            Ending::Aborted { method, state } => {
                let detail = format!("; after {method} the coordinator says {state}");
                ("aborted", "aborted a transaction", detail, crashed)
            }
            Ending::Observed => (
                "observed",
                "would abort a transaction",
                String::new(),
                crashed,
            ),
            Ending::Overtaken { state } => {
                let detail = format!("; it ended by other means, and the coordinator says {state}");
                ("overtaken", "an abort came second", detail, crashed)
            }
            Ending::Failed { cause, denied } => (
                "failed",
                "could not abort a transaction",
                format!("; {cause}"),
                if *denied { NO_RIGHT } else { LEFT_OPEN },
            ),
        };
        let explanation = Explanation::new("disconnected", why + &detail, fix);
        self.straggler(suspect, outcome, message, &explanation);
    }

    pub fn abort_stopped(&self, suspect: &Suspect, obstacle: Obstacle) {
        let explanation = match obstacle {
            // Nothing is blocked, or it will be looked at again.
            Obstacle::EvidenceGone | Obstacle::NotOngoing => return,
            Obstacle::AnotherTransaction => Explanation::new(
                "another_transaction",
                "its producer has begun a new transaction since its connections closed",
                "send all of a producer's connections through this one proxy",
            ),
            Obstacle::TwoPhase => Explanation::new(
                "two_phase",
                "the transaction is two-phase, so only its own coordinator knows how it must end",
                "recover it from the system that began it",
            ),
            Obstacle::TooManyAborts(rate) => Explanation::new(
                "max_aborts_per_minute",
                format!("over {rate} aborts suggests a fault of the network or the proxy"),
                format!("{LEFT_OPEN}; if so many do crash, raise max_aborts_per_minute"),
            ),
        };
        self.left_open(suspect, &explanation);
    }

    pub fn abort_postponed(&self, suspect: &Suspect, cause: &impl Display) {
        let explanation = Explanation::new(
            "coordinator_unavailable",
            format!("its coordinator cannot be asked: {cause}"),
            "nothing: the wait starts again when the coordinator answers",
        );
        self.left_open(suspect, &explanation);
    }

    pub fn spared(&self, suspect: &Suspect, doubt: Doubt) {
        let (reason, why) = match doubt {
            Doubt::StartNotSeen => ("start_not_seen", "the proxy did not see it start"),
            Doubt::NotClosedByClient => {
                ("not_closed_by_client", "the broker or the proxy closed one")
            }
            Doubt::RequestWaited => ("request_waited", "it may have given up on a slow request"),
            Doubt::MayBeIdleReaping => ("idle", "its library may have closed them for being idle"),
            Doubt::LookAlike => (
                "look_alike",
                "a client with its source and client id has spoken since",
            ),
        };
        let why = format!("its producer has no connection left, but {why}");
        let fix = match doubt {
            Doubt::LookAlike => format!("give each producer a client.id of its own; {LEFT_OPEN}"),
            _ => LEFT_OPEN.to_owned(),
        };
        self.left_open(suspect, &Explanation::new(reason, why, fix));
    }

    fn left_open(&self, suspect: &Suspect, explanation: &Explanation) {
        let Suspect { client, rule, .. } = suspect;
        self.record(suspect, "spared", explanation);
        producer_event!(
            info,
            "spared",
            client,
            Some(&suspect.id),
            rule,
            suspect.policy,
            suspect.terms.mode,
            explanation,
            "left a transaction open"
        );
    }

    fn straggler(
        &self,
        suspect: &Suspect,
        outcome: &'static str,
        message: &str,
        explanation: &Explanation,
    ) {
        let Suspect {
            client,
            rule,
            producer,
            ..
        } = suspect;
        self.record(suspect, outcome, explanation);
        producer_event!(
            warn,
            "abort",
            client,
            Some(&suspect.id),
            rule,
            suspect.policy,
            suspect.terms.mode,
            explanation,
            outcome,
            producer_id = producer.id.0,
            epoch = producer.epoch.0,
            "{message}"
        );
    }

    fn record(&self, suspect: &Suspect, outcome: &'static str, explanation: &Explanation) {
        let labels = AbortLabels {
            rule: suspect.rule.name.to_string(),
            outcome,
            reason: explanation.reason,
        };
        self.metrics.stragglers.get_or_create(&labels).inc();
        let Suspect {
            client, producer, ..
        } = suspect;
        let fields = json!({
            "transactional_id": suspect.id.as_str(),
            "principal": client.principal.name(),
            "source": client.source,
            "client_id": &*client.client_id,
            "producer_id": producer.id.0,
            "epoch": producer.epoch.0,
            "rule": labels.rule,
            "mode": suspect.terms.mode,
            "outcome": outcome,
            "reason": explanation.reason,
            "why": explanation.why,
        });
        self.audit_event("straggler", suspect.policy, fields);
    }
}
