//! The commands' client for the admin API.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fencepost_core::base::HostPort;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body, RequestBuilder};

use crate::admin::QUERY_TIMEOUT;
use crate::cli::{Failure, failure};
use crate::config::{AdminFlags, AdminSettings, Token};
use crate::net::tls::{Roots, https_config};
use crate::observe::{plainly, printable};

/// One answer can take five queries to the cluster, one after another.
const TIMEOUT: Duration = QUERY_TIMEOUT.saturating_mul(6);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

// A doc comment here would become the command's help.
#[derive(clap::Args)]
pub(in crate::cli) struct RemoteFlags {
    #[command(flatten)]
    admin: AdminFlags,
    /// A PEM file with the authorities to trust for the admin port, which turns TLS on [default: the
    /// system's]
    #[arg(long, env = "FENCEPOST_ADMIN_CA", value_name = "FILE")]
    admin_ca: Option<PathBuf>,
}

pub(in crate::cli) struct AdminClient {
    agent: Agent,
    scheme: &'static str,
    address: HostPort,
    /// The admin token, or why there is none. Most requests on loopback need no token, so the
    /// error matters only if the proxy demands one.
    token: Result<String, String>,
}

/// Query parameters. Those with no value are left out.
type Query<'a> = &'a [(&'a str, Option<&'a str>)];
type Header<'a> = Option<(&'a str, &'a str)>;
type Sent = Result<Response<Body>, ureq::Error>;

#[derive(Deserialize)]
struct ApiError {
    error: String,
    #[serde(skip)]
    is_unauthorized: bool,
}

impl AdminClient {
    pub fn new(flags: &RemoteFlags, config: Option<&Path>) -> Result<Self, Failure> {
        let settings = AdminSettings::load(&flags.admin, config)?;
        let is_https = settings.is_https || flags.admin_ca.is_some();
        let roots = is_https.then(|| Roots::load(flags.admin_ca.clone().map(Into::into).as_ref()));
        let roots = roots.transpose().map_err(failure)?;
        let (token, mut address) = (settings.token_to_send(), settings.address);
        if let Ok(any) = address.host.parse::<IpAddr>()
            && any.is_unspecified()
        {
            address.host = if any.is_ipv4() { "127.0.0.1" } else { "::1" }.to_owned();
        }
        // Proxies and redirects are off, so that the token goes to this address and no other.
        let config = Agent::config_builder().proxy(None).max_redirects(0);
        let config = config
            .tls_config(https_config(roots.as_ref()))
            .timeout_global(Some(TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .http_status_as_error(false);
        Ok(Self {
            agent: config.build().into(),
            scheme: if is_https { "https" } else { "http" },
            address,
            token,
        })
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

    pub fn is_ready(&self) -> Result<bool, Failure> {
        let sent = self
            .agent
            .get(format!("{}://{}/readyz", self.scheme, self.address))
            .call();
        Ok(sent
            .map_err(|cause| self.unreachable(cause))?
            .status()
            .is_success())
    }

    fn url(&self, route: &str) -> String {
        format!("{}://{}/v1/{route}", self.scheme, self.address)
    }

    /// Sends a request without the token, and again with it if fencepost demands it.
    fn ask<T: DeserializeOwned>(&self, send: impl Fn(Header<'_>) -> Sent) -> Result<T, Failure> {
        let offer = self
            .token
            .is_ok()
            .then_some((Token::ON_REQUEST_HEADER, "1"));
        let mut answer = self.read(send(offer))?;
        if let (Err(api_error), Ok(token)) = (&answer, &self.token)
            && api_error.is_unauthorized
            && api_error.error.starts_with(Token::DEMAND)
        {
            answer = self.read(send(Some(("authorization", &format!("Bearer {token}")))))?;
        }
        answer.map_err(|api_error| self.explain(api_error))
    }

    /// Parses a response as an answer or an API error. It fails if the response is not one that
    /// fencepost gives.
    fn read<T: DeserializeOwned>(&self, sent: Sent) -> Result<Result<T, ApiError>, Failure> {
        let address = &self.address;
        let unreachable = |cause: ureq::Error| self.unreachable(cause);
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
        let mut api_error: ApiError = serde_json::from_slice(&body).map_err(strange)?;
        api_error.is_unauthorized = status == StatusCode::UNAUTHORIZED;
        Ok(Err(api_error))
    }

    fn unreachable(&self, cause: ureq::Error) -> Failure {
        let cause = match cause {
            ureq::Error::Io(cause) => plainly(&cause),
            other => other.to_string(),
        };
        let fix = match self.scheme {
            "https" => {
                "is a proxy running there with [admin_tls], and does --admin-ca vouch for that name?"
            }
            _ => "is a proxy running, and is that its --admin address?",
        };
        let words = format!("no answer from {} ({cause}): {fix}", self.address);
        Failure::Unreachable(printable(&words))
    }

    fn explain(&self, api_error: ApiError) -> Failure {
        if !api_error.is_unauthorized {
            return failure(api_error.error);
        }
        let lack = self.token.as_ref().err().map(|why| format!(" ({why})"));
        failure(format!(
            "{}{}. Run this on the proxy's host as its user, with its --config or --state-dir, or \
            give the token by FENCEPOST_ADMIN_TOKEN or --admin-token-file",
            api_error.error,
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
