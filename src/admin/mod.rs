//! The admin port: health, metrics, the status page, and the API under `/v1`.
//! docs/reference/admin-api.md describes them.

mod aborts;
mod attention;
mod caller;
mod cluster;
mod guard;
mod lists;
mod metrics;
pub mod model;
mod open;
mod overrides;
mod page;
mod paging;
mod port;
mod replicas;
mod single_flight;
mod status;
mod transactions;
mod why;

use std::sync::Arc;

pub use aborts::MAX_ABORTS;
use attention::Attention;
use axum::body::Bytes;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use caller::Caller;
use cluster::ClusterQueries;
pub use cluster::QUERY_TIMEOUT;
use fencepost_core::Core;
use fencepost_core::base::Moment;
pub use guard::Guard;
use open::Snapshots;
pub use paging::MAX_PAGE;
use parking_lot::Mutex;
use port::{Peer, Port};
use serde::Serialize;
use serde_json::json;
use single_flight::SingleFlight;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinError;

use crate::clock::Clock;
use crate::jobs::{HangingTransactions, IdGrowth};
use crate::kafka::Connector;
use crate::observe::{Concern, Observers, Time, printable_json};
use crate::overrides::Overrides;
use crate::relay::DataPath;
use crate::replication::Replicas;

const MAX_BODY_BYTES: usize = 16 * 1024;
const MAX_READS: usize = 8;

/// The arguments of [`Admin::new`].
pub struct Setup {
    pub core: Arc<Core>,
    pub connector: Arc<Connector>,
    pub hanging: Arc<HangingTransactions>,
    pub observers: Arc<Observers>,
    pub clock: Clock,
    pub guard: Arc<Guard>,
    /// `fencepost run` has the first of these two, and `fencepost watch` the second.
    pub proxy: Option<ProxyParts>,
    pub growth: Option<Arc<IdGrowth>>,
}

pub struct ProxyParts {
    pub data_path: Arc<DataPath>,
    pub overrides: Arc<Overrides>,
    pub replicas: Option<Arc<Replicas>>,
}

/// The state that the admin port's route handlers share.
pub struct Admin {
    core: Arc<Core>,
    proxy: Option<ProxyParts>,
    growth: Option<Arc<IdGrowth>>,
    hanging: Arc<HangingTransactions>,
    observers: Arc<Observers>,
    clock: Clock,
    guard: Arc<Guard>,
    cluster: ClusterQueries,
    snapshots: Arc<Snapshots>,
    attention: Attention,
    /// Bounds the reads that run at once. A change takes no permit, so it never waits behind
    /// reads.
    read_permits: Semaphore,
    /// Bounds the connections of aborts by hand.
    abort_permits: Arc<Semaphore>,
    /// One search at a time walks the tables, even if its caller has hung up.
    search_turn: Arc<tokio::sync::Mutex<()>>,
    /// When the oldest open transaction began. Finding that walks the whole id table.
    oldest: SingleFlight<Option<Moment>>,
    /// How many transactions `fencepost watch` last found open, and when the oldest began.
    listed_open: Mutex<(usize, Option<Time>)>,
}

type AdminState = State<Arc<Admin>>;

impl Admin {
    pub fn new(setup: Setup) -> Arc<Self> {
        let attention = Attention::new(&setup);
        let cluster = ClusterQueries::new(setup.connector, Arc::clone(&setup.observers));
        let snapshots = Snapshots::new(
            cluster.clone(),
            Arc::clone(&setup.core),
            Arc::clone(&setup.hanging),
            setup.clock,
        );
        Arc::new(Self {
            core: setup.core,
            proxy: setup.proxy,
            growth: setup.growth,
            hanging: setup.hanging,
            observers: setup.observers,
            clock: setup.clock,
            guard: setup.guard,
            cluster,
            snapshots: Arc::new(snapshots),
            attention,
            read_permits: Semaphore::new(MAX_READS),
            abort_permits: Arc::new(Semaphore::new(MAX_ABORTS)),
            search_turn: Arc::default(),
            oldest: SingleFlight::default(),
            listed_open: Mutex::default(),
        })
    }

    /// Returns the concerns of this process, which other replicas cannot see for themselves.
    pub fn own_concerns(&self) -> Vec<Concern> {
        self.attention.own_concerns()
    }

    fn replicas(&self) -> Option<&Arc<Replicas>> {
        self.proxy.as_ref()?.replicas.as_ref()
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
            .route("/aborts", post(aborts::abort))
            .route("/replicas/dismiss", post(replicas::dismiss))
            .fallback(async || ApiError(StatusCode::NOT_FOUND, "there is no such route".into()))
            .layer(middleware::from_fn_with_state(self.clone(), guard::check));
        let probes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readyz));
        // The body is read, because closing a connection with an unread body could lose the response.
        let needs_tls = async |_: Bytes| {
            let why = "this port takes TLS from other hosts: put https:// before its address";
            ApiError(StatusCode::FORBIDDEN, why.into())
        };
        let finish = |routes: Router<Arc<Self>>| {
            routes
                .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
                .layer(middleware::map_response(guard::add_security_headers))
                .with_state(self.clone())
        };
        let routes = page::routes().merge(probes.clone());
        let port = Port {
            routes: finish(
                routes
                    .route("/metrics", get(metrics::metrics))
                    .nest("/v1", api),
            ),
            open_routes: finish(probes.fallback(needs_tls)),
            tls: Arc::clone(&self.cluster.inspector().connector.tls),
            balancers: (self.proxy.as_ref()).map(|proxy| Arc::clone(proxy.data_path.balancers())),
        };
        port::serve(listener, port).await;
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
