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

use super::{AdminState, ApiError, Caller, MAX_BODY_BYTES, Peer};
use crate::config::{AdminSettings, NamedToken, Token};
use crate::observe::{Concern, Observers, RepeatFilter, Severity, truncated};

const OWN_FILES_ONLY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// This must begin with [`Token::DEMAND`].
const TOKEN_NEEDED: &str = "it takes the admin token, as `Authorization: Bearer TOKEN`";

const NO_TOKEN: &str = "there is no admin token, so `fencepost override` cannot work";

const NO_TOKEN_FIX: &str = "put a token in that file, which takes no restart, or start the \
    proxy with FENCEPOST_ADMIN_TOKEN or a --state-dir that it may write to";

pub struct Guard {
    token: Token,
    named_tokens: Vec<NamedToken>,
    observers: Arc<Observers>,
    /// Limits how often the same read is written to the audit log.
    audited_reads: RepeatFilter,
    /// Whether the port listens on loopback. The peer's address is not used, since a sidecar makes
    /// every peer look local.
    on_loopback: bool,
}

struct Denial {
    status: StatusCode,
    why: &'static str,
    /// The name of the token that was offered, if it is valid.
    token: Option<Arc<str>>,
}

impl Guard {
    /// Fails if the operator gave a token that cannot be used. If the proxy cannot make a token of
    /// its own, it only logs that, and still serves clients.
    pub fn new(
        settings: &AdminSettings,
        listen_ip: IpAddr,
        observers: Arc<Observers>,
    ) -> Result<Self, String> {
        let token = settings.token.clone();
        let provided = token.provide().and_then(|()| token.read());
        settings.check_tokens()?;
        if let Err(why) = provided {
            warn!(
                event = "no_admin_token",
                why,
                fix = NO_TOKEN_FIX,
                "{NO_TOKEN}"
            );
        }
        Ok(Self {
            token,
            named_tokens: settings.named_tokens.clone(),
            observers,
            audited_reads: RepeatFilter::default(),
            on_loopback: listen_ip.to_canonical().is_loopback(),
        })
    }

    /// Returns a concern for each token that cannot be used now.
    pub(super) fn concerns(&self) -> Vec<Concern> {
        let concern =
            |why: String, fix: &str| Concern::new(Severity::Warning, "no_admin_token", why, fix);
        let own = self.token.read().err();
        let own = own.map(|why| concern(format!("{NO_TOKEN}: {why}"), NO_TOKEN_FIX));
        let named = self
            .named_tokens
            .iter()
            .filter_map(|named| named.read().err());
        let named =
            named.map(|why| concern(why, "put a token in its file, which takes no restart"));
        own.into_iter().chain(named).collect()
    }

    /// Audits a read that came with a token. Such reads reveal ids and principals.
    fn audit_read(&self, caller: &Caller, route: &str, policy: PolicyHash) {
        let Caller { peer, token, .. } = caller;
        if token.is_some() && self.audited_reads.is_due((peer, token, route)) {
            let fields = json!({"peer": peer, "route": route, "token": token});
            self.observers.audit.event("admin_read", policy, fields);
        }
    }

    fn report_denial(&self, peer: IpAddr, route: &str, denial: &Denial, policy: PolicyHash) {
        let (event, route) = ("admin_denied", &*truncated(route));
        let (why, token) = (denial.why, denial.token.as_deref());
        if self.observers.log.allows_failure((event, peer, why, token)) {
            warn!(event, %peer, route, token, why, "turned a request to the admin API away");
            let fields = json!({"peer": peer, "route": route, "token": token, "why": why});
            self.observers.audit.event(event, policy, fields);
        }
    }

    fn admit(&self, peer: IpAddr, headers: &HeaderMap, changes: bool) -> Result<Caller, Denial> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let deny = |status: StatusCode, why: &'static str| Denial {
            status,
            why,
            token: None,
        };
        if !matches!(text("sec-fetch-site"), None | Some("same-origin" | "none")) {
            return Err(deny(
                StatusCode::FORBIDDEN,
                "another site's page may not call it",
            ));
        }
        let offered = text(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        match offered.and_then(|(_, offered)| self.identify(peer, offered)) {
            Some(caller) if changes && !caller.may_change => Err(Denial {
                token: caller.token,
                ..deny(StatusCode::FORBIDDEN, "that token may only read")
            }),
            Some(caller) => Ok(caller),
            None if !changes
                && self.on_loopback
                && text(HOST.as_str()).is_some_and(names_loopback) =>
            {
                Ok(Caller::on_loopback(peer))
            }
            None if self.named_tokens.is_empty() && self.token.read().is_err() => Err(deny(
                StatusCode::SERVICE_UNAVAILABLE,
                "it takes the admin token, and the proxy has none: its log or `fencepost status` says why",
            )),
            None if offered.is_none() => Err(deny(StatusCode::UNAUTHORIZED, TOKEN_NEEDED)),
            None => Err(deny(
                StatusCode::UNAUTHORIZED,
                "that is not the admin token",
            )),
        }
    }

    /// A named token is tried first, so that one whose file has come to hold the admin token gains nothing.
    fn identify(&self, peer: IpAddr, offered: &str) -> Option<Caller> {
        let is_offered = |own: Result<String, String>| {
            own.is_ok_and(|own| verify_slices_are_equal(own.as_bytes(), offered.as_bytes()).is_ok())
        };
        let named = self
            .named_tokens
            .iter()
            .find(|named| is_offered(named.read()));
        (named.map(|named| Caller::with_token(peer, named)))
            .or_else(|| is_offered(self.token.read()).then(|| Caller::with_admin_token(peer)))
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
    mut request: Request,
    next: Next,
) -> Response {
    let policy = admin.core.policy().get().hash;
    let changes = !request.method().is_safe();
    match admin.guard.admit(peer, request.headers(), changes) {
        Ok(caller) => {
            request.extensions_mut().insert(caller.clone());
            let _permit = if changes {
                None
            } else {
                admin.read_permits.acquire().await.ok()
            };
            let response = next.run(request).await;
            if !changes && response.status().is_success() {
                admin.guard.audit_read(&caller, uri.path(), policy);
            }
            response
        }
        Err(denial) => {
            let Denial { status, why, .. } = denial;
            let will_bring_token = request.headers().contains_key(Token::ON_REQUEST_HEADER);
            if !(why == TOKEN_NEEDED && will_bring_token) {
                admin.guard.report_denial(peer, uri.path(), &denial, policy);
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
