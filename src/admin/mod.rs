//! The admin port: health, metrics, the status page, and the API under `/v1`.
//! docs/reference/admin-api.md describes them.

mod attention;
mod cluster;
mod guard;
mod lists;
pub mod model;
mod overrides;
mod page;
mod paging;
mod port;
mod replicas;
mod single_flight;
mod snapshot;
mod status;
mod transactions;
mod why;

use std::sync::Arc;
use std::time::Duration;

use attention::Attention;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use cluster::ClusterQueries;
pub use cluster::QUERY_TIMEOUT;
use fencepost_core::Core;
use fencepost_core::base::Moment;
pub use guard::Guard;
pub use paging::MAX_PAGE;
use port::Peer;
use serde::Serialize;
use serde_json::json;
use single_flight::SingleFlight;
use snapshot::Snapshots;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::{JoinError, spawn_blocking};

use crate::clock::Clock;
use crate::jobs::HangingTransactions;
use crate::kafka::{Connector, Topology};
use crate::observe::metrics::Readings;
use crate::observe::{Concern, Observers, printable_json};
use crate::overrides::Overrides;
use crate::relay::DataPath;
use crate::replication::Replicas;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";
const MAX_BODY_BYTES: usize = 16 * 1024;
const MAX_READS: usize = 8;

/// The arguments of [`Admin::new`].
pub struct Setup {
    pub core: Arc<Core>,
    pub data_path: Arc<DataPath>,
    pub connector: Arc<Connector>,
    pub hanging: Arc<HangingTransactions>,
    pub overrides: Arc<Overrides>,
    pub replicas: Option<Arc<Replicas>>,
    pub observers: Arc<Observers>,
    pub clock: Clock,
    pub guard: Guard,
}

/// The state that the admin port's route handlers share.
pub struct Admin {
    core: Arc<Core>,
    data_path: Arc<DataPath>,
    topology: Arc<Topology>,
    hanging: Arc<HangingTransactions>,
    overrides: Arc<Overrides>,
    replicas: Option<Arc<Replicas>>,
    observers: Arc<Observers>,
    clock: Clock,
    guard: Guard,
    cluster: ClusterQueries,
    snapshots: Arc<Snapshots>,
    attention: Attention,
    /// Bounds the reads that run at once. A change takes no permit, so it never waits behind
    /// reads.
    read_permits: Semaphore,
    /// When the oldest open transaction began. Finding that walks the whole id table.
    oldest: SingleFlight<Option<Moment>>,
}

type AdminState = State<Arc<Admin>>;

impl Admin {
    pub fn new(setup: Setup) -> Arc<Self> {
        let Setup {
            core,
            data_path,
            connector,
            hanging,
            overrides,
            replicas,
            observers,
            clock,
            guard,
        } = setup;
        let cluster = ClusterQueries::new(Arc::clone(&connector), Arc::clone(&observers));
        let snapshots = Snapshots::new(
            cluster.clone(),
            Arc::clone(&core),
            Arc::clone(&hanging),
            clock,
        );
        let topology = Arc::clone(&connector.topology);
        let attention = Attention::new(
            Arc::clone(&core),
            connector,
            Arc::clone(&overrides),
            replicas.clone(),
            Arc::clone(&observers),
            guard.token().clone(),
        );
        Arc::new(Self {
            core,
            data_path,
            topology,
            hanging,
            overrides,
            replicas,
            observers,
            clock,
            guard,
            cluster,
            snapshots: Arc::new(snapshots),
            attention,
            read_permits: Semaphore::new(MAX_READS),
            oldest: SingleFlight::default(),
        })
    }

    /// Returns the concerns of this process, which other replicas cannot see for themselves.
    pub fn own_concerns(&self) -> Vec<Concern> {
        self.attention.own_concerns()
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let balancers = Arc::clone(self.data_path.balancers());
        let changes = get(overrides::list).post(overrides::set);
        let api = Router::new()
            .route("/status", get(status::status))
            .route("/transactions", get(transactions::transactions))
            .route("/why", get(why::why))
            .route("/verdicts", get(lists::verdicts))
            .route("/findings", get(lists::findings))
            .route("/producer-ids", get(lists::producer_ids))
            .route("/overrides", changes.delete(overrides::lift))
            .route("/replicas/dismiss", post(replicas::dismiss))
            .fallback(async || ApiError(StatusCode::NOT_FOUND, "there is no such route".into()))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(middleware::from_fn_with_state(self.clone(), guard::check));
        let routes = page::routes()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .nest("/v1", api)
            .layer(middleware::map_response(guard::add_security_headers))
            .with_state(self);
        port::serve(listener, routes, balancers).await;
    }
}

/// A JSON response that is safe to print on a terminal.
struct SafeJson<T>(T);

impl<T: Serialize> IntoResponse for SafeJson<T> {
    fn into_response(self) -> Response {
        let json = serde_json::to_string(&self.0).expect("every key is a string");
        ([(CONTENT_TYPE, "application/json")], printable_json(&json)).into_response()
    }
}

struct ApiError(StatusCode, String);

type Reply<T> = Result<SafeJson<T>, ApiError>;

impl ApiError {
    fn bad(cause: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.into())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, SafeJson(json!({"error": self.1}))).into_response()
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad(rejection.body_text())
    }
}

impl From<JsonRejection> for ApiError {
    fn from(rejection: JsonRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl From<JoinError> for ApiError {
    fn from(error: JoinError) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

async fn readyz(State(admin): AdminState) -> (StatusCode, &'static str) {
    if admin.observers.health.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "waiting for the cluster, or stopping\n",
        )
    }
}

async fn metrics(
    State(admin): AdminState,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let (observers, core) = (&admin.observers, Arc::clone(&admin.core));
    let walk = async { spawn_blocking(move || core.inspector().oldest_open_since()).await };
    let oldest = *admin.oldest.get(|_| true, walk).await?;
    let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok());
    let is_open = accepted.is_some_and(|accept| accept.contains("application/openmetrics-text"));
    let mut tables = admin.core.table_stats();
    let mut oldest_open = oldest.map_or(Duration::ZERO, |at| admin.clock.now().since(at));
    if let Some(replicas) = &admin.replicas {
        tables.open_transactions = tables.open_transactions.max(replicas.open_transactions());
        oldest_open = oldest_open.max(replicas.oldest_open_elsewhere().unwrap_or_default());
    }
    let page = observers.metrics.render(
        is_open,
        Readings {
            tables,
            is_ready: observers.health.is_ready(),
            is_locked_out: observers.health.is_locked_out(),
            connections: admin.data_path.connections().open_connections(),
            scan: admin.hanging.readings(),
            oldest_open,
            buffer_bytes: admin.data_path.buffer_bytes(),
            spliced_bytes: admin.data_path.spliced_bytes(),
            policy: admin.core.policy().get().hash,
            dropped_log_lines: observers.log.dropped_lines(),
            dropped_audit_records: observers.audit.dropped(),
        },
    );
    let page =
        page.map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok((
        [(CONTENT_TYPE, if is_open { OPENMETRICS } else { PROMETHEUS })],
        page,
    ))
}
