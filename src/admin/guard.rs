//! Who may call the admin API.
//!
//! A page from elsewhere can make an operator's browser send a request to loopback. It cannot add the
//! token. Without the token it can read an answer only by pointing its own name at loopback, which
//! shows in `Host`.

use std::net::IpAddr;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::body::to_bytes;
use axum::extract::{ConnectInfo, OriginalUri, Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{MAX_BODY_BYTES, Peer, Refusal, Shared};
use crate::config::Token;

const OWN_FILES_ONLY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// This must begin with [`Token::DEMAND`].
const NO_TOKEN: &str = "it takes the admin token, as `Authorization: Bearer TOKEN`";

pub struct Guard {
    pub token: Token,
    /// By where the port listens, since a sidecar makes every peer look local.
    pub on_loopback: bool,
}

type Denial = (StatusCode, &'static str);

impl Guard {
    /// True if it took the token.
    fn admit(&self, headers: &HeaderMap, changes: bool) -> Result<bool, Denial> {
        let text = |name: &str| headers.get(name).map(|it| it.to_str().unwrap_or("?"));
        if !matches!(text("sec-fetch-site"), None | Some("same-origin" | "none")) {
            return Err((StatusCode::FORBIDDEN, "another site's page may not call it"));
        }
        if !changes && self.on_loopback && text(HOST.as_str()).is_some_and(names_loopback) {
            return Ok(false);
        }
        let offered = text(AUTHORIZATION.as_str()).and_then(|it| it.split_once(' '));
        let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let why = match (offered, self.token.read()) {
            (_, Err(_)) => {
                let why = "it takes the admin token, and the proxy has none: its log or `fencepost status` says why";
                return Err((StatusCode::SERVICE_UNAVAILABLE, why));
            }
            (None, _) => NO_TOKEN,
            (Some((_, offered)), Ok(own))
                if verify_slices_are_equal(own.as_bytes(), offered.as_bytes()).is_ok() =>
            {
                return Ok(true);
            }
            (Some(_), Ok(_)) => "that is not the admin token",
        };
        Err((StatusCode::UNAUTHORIZED, why))
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
    })
}

pub(super) async fn check(
    State(admin): Shared,
    ConnectInfo(Peer(peer)): ConnectInfo<Peer>,
    OriginalUri(uri): OriginalUri,
    request: Request,
    next: Next,
) -> Response {
    let (reporter, policy) = (&admin.relay.reporter, admin.relay.ledger.policy().hash);
    let changes = !request.method().is_safe();
    match admin.guard.admit(request.headers(), changes) {
        Ok(took_token) => {
            let _turn = if changes {
                None
            } else {
                admin.turns.acquire().await.ok()
            };
            let response = next.run(request).await;
            if took_token && !changes && response.status().is_success() {
                reporter.admin_read(peer, uri.path(), policy);
            }
            response
        }
        Err((status, why)) => {
            let will_bring_token = request.headers().contains_key(Token::ON_REQUEST_HEADER);
            if !(why == NO_TOKEN && will_bring_token) {
                reporter.admin_denied(peer, uri.path(), why, policy);
            }
            // A connection that is closed on an unread body is reset, and its answer can be lost.
            let _ = to_bytes(request.into_body(), MAX_BODY_BYTES).await;
            ([(WWW_AUTHENTICATE, "Bearer")], Refusal(status, why.into())).into_response()
        }
    }
}

/// Whatever a client's text got into the page, it could load and run nothing.
pub(super) async fn confine(response: Response) -> impl IntoResponse {
    let headers = [
        (CONTENT_SECURITY_POLICY, OWN_FILES_ONLY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, response)
}
