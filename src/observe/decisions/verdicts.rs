//! Counts, logs and audits what becomes of producers' starts.

use std::sync::Arc;

use fencepost_core::base::{Moment, Outcome};
use fencepost_core::hygiene::{Action, Application, Objection};
use fencepost_core::policy::Mode;

use crate::observe::audit::record::Verdict;
use crate::observe::metrics::{RuleLabels, VerdictLabels};
use crate::observe::{ClientInfo, Decisions, Explanation, Grounds, HistoryEvent, producer_event};

impl Decisions {
    /// Reports the objection that was last made to it, and gives the words for that.
    pub fn objected(&self, application: &Application) -> Option<Grounds> {
        let (objection, mode) = application.objection()?;
        Some(self.verdict(application, objection, *mode))
    }

    /// For one that is admitted, whatever else was held against it.
    pub fn clamped(&self, application: &Application) {
        if let Some(clamp) = application.clamp() {
            self.verdict(application, clamp, application.mode());
        }
        let (client, rule) = (application.caller().identity(), application.rule());
        if let Some((doubt, limit)) = application.unclamped().zip(rule.max_transaction_timeout)
            && self.observers.log.allows_producer_line((
                "unclamped",
                &rule.name,
                &client.principal,
                client.source,
            ))
        {
            producer_event!(
                info,
                "unclamped",
                client,
                application.id(),
                rule,
                application.ruling().policy,
                application.mode(),
                Explanation::of_unclamped(doubt, limit),
                "left a producer's timeout as it is"
            );
        }
    }

    fn verdict(&self, application: &Application, objection: &Objection, mode: Mode) -> Grounds {
        let (client, rule) = (application.caller().identity(), application.rule());
        let mut grounds = Grounds::of(objection, rule, client, application.id());
        if (mode, rule.mode) == (Mode::Observe, Mode::Enforce) {
            grounds.explanation.why += "; an override lets it pass";
        }
        let (event, message) = match (objection.action, mode) {
            (Action::Refuse, Mode::Enforce) => (HistoryEvent::Refusal, "refused a producer"),
            (Action::Refuse, Mode::Observe) => (HistoryEvent::Refusal, "would refuse a producer"),
            (Action::Delay, Mode::Enforce) => (HistoryEvent::Delay, "delayed a producer"),
            (Action::Delay, Mode::Observe) => (HistoryEvent::Delay, "would delay a producer"),
            (Action::Clamp, Mode::Enforce) => (HistoryEvent::Clamp, "lowered a producer's timeout"),
            (Action::Clamp, Mode::Observe) => {
                (HistoryEvent::Clamp, "would lower a producer's timeout")
            }
        };
        let labels = VerdictLabels {
            rule: rule.name.to_string(),
            verdict: Verdict::of(Some(objection)).name(),
            reason: grounds.explanation.reason,
            mode: mode.name(),
        };
        self.observers.metrics.count_verdict(&labels);
        let (who, words) = (ClientInfo::new(client, rule), &grounds.explanation);
        let mut entry = (self.observers.history).entry((event, mode), application.id(), who, words);
        // A storm has a new id or client id at each start, and one stem.
        entry.stem = (grounds.stem.clone()).filter(|_| objection.reason.is_budget());
        self.observers.history.add(entry);
        let line = (&labels, &client.principal, client.source, &grounds.stem);
        if !objection.reason.is_budget() || self.observers.log.allows_producer_line(line) {
            producer_event!(
                warn,
                event.name(),
                client,
                application.id(),
                rule,
                application.ruling().policy,
                mode,
                grounds.explanation,
                stem = grounds.stem,
                preset = grounds.preset.map(|preset| preset.name()),
                "{message}"
            );
        }
        grounds
    }

    /// `outcome` is the broker's answer, if it was forwarded.
    pub fn start_ended(&self, application: &Application, outcome: Option<Outcome>, now: Moment) {
        self.observers.audit.start(application, outcome, now);
    }

    pub fn producer_id_granted(&self, rule: &Arc<str>, transactional: bool) {
        let labels = RuleLabels {
            rule: rule.to_string(),
        };
        self.observers
            .metrics
            .count_producer_id(&labels, transactional);
    }
}
