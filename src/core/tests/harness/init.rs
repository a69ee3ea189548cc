//! InitProducerId and the FindCoordinator before it, which are the requests that a policy can stop.

use std::time::Duration;

use super::{ACCEPTED, Client, Proxy, granted, seconds};
use crate::admission::{Action, Reason, Violation};
use crate::base::{Moment, Producer, RequestOutcome};
use crate::session::RequestAction;
use crate::wire::request::{Body, FindTxnCoordinator, InitProducerId};
use crate::wire::{Api, code};

/// The fields of an InitProducerId.
#[derive(Clone, Copy)]
pub struct Init<'a> {
    pub id: Option<&'a str>,
    pub timeout: Option<Duration>,
    /// The producer id and epoch that a recovering producer gives.
    pub current: Option<Producer>,
}

impl<'a> Init<'a> {
    /// The request of a producer that has no transactional id.
    pub const IDEMPOTENT: Self = Self {
        id: None,
        timeout: None,
        current: None,
    };

    /// The request of a new producer, with a transaction timeout of 15 minutes.
    pub fn of(id: &'a str) -> Self {
        Self {
            id: Some(id),
            timeout: Some(seconds(900)),
            current: None,
        }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        let timeout = Some(timeout);
        Self { timeout, ..self }
    }

    pub fn recovering(self, producer: Producer) -> Self {
        let current = Some(producer);
        Self { current, ..self }
    }
}

/// What a session did with an InitProducerId, as its action and its events show.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// The request was forwarded as it was.
    Admitted,
    /// The request was forwarded as it was, though enforce mode would have refused or delayed it.
    Observed(Violation),
    /// The request was forwarded with this timeout in place of its own.
    Clamped(Duration),
    /// The request is to be offered again at this time.
    Held(Moment),
    /// The client was told to try again.
    Retry,
    Refused(Reason),
}

impl Verdict {
    pub fn is_forwarded(&self) -> bool {
        matches!(self, Self::Admitted | Self::Observed(_) | Self::Clamped(_))
    }
}

impl Client {
    /// Starts a new producer. If the request is forwarded, the broker grants this epoch.
    pub fn init(&self, id: &str, epoch: i16) -> Verdict {
        self.init_with(Init::of(id), granted(epoch))
    }

    /// Waits out any hold. If the request is then forwarded, the broker responds with `outcome`.
    pub fn init_with(&self, init: Init<'_>, outcome: RequestOutcome) -> Verdict {
        let mut verdict = self.send_init(init);
        while let Verdict::Held(until) = verdict {
            assert!(until > self.proxy.now(), "a hold must end in the future");
            self.proxy.wait(until.since(self.proxy.now()));
            verdict = self.send_init(init);
        }
        if verdict.is_forwarded() {
            self.respond(outcome);
        }
        verdict
    }

    /// Offers the request once, or offers a held request again. If it is forwarded, it stays in
    /// flight.
    pub fn send_init(&self, init: Init<'_>) -> Verdict {
        let request = InitProducerId::new(init.id.map(str::as_bytes), init.timeout, init.current);
        let send = || self.send(Api::InitProducerId, Body::InitProducerId(request));
        match self.proxy.events.with_violation(send) {
            (RequestAction::Forward(Some(edit)), _) => {
                let millis = u32::from_be_bytes(edit.bytes.try_into().unwrap());
                Verdict::Clamped(Duration::from_millis(millis.into()))
            }
            (RequestAction::Forward(None), violation) => violation
                .filter(|violation| violation.action != Action::Clamp)
                .map_or(Verdict::Admitted, Verdict::Observed),
            (RequestAction::Hold, _) => Verdict::Held(self.session().poll_timeout().unwrap()),
            (RequestAction::Reject(code::COORDINATOR_LOAD_IN_PROGRESS), _) => Verdict::Retry,
            (RequestAction::Reject(_), Some(violation)) => Verdict::Refused(violation.reason),
            other => panic!("{other:?}"),
        }
    }

    pub fn find_coordinator(&self, id: &str) {
        assert!(!self.is_refused_a_coordinator(id));
    }

    /// Asks for the coordinator of `id`, and says whether the proxy refuses that.
    pub fn is_refused_a_coordinator(&self, id: &str) -> bool {
        let request = FindTxnCoordinator {
            version: Api::FindCoordinator.max_version(),
            id: id.as_bytes(),
        };
        match self.send(Api::FindCoordinator, Body::FindTxnCoordinator(request)) {
            RequestAction::Reject(code::CLUSTER_AUTHORIZATION_FAILED) => true,
            RequestAction::Forward(None) => {
                self.respond(ACCEPTED);
                false
            }
            other => panic!("{other:?}"),
        }
    }
}

impl Proxy {
    /// Whether a new producer on `host` would be held or refused now. That producer gets no epoch,
    /// and leaves at once.
    pub fn keeps_out(&self, host: u8, id: &str) -> bool {
        let client = self.connect(host);
        let is_forwarded = client.send_init(Init::of(id)).is_forwarded();
        if is_forwarded {
            client.respond(RequestOutcome::Refused);
        }
        client.crash();
        !is_forwarded
    }
}
