//! The commands' side of the admin API.

use std::net::IpAddr;
use std::time::Duration;

use fencepost_core::base::HostPort;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body, RequestBuilder};

use crate::admin::PATIENCE;
use crate::cli::{Failure, failure};
use crate::config::{AdminSettings, Token};

/// An answer can take five questions to the cluster in turn.
const TIMEOUT: Duration = PATIENCE.saturating_mul(6);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

pub(in crate::cli) struct Remote {
    agent: Agent,
    address: HostPort,
    /// Most questions need none on loopback, so the lack of one matters only if it is asked for.
    token: Result<String, String>,
}

/// Those with no value are left out.
type Query<'a> = &'a [(&'a str, Option<&'a str>)];
type Header<'a> = Option<(&'a str, &'a str)>;
type Sent = Result<Response<Body>, ureq::Error>;

#[derive(Deserialize)]
struct Refusal {
    error: String,
    #[serde(skip)]
    is_unauthorized: bool,
}

impl Remote {
    pub fn new(settings: AdminSettings) -> Self {
        let (token, mut address) = (settings.token_to_send(), settings.address);
        if let Ok(any) = address.host.parse::<IpAddr>()
            && any.is_unspecified()
        {
            address.host = if any.is_ipv4() { "127.0.0.1" } else { "::1" }.to_owned();
        }
        // The token goes to this address and no other.
        let config = Agent::config_builder().proxy(None).max_redirects(0);
        let config = (config.timeout_global(Some(TIMEOUT)))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .http_status_as_error(false);
        Self {
            agent: config.build().into(),
            address,
            token,
        }
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str, query: Query<'_>) -> Result<T, Failure> {
        self.ask(|header| prepare(self.agent.get(self.url(route)), query, header).call())
    }

    pub fn delete<T: DeserializeOwned>(&self, route: &str, query: Query<'_>) -> Result<T, Failure> {
        self.ask(|header| prepare(self.agent.delete(self.url(route)), query, header).call())
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: impl Serialize,
    ) -> Result<T, Failure> {
        let body = serde_json::to_string(&body).map_err(failure)?;
        self.ask(|header| {
            let request = prepare(self.agent.post(self.url(route)), &[], header);
            request.content_type("application/json").send(&body)
        })
    }

    fn url(&self, route: &str) -> String {
        format!("http://{}/v1/{route}", self.address)
    }

    /// Sends a request without the token, and again with it if fencepost demands it.
    fn ask<T: DeserializeOwned>(&self, send: impl Fn(Header<'_>) -> Sent) -> Result<T, Failure> {
        let offer = (self.token.is_ok()).then_some((Token::ON_REQUEST_HEADER, "1"));
        let mut answer = self.read(send(offer))?;
        if let (Err(refusal), Ok(token)) = (&answer, &self.token)
            && refusal.is_unauthorized
            && refusal.error.starts_with(Token::DEMAND)
        {
            answer = self.read(send(Some(("authorization", &format!("Bearer {token}")))))?;
        }
        answer.map_err(|refusal| self.explain(refusal))
    }

    /// Fails if the answer is not one that fencepost gives.
    fn read<T: DeserializeOwned>(&self, sent: Sent) -> Result<Result<T, Refusal>, Failure> {
        let address = &self.address;
        let unreachable = |cause: ureq::Error| {
            let fix = "is a proxy running, and is that its --admin address?";
            failure(format!("no answer from {address} ({cause}): {fix}"))
        };
        let mut response = sent.map_err(unreachable)?;
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES);
        let (body, status) = (body.read_to_vec().map_err(unreachable)?, response.status());
        let strange = |cause: serde_json::Error| {
            failure(format!(
                "{address} does not answer as fencepost does: {status}, and {cause}"
            ))
        };
        if status.is_success() {
            return Ok(Ok(serde_json::from_slice(&body).map_err(strange)?));
        }
        let mut refusal: Refusal = serde_json::from_slice(&body).map_err(strange)?;
        refusal.is_unauthorized = status == StatusCode::UNAUTHORIZED;
        Ok(Err(refusal))
    }

    fn explain(&self, refusal: Refusal) -> Failure {
        if !refusal.is_unauthorized {
            return failure(refusal.error);
        }
        let lack = self.token.as_ref().err().map(|why| format!(" ({why})"));
        failure(format!(
            "{}{}. Run this on the proxy's host as its user, with its --config or --state-dir, or \
            give the token by FENCEPOST_ADMIN_TOKEN or --admin-token-file",
            refusal.error,
            lack.unwrap_or_default()
        ))
    }
}

fn prepare<B>(
    request: RequestBuilder<B>,
    query: Query<'_>,
    header: Header<'_>,
) -> RequestBuilder<B> {
    let given = query
        .iter()
        .filter_map(|(name, value)| Some((*name, (*value)?)));
    let request = request.query_pairs(given);
    match header {
        Some((name, value)) => request.header(name, value),
        None => request,
    }
}
