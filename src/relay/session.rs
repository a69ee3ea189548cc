//! What the proxy remembers of one connection, apart from its bytes.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fencepost_core::base::{Identity, Moment, NodeId, Outcome, Principal, Share, TransactionalId};
use fencepost_core::hygiene::{Application, Caller, Close, Effort, Errand, Link, Write, Writer};
use fencepost_core::wire::Call;

use super::inquiry::Inquiry;
use super::login::Login;
use super::memory_use::MemoryUse;
use super::notes::Notes;
use super::registry::SourceRegistration;
use super::{Route, SessionContext};

/// For this long after a late response, a close may still be the client giving up on it.
const AFTERMATH: Duration = Duration::from_secs(1);

pub(super) struct Session {
    pub context: Arc<SessionContext>,
    pub peer: SocketAddr,
    pub source_registration: SourceRegistration,
    pub link: Arc<Link>,
    /// By its certificate, until a login shows a name.
    pub principal: Principal,
    pub login: Login,
    pub standing: Standing,
    pub caller: Option<Caller>,
    pub notes: Notes,
    /// What the client is owed, in the order that it asked.
    pub queue: VecDeque<Owed>,
    /// As of the last decisions. It is lower while memory is short.
    pub max_in_flight: usize,
    pub held: Option<Held>,
    pub memory: MemoryUse,
    /// For the request that the undecided ones start with.
    pub inquiry: Inquiry,
    /// For the response that the undecided ones start with.
    pub response_inquiry: Inquiry,
    /// The broker that it leads to, unless it came to the bootstrap address.
    pub node: Option<NodeId>,
    /// Its library can be told the reason for a refusal.
    pub shows_reasons: bool,
    pub writer: Option<Writer>,
    /// That of its last transactional request, which the next most likely has too.
    pub last_id: Option<TransactionalId>,
    /// It has sent a Produce with acks=0, which the broker may have yet to read.
    pub wrote_unacknowledged: bool,
    /// The longest wait for a recent response, and when that came.
    slowest: (Duration, Moment),
}

/// The InitProducerId that the undecided requests start with.
pub(super) struct Held {
    pub application: Box<Application>,
    /// When to judge it again.
    pub until: Moment,
    pub share: Share,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Serving,
    /// It came for a node whose address is not known, and was given any broker. It can only log in.
    Borrowed,
    /// Its broker has accepted that login, and the proxy now asks there where the nodes are. The client is
    /// never told that it is in: it could at once write with acks=0, to the wrong broker.
    Lent,
    /// It is to end. What is owed is delivered, and a request that expects a response is dropped, so
    /// that its client knows to send it again elsewhere. An acks=0 write would be lost, and passes.
    Leaving,
}

pub(super) enum Owed {
    /// One of the proxy's own.
    Reply(Vec<u8>),
    Response(Sent),
}

pub(super) struct Sent {
    pub correlation: i32,
    /// `None` if the response passes unread.
    pub call: Option<Call>,
    pub at: Moment,
    pub interest: Interest,
}

/// What the ledger wants to hear of a response.
pub(super) enum Interest {
    None,
    /// Any answer shows that the broker serves clients that have not logged in.
    Answered,
    Start(Box<Application>),
    Work(Effort),
    Write(Write),
    Lookup(Errand),
}

impl Session {
    pub fn new(
        context: Arc<SessionContext>,
        peer: SocketAddr,
        principal: Principal,
        route: Route,
        source_registration: SourceRegistration,
    ) -> Self {
        Self {
            max_in_flight: context.limits.max_requests_in_flight,
            context,
            peer,
            source_registration,
            link: Link::new(matches!(route, Route::Bootstrap)),
            principal,
            login: Login::default(),
            standing: Standing::Serving,
            caller: None,
            notes: Notes::default(),
            queue: VecDeque::new(),
            held: None,
            memory: MemoryUse::default(),
            inquiry: Inquiry::None,
            response_inquiry: Inquiry::None,
            node: match route {
                Route::Node(node) => Some(node),
                Route::Bootstrap => None,
            },
            shows_reasons: false,
            writer: None,
            last_id: None,
            wrote_unacknowledged: false,
            slowest: (Duration::ZERO, Moment::START),
        }
    }

    /// The connection under this client id. Kafka takes one from each request, so it can change.
    pub fn caller(&mut self, client_id: &[u8], now: Moment) -> Caller {
        let principal = if self.has_yet_to_log_in() {
            &Principal::Anonymous
        } else {
            &self.principal
        };
        let stale = |caller: &mut Caller| {
            let identity = caller.identity();
            let own = &*identity.client_id;
            own.as_bytes() != client_id && own != Identity::client_id(client_id)
                || identity.principal != *principal
        };
        if let Some(previous) = self.caller.take_if(stale) {
            previous.leave(now);
        }
        let caller = self.caller.get_or_insert_with(|| {
            let identity = Identity {
                principal: principal.clone(),
                source: self.peer.ip().to_canonical(),
                client_id: Identity::client_id(client_id).into(),
            };
            self.context.ledger.caller(&self.link, identity, now)
        });
        caller.clone()
    }

    /// Notes a request that is no lookup.
    pub fn worked(&self) {
        if let Some(caller) = &self.caller {
            caller.worked();
        }
    }

    /// Moves the connection to the principal that it has logged in as. That is a sign of life.
    pub fn reintroduce(&mut self, now: Moment) {
        if let Some(caller) = &self.caller {
            let client_id = Arc::clone(&caller.identity().client_id);
            self.caller(client_id.as_bytes(), now).looked_up(now);
        }
    }

    /// Begins to end the connection between requests.
    pub fn leave(&mut self, now: Moment) {
        self.standing = Standing::Leaving;
        self.close(Close::ByProxy, now);
    }

    /// Whether to cut it off could lose a write, or leave its client in doubt of one.
    pub fn may_be_writing(&self) -> bool {
        let writes = |owed: &Owed| match owed {
            Owed::Response(sent) => sent.call.is_some_and(|call| call.api.is_write()),
            Owed::Reply(_) => false,
        };
        self.wrote_unacknowledged || self.queue.iter().any(writes)
    }

    /// For a request that has been answered.
    pub fn note_wait(&mut self, waited: Duration, now: Moment) {
        if waited >= self.slowest.0 || now.since(self.slowest.1) > AFTERMATH {
            self.slowest = (waited, now);
        }
    }

    /// How to count it that the client has just closed.
    pub fn client_close(&self, now: Moment) -> Close {
        let oldest = self.queue.iter().find_map(|owed| match owed {
            Owed::Response(sent) => Some(now.since(sent.at)),
            Owed::Reply(_) => None,
        });
        let (slowest, answered_at) = self.slowest;
        let recent = (now.since(answered_at) <= AFTERMATH).then_some(slowest);
        let waited = oldest.max(recent).unwrap_or_default();
        self.context
            .ledger
            .client_close(waited, oldest.is_some(), now)
    }

    /// No more requests will be read. Only the first call counts.
    pub fn close(&mut self, how: Close, now: Moment) {
        if let Some(held) = self.held.take() {
            self.withdraw(*held.application, now);
        }
        (self.inquiry, self.memory.head_since) = (Inquiry::None, None);
        if let Some(caller) = self.caller.as_ref().filter(|it| !it.is_closed()) {
            caller.close(how, now);
            (self.last_id.iter()).for_each(|id| self.context.ledger.tell_soon(id));
        }
    }
}

/// However a connection ends, the ledger is left waiting for nothing.
impl Drop for Session {
    fn drop(&mut self) {
        let now = self.context.clock.now();
        self.close(Close::ByProxy, now);
        self.note_close(now);
        while let Some(owed) = self.queue.pop_front() {
            if let Owed::Response(sent) = owed {
                self.settle(sent, Outcome::Unanswered, Duration::ZERO, now);
            }
        }
    }
}
