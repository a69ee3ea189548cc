//! Keeps each id's story: who started with it, who took it over, and why a producer was fenced.

use std::time::Duration;

use fencepost_core::base::{Identity, Moment, Producer, TransactionalId};
use fencepost_core::hygiene::{Application, Loss, Takeover};
use fencepost_core::policy::MatchedRule;
use humantime::format_duration;

use crate::observe::metrics::FencingLabels;
use crate::observe::{
    ClientInfo, Decisions, Explanation, HistoryEvent, Time, described, producer_event,
};

const OWN_ID: &str = "give each running instance a transactional.id of its own; if that one \
    replaced it, as in a deploy or a rebalance, nothing is wrong, and the fenced one must stop";

impl Decisions {
    /// The broker has granted it.
    pub fn started(&self, application: &Application, producer: Producer) {
        // An idempotent producer has no story, and a storm of them should cost no words.
        if application.id().is_none() {
            return;
        }
        let (id, epoch) = (producer.id.0, producer.epoch.0);
        let why = format!("it started as producer id {id}, epoch {epoch}");
        let words = Explanation::new("granted", why, "");
        self.note_start(HistoryEvent::Start, application, &words);
    }

    pub fn took_over(&self, application: &Application, takeover: &Takeover) {
        let why = format!(
            "a new producer ({}) fenced the one that was connected ({}){}",
            described(application.caller().identity()),
            described(&takeover.from),
            match takeover.in_transaction {
                true => ", and aborted its open transaction",
                false => "",
            }
        );
        let words = Explanation::new("takeover", why, OWN_ID);
        self.note_start(HistoryEvent::Takeover, application, &words);
    }

    fn note_start(&self, event: HistoryEvent, application: &Application, words: &Explanation) {
        if let Some(id) = application.id() {
            let who = ClientInfo::new(application.caller().identity(), application.rule());
            let kind = (event, application.mode());
            (self.observers.history).add(self.observers.history.entry(kind, Some(id), who, words));
        }
    }

    /// A broker has answered `client` with `error`.
    pub fn fenced(
        &self,
        (client, id): (&Identity, &TransactionalId),
        MatchedRule { rule, policy, .. }: &MatchedRule,
        error: &'static str,
        mut words: Explanation,
    ) {
        let labels = FencingLabels {
            rule: rule.name.to_string(),
            error,
        };
        self.observers.metrics.count_fencing_error(&labels);
        words.why = format!("a broker answered {error}: {}", words.why);
        let (kind, who) = (
            (HistoryEvent::Fenced, rule.mode),
            ClientInfo::new(client, rule),
        );
        (self.observers.history).add(self.observers.history.entry(kind, Some(id), who, &words));
        if self
            .observers
            .log
            .allows_producer_line((id, client, words.reason))
        {
            let (event, id, message) = (
                HistoryEvent::Fenced.name(),
                Some(id),
                "a producer was fenced",
            );
            producer_event!(
                info,
                event,
                client,
                id,
                rule,
                policy,
                rule.mode,
                words,
                error,
                "{message}"
            );
        }
    }

    pub fn transaction_ended(&self, commit: bool, open_for: Duration) {
        self.observers.metrics.observe_transaction(commit, open_for);
    }

    pub fn committed(&self, waited: Duration) {
        self.observers.metrics.observe_commit(waited);
    }
}

impl Explanation {
    /// `clamps` if the producer's rule lowers timeouts.
    pub fn of_loss(loss: &Loss, clamps: bool, now: Moment) -> Self {
        match loss {
            Loss::Takeover { by, at } => {
                let (at, by) = (Time::of(*at, now), described(by));
                let why = format!("fenced at {at} by another producer with this id ({by})");
                Self::new("takeover", why, OWN_ID)
            }
            Loss::Aborted => Self::new(
                "aborted",
                "fencepost had aborted its transaction as abandoned",
                "see that abort for its trigger, and raise the threshold if the producer was healthy",
            ),
            Loss::TimedOut { opened_at, timeout } => Self::new(
                "timed_out",
                format!(
                    "timed out: its transaction opened at {}, and the broker aborted it for taking \
                    over {}",
                    Time::of(*opened_at, now),
                    format_duration(*timeout)
                ),
                format!(
                    "if its producer did not die, find the pause or the slow call inside the \
                    transaction; commit more often, or raise transaction.timeout.ms{}",
                    match clamps {
                        true => " and the rule's max_transaction_timeout, which clamps it",
                        false => "",
                    }
                ),
            ),
            Loss::Unseen => Self::new(
                "unseen",
                format!(
                    "it lost its transaction or its id, and the proxy, which started at {}, knows \
                    nothing of it from before",
                    Time::of(Moment::LAUNCH, now)
                ),
                "look in the audit log for a start with this id or an abort; with neither, it timed out",
            ),
            Loss::Unexplained => Self::new(
                "unexplained",
                "it lost its transaction or its id to something outside this proxy",
                "look for a producer with this id that connects directly or through another proxy, \
                for `fencepost abort` or an admin client's fenceProducers, and for an id that was idle \
                for longer than transactional.id.expiration.ms. Among replicas the cause may be heard \
                of a moment later, and is then in the id's story",
            ),
        }
    }
}
