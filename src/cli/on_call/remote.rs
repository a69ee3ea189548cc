//! The commands' side of the admin API.

use std::net::IpAddr;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body, RequestBuilder};

use crate::cli::{Failure, failure};
use crate::config::AdminSettings;
use crate::domain::HostPort;
use crate::report::admin::PATIENCE;

/// An answer can take five questions to the cluster in turn.
const TIMEOUT: Duration = PATIENCE.saturating_mul(6);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

pub(super) struct Remote {
    agent: Agent,
    address: HostPort,
    /// Most questions need none on loopback, so the lack of one matters only if it is asked for.
    token: Result<String, String>,
}

/// Those with no value are left out.
type Query<'a> = &'a [(&'a str, Option<&'a str>)];

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

impl Remote {
    pub fn new(
        AdminSettings {
            mut address, token, ..
        }: AdminSettings,
    ) -> Self {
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
            token: token.read(),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str, query: Query<'_>) -> Result<T, Failure> {
        self.answer(self.prepare(self.agent.get(self.url(route)), query).call())
    }

    pub fn delete<T: DeserializeOwned>(&self, route: &str, query: Query<'_>) -> Result<T, Failure> {
        self.answer(
            self.prepare(self.agent.delete(self.url(route)), query)
                .call(),
        )
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: impl Serialize,
    ) -> Result<T, Failure> {
        let request = self.prepare(self.agent.post(self.url(route)), &[]);
        let body = serde_json::to_string(&body).map_err(failure)?;
        self.answer(request.content_type("application/json").send(body))
    }

    fn url(&self, route: &str) -> String {
        format!("http://{}/v1/{route}", self.address)
    }

    fn prepare<B>(&self, request: RequestBuilder<B>, query: Query<'_>) -> RequestBuilder<B> {
        let given = query
            .iter()
            .filter_map(|(name, value)| Some((*name, (*value)?)));
        match (request.query_pairs(given), &self.token) {
            (request, Ok(token)) => request.header("authorization", format!("Bearer {token}")),
            (request, Err(_)) => request,
        }
    }

    fn answer<T: DeserializeOwned>(
        &self,
        response: Result<Response<Body>, ureq::Error>,
    ) -> Result<T, Failure> {
        let address = &self.address;
        let unreachable = |cause: ureq::Error| {
            let fix = "is a proxy running, and is that its --admin address?";
            failure(format!("no answer from {address} ({cause}): {fix}"))
        };
        let mut response = response.map_err(unreachable)?;
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES);
        let (body, status) = (body.read_to_vec().map_err(unreachable)?, response.status());
        let strange = |cause: serde_json::Error| {
            failure(format!(
                "{address} does not answer as fencepost does: {status}, and {cause}"
            ))
        };
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(strange);
        }
        let Refusal { error } = serde_json::from_slice(&body).map_err(strange)?;
        if status != StatusCode::UNAUTHORIZED {
            return Err(failure(error));
        }
        let lack = self.token.as_ref().err().map(|why| format!(" ({why})"));
        Err(failure(format!(
            "{error}{}. Run this as the proxy's user with its --config or --state-dir, or give the \
            token by FENCEPOST_ADMIN_TOKEN or --admin-token-file",
            lack.unwrap_or_default()
        )))
    }
}
