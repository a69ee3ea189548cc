//! Tells the ledger and the reporter how each request ended.

use std::time::Duration;

use fencepost_core::base::{Moment, Outcome, TxnOperation};
use fencepost_core::hygiene::{Application, Effort, Finding, Milestone, Reason, Writer};

use super::SessionContext;
use super::session::{Interest, Sent, Session};

impl Session {
    /// For one that was forwarded.
    pub fn settle(&mut self, sent: Sent, outcome: Outcome, throttle: Duration, now: Moment) {
        let waited = now.since(sent.at);
        self.note_wait(waited, now);
        if let Some(caller) = self.caller.as_ref().filter(|_| !throttle.is_zero()) {
            caller.throttled(now + throttle);
        }
        match sent.interest {
            Interest::None => {}
            Interest::Answered if outcome == Outcome::Unanswered => {
                self.context.events.login_skipped(self.peer)
            }
            Interest::Answered => self.context.topology.set_demands_sasl(false),
            Interest::Start(application) => self.conclude(*application, outcome, now),
            Interest::Work(effort) => {
                self.writer = self.finish_work(effort, (outcome, throttle), waited, now);
            }
            Interest::Write(write) => write.end(outcome, throttle, now),
            Interest::Lookup(errand) => errand.end(outcome, throttle, now),
        }
    }

    /// Ends a start that is not forwarded.
    pub fn withdraw(&self, application: Application, now: Moment) {
        self.start_ended(&application, None, now);
        self.context.ledger.withdraw(application);
    }

    /// Settles a start that the broker has answered.
    fn conclude(&self, application: Application, outcome: Outcome, now: Moment) {
        let SessionContext {
            ledger,
            lookout,
            decisions,
            ..
        } = &*self.context;
        self.start_ended(&application, Some(outcome), now);
        let (caller, id) = (application.caller().clone(), application.id().cloned());
        let (client, ruling) = (caller.identity(), application.ruling().clone());
        if let Some(takeover) = ledger.takeover(&application, outcome, now) {
            decisions.took_over(&application, &takeover);
        }
        let lost = ledger.shared_prefix(&application, outcome, now);
        let mut findings = Vec::from_iter(lost.map(|lost| Finding::SharedPrefix { lost }));
        if let Outcome::Accepted(Some(producer)) = outcome {
            decisions.started(&application, producer);
            // Flink has a producer for each checkpoint, however little that holds.
            if !application.is_recovering() && !ruling.commits_late() {
                findings.extend(lookout.churn.started(client, now));
            }
        }
        if ledger.conclude(application, outcome, now) {
            decisions.producer_id_granted(&ruling.rule.name, id.is_some());
            let kind = (id.is_some(), ruling.commits_late());
            findings.extend(lookout.tenants.granted(client, kind, now));
        }
        for finding in findings {
            decisions.found(&finding, client, id.as_ref(), &ruling);
        }
    }

    /// `outcome` is the broker's answer, if it was forwarded.
    fn start_ended(&self, application: &Application, outcome: Option<Outcome>, now: Moment) {
        self.context
            .decisions
            .start_ended(application, outcome, now);
        let reason = application.objection().map(|(it, _)| &it.reason);
        if reason.is_some_and(Reason::is_budget) {
            (self.context.lookout.tenants).over_budget(application.caller().identity(), now);
        }
    }

    /// Settles a request inside a transaction, which had `waited` for its answer.
    fn finish_work(
        &self,
        effort: Effort,
        (outcome, throttle): (Outcome, Duration),
        waited: Duration,
        now: Moment,
    ) -> Option<Writer> {
        let SessionContext {
            ledger, decisions, ..
        } = &*self.context;
        if let (TxnOperation::End { commit: true }, Outcome::Accepted(_)) = (effort.step, outcome) {
            decisions.committed(waited);
        }
        let progress = ledger.finish_work(effort, outcome, throttle, now);
        match (progress.milestone, &progress.writer, &self.caller) {
            (Some(Milestone::Ended { commit, open_for }), ..) => {
                decisions.transaction_ended(commit, open_for);
            }
            (Some(Milestone::FirstWrite), Some(Writer { id, .. }), Some(caller)) => {
                let ruling = || ledger.ruling(caller.identity(), Some(id));
                let finding = self
                    .context
                    .lookout
                    .subtasks
                    .first_write(caller, id, ruling);
                self.report(finding, Some(id));
            }
            _ => {}
        }
        progress.writer
    }
}
