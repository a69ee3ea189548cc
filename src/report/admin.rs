//! The admin port: `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use tracing_appender::non_blocking::ErrorCounter;

use super::Reporter;
use super::audit::Audit;
use super::metrics::Readings;
use crate::hygiene::Ledger;
use crate::relay::{Pipes, Quotas};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone)]
pub struct Admin {
    pub reporter: Arc<Reporter>,
    pub ledger: Arc<Ledger>,
    pub quotas: Quotas,
    pub pipes: Option<Arc<Pipes>>,
    pub dropped_log_lines: ErrorCounter,
}

impl Admin {
    pub fn routes(self) -> Router {
        Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .with_state(self)
    }
}

async fn readyz(State(admin): State<Admin>) -> (StatusCode, &'static str) {
    if admin.reporter.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "waiting for the cluster, or stopping\n",
        )
    }
}

async fn metrics(State(admin): State<Admin>) -> Result<impl IntoResponse, StatusCode> {
    let page = admin.reporter.metrics.render(Readings {
        census: admin.ledger.census(),
        buffer_bytes: admin.quotas.buffer_bytes(),
        spliced_bytes: admin.pipes.as_deref().map_or(0, Pipes::spliced_bytes),
        policy: admin.ledger.policy().hash,
        dropped_log_lines: admin.dropped_log_lines.dropped_lines() as u64,
        dropped_audit_records: admin.reporter.audit.as_ref().map_or(0, Audit::dropped),
    });
    let page = page.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, OPENMETRICS)], page))
}
