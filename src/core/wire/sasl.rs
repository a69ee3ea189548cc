//! Watches the SASL exchange between a client and a broker, to learn who logs in and whether the
//! broker accepts them. The proxy checks no credentials itself.

use std::fmt;

use strum::IntoStaticStr;

use super::reader::{Read, Reader};
use super::request::MAX_HEAD_BYTES;
use super::{FrameError, SIZE_BYTES};
use crate::base::LoginClaim;

/// The first byte of the first GSSAPI token. No API key begins with this byte.
const GSSAPI_TAG: u8 = 0x60;

/// The SASL mechanism that a client chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Mechanism {
    Plain,
    Scram,
    OAuthBearer,
    /// GSSAPI, or a vendor's own mechanism. The proxy cannot read a name from its tokens.
    #[strum(serialize = "other")]
    Opaque,
}

impl Mechanism {
    /// The mechanism that a SaslHandshake asks for by `name`.
    pub(super) fn named(name: &[u8]) -> Self {
        match name {
            b"PLAIN" => Self::Plain,
            b"SCRAM-SHA-256" | b"SCRAM-SHA-512" => Self::Scram,
            b"OAUTHBEARER" => Self::OAuthBearer,
            _ => Self::Opaque,
        }
    }

    /// The mechanism's name as the proxy reports it.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// One message of a SASL exchange. It may contain a password, so `Debug` does not print it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Token<'a>(pub &'a [u8]);

impl fmt::Debug for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

impl<'a> Token<'a> {
    /// Reads a bare token from the start of `bytes`. A bare token has a size field but no request
    /// header, and follows a SaslHandshake v0.
    pub fn bare(bytes: &'a [u8]) -> Read<Self> {
        let mut r = Reader::frame(bytes)?;
        let (size, limit) = (r.frame_len() - SIZE_BYTES, MAX_HEAD_BYTES - SIZE_BYTES);
        if size > limit {
            return Err(FrameError::Malformed("a SASL token is longer than 128 KiB"));
        }
        r.take(size).map(Self)
    }

    /// The length of the frame that carries this token as a bare token.
    pub fn bare_len(self) -> usize {
        SIZE_BYTES + self.0.len()
    }
}

/// Whether the frame that `bytes` start with begins GSSAPI with no handshake, as brokers before
/// Kafka 4 allow.
pub fn starts_gssapi(bytes: &[u8]) -> bool {
    bytes.get(SIZE_BYTES) == Some(&GSSAPI_TAG)
}

/// Whether `bytes` start with a Kafka request and not with a bare GSSAPI token. A request begins
/// with a zero byte, and such a token is empty or begins with another byte.
pub fn starts_request(bytes: &[u8]) -> Read<bool> {
    let mut r = Reader::frame(bytes)?;
    Ok(r.frame_len() > SIZE_BYTES && r.take(1)? == [0])
}

/// A broker's answer to a SaslHandshake or to a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The response has an error code.
    Error,
    /// The response has no error and no token.
    Empty,
    /// The response has no error, and carries a token from the broker.
    More,
}

impl Answer {
    /// Classifies a response that has no error code by the token that it carries.
    pub fn of(token: &[u8]) -> Self {
        if token.is_empty() {
            Self::Empty
        } else {
            Self::More
        }
    }
}

/// Where a login stands after an answer from the broker.
#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Continues,
    /// The broker has accepted the client. The claim says who the client is, if its tokens showed
    /// that.
    Accepted(Option<LoginClaim>),
    Rejected,
}

/// The state of one login. Call [`Self::offer`] with each of the client's tokens, and
/// [`Self::answer`] with each of the broker's answers.
#[derive(Debug)]
pub struct Exchange {
    pub mechanism: Mechanism,
    /// Who the client says that it is. The broker has not yet confirmed this.
    claim: Option<LoginClaim>,
    /// Whether the broker has answered any token yet.
    answered: bool,
}

impl Exchange {
    pub fn new(mechanism: Mechanism) -> Self {
        Self {
            mechanism,
            claim: None,
            answered: false,
        }
    }

    /// Notes a token on its way to the broker.
    pub fn offer(&mut self, Token(token): Token<'_>) {
        let text = String::from_utf8_lossy(token);
        self.claim = match self.mechanism {
            Mechanism::Plain => text
                .split('\0')
                .nth(1)
                .map(|user| LoginClaim::Name(user.into())),
            Mechanism::Scram if self.answered => return,
            Mechanism::Scram => scram_user(&text),
            // After rejecting a bearer token, a broker accepts another attempt.
            Mechanism::OAuthBearer => token_payload(&text),
            Mechanism::Opaque => None,
        };
    }

    /// Notes the broker's answer to the last token.
    pub fn answer(&mut self, answer: Answer) -> Progress {
        let answered_before = std::mem::replace(&mut self.answered, true);
        match (self.mechanism, answer) {
            // A broker rejects a bearer token without an error code: it sends the reason as a
            // token.
            (_, Answer::Error) | (Mechanism::OAuthBearer, Answer::More) => Progress::Rejected,
            // SCRAM's first answer is only a challenge, which anyone who knows the user's name
            // gets.
            (Mechanism::Scram, _) if !answered_before => Progress::Continues,
            // A GSSAPI exchange goes on after this, but a broker answers only a valid ticket.
            _ => Progress::Accepted(self.claim.take()),
        }
    }
}

/// Reads the user from SCRAM's first message, `n,a=AUTHZID,n=USER,r=NONCE`. The broker requires the
/// two names to be the same.
fn scram_user(message: &str) -> Option<LoginClaim> {
    let mut fields = message.split(',').skip(2);
    let user = fields.find_map(|field| field.strip_prefix("n="))?;
    Some(LoginClaim::Name(
        user.replace("=2C", ",").replace("=3D", "="),
    ))
}

/// Reads the payload of the JWT from `n,,^Aauth=Bearer HEADER.PAYLOAD.SIGNATURE^A...`. If there are
/// several `auth` pairs, the broker uses the last.
fn token_payload(message: &str) -> Option<LoginClaim> {
    let pairs = message.split('\x01');
    let auth = pairs.rev().find_map(|pair| pair.strip_prefix("auth="))?;
    let parts: Vec<_> = auth.rsplit(' ').next()?.splitn(4, '.').collect();
    let [_, payload, _] = parts[..] else {
        return None;
    };
    Some(LoginClaim::TokenPayload(payload.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::Answer::{Empty, Error, More};
    use super::*;

    fn run(mechanism: Mechanism, steps: &[(&str, Answer)]) -> Vec<Progress> {
        let mut exchange = Exchange::new(mechanism);
        let step = |(token, answer): &(&str, Answer)| {
            exchange.offer(Token(token.as_bytes()));
            exchange.answer(*answer)
        };
        steps.iter().map(step).collect()
    }

    fn accepted(name: &str) -> Progress {
        Progress::Accepted(Some(LoginClaim::Name(name.into())))
    }

    #[test]
    fn mechanisms_keep_the_names_that_are_reported() {
        use Mechanism::{OAuthBearer, Opaque, Plain, Scram};
        let names = [Plain, Scram, OAuthBearer, Opaque].map(Mechanism::name);
        assert_eq!(names, ["PLAIN", "SCRAM", "OAUTHBEARER", "other"]);
    }

    #[test]
    fn plain_is_proved_by_the_first_answer() {
        let steps = [("\0ada\0secret", Error), ("bob\0bob\0secret", Empty)];
        let progress = run(Mechanism::Plain, &steps);
        assert_eq!(progress, [Progress::Rejected, accepted("bob")]);
    }

    #[test]
    fn scram_is_proved_by_the_second_answer_under_the_first_name() {
        let first = ("n,a=x,n=a=2Cb=3D2C,r=nonce,n=other", More);
        let last = "c=biws,r=nonce,n=other,p=proof";
        assert_eq!(
            run(Mechanism::Scram, &[first, (last, More)]),
            [Progress::Continues, accepted("a,b=2C")]
        );
        let failed = run(Mechanism::Scram, &[first, (last, Error)]);
        assert_eq!(failed, [Progress::Continues, Progress::Rejected]);
    }

    #[test]
    fn a_bearer_token_is_proved_only_by_an_empty_answer_and_keeps_no_signature() {
        let steps = [
            ("n,,\x01auth=Bearer h.bad.s\x01\x01", More),
            (
                "n,,\x01auth=x h.first.s\x01auth=bearer  h.good.\x01k=a.b.c\x01\x01",
                Empty,
            ),
        ];
        let payload = LoginClaim::TokenPayload("good".into());
        assert_eq!(
            run(Mechanism::OAuthBearer, &steps),
            [Progress::Rejected, Progress::Accepted(Some(payload))]
        );
    }

    #[test]
    fn a_token_that_is_no_jwt_shows_nothing() {
        for token in ["opaque", "a.b", "a.b.c.d.e"] {
            let message = format!("n,,\x01auth=Bearer {token}\x01\x01");
            let progress = run(Mechanism::OAuthBearer, &[(&message, Empty)]);
            assert_eq!(progress, [Progress::Accepted(None)]);
        }
    }
}
