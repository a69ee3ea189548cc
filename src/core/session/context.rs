//! What a session shares with all other sessions.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::telemetry::Subscriptions;
use crate::base::{Identity, Moment, Quota, TransactionalId};
use crate::event::{Event, Subject};
use crate::findings::Finding;
use crate::parts::Core;
use crate::policy::Principals;

pub struct SessionContext {
    core: Arc<Core>,
    principals: Arc<Principals>,
    sasl: Arc<SaslRequirement>,
    held_requests: Arc<Quota>,
    subscriptions: Subscriptions,
}

impl SessionContext {
    pub fn new(
        core: Arc<Core>,
        principals: Arc<Principals>,
        sasl: Arc<SaslRequirement>,
        max_held_requests: usize,
        offers_telemetry: bool,
    ) -> Arc<Self> {
        let held_requests = Quota::new(max_held_requests);
        Arc::new(Self {
            core,
            principals,
            sasl,
            held_requests,
            subscriptions: Subscriptions::new(offers_telemetry),
        })
    }

    /// A context for brokers that need no login, with no limit on held requests.
    pub fn without_limits(core: Arc<Core>) -> Arc<Self> {
        Self::new(core, Arc::default(), Arc::default(), usize::MAX, true)
    }

    pub fn core(&self) -> &Core {
        &self.core
    }

    pub fn principals(&self) -> &Principals {
        &self.principals
    }

    pub(super) fn sasl(&self) -> &SaslRequirement {
        &self.sasl
    }

    pub(super) fn subscriptions(&self) -> &Subscriptions {
        &self.subscriptions
    }

    pub(super) fn held_requests(&self) -> &Arc<Quota> {
        &self.held_requests
    }
}

/// Whether the brokers demand a SASL login, as far as their responses have shown.
#[derive(Debug, Default)]
pub struct SaslRequirement(AtomicBool);

impl SaslRequirement {
    pub fn is_required(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Only a broker's own response may change this, so that no client can use it to evade the
    /// policy.
    pub fn set(&self, is_required: bool) {
        // Every relay thread reads the flag, so it is written only when it changes.
        if self.is_required() != is_required {
            self.0.store(is_required, Ordering::Relaxed);
        }
    }
}

/// What the parts of a session borrow from it for one call.
pub(super) struct SessionScope<'a> {
    pub context: &'a SessionContext,
    pub core: &'a Core,
    pub now: Moment,
    events: &'a mut VecDeque<Event>,
}

impl<'a> SessionScope<'a> {
    pub fn new(context: &'a SessionContext, events: &'a mut VecDeque<Event>, now: Moment) -> Self {
        Self {
            context,
            core: context.core(),
            now,
            events,
        }
    }

    pub fn emit(&mut self, event: Event) {
        self.events.push_back(event);
    }

    /// The client with its rule under the active policy.
    pub fn subject(&self, client: &Identity, id: Option<&TransactionalId>) -> Box<Subject> {
        Subject::new(client, id, self.core.policy().matched_rule(client, id))
    }

    /// Emits what a detector has found, if it has found anything.
    pub fn report(
        &mut self,
        finding: Option<Finding>,
        client: &Identity,
        id: Option<&TransactionalId>,
    ) {
        if let Some(finding) = finding {
            self.emit(Event::Finding(self.subject(client, id), Box::new(finding)));
        }
    }
}
