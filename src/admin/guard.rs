//! Decides who may call the admin API.
//!
//! A web page from another site can make an operator's browser send a request to loopback, but it
//! cannot add the token. Without the token, it can read an answer only by DNS rebinding, which
//! shows in the `Host` header.

use std::net::IpAddr;
use std::sync::Arc;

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
use fencepost_core::policy::PolicyHash;
use serde_json::json;
use tracing::warn;

use super::{AdminState, ApiError, MAX_BODY_BYTES, Peer};
use crate::config::Token;
use crate::observe::{Observers, RepeatFilter, truncated};

const OWN_FILES_ONLY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// This must begin with [`Token::DEMAND`].
const TOKEN_NEEDED: &str = "it takes the admin token, as `Authorization: Bearer TOKEN`";

pub(super) const NO_TOKEN: &str = "there is no admin token, so `fencepost override` cannot work";

pub(super) const NO_TOKEN_FIX: &str = "put a token in that file, which takes no restart, or start the \
    proxy with FENCEPOST_ADMIN_TOKEN or a --state-dir that it may write to";

pub struct Guard {
    token: Token,
    observers: Arc<Observers>,
    /// Limits how often the same read is written to the audit log.
    audited_reads: RepeatFilter,
    /// Whether the port listens on loopback. The peer's address is not used, since a sidecar makes
    /// every peer look local.
    on_loopback: bool,
}

type Denial = (StatusCode, &'static str);

impl Guard {
    /// Fails if the operator gave a token that cannot be used. If the proxy cannot make a token of
    /// its own, it only logs that, and still serves clients.
    pub fn new(token: Token, listen_ip: IpAddr, observers: Arc<Observers>) -> Result<Self, String> {
        match (token.provide().and_then(|()| token.read()), &token) {
            (Err(why), Token::Given(_)) => return Err(why),
            (Err(why), Token::Own(_)) => warn!(
                event = "no_admin_token",
                why,
                fix = NO_TOKEN_FIX,
                "{NO_TOKEN}"
            ),
            (Ok(_), _) => {}
        }
        Ok(Self {
            token,
            observers,
            audited_reads: RepeatFilter::default(),
            on_loopback: listen_ip.to_canonical().is_loopback(),
        })
    }

    pub(super) fn token(&self) -> &Token {
        &self.token
    }

    /// Audits a read that needed the token and had it. Such reads reveal ids and principals.
    fn audit_read(&self, peer: IpAddr, route: &str, policy: PolicyHash) {
        if self.audited_reads.is_due((peer, route)) {
            self.observers
                .audit
                .event("admin_read", policy, json!({"peer": peer, "route": route}));
        }
    }

    fn report_denial(&self, peer: IpAddr, route: &str, why: &str, policy: PolicyHash) {
        let (event, route) = ("admin_denied", &*truncated(route));
        if self.observers.log.allows_failure((event, peer, why)) {
            warn!(event, %peer, route, why, "turned a request to the admin API away");
            self.observers.audit.event(
                event,
                policy,
                json!({"peer": peer, "route": route, "why": why}),
            );
        }
    }

    /// Checks a request's headers. Returns true if the request needed the token and had it.
    fn admit(&self, headers: &HeaderMap, changes: bool) -> Result<bool, Denial> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        if !matches!(text("sec-fetch-site"), None | Some("same-origin" | "none")) {
            return Err((StatusCode::FORBIDDEN, "another site's page may not call it"));
        }
        if !changes && self.on_loopback && text(HOST.as_str()).is_some_and(names_loopback) {
            return Ok(false);
        }
        let offered = text(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let why = match (offered, self.token.read()) {
            (_, Err(_)) => {
                let why = "it takes the admin token, and the proxy has none: its log or `fencepost status` says why";
                return Err((StatusCode::SERVICE_UNAVAILABLE, why));
            }
            (None, _) => TOKEN_NEEDED,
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
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

pub(super) async fn check(
    State(admin): AdminState,
    ConnectInfo(Peer(peer)): ConnectInfo<Peer>,
    OriginalUri(uri): OriginalUri,
    request: Request,
    next: Next,
) -> Response {
    let policy = admin.core.policy().get().hash;
    let changes = !request.method().is_safe();
    match admin.guard.admit(request.headers(), changes) {
        Ok(took_token) => {
            let _permit = if changes {
                None
            } else {
                admin.read_permits.acquire().await.ok()
            };
            let response = next.run(request).await;
            if took_token && !changes && response.status().is_success() {
                admin.guard.audit_read(peer, uri.path(), policy);
            }
            response
        }
        Err((status, why)) => {
            let will_bring_token = request.headers().contains_key(Token::ON_REQUEST_HEADER);
            if !(why == TOKEN_NEEDED && will_bring_token) {
                admin.guard.report_denial(peer, uri.path(), why, policy);
            }
            // Closing a connection with an unread body resets it, and the response could then be
            // lost.
            let _ = to_bytes(request.into_body(), MAX_BODY_BYTES).await;
            ([(WWW_AUTHENTICATE, "Bearer")], ApiError(status, why.into())).into_response()
        }
    }
}

/// Adds security headers, so that a client's text could load and run nothing even if it got into
/// the page as markup.
pub(super) async fn add_security_headers(response: Response) -> impl IntoResponse {
    let headers = [
        (CONTENT_SECURITY_POLICY, OWN_FILES_ONLY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, response)
}
