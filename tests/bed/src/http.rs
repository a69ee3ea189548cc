//! One HTTP request to a server on loopback.

use ureq::Agent;
use ureq::http::Request;

use crate::PATIENCE;

/// The status and the body, if the port answers.
pub fn http(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Option<(u16, String)> {
    let config = Agent::config_builder().timeout_global(Some(PATIENCE));
    let agent: Agent = config
        .http_status_as_error(false)
        .proxy(None)
        .build()
        .into();
    let mut request = Request::builder().method(method).uri(url);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let mut response = agent.run(request.body(body).unwrap()).ok()?;
    let body = response.body_mut().read_to_string().ok()?;
    Some((response.status().as_u16(), body))
}
