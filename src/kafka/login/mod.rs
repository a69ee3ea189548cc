//! The proxy's own SASL login, on its own connections.

mod command;
mod endpoint;
mod scram;
mod tokens;

use std::time::Duration;

use bytes::Bytes;
use fencepost_core::base::{LoginClaim, Principal};
use fencepost_core::policy::Principals;
use fencepost_core::wire::code;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use parking_lot::Mutex;
use scram::Scram;
use tokens::{Issuer, Tokens};

use super::{Client, ClientError, Topology};
use crate::config::{Mechanism, Sasl, SaslSecret, Secret};

/// A token or a session is renewed once this fraction of its lifetime has passed.
const RENEW_AT: f64 = 0.75;

pub struct SaslLogin {
    config: Sasl,
    source: Source,
    /// The user, or the subject of the last OAuth token.
    principal: Mutex<Principal>,
}

enum Source {
    Stored(Secret),
    Renewed(Box<Tokens>),
}

impl SaslLogin {
    /// Fails if a file or an environment variable that the login needs cannot be read.
    pub fn new(config: Sasl) -> Result<Self, String> {
        let renewed = |issuer: Issuer| Source::Renewed(Box::new(Tokens::new(issuer)));
        let source = match config.secret.clone() {
            SaslSecret::Stored(secret) => {
                secret.read()?;
                Source::Stored(secret)
            }
            SaslSecret::Endpoint(address) => {
                address.client_secret.read()?;
                endpoint::agent(&address)?;
                renewed(Issuer::Endpoint(address))
            }
            SaslSecret::Command(program) => renewed(Issuer::Command(program)),
        };
        let name = match config.mechanism {
            Mechanism::OAuthBearer => "NAME",
            _ => &config.username,
        };
        Ok(Self {
            principal: Mutex::new(Principal::from_name(name)),
            config,
            source,
        })
    }

    /// Keeps a token from an endpoint or a command fresh, for ever. Any other login returns at once.
    pub(super) async fn renew(&self) {
        if let Source::Renewed(tokens) = &self.source {
            tokens.renew().await;
        }
    }

    pub(super) fn principal(&self) -> Principal {
        self.principal.lock().clone()
    }

    /// Logs in. Returns how long the connection may then be used, if the broker sets a limit.
    pub(super) async fn log_in(
        &self,
        client: &mut Client,
        topology: &Topology,
    ) -> Result<Option<Duration>, ClientError> {
        let (code, offered) = handshake(client, self.config.mechanism.name()).await?;
        if !matches!(code, code::NONE | code::UNSUPPORTED_SASL_MECHANISM) {
            return Err(refused(
                client,
                "it has no SASL: remove `mechanism`, or the SASL in security.protocol, or give another --upstream",
            ));
        }
        topology.sasl().set(true);
        if code != code::NONE {
            return Err(refused(
                client,
                &format!("it takes only {offered}: change `mechanism`, or sasl.mechanism"),
            ));
        }
        let secret = match &self.source {
            Source::Renewed(tokens) => tokens.current().await,
            Source::Stored(secret) => secret.read(),
        };
        let secret = secret.map_err(ClientError::LockedOut)?;
        let lifetime_ms = self.exchange(client, &secret).await;
        // A broker's error message may quote the secret that it was sent.
        let lifetime_ms = lifetime_ms.map_err(|error| match error {
            ClientError::LockedOut(why) => ClientError::LockedOut(why.replace(&secret, "...")),
            error => error,
        })?;
        let limit = u64::try_from(lifetime_ms).ok().filter(|ms| *ms > 0);
        Ok(limit.map(|ms| Duration::from_millis(ms).mul_f64(RENEW_AT)))
    }

    async fn exchange(&self, client: &mut Client, secret: &str) -> Result<i64, ClientError> {
        let Sasl {
            mechanism,
            username,
            extensions,
            ..
        } = &self.config;
        match mechanism {
            Mechanism::Plain => {
                let message = format!("\0{username}\0{secret}");
                Ok(authenticate(client, message).await?.1)
            }
            Mechanism::OAuthBearer => {
                let payload = secret.split('.').nth(1).unwrap_or_default().to_owned();
                if let Some(subject) =
                    Principals::default().resolve(LoginClaim::TokenPayload(payload))
                {
                    *self.principal.lock() = subject;
                }
                let pairs = extensions.iter().map(|(k, v)| format!("{k}={v}\x01"));
                let pairs: String = pairs.collect();
                let message = format!("n,,\x01auth=Bearer {secret}\x01{pairs}\x01");
                match authenticate(client, message).await? {
                    (reason, lifetime_ms) if reason.is_empty() => Ok(lifetime_ms),
                    (reason, _) => Err(refused(client, &reason)),
                }
            }
            Mechanism::ScramSha256 | Mechanism::ScramSha512 => {
                let scram = Scram::begin(*mechanism, username, extensions)
                    .map_err(|why| refused(client, why))?;
                let (challenge, _) = authenticate(client, scram.first_message()).await?;
                let proof = scram.prove(&challenge, secret);
                let (proof, expected) = proof.map_err(|why| refused(client, why))?;
                match authenticate(client, proof).await? {
                    (last, lifetime_ms) if last.split(',').next() == Some(&expected) => {
                        Ok(lifetime_ms)
                    }
                    _ => Err(refused(
                        client,
                        "it did not prove that it knows the password",
                    )),
                }
            }
        }
    }
}

/// Returns the mechanisms that this listener offers, if it has SASL. The broker then closes the
/// connection.
pub(super) async fn sasl_mechanisms(mut client: Client) -> Option<String> {
    let (code, offered) = handshake(&mut client, "").await.ok()?;
    (code == code::UNSUPPORTED_SASL_MECHANISM).then_some(offered)
}

async fn handshake(
    client: &mut Client,
    mechanism: &'static str,
) -> Result<(i16, String), ClientError> {
    let request = SaslHandshakeRequest::default().with_mechanism(mechanism.into());
    let response = client.call(&request, 1..=1).await?;
    let offered: Vec<_> = response
        .mechanisms
        .iter()
        .map(|name| name.as_str())
        .collect();
    Ok((response.error_code, offered.join(", ")))
}

/// Sends one SASL token. Returns the broker's token, and the session's lifetime in
/// milliseconds.
async fn authenticate(client: &mut Client, token: String) -> Result<(String, i64), ClientError> {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(Bytes::from(token));
    let response = client.call(&request, 0..=2).await?;
    if response.error_code != code::NONE {
        return Err(refused(client, &response.error_message.unwrap_or_default()));
    }
    let token = String::from_utf8_lossy(&response.auth_bytes).into_owned();
    Ok((token, response.session_lifetime_ms))
}

fn refused(client: &Client, why: &str) -> ClientError {
    ClientError::LockedOut(format!("cannot log in to {}: {why}", client.address))
}
