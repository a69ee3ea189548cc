//! Bearer tokens from an OAuth endpoint, by the client credentials grant.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;

use super::tokens::{Issued, MAX_ANSWER_BYTES, TIMEOUT};
use crate::config::TokenEndpoint;
use crate::net::tls::{Roots, https_config};

pub(super) fn agent(endpoint: &TokenEndpoint) -> Result<ureq::Agent, String> {
    let roots = (!endpoint.url.starts_with("http:")).then(|| Roots::load(endpoint.ca.as_ref()));
    let roots = roots.transpose().map_err(|error| error.to_string())?;
    let config = ureq::Agent::config_builder()
        .tls_config(https_config(roots.as_ref()))
        .timeout_global(Some(TIMEOUT))
        .max_redirects(0);
    Ok(config.build().into())
}

/// Fetches a token. This blocks. No error quotes the response, which may hold a token.
pub(super) fn fetch(endpoint: &TokenEndpoint) -> Result<Issued, String> {
    let mut parts = [endpoint.client_id.clone(), endpoint.client_secret.read()?];
    if endpoint.encodes_credentials {
        parts = parts.map(|text| form_urlencoded::byte_serialize(text.as_bytes()).collect());
    }
    let basic = BASE64.encode(parts.join(":"));
    let scope = endpoint.scope.as_deref().map(|scope| ("scope", scope));
    let form = [("grant_type", "client_credentials")].into_iter();
    let body = agent(endpoint)?
        .post(&endpoint.url)
        .header("Authorization", format!("Basic {basic}"))
        .header("Accept", "application/json")
        .send_form(form.chain(scope))
        .and_then(|response| {
            let body = response.into_body().into_with_config();
            body.limit(MAX_ANSWER_BYTES).read_to_vec()
        })
        .map_err(|error| error.to_string())?;
    Issued::from_json(&body)
}
