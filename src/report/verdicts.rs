//! The words for each refusal and delay.

use std::sync::Arc;

use humantime::format_duration;

use super::metrics::{RuleLabels, VerdictLabels};
use super::{Explanation, Reporter, producer_event, shown};
use crate::hygiene::{Action, Application, Reason};
use crate::policy::{Mode, Rule};

impl Reporter {
    pub fn enforced(&self, application: &Application, action: Action, reason: &Reason) {
        self.verdict(application, Mode::Enforce, action, reason);
    }

    /// What enforcing would have done.
    pub fn observed(&self, application: &Application, action: Action, reason: &Reason) {
        self.verdict(application, Mode::Observe, action, reason);
    }

    pub fn producer_id_granted(&self, rule: &Arc<str>) {
        let labels = RuleLabels {
            rule: rule.to_string(),
        };
        self.metrics.granted.get_or_create(&labels).inc();
    }

    fn verdict(&self, application: &Application, mode: Mode, action: Action, reason: &Reason) {
        let (client, rule) = (application.caller().identity(), application.rule());
        let explanation = explain(
            reason,
            action,
            rule,
            application.id().map_or("", |id| id.as_str()),
        );
        let (event, message) = match (action, mode) {
            (Action::Refuse, Mode::Enforce) => ("refusal", "refused a producer"),
            (Action::Refuse, Mode::Observe) => ("refusal", "would refuse a producer"),
            (Action::Delay, Mode::Enforce) => ("delay", "delayed a producer"),
            (Action::Delay, Mode::Observe) => ("delay", "would delay a producer"),
        };
        let labels = VerdictLabels {
            rule: rule.name.to_string(),
            verdict: event,
            reason: explanation.reason,
            mode: mode.name(),
        };
        self.metrics.verdicts.get_or_create(&labels).inc();
        producer_event!(
            warn,
            event,
            client,
            application.id(),
            rule,
            mode,
            explanation,
            "{message}"
        );
    }
}

fn explain(reason: &Reason, action: Action, rule: &Rule, id: &str) -> Explanation {
    match reason {
        Reason::RandomId(part) => Explanation::new(
            "random_id",
            format!(
                "the id holds {}, `{}`, so after a restart it will not fence its predecessor",
                part.kind,
                shown(&id[part.range.clone()])
            ),
            "use a transactional.id that is the same at every start, such as the service's name \
            and an instance number; if this one is, allow it in a rule with random_ids",
        ),
        Reason::IdNotAllowed { patterns } => Explanation::new(
            "id_not_allowed",
            format!("the id matches none of `{}`", shown(&patterns.join("`, `"))),
            "rename the transactional.id, or add its pattern to the rule's allowed_ids",
        ),
        Reason::Timeout { asked, limit } => Explanation::new(
            "transaction_timeout",
            format!(
                "it asks for a transaction timeout of {}, and the limit is {}",
                format_duration(*asked),
                format_duration(*limit)
            ),
            format!(
                "set transaction.timeout.ms to {} or less, or raise the rule's \
                max_transaction_timeout",
                limit.as_millis()
            ),
        ),
        Reason::Duplicate { holder, flapping } => {
            let ttl = format_duration(rule.holder_ttl);
            let why = format!(
                "{}a live producer holds the id (principal {}, source {}, client id `{}`){}",
                if *flapping {
                    "the id keeps changing hands, and "
                } else {
                    ""
                },
                shown(holder.principal.name()),
                holder.source,
                shown(&holder.client_id),
                match action {
                    Action::Delay => format!("; this one waits up to {ttl} for it to stop"),
                    Action::Refuse => format!(", and did not stop within {ttl}"),
                }
            );
            let fix = "give each running instance a transactional.id of its own, or stop the \
                holder first; if takeovers are intended, allow them in a rule with duplicate_ids";
            Explanation::new("duplicate_id", why, fix)
        }
        Reason::RivalStarting => Explanation::new(
            "duplicate_id",
            "another producer is starting with the same id at this moment",
            "give each running instance a transactional.id of its own",
        ),
        Reason::ProducerIdRate(rate) => Explanation::new(
            "producer_id_rate",
            format!("its budget of {rate} new producer ids is spent"),
            "keep one producer open instead of making one for each message, or raise the rule's \
            producer_id_rate",
        ),
        Reason::TransactionalIdRate(rate) => Explanation::new(
            "transactional_id_rate",
            format!("its budget of {rate} new transactional ids is spent"),
            "use the same transactional.id at every start, or raise the rule's \
            transactional_id_rate",
        ),
        Reason::Aborting => Explanation::new(
            "abort_under_way",
            "the id's abandoned transaction is being aborted",
            "nothing: it starts as soon as that is done",
        ),
    }
}
