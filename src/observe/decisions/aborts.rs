//! Counts, logs and audits what becomes of stragglers, and has the words for each abort.

use std::time::Duration;

use fencepost_core::base::Partition;
use fencepost_core::hygiene::{
    Conclusion, Doubt, Ending, Hindsight, Method, Sequel, Suspect, Terms, TroubleKind,
};
use fencepost_core::policy::{Mode, Trigger};
use humantime::format_duration;
use serde_json::{Value, json};

use crate::observe::metrics::AbortLabels;
use crate::observe::{
    ClientInfo, Decisions, Explanation, HistoryEvent, Severity, Time, listed, producer_event, shown,
};

const TRIED_AGAIN: &str = "the abort is tried again until the transaction ends";
const UNFENCED_FIX: &str = "stop that producer, and look for a transaction of which only a part was \
    committed; run `fencepost override --aborts` until the brokers are known to fence";

macro_rules! straggler_event {
    ($level:ident, $event:expr, $suspect:expr, $explanation:expr, $($rest:tt)+) => {{
        let Suspect { id, client, rule, policy, terms, producer, .. } = $suspect;
        producer_event!(
            $level, $event, client, Some(id), rule, policy, terms.mode, $explanation,
            producer_id = producer.id.0, epoch = producer.epoch.0, $($rest)+
        )
    }};
}

impl Decisions {
    pub fn concluded(&self, suspect: &Suspect, conclusion: &Conclusion, blocked: &[Partition]) {
        let explanation = match conclusion {
            Conclusion::Ended(ending) => return self.abort(suspect, ending, blocked),
            Conclusion::Stopped(obstacle) => Explanation::of_obstacle(obstacle),
            Conclusion::Postponed(trouble) => Some(Explanation::of_postponement(trouble)),
        };
        if let Some(explanation) = explanation {
            self.left_open(suspect, &explanation, blocked);
        }
    }

    pub fn spared(&self, suspect: &Suspect, doubt: Doubt, blocked: &[Partition]) {
        let explanation =
            Explanation::of_doubt(doubt, suspect.terms.trigger.key(), suspect.terms.after);
        self.left_open(suspect, &explanation, blocked);
    }

    pub fn hindsight(&self, hindsight: &Hindsight) {
        let Hindsight {
            suspect, longest, ..
        } = hindsight;
        let (trigger, longest_ms) = (suspect.terms.trigger, longest.as_millis() as u64);
        let (outcome, why) = match hindsight.sequel {
            Sequel::Committed => ("committed", "its producer went on to commit it"),
            Sequel::RolledBack => ("rolled_back", "its producer went on, and aborted it itself"),
            Sequel::Replaced => ("replaced", "its id was started again, which aborted it"),
            Sequel::Expired => ("expired", "nobody was seen to end it before its timeout"),
        };
        let fix = match hindsight.sequel {
            Sequel::Committed | Sequel::RolledBack => format!(
                "enforcing would have fenced a healthy producer: raise {} well above {}",
                trigger.key(),
                format_duration(Duration::from_millis(longest_ms))
            ),
            _ => "nothing: enforcing would have freed its consumers sooner".to_owned(),
        };
        let explanation = Explanation::new(trigger.name(), why, fix);
        let (labels, mut fields) = account(suspect, outcome, &explanation);
        self.observers.metrics.count_dry_run_outcome(&labels);
        fields["longest_ms"] = longest_ms.into();
        self.observers
            .audit
            .event("hindsight", suspect.policy, fields);
        let message = "a transaction that would have been aborted has ended";
        straggler_event!(
            info,
            "hindsight",
            suspect,
            explanation,
            outcome,
            longest_ms,
            "{message}"
        );
    }

    fn abort(&self, suspect: &Suspect, ending: &Ending, blocked: &[Partition]) {
        let mut explanation = grounds(suspect.terms);
        let (outcome, message) = match ending {
            Ending::Aborted { method, state } => {
                let method = method.name();
                explanation.why += &format!("; after {method} the coordinator says {state}");
                ("aborted", "aborted a transaction")
            }
            Ending::Observed => {
                if suspect.rule.mode == Mode::Enforce {
                    explanation.why +=
                        "; an override, or observe mode as it opened, leaves it open";
                }
                ("observed", "would abort a transaction")
            }
            Ending::Overtaken { state, hit_next } => {
                explanation.why += &format!("; {}", overtaken(state, *hit_next));
                ("overtaken", "an abort came second")
            }
            Ending::Unfenced { method, state } => {
                let (id, what) = (shown(suspect.id.as_str()), unfenced(*method, state));
                let why = format!("at {}, with the id `{id}`, {what}", Time::now());
                self.observers.health.raise(
                    Severity::Critical,
                    "abort_unfenced",
                    why,
                    UNFENCED_FIX,
                );
                explanation.why += &format!("; {what}");
                explanation.fix = UNFENCED_FIX.to_owned();
                ("unfenced", "an abort did not fence its producer")
            }
            Ending::Failed(trouble) => {
                explanation.why += &format!("; {}", trouble.cause);
                let fix = match trouble.kind {
                    TroubleKind::LockedOut => "give the proxy a [login] that the brokers accept",
                    TroubleKind::Denied => {
                        "give the proxy's [login] Write on this transactional id"
                    }
                    _ => "nothing, unless it stays open",
                };
                explanation.fix = format!("{fix}; {TRIED_AGAIN}");
                ("failed", "could not abort a transaction")
            }
        };
        let partitions = self.record(suspect, outcome, &explanation, blocked);
        straggler_event!(
            warn,
            "abort",
            suspect,
            explanation,
            outcome,
            partitions,
            "{message}"
        );
    }

    fn left_open(&self, suspect: &Suspect, explanation: &Explanation, blocked: &[Partition]) {
        let partitions = self.record(suspect, "spared", explanation, blocked);
        straggler_event!(
            info,
            "spared",
            suspect,
            explanation,
            partitions,
            "left a transaction open"
        );
    }

    /// Gives the partitions as the log shows them.
    fn record(
        &self,
        suspect: &Suspect,
        outcome: &'static str,
        explanation: &Explanation,
        blocked: &[Partition],
    ) -> Option<String> {
        let (labels, mut fields) = account(suspect, outcome, explanation);
        self.observers.metrics.count_straggler(&labels);
        let is_abort = outcome != "spared";
        let event = if is_abort {
            HistoryEvent::Abort
        } else {
            HistoryEvent::Spared
        };
        let (kind, who) = (
            (event, suspect.terms.mode),
            ClientInfo::new(&suspect.client, &suspect.rule),
        );
        let mut entry = (self.observers.history).entry(kind, Some(&suspect.id), who, explanation);
        entry.outcome = is_abort.then(|| outcome.to_owned());
        self.observers.history.add(entry);
        let partitions = (!blocked.is_empty()).then(|| listed(blocked));
        fields["partitions"] = json!(partitions);
        self.observers
            .audit
            .event("straggler", suspect.policy, fields);
        partitions
    }
}

pub fn overtaken(state: &str, hit_next: bool) -> String {
    let next = match hit_next {
        true => "; the abort may have fenced its producer, and ended its next transaction, whole",
        false => "",
    };
    format!("it ended by other means as the abort was sent, and the coordinator says {state}{next}")
}

pub fn unfenced(method: Method, state: &str) -> String {
    format!(
        "{} ended the transaction and left the epoch as it was (the coordinator says {state}), so \
        a producer that is alive can commit the rest of it",
        method.name()
    )
}

fn grounds(Terms { trigger, after, .. }: Terms) -> Explanation {
    let (why, look) = match trigger {
        Trigger::Disconnected => (
            "its producer closed every connection in mid-transaction, and gave no sign of life for",
            "died",
        ),
        Trigger::Silent => (
            "its producer had a heartbeat, and then gave no sign of life for",
            "froze or lost its network",
        ),
        Trigger::NoWrites => ("its producer wrote nothing in it for", "stopped writing"),
        Trigger::Open => ("it was open for", "takes so long to commit"),
    };
    let fix = format!(
        "find out why the producer {look}; if it was healthy, raise the rule's {}",
        trigger.key()
    );
    Explanation::new(
        trigger.name(),
        format!("{why} {}", format_duration(after)),
        fix,
    )
}

/// For the metrics, and for the audit log.
fn account(suspect: &Suspect, outcome: &'static str, words: &Explanation) -> (AbortLabels, Value) {
    let Suspect {
        client, producer, ..
    } = suspect;
    let labels = AbortLabels {
        rule: suspect.rule.name.to_string(),
        outcome,
        reason: words.reason,
    };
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
        "reason": words.reason,
        "why": words.why,
    });
    (labels, fields)
}
