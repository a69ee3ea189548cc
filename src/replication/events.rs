//! Logs and counts what happens in the group of replicas, and words its concerns.

use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use strum::VariantArray as _;
use tracing::{info, warn};

use super::group::{GroupEvent, PauseReason, View};
use super::member::State;
use super::outage::Outage;
use super::record::About;
use crate::kafka::TopicCheck;
use crate::observe::{Concern, Observers, Severity, truncated};

pub(super) struct GroupEvents {
    observers: Arc<Observers>,
    logged: Mutex<Logged>,
}

/// What was last logged, so that only changes are logged.
#[derive(Default)]
struct Logged {
    warnings: Vec<String>,
    unfit: Option<String>,
    pause: Option<Concern>,
    differences: Vec<Concern>,
}

impl GroupEvents {
    pub fn new(observers: Arc<Observers>) -> Self {
        Self {
            observers,
            logged: Mutex::default(),
        }
    }

    pub fn state_topic_checked(&self, topic: &str, check: &TopicCheck) {
        if check.was_created {
            info!(
                event = "state_topic_created",
                topic, "created the state topic"
            );
        }
        self.observers.health.clear("state_topic_unfit");
        self.logged.lock().unfit = None;
        let before = mem::replace(&mut self.logged.lock().warnings, check.warnings.clone());
        for why in check
            .warnings
            .iter()
            .filter(|warning| !before.contains(warning))
        {
            warn!(
                event = "state_topic_doubtful",
                topic, why, "the state topic is not as advised"
            );
        }
    }

    /// Reports that the topic was altered while the proxy ran, so that no replica could now start
    /// with it.
    pub fn state_topic_unfit(&self, topic: &str, why: &str) {
        let (event, fix) = (
            "state_topic_unfit",
            "mend it, or delete it: it is then made again",
        );
        let message = "no replica can start with the state topic as it now is";
        self.observers
            .health
            .raise(Severity::Warning, event, format!("{message}: {why}"), fix);
        let before = self.logged.lock().unfit.replace(why.to_owned());
        if before.as_deref() != Some(why) {
            warn!(event, topic, why, fix, "{message}");
        }
    }

    pub fn state_record(&self, direction: &'static str, bytes: usize) {
        self.observers.metrics.count_state_record(direction, bytes);
    }

    pub fn caught_up(&self, is_complete: bool, view: &View, failure: Option<Outage>) {
        let replicas = view.replicas.len();
        match is_complete {
            true => info!(
                event = "caught_up",
                replicas, "has what the other replicas know"
            ),
            false => {
                let message = "has not heard in time what the other replicas know";
                let (why, fix) = (failure.as_ref().map(Outage::why), failure.as_ref().map(fix));
                warn!(event = "not_caught_up", replicas, why, fix, "{message}");
            }
        }
    }

    pub fn group_event(&self, event: &GroupEvent) {
        let name = |name: &Arc<str>| truncated(name).into_owned();
        match event {
            GroupEvent::Joined(replica) => info!(
                event = "replica_joined",
                replica = name(replica),
                "a replica joined"
            ),
            GroupEvent::Left(replica) => {
                info!(
                    event = "replica_left",
                    replica = name(replica),
                    "a replica left"
                )
            }
            GroupEvent::Restarted(replica) => {
                let message = "a replica has restarted without a clean stop";
                warn!(
                    event = "replica_restarted",
                    replica = name(replica),
                    "{message}"
                );
            }
            GroupEvent::Gone(replica) => {
                let message = "a replica was missing, and has been dismissed";
                warn!(event = "replica_gone", replica = name(replica), "{message}");
            }
            GroupEvent::Unreadable { offset, why } => {
                let (event, why) = ("state_record_unreadable", &*truncated(why));
                self.observers.metrics.count_unreadable_state_record();
                if self.observers.log.allows_failure(event) {
                    warn!(
                        event,
                        offset, why, "skipped what it cannot read in the state topic"
                    );
                }
            }
        }
    }

    /// Updates the metrics from the group's state, and logs what has changed. `failure` is why the
    /// topic was last unusable.
    pub fn group_reviewed(&self, view: &View, failure: Option<Outage>) {
        let metrics = &self.observers.metrics;
        for &state in State::VARIANTS {
            let count = view
                .replicas
                .iter()
                .filter(|replica| replica.state == state)
                .count();
            metrics.set_replicas(state.name(), count);
        }
        metrics.set_aborts_paused(view.pause.is_some());
        metrics.set_state_topic_stale(view.pause == Some(PauseReason::Stale));
        metrics.set_replica_policies(view.values_of(|about| &about.policy).len());
        let logged = &mut *self.logged.lock();
        let (pause, differences) = (paused(view, failure), differences(view));
        // The text of a cause can differ at each try, so a change of text alone is rate-limited.
        let is_worth_logging = |concern: &Concern| {
            let before = logged.pause.as_ref();
            before.is_none_or(|before| before.reason != concern.reason)
                || before != Some(concern) && self.observers.log.allows_failure(&concern.reason)
        };
        match &pause {
            Some(concern) if !is_worth_logging(concern) => {}
            Some(Concern {
                reason,
                why,
                fix,
                severity,
            }) => {
                let (event, message) = ("aborts_paused", "aborts are paused");
                match severity {
                    Severity::Notice => info!(event, reason, why, "{message}"),
                    _ => warn!(event, reason, why, fix, "{message}"),
                }
                logged.pause = pause;
            }
            None if logged.pause.take().is_some() => {
                info!(event = "aborts_resumed", "aborts go on")
            }
            None => {}
        }
        for Concern {
            reason, why, fix, ..
        } in (differences.iter()).filter(|new| !logged.differences.contains(new))
        {
            warn!(
                event = reason,
                why, fix, "the replicas are not set up alike"
            );
        }
        logged.differences = differences;
    }
}

/// Returns the concerns about the group, and then each other replica's concerns that are not among
/// `own`.
pub fn group_concerns(view: &View, failure: Option<Outage>, own: &[Concern]) -> Vec<Concern> {
    let mut all = Vec::from_iter(paused(view, failure).into_iter().chain(differences(view)));
    for replica in view
        .replicas
        .iter()
        .filter(|replica| replica.state != State::Missing)
    {
        let theirs = replica
            .concerns
            .iter()
            .filter(|concern| !own.contains(concern));
        all.extend(theirs.map(|concern| Concern {
            why: format!(
                "on the replica {}: {}",
                truncated(&replica.name),
                concern.why
            ),
            ..concern.clone()
        }));
    }
    all
}

fn fix(outage: &Outage) -> String {
    match outage {
        Outage::Throttled(throttle) => throttle.fix(),
        Outage::NotCreated(_) => {
            "mend what the broker names, and give the proxy's login Create, Read \
            and Write on that topic. Or create it yourself, with one partition"
                .to_owned()
        }
        Outage::Failed(_) => {
            "check that topic's leader and in-sync replicas, the way to them, and \
            that the proxy's login has Create, Read and Write on it"
                .to_owned()
        }
    }
}

fn paused(view: &View, failure: Option<Outage>) -> Option<Concern> {
    let (name, state) = match view.pause.as_ref()? {
        PauseReason::Replica(name, state) => (truncated(name), state),
        // This replica has only just started, so its view is not yet expected to be current.
        PauseReason::Stale if view.is_starting => {
            (truncated(&view.replicas[0].name), &State::Joining)
        }
        PauseReason::Stale => {
            let late = || Outage::Failed("its own records do not come back in time".into());
            let outage = failure.unwrap_or_else(late);
            let why = format!(
                "aborts are paused, and this replica sees only its own duplicates and budgets, \
                since it cannot use the state topic: {}",
                outage.why()
            );
            return Some(Concern::new(
                Severity::Warning,
                "state_topic_unavailable",
                why,
                fix(&outage),
            ));
        }
    };
    let (severity, reason, which, fix) = match state {
        State::Missing => (
            Severity::Warning,
            "replica_missing",
            "is not heard",
            &*format!(
                "restart it, or mend its way to the state topic. If it will never be back, and serves \
            no clients, run `fencepost dismiss {name}`"
            ),
        ),
        State::Unreadable => (
            Severity::Warning,
            "replica_unreadable",
            "writes what this release cannot read",
            "finish the upgrade, or roll it back",
        ),
        State::Stopping => (Severity::Notice, "replica_stopping", "is stopping", ""),
        _ => (Severity::Notice, "replica_joining", "is catching up", ""),
    };
    let why = format!("aborts are paused while the replica {name} {which}");
    // Replicas that share a login share its quota, so this replica's throttle may explain the
    // other's delay.
    if let (Some(Outage::Throttled(throttle)), State::Missing | State::Joining) = (failure, state) {
        let why = format!("{why}, and {throttle}");
        return Some(Concern::new(severity, reason, why, throttle.fix()));
    }
    Some(Concern::new(severity, reason, why, fix))
}

/// The settings that every replica should share, and that they do not.
fn differences(view: &View) -> Vec<Concern> {
    let difference = |reason, setting: fn(&About) -> &str, what: &str, fix: &str| {
        let values = view.values_of(setting);
        let each = (values.iter()).map(|(value, names)| format!("{value} on {}", names.join(", ")));
        let why = format!(
            "replicas have different {what}: {}",
            each.collect::<Vec<_>>().join("; ")
        );
        (values.len() > 1).then(|| Concern::new(Severity::Warning, reason, why, fix))
    };
    let policies = difference(
        "policies_differ",
        |about| &about.policy,
        "policies, so a producer's verdict depends on which it reaches",
        "nothing while a change is rolled out; else give each the same files",
    );
    let addresses = difference(
        "addresses_differ",
        |about| &about.addresses,
        "advertised addresses, so a client may be sent past the balancer, or to the wrong broker",
        "give each the same --advertise, --listen port, first_node_id and nodes",
    );
    policies.into_iter().chain(addresses).collect()
}
