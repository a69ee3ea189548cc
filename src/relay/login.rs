//! Watches a client's SASL login, which passes untouched.
//!
//! No request is decided on while a step of it is with the broker, since the answer says who sends
//! what follows, and whether that is a request at all. The broker takes them one at a time too.

use fencepost_core::base::{LoginClaim, Moment};
use fencepost_core::wire::Fault;
use fencepost_core::wire::sasl::{self, Answer, Exchange, Mechanism, Progress, Token};

use super::lane::Lane;
use super::session::{Session, Standing};

#[derive(Default)]
pub(super) struct Login {
    /// From the handshake until the broker accepts the client.
    exchange: Option<Box<Exchange>>,
    framing: Framing,
    awaited: Option<Step>,
    /// The broker has accepted the client, at least once.
    done: bool,
    /// It did so under a mechanism whose last token cannot be told, and no request has followed.
    trailing: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Framing {
    /// Nothing has been sent yet.
    #[default]
    Unknown,
    Requests,
    /// After SaslHandshake v0.
    BareTokens,
    /// The rest of a GSSAPI exchange, whose last token gets no answer. A request ends it.
    BareTail,
}

#[derive(Clone, Copy)]
enum Step {
    Handshake { bare_tokens: bool },
    Token,
}

impl Login {
    pub fn awaits_broker(&self) -> bool {
        self.awaited.is_some()
    }

    pub fn is_under_way(&self) -> bool {
        self.exchange.is_some() || self.trailing
    }

    pub fn note_request(&mut self) {
        self.trailing = false;
    }

    pub fn is_bare(&self) -> bool {
        matches!(self.framing, Framing::BareTokens | Framing::BareTail)
    }

    pub fn handshake(&mut self, mechanism: Mechanism, bare_tokens: bool) {
        self.exchange = Some(Box::new(Exchange::new(mechanism)));
        self.awaited = Some(Step::Handshake { bare_tokens });
    }

    pub fn offer(&mut self, token: Token<'_>) {
        if let Some(exchange) = &mut self.exchange {
            exchange.offer(token);
        }
        // Outside an exchange too, or its answer would be taken for that to a later step.
        if self.framing != Framing::BareTail {
            self.awaited = Some(Step::Token);
        }
    }

    /// Passes the client's next frame if it is a token with no header. False if it is a request.
    pub fn pass_bare_token(&mut self, lane: &mut Lane) -> Result<bool, Fault> {
        let bytes = lane.undecided();
        if matches!(self.framing, Framing::Unknown | Framing::BareTail) {
            // Until that is known it is read as a request, so that its size is checked at once.
            let Ok(is_request) = sasl::starts_request(bytes) else {
                return Ok(false);
            };
            if self.framing == Framing::Unknown && sasl::starts_gssapi(bytes) {
                self.exchange = Some(Box::new(Exchange::new(Mechanism::Opaque)));
                self.framing = Framing::BareTokens;
            } else if self.framing == Framing::Unknown || is_request {
                self.framing = Framing::Requests;
            }
        }
        if !self.is_bare() {
            return Ok(false);
        }
        let token = Token::bare(bytes)?;
        self.offer(token);
        lane.pass(token.bare_len());
        Ok(true)
    }
}

impl Session {
    /// Whether the broker will act on nothing that this client asks, so that the proxy must not.
    pub fn has_yet_to_log_in(&self) -> bool {
        !self.login.done && self.context.topology.demands_sasl()
    }

    /// Passes the broker's next frame, a token with no header.
    pub fn pass_bare_answer(&mut self, lane: &mut Lane, now: Moment) -> Result<(), Fault> {
        let token = Token::bare(lane.undecided())?;
        self.note_answer(Answer::of(token.0), now);
        lane.pass(token.bare_len());
        Ok(())
    }

    pub fn note_answer(&mut self, answer: Answer, now: Moment) {
        self.follow_exchange(answer, now);
        // GSSAPI goes on after its ticket is accepted, until the broker has nothing more to say.
        let is_complete = self.login.done && (!self.login.trailing || answer == Answer::Empty);
        if is_complete && self.standing == Standing::Borrowed {
            self.standing = Standing::Lent;
        }
    }

    fn follow_exchange(&mut self, answer: Answer, now: Moment) {
        let login = &mut self.login;
        let (Some(step), Some(exchange)) = (login.awaited.take(), &mut login.exchange) else {
            return;
        };
        let mechanism = exchange.mechanism;
        let progress = match step {
            Step::Token => exchange.answer(answer),
            // A listener without SASL says so, and goes on serving the client as it was.
            Step::Handshake { .. } if answer == Answer::Error => {
                login.exchange = None;
                Progress::Rejected
            }
            Step::Handshake { bare_tokens } => {
                self.context.topology.set_demands_sasl(true);
                if bare_tokens && !login.done {
                    login.framing = Framing::BareTokens;
                }
                Progress::Continues
            }
        };
        match progress {
            Progress::Continues => {}
            Progress::Rejected => self.context.events.login_failed(self.peer, mechanism),
            Progress::Accepted(claim) => self.logged_in(mechanism, claim, now),
        }
    }

    fn logged_in(&mut self, mechanism: Mechanism, claim: Option<LoginClaim>, now: Moment) {
        let login = &mut self.login;
        (login.exchange, login.done) = (None, true);
        login.trailing = mechanism == Mechanism::Opaque;
        login.framing = match mechanism {
            Mechanism::Opaque if login.is_bare() => Framing::BareTail,
            _ => Framing::Requests,
        };
        // As on the broker, the login's name wins over the certificate's.
        if let Some(principal) = claim.and_then(|claim| self.context.principals.resolve(claim)) {
            self.principal = principal;
        }
        let events = &self.context.events;
        events.logged_in(self.peer, mechanism, &self.principal);
        self.reintroduce(now);
    }
}
