//! The admin port: health, metrics, the status page, and the API under `/v1`. docs/admin.md describes them.

mod attention;
mod guard;
mod lists;
pub mod model;
mod overrides;
mod page;
mod paging;
mod port;
mod single_flight;
mod snapshot;
mod status;
mod transactions;
mod why;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, middleware};
pub use guard::Guard;
pub use paging::MAX_PAGE;
use port::{AdminPort, Peer};
use serde::Serialize;
use serde_json::json;
use single_flight::Recent;
use snapshot::Snapshot;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::timeout;
use tracing_appender::non_blocking::ErrorCounter;

use crate::kafka::{ClientError, Inspector};
use crate::observe::audit::Audit;
use crate::observe::metrics::Readings;
use crate::observe::{Concern, printable_json};
use crate::overrides::Overrides;
use crate::relay::{Pipes, Relay};
use crate::replication::Replicas;
use fencepost_core::base::Moment;
use fencepost_core::policy::PolicyHash;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";
const MAX_BODY_BYTES: usize = 16 * 1024;
const MAX_READS: usize = 8;
/// For each question to the cluster. A broker that is frozen can use up five seconds of it twice.
pub const PATIENCE: Duration = Duration::from_secs(12);

pub struct Admin {
    relay: Arc<Relay>,
    inspector: Inspector,
    overrides: Arc<Overrides>,
    replicas: Option<Arc<Replicas>>,
    guard: Guard,
    dropped_log_lines: ErrorCounter,
    /// For reads. A change never waits behind them.
    turns: Semaphore,
    oldest: Recent<Option<Moment>>,
    snapshot: Recent<Snapshot>,
    doomed: Recent<(PolicyHash, Vec<Concern>)>,
}

type Shared = State<Arc<Admin>>;

impl Admin {
    pub fn new(
        relay: Arc<Relay>,
        inspector: Inspector,
        overrides: Arc<Overrides>,
        replicas: Option<Arc<Replicas>>,
        guard: Guard,
        dropped_log_lines: ErrorCounter,
    ) -> Arc<Self> {
        Arc::new(Self {
            replicas,
            relay,
            inspector,
            overrides,
            guard,
            dropped_log_lines,
            turns: Semaphore::new(MAX_READS),
            oldest: Recent::default(),
            snapshot: Recent::default(),
            doomed: Recent::default(),
        })
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let changes = get(overrides::list).post(overrides::set);
        let api = Router::new()
            .route("/status", get(status::status))
            .route("/transactions", get(transactions::transactions))
            .route("/why", get(why::why))
            .route("/verdicts", get(lists::verdicts))
            .route("/findings", get(lists::findings))
            .route("/producer-ids", get(lists::producer_ids))
            .route("/overrides", changes.delete(overrides::lift))
            .fallback(async || Refusal(StatusCode::NOT_FOUND, "there is no such route".into()))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(middleware::from_fn_with_state(self.clone(), guard::check));
        let routes = page::routes()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .nest("/v1", api)
            .layer(middleware::map_response(guard::confine))
            .with_state(self);
        let service = routes.into_make_service_with_connect_info::<Peer>();
        // It never ends: the port outlasts each failure to accept.
        let _ = axum::serve(AdminPort::new(listener), service).await;
    }

    /// Gives up early where waiting cannot help.
    async fn ask<T>(
        &self,
        question: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, String> {
        let cause = if self.relay.reporter.is_locked_out() {
            "the proxy has no login".to_owned()
        } else {
            match timeout(PATIENCE, question).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) if error.is_denial() => {
                    format!("{error}: the proxy's login needs Describe on what is asked about")
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => (self.inspector.connector.throttles)
                    .explain(format!("no answer came within {PATIENCE:?}")),
            }
        };
        Err(format!("cannot ask the cluster: {cause}"))
    }
}

/// JSON that is safe to print on a terminal.
struct Answer<T>(T);

impl<T: Serialize> IntoResponse for Answer<T> {
    fn into_response(self) -> Response {
        let json = serde_json::to_string(&self.0).expect("every key is a string");
        ([(CONTENT_TYPE, "application/json")], printable_json(&json)).into_response()
    }
}

struct Refusal(StatusCode, String);

type Reply<T> = Result<Answer<T>, Refusal>;

impl Refusal {
    fn bad(cause: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Answer(json!({"error": self.1}))).into_response()
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad(rejection.body_text())
    }
}

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl From<JoinError> for Refusal {
    fn from(error: JoinError) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

async fn readyz(State(admin): Shared) -> (StatusCode, &'static str) {
    if admin.relay.reporter.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "waiting for the cluster, or stopping\n",
        )
    }
}

async fn metrics(State(admin): Shared, headers: HeaderMap) -> Result<impl IntoResponse, Refusal> {
    let (relay, ledger) = (&admin.relay, Arc::clone(&admin.relay.ledger));
    let walk = async { spawn_blocking(move || ledger.oldest_opening()).await };
    let oldest = *admin.oldest.get(|_| true, walk).await?;
    let accepted = headers.get(ACCEPT).and_then(|it| it.to_str().ok());
    let is_open = accepted.is_some_and(|it| it.contains("application/openmetrics-text"));
    let page = relay.reporter.metrics.render(
        is_open,
        Readings {
            census: relay.ledger.census(),
            hanging: relay.reporter.hanging_count(),
            scan: relay.reporter.scan_state(),
            oldest_open: oldest.map_or(Duration::ZERO, |at| relay.clock.now().since(at)),
            buffer_bytes: relay.quotas.buffer_bytes(),
            spliced_bytes: relay.pipes.as_deref().map_or(0, Pipes::spliced_bytes),
            policy: relay.ledger.policy().hash,
            dropped_log_lines: admin.dropped_log_lines.dropped_lines() as u64,
            dropped_audit_records: relay.reporter.audit.as_ref().map_or(0, Audit::dropped),
        },
    );
    let page = page.map_err(|it| Refusal(StatusCode::INTERNAL_SERVER_ERROR, it.to_string()))?;
    Ok((
        [(CONTENT_TYPE, if is_open { OPENMETRICS } else { PROMETHEUS })],
        page,
    ))
}
