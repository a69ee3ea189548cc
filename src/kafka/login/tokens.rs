//! The proxy's own bearer token, which is renewed before it expires.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

use super::{RENEW_AT, command, endpoint};
use crate::config::{TokenCommand, TokenEndpoint};

/// How long an endpoint or a command may take.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const MAX_ANSWER_BYTES: u64 = 128 * 1024;
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// The lifetime that is assumed if the issuer states none. Few tokens last for less.
const USUAL_LIFETIME: Duration = Duration::from_secs(60);
const SHORTEST_LIFETIME: Duration = Duration::from_secs(1);
const LONGEST_LIFETIME: Duration = Duration::from_secs(86_400);

pub struct Tokens {
    issuer: Issuer,
    latest: Mutex<Option<Token>>,
    /// This lock is held while the issuer is asked, so that many concurrent logins cause one
    /// request.
    asking: tokio::sync::Mutex<()>,
}

pub(super) enum Issuer {
    Endpoint(TokenEndpoint),
    Command(TokenCommand),
}

/// A token as its issuer gave it.
pub(super) struct Issued {
    pub text: String,
    pub lifetime: Option<Duration>,
}

impl Issued {
    /// Reads an OAuth endpoint's answer, which a command may print too.
    pub fn from_json(answer: &[u8]) -> Result<Self, String> {
        let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
        let text = answer["access_token"].as_str();
        // Some providers send the number as a string.
        let stated = &answer["expires_in"];
        let seconds = stated.as_u64().or_else(|| stated.as_str()?.parse().ok());
        Ok(Self {
            text: text.ok_or("its answer has no `access_token`")?.to_owned(),
            lifetime: seconds.map(Duration::from_secs),
        })
    }
}

impl Issuer {
    async fn ask(&self) -> Result<Issued, String> {
        let (key, issued) = match self {
            Self::Command(program) => ("token_command", command::run(program).await),
            Self::Endpoint(address) => {
                let address = address.clone();
                let issued = spawn_blocking(move || endpoint::fetch(&address)).await;
                (
                    "token_url",
                    issued.unwrap_or_else(|error| Err(error.to_string())),
                )
            }
        };
        issued.map_err(|why| format!("no token from the login's {key}: {why}"))
    }
}

#[derive(Clone)]
struct Token {
    text: String,
    renew_at: Instant,
    expires_at: Instant,
}

impl Tokens {
    pub(super) fn new(issuer: Issuer) -> Self {
        Self {
            issuer,
            latest: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
        }
    }

    pub async fn current(&self) -> Result<String, String> {
        let token = self.get(|token| token.expires_at).await?;
        Ok(token.text)
    }

    /// Renews the token before it expires, for ever. Each cause of failure is logged once.
    pub async fn renew(&self) {
        let mut reported = String::new();
        loop {
            match self.get(|token| token.renew_at).await {
                Ok(token) => {
                    reported.clear();
                    sleep_until(token.renew_at).await;
                }
                Err(why) => {
                    if why != reported {
                        let message =
                            "cannot renew the proxy's token: the last one serves until it expires";
                        warn!(event = "token_unavailable", why, "{message}");
                    }
                    reported = why;
                    sleep(RETRY_INTERVAL).await;
                }
            }
        }
    }

    /// Returns the latest token, or fetches a new one if the latest is past `good_until`.
    async fn get(&self, good_until: fn(&Token) -> Instant) -> Result<Token, String> {
        let good = || {
            self.latest
                .lock()
                .clone()
                .filter(|token| Instant::now() < good_until(token))
        };
        if let Some(token) = good() {
            return Ok(token);
        }
        let _turn = self.asking.lock().await;
        if let Some(token) = good() {
            return Ok(token);
        }
        let asked_at = Instant::now();
        let Issued { text, lifetime } = self.issuer.ask().await?;
        let lifetime = lifetime.unwrap_or(USUAL_LIFETIME);
        let lifetime = lifetime.clamp(SHORTEST_LIFETIME, LONGEST_LIFETIME);
        let token = Token {
            text,
            renew_at: asked_at + lifetime.mul_f64(RENEW_AT),
            expires_at: asked_at + lifetime,
        };
        Ok(self.latest.lock().insert(token).clone())
    }
}
