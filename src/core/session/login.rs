//! Watches a client's SASL login, which passes untouched.
//!
//! No request is decided on while a step of the login is with the broker. The answer says who sends
//! what follows, and whether that is a request at all. The broker takes the steps one at a time
//! too.

use super::SaslRequirement;
use crate::base::LoginClaim;
use crate::wire::FrameError;
use crate::wire::sasl::{self, Answer, Exchange, Mechanism, Progress, Token};

#[derive(Default)]
pub(super) struct LoginWatcher {
    /// The exchange, from the handshake until the broker accepts the client.
    exchange: Option<Box<Exchange>>,
    framing: Framing,
    awaited: Option<Step>,
    /// The broker has accepted the client at least once.
    is_done: bool,
    /// The broker did so under a mechanism whose last token cannot be recognised, and no request
    /// has followed.
    may_have_more_tokens: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Framing {
    /// The client has sent nothing yet.
    #[default]
    Unknown,
    Requests,
    /// After SaslHandshake v0, tokens come with no request header.
    BareTokens,
    /// The rest of a GSSAPI exchange, whose last token gets no answer. A request ends it.
    BareTail,
}

#[derive(Clone, Copy)]
enum Step {
    Handshake { bare_tokens: bool },
    Token,
}

pub(super) enum LoginResult {
    Accepted(Mechanism, Option<LoginClaim>),
    Rejected(Mechanism),
}

impl LoginWatcher {
    pub fn awaits_broker(&self) -> bool {
        self.awaited.is_some()
    }

    pub fn is_under_way(&self) -> bool {
        self.exchange.is_some() || self.may_have_more_tokens
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Whether `last`, the broker's latest answer, ends the login. GSSAPI goes on after its ticket
    /// is accepted, until the broker has nothing more to say.
    pub fn is_complete_after(&self, last: Answer) -> bool {
        self.is_done && (!self.may_have_more_tokens || last == Answer::Empty)
    }

    pub fn has_bare_tokens(&self) -> bool {
        matches!(self.framing, Framing::BareTokens | Framing::BareTail)
    }

    /// Notes any request but SaslAuthenticate.
    pub fn on_other_request(&mut self) {
        self.may_have_more_tokens = false;
    }

    pub fn on_handshake(&mut self, mechanism: Mechanism, bare_tokens: bool) {
        self.exchange = Some(Box::new(Exchange::new(mechanism)));
        self.awaited = Some(Step::Handshake { bare_tokens });
    }

    pub fn on_token(&mut self, token: Token<'_>) {
        if let Some(exchange) = &mut self.exchange {
            exchange.offer(token);
        }
        // A token outside an exchange is awaited too, or its answer would be taken for that of a
        // later step.
        if self.framing != Framing::BareTail {
            self.awaited = Some(Step::Token);
        }
    }

    /// Reads the client's next frame if it is a token with no header, and gives its length.
    pub fn read_bare_token(&mut self, bytes: &[u8]) -> Result<Option<usize>, FrameError> {
        if matches!(self.framing, Framing::Unknown | Framing::BareTail) {
            // Until enough has arrived to tell, the frame is read as a request, so that its size is
            // checked at once.
            let Ok(is_request) = sasl::starts_request(bytes) else {
                return Ok(None);
            };
            if self.framing == Framing::Unknown && sasl::starts_gssapi(bytes) {
                self.exchange = Some(Box::new(Exchange::new(Mechanism::Opaque)));
                self.framing = Framing::BareTokens;
            } else if self.framing == Framing::Unknown || is_request {
                self.framing = Framing::Requests;
            }
        }
        if !self.has_bare_tokens() {
            return Ok(None);
        }
        let token = Token::bare(bytes)?;
        self.on_token(token);
        Ok(Some(token.bare_len()))
    }

    /// Takes the broker's answer to a step. Gives `None` while the login goes on.
    pub fn on_answer(
        &mut self,
        answer: Answer,
        requirement: &SaslRequirement,
    ) -> Option<LoginResult> {
        let (step, exchange) = (self.awaited.take()?, self.exchange.as_mut()?);
        let mechanism = exchange.mechanism;
        let progress = match step {
            Step::Token => exchange.answer(answer),
            // A listener without SASL says so, and goes on serving the client as before.
            Step::Handshake { .. } if answer == Answer::Error => {
                self.exchange = None;
                Progress::Rejected
            }
            Step::Handshake { bare_tokens } => {
                requirement.set(true);
                if bare_tokens && !self.is_done {
                    self.framing = Framing::BareTokens;
                }
                Progress::Continues
            }
        };
        match progress {
            Progress::Continues => None,
            Progress::Rejected => Some(LoginResult::Rejected(mechanism)),
            Progress::Accepted(claim) => {
                (self.exchange, self.is_done) = (None, true);
                self.may_have_more_tokens = mechanism == Mechanism::Opaque;
                self.framing = match mechanism {
                    Mechanism::Opaque if self.has_bare_tokens() => Framing::BareTail,
                    _ => Framing::Requests,
                };
                Some(LoginResult::Accepted(mechanism, claim))
            }
        }
    }
}
