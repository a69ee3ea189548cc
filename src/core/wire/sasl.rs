//! Follows a SASL exchange from the side, to learn who logs in and when the broker has agreed.

use std::fmt;

use super::reader::{Read, Reader};
use super::request::MAX_HEAD_BYTES;
use super::{Fault, SIZE_BYTES};
use crate::base::LoginClaim;

/// How the first GSSAPI token begins. No API key does.
const GSSAPI_TAG: u8 = 0x60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram,
    OAuthBearer,
    /// GSSAPI, or a vendor's. Its tokens show no name.
    Opaque,
}

impl Mechanism {
    pub(super) fn named(name: &[u8]) -> Self {
        match name {
            b"PLAIN" => Self::Plain,
            b"SCRAM-SHA-256" | b"SCRAM-SHA-512" => Self::Scram,
            b"OAUTHBEARER" => Self::OAuthBearer,
            _ => Self::Opaque,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram => "SCRAM",
            Self::OAuthBearer => "OAUTHBEARER",
            Self::Opaque => "other",
        }
    }
}

/// One message of an exchange. It may hold a password, and so does not print.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Token<'a>(pub &'a [u8]);

impl fmt::Debug for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

impl<'a> Token<'a> {
    /// Reads the frame that `bytes` start with as a token that has a size and no header.
    pub fn bare(bytes: &'a [u8]) -> Read<Self> {
        let mut r = Reader::frame(bytes)?;
        let (size, limit) = (r.frame_len() - SIZE_BYTES, MAX_HEAD_BYTES - SIZE_BYTES);
        if size > limit {
            return Err(Fault::Malformed("a SASL token is longer than 128 KiB"));
        }
        r.take(size).map(Self)
    }

    /// Of its frame, where it has no header.
    pub fn bare_len(self) -> usize {
        SIZE_BYTES + self.0.len()
    }
}

/// Whether the frame that `bytes` start with begins GSSAPI with no handshake, as brokers before
/// Kafka 4 allow.
pub fn starts_gssapi(bytes: &[u8]) -> bool {
    bytes.get(SIZE_BYTES) == Some(&GSSAPI_TAG)
}

/// Tells a request from a bare GSSAPI token, which is empty or begins with a byte other than zero.
pub fn starts_request(bytes: &[u8]) -> Read<bool> {
    let mut r = Reader::frame(bytes)?;
    Ok(r.frame_len() > SIZE_BYTES && r.take(1)? == [0])
}

/// What a broker said to a handshake or a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Error,
    Empty,
    /// No error, and a token of the broker's.
    More,
}

impl Answer {
    pub fn of(token: &[u8]) -> Self {
        if token.is_empty() {
            Self::Empty
        } else {
            Self::More
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Continues,
    /// The broker has accepted the client, under this claim if one could be read.
    Accepted(Option<LoginClaim>),
    Rejected,
}

#[derive(Debug)]
pub struct Exchange {
    pub mechanism: Mechanism,
    claim: Option<LoginClaim>,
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
            // A broker that has turned one token down takes another.
            Mechanism::OAuthBearer => token_payload(&text),
            Mechanism::Opaque => None,
        };
    }

    /// Notes the broker's answer to the last token.
    pub fn answer(&mut self, answer: Answer) -> Progress {
        let answered_before = std::mem::replace(&mut self.answered, true);
        match (self.mechanism, answer) {
            // A bad bearer token gets no error code, but the reason as a token.
            (_, Answer::Error) | (Mechanism::OAuthBearer, Answer::More) => Progress::Rejected,
            // The first answer is only a challenge, which anyone who knows the name is given.
            (Mechanism::Scram, _) if !answered_before => Progress::Continues,
            // For GSSAPI too, which goes on: a broker answers only a ticket that is good.
            _ => Progress::Accepted(self.claim.take()),
        }
    }
}

/// From `n,a=AUTHZID,n=USER,r=NONCE`. The broker insists that the two names are the same.
fn scram_user(message: &str) -> Option<LoginClaim> {
    let mut fields = message.split(',').skip(2);
    let user = fields.find_map(|field| field.strip_prefix("n="))?;
    Some(LoginClaim::Name(
        user.replace("=2C", ",").replace("=3D", "="),
    ))
}

/// From `n,,^Aauth=Bearer HEADER.PAYLOAD.SIGNATURE^A...`. Of two `auth`, the broker takes the last.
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
