//! Bearer tokens from an OAuth endpoint, by the client credentials grant.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

use super::RENEW_AT;
use crate::config::{Secret, TokenEndpoint};
use crate::net::tls::{Roots, https_config};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const MAX_RESPONSE_BYTES: u64 = 128 * 1024;
/// The lifetime that is assumed if the endpoint states none. Few tokens last for less.
const USUAL_LIFETIME_S: u64 = 60;
const LONGEST_LIFETIME_S: u64 = 86_400;

pub struct Tokens {
    source: Arc<Source>,
    latest: Mutex<Option<Token>>,
    /// This lock is held while the endpoint is asked, so that many concurrent logins cause one
    /// request.
    asking: tokio::sync::Mutex<()>,
}

struct Source {
    endpoint: TokenEndpoint,
    secret: Secret,
}

#[derive(Clone)]
struct Token {
    text: String,
    renew_at: Instant,
    expires_at: Instant,
}

impl Tokens {
    pub fn new(endpoint: TokenEndpoint, secret: Secret) -> Result<Self, String> {
        let source = Arc::new(Source { endpoint, secret });
        source.agent()?;
        Ok(Self {
            source,
            latest: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
        })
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
        let source = Arc::clone(&self.source);
        let token = spawn_blocking(move || source.fetch()).await;
        let token = token.unwrap_or_else(|error| Err(error.to_string()));
        let token = token.map_err(|why| format!("no token from login.token_url: {why}"))?;
        Ok(self.latest.lock().insert(token).clone())
    }
}

impl Source {
    fn agent(&self) -> Result<ureq::Agent, String> {
        let roots = (!self.endpoint.url.starts_with("http:"))
            .then(|| Roots::load(self.endpoint.ca.as_deref()));
        let roots = roots.transpose().map_err(|error| error.to_string())?;
        let config = ureq::Agent::config_builder()
            .tls_config(https_config(roots.as_ref()))
            .timeout_global(Some(REQUEST_TIMEOUT))
            .max_redirects(0);
        Ok(config.build().into())
    }

    /// Fetches a token. This blocks. No error quotes the response, which may hold a token.
    fn fetch(&self) -> Result<Token, String> {
        let TokenEndpoint {
            url,
            client_id,
            scope,
            ..
        } = &self.endpoint;
        // RFC 6749, section 2.3.1, has both parts form-encoded before they are joined.
        let [client_id, secret] = [client_id, &self.secret.read()?]
            .map(|text| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())));
        let basic = BASE64.encode(format!("{client_id}:{secret}"));
        let scope = scope.as_deref().map(|scope| ("scope", scope));
        let form = [("grant_type", "client_credentials")].into_iter();
        let asked_at = Instant::now();
        let body = self
            .agent()?
            .post(url)
            .header("Authorization", format!("Basic {basic}"))
            .header("Accept", "application/json")
            .send_form(form.chain(scope))
            .and_then(|response| {
                let body = response.into_body().into_with_config();
                body.limit(MAX_RESPONSE_BYTES).read_to_vec()
            })
            .map_err(|error| error.to_string())?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let text = body["access_token"].as_str();
        let text = text.ok_or("its answer has no `access_token`")?.to_owned();
        // Some providers send the number as a string.
        let stated = &body["expires_in"];
        let seconds = stated.as_u64().or_else(|| stated.as_str()?.parse().ok());
        let seconds = seconds.unwrap_or(USUAL_LIFETIME_S);
        let lifetime = Duration::from_secs(seconds.clamp(1, LONGEST_LIFETIME_S));
        Ok(Token {
            text,
            renew_at: asked_at + lifetime.mul_f64(RENEW_AT),
            expires_at: asked_at + lifetime,
        })
    }
}
